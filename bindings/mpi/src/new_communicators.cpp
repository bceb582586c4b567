// The calls that make communicators.
#include "rank_state.hpp"

#include <weft/window.hpp>

namespace weft_mpi {
namespace {

// ---- Duplicates

// The attributes are copied by the call, also where the rest comes later.
std::shared_ptr<communicator> start_duplicate(communicator& old, const info* hints, MPI_Comm& made) {
    auto copy = old.derive();
    copy->hints.merge(hints);
    copy->topology = old.topology;
    made = publish(copy);
    try {
        old.annotated().copy(old.bits(), copy->annotated(), copy->bits());
    } catch (const error&) {
        free_handle<communicator>(made);
        throw;
    }
    return copy;
}

void duplicate_with_info(communicator& old, const info* hints, MPI_Comm& made) {
    weft::comm core = old.core().dup();  // first, so that a callback that fails holds up no other rank
    start_duplicate(old, hints, made)->adopt(std::move(core), old.low_group());
}

void duplicate(communicator& old, MPI_Comm& made) { duplicate_with_info(old, nullptr, made); }

class duplication final : public request {
public:
    explicit duplication(communicator& old)
        : request(old.home(), old.bits()), low_group_(old.low_group()), operation_(old.core().idup(core_)) {
        old.home().count_start_on(old.core());
    }

    weft::request* pending() override { return if_pending(operation_); }

    void finish(MPI_Status* status) override {
        operation_.wait();
        if (copy) std::exchange(copy, nullptr)->adopt(std::move(*core_), low_group_);
        set_status(status);
    }

    std::shared_ptr<communicator> copy;

private:
    std::optional<int> low_group_;
    std::optional<weft::comm> core_;
    weft::request operation_;
};

void duplicate_later_with_info(communicator& old, const info* hints, MPI_Comm& made, MPI_Request& handle) {
    auto started = std::make_unique<duplication>(old);
    started->copy = start_duplicate(old, hints, made);
    handle = request::publish(std::move(started));
}

void duplicate_later(communicator& old, MPI_Comm& made, MPI_Request& handle) {
    duplicate_later_with_info(old, nullptr, made, handle);
}

// ---- Parts

// Of an intercommunicator: the ranks of one color, if both groups have any.
std::shared_ptr<communicator> split_both_groups(const communicator& old, int color, int key) {
    weft::comm& core = old.core();
    std::vector<std::array<int, 2>> wishes(static_cast<std::size_t>(core.size()));
    core.allgather(std::array<std::array<int, 2>, 1>{{{color, key}}}, wishes);
    std::vector<int> ranks;
    for (int rank = 0; rank < core.size(); ++rank)
        if (wishes[rank][0] == color) ranks.push_back(rank);
    const auto high = std::ranges::lower_bound(ranks, *old.low_group());
    if (color == MPI_UNDEFINED || high == ranks.begin() || high == ranks.end()) return nullptr;
    const auto key_of = [&](int rank) { return wishes[rank][1]; };
    std::ranges::stable_sort(ranks.begin(), high, {}, key_of);
    std::ranges::stable_sort(high, ranks.end(), {}, key_of);
    return old.derive(core.create(ranks), static_cast<int>(high - ranks.begin()));
}

std::shared_ptr<communicator> part_of(const communicator& old, int color, int key) {
    if (old.is_inter()) return split_both_groups(old, color, key);
    auto part = old.derive(old.core().split(color, key));  // on all ranks, so that they number theirs alike
    return color != MPI_UNDEFINED ? part : nullptr;
}

void split(const communicator& old, int color, int key, MPI_Comm& made) {
    if (color < 0 && color != MPI_UNDEFINED) refuse(MPI_ERR_ARG, "the color ", color, " is negative");
    made = publish(part_of(old, color, key));
}

// The ranks that MPI_Win_allocate_shared takes. UCX_TLS or a container may keep a host's processes apart.
weft::comm ranks_sharing_memory(weft::comm& all) {
    weft::comm host = all.split_by_host();
    weft::window<std::byte> trial(host, host.rank() == 0 ? 1 : 0);
    if (host.allreduce(trial.direct(0).empty(), std::logical_or{})) return host.split_by_process();
    return host;
}

// The only level of the hardware that it knows is the host.
void split_by_type(const communicator& old, int type, int key, const info* hints, MPI_Comm& made) {
    if (type != MPI_UNDEFINED && (type < MPI_COMM_TYPE_SHARED || type > MPI_COMM_TYPE_RESOURCE_GUIDED))
        refuse(MPI_ERR_ARG, type, " is no type of split");
    const weft::comm host = ranks_sharing_memory(old.core());
    const bool guided = type == MPI_COMM_TYPE_HW_GUIDED || type == MPI_COMM_TYPE_RESOURCE_GUIDED;
    const bool member =
        type == MPI_COMM_TYPE_SHARED ||
        (type == MPI_COMM_TYPE_HW_UNGUIDED && host.size() < old.core().size()) ||
        (guided && hints != nullptr && hints->get("mpi_hw_resource_type") == "mpi_shared_memory");
    const auto part = part_of(old, member ? host.world_rank(0) : MPI_UNDEFINED, key);
    if (part && type != MPI_COMM_TYPE_SHARED) part->hints.set("mpi_hw_resource_type", "mpi_shared_memory");
    made = publish(part);
}

// The ranks of an intracommunicator may name different groups, which have no member in common.
void create(const communicator& old, const group& members, MPI_Comm& made) {
    const std::vector ranks = old.local_group()->ranks_of(members);
    const int color = members.rank() == MPI_UNDEFINED ? MPI_UNDEFINED : old.is_inter() ? 0 : ranks.front();
    made = publish(part_of(old, color, members.rank()));
}

void create_among(const communicator& old, const group& members, int tag, MPI_Comm& made) {
    old.require_intra();
    const std::vector ranks = old.local_group()->ranks_of(members);
    made = members.rank() == MPI_UNDEFINED ? MPI_COMM_NULL
                                           : publish(old.derive(old.core().create(ranks, send_tag(tag))));
}

// ---- Intercommunicators

// Counted down, to keep clear of the program's tags for MPI_Comm_create_group. No two leaders choose alike,
// since threads may connect the same groups at once.
int fresh_tag(rank_state& leader) {
    const std::scoped_lock lock(leader.mutex);
    const auto earlier = MPI_Count{leader.intercommunicators++} * leader.world.size() + leader.world_rank;
    return INT_MAX - static_cast<int>(earlier % (INT_MAX / 2));
}

// Collective among the world ranks of both groups. That with the lower first rank comes first in the new
// comm.
std::shared_ptr<communicator> join(const communicator& like, const group& own, std::span<const int> other,
                                   int tag) {
    for (const int each : other)
        if (own.rank_of(each) != MPI_UNDEFINED)
            refuse(MPI_ERR_COMM, "world rank ", each, " is in both groups");
    const auto [low, high] = own.members().front() < other.front() ? std::pair(own.members(), other)
                                                                   : std::pair(other, own.members());
    std::vector all(low.begin(), low.end());
    all.insert(all.end(), high.begin(), high.end());
    return like.derive(like.home().world.core().create(all, tag), static_cast<int>(low.size()));
}

// Each leader sends its group's world ranks and, last, a tag. That of the first group is used. They have a
// comm of their own for it, so that no wildcard of the program's takes their messages.
void connect(const communicator& local, int local_leader, MPI_Comm peers, int remote_leader, int tag,
             MPI_Comm& made) {
    local.require_intra();
    if (local_leader < 0 || local_leader >= local.size())
        refuse(MPI_ERR_RANK, "the leader ", local_leader, " is not among the ", local.size(), " ranks");
    const auto own_group = local.local_group();
    std::vector<int> other;
    if (local.rank() == local_leader) {
        std::vector own(own_group->members().begin(), own_group->members().end());
        const auto& bridge = require<communicator>(peers);
        if (&bridge.home() != &local.home())
            refuse(MPI_ERR_COMM, "the communicators belong to different endpoints");
        if (remote_leader == MPI_PROC_NULL) refuse(MPI_ERR_RANK, "the remote leader is MPI_PROC_NULL");
        own.push_back(fresh_tag(local.home()));
        const int here = bridge.core().rank(), there = bridge.destination(remote_leader);
        if (here == there) refuse(MPI_ERR_RANK, "the remote leader is the local one");
        weft::comm leaders =
            bridge.core().create({std::min(here, there), std::max(here, there)}, send_tag(tag));
        weft::request sent = leaders.isend(own, 1 - leaders.rank());
        leaders.recv_resize(other, 1 - leaders.rank());
        sent.wait();
        if (own.front() < other.front()) other.back() = own.back();
    }
    local.core().broadcast_resize(other, local_leader);
    made = publish(join(local, *own_group, std::span(other).first(other.size() - 1), other.back()));
}

void merge(const communicator& both, int high, MPI_Comm& made) {
    both.require_inter();
    made = publish(both.derive(both.core().split(0, high != 0 ? 1 : 0)));
}

// ---- From groups alone

// `make` gets the world of the group's endpoint, and the tag as a number.
MPI_Comm from_group(const group& members, std::string_view tag, const info* hints,
                    const error_handler* handler, auto make) {
    if (members.size() == 0) return MPI_COMM_NULL;
    if (members.rank() == MPI_UNDEFINED) refuse(MPI_ERR_GROUP, "this rank is not in the group");
    const std::shared_ptr<communicator> made =
        make(members.home()->world, static_cast<int>(std::hash<std::string_view>()(tag) % INT_MAX));
    made->hints.merge(hints);
    if (handler != nullptr) set_error_handler(*made, communicator::traits, *handler);
    return publish(made);
}

void create_from_group(const group& members, std::string_view tag, const info* hints,
                       const error_handler* handler, MPI_Comm& made) {
    made = from_group(members, tag, hints, handler, [&](const communicator& world, int number) {
        return world.derive(world.core().create(members.members(), number));
    });
}

void connect_groups(const group& local, int /*local_leader*/, const group& remote, int /*remote_leader*/,
                    std::string_view tag, const info* hints, const error_handler* handler, MPI_Comm& made) {
    made = remote.size() == 0
               ? MPI_COMM_NULL
               : from_group(local, tag, hints, handler, [&](const communicator& world, int number) {
                     if (remote.home() != local.home())
                         refuse(MPI_ERR_GROUP, "the groups belong to different endpoints");
                     return join(world, local, remote.members(), number);
                 });
}

}  // namespace

WEFT_MPI_ENTRY(Comm_create_from_group, 5, create_from_group);
WEFT_MPI_ENTRY(Intercomm_create_from_groups, 8, connect_groups);
WEFT_MPI_ENTRY(Comm_dup, 2, duplicate);
WEFT_MPI_ENTRY(Comm_dup_with_info, 3, duplicate_with_info);
WEFT_MPI_ENTRY(Comm_idup, 3, duplicate_later);
WEFT_MPI_ENTRY(Comm_idup_with_info, 4, duplicate_later_with_info);
WEFT_MPI_ENTRY(Comm_split, 4, split);
WEFT_MPI_ENTRY(Comm_split_type, 5, split_by_type);
WEFT_MPI_ENTRY(Comm_create, 3, create);
WEFT_MPI_ENTRY(Comm_create_group, 4, create_among);
WEFT_MPI_ENTRY(Intercomm_create, 6, connect);
WEFT_MPI_ENTRY(Intercomm_merge, 3, merge);

}  // namespace weft_mpi

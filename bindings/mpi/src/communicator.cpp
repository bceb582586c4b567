// What a communicator tells, and its end.
#include "communicator.hpp"

#include "rank_state.hpp"
#include "topology.hpp"

namespace weft_mpi {

communicator::communicator(rank_state& home, weft::comm& borrowed, MPI_Comm constant)
    : error_scope(constant), home_(home) {
    place(borrowed, {});
}

void communicator::adopt(weft::comm core, std::optional<int> low_group) {
    place(topology ? graph_.emplace(topology->graph_on(std::move(core))).comm()
                   : owned_.emplace(std::move(core)),
          low_group);
    renamed();
}

void communicator::place(weft::comm& core, std::optional<int> low_group) {
    local_ = remote_ = {0, low_group.value_or(core.size())};
    if (low_group) (core.rank() < *low_group ? remote_ : local_) = {*low_group, core.size() - *low_group};
    rank_ = core.rank() - local_.first;
    core_ = &core;
    ready_peers_ = home_.endpoint.checking() ? 0 : static_cast<unsigned>(remote_.size);
}

std::shared_ptr<communicator> communicator::derive() const {
    auto made = std::make_shared<communicator>(home_);
    made->set_handler(handler());
    const char* const named = weft::this_thread::named_call::current();
    const char* const call = named != nullptr ? named : "a call";
    const std::string parent = name_in_reports().substr(0, MPI_MAX_OBJECT_NAME);
    const std::scoped_lock lock(mutex_);
    made->origin_ = std::string(call) + " #" + std::to_string(++derived_[call]) + " of " + parent;
    return made;
}

std::shared_ptr<communicator> communicator::derive(weft::comm core, std::optional<int> low_group) const {
    auto made = derive();
    made->adopt(std::move(core), low_group);
    return made;
}

communicator* communicator::find_predefined(handle_bits bits) {
    if (bits == bits_of(MPI_COMM_WORLD)) return &own_rank().world;
    return bits == bits_of(MPI_COMM_SELF) ? &own_rank().self : nullptr;
}

void communicator::refuse_unfinished() {
    refuse(MPI_ERR_COMM, "the MPI_Comm_idup that makes the communicator has not completed");
}

std::shared_ptr<const group> communicator::group_at(rank_range ranks,
                                                    std::shared_ptr<const group>& kept) const {
    if (core_ == nullptr) refuse_unfinished();
    const std::scoped_lock lock(mutex_);
    if (!kept) {
        std::vector<int> members(static_cast<std::size_t>(ranks.size));
        for (int rank = ranks.first; int& each : members) each = core_->world_rank(rank++);
        kept = group::of(&home_, std::move(members));
    }
    return kept;
}

std::shared_ptr<const group> communicator::local_group() const { return group_at(local_, local_group_); }
std::shared_ptr<const group> communicator::remote_group() const {
    return is_inter() ? group_at(remote_, remote_group_) : local_group();
}

// No rank of the own group sends on an intercommunicator, so weft's wildcard means the remote ones.
int communicator::special_peer(int rank, bool receives) const {
    if (rank == MPI_PROC_NULL) return weft::no_rank;
    if (rank == MPI_ANY_SOURCE && receives) return weft::any_source;
    if (core_ == nullptr) refuse_unfinished();
    refuse(MPI_ERR_RANK, "rank ", rank, " is not among the ", remote_.size, " of the ",
           is_inter() ? "remote group" : "communicator");
}

void communicator::require_intra() const {
    if (is_inter()) refuse(MPI_ERR_COMM, "this call takes no intercommunicator");
}

void communicator::require_inter() const {
    if (!is_inter()) refuse(MPI_ERR_COMM, "this call needs an intercommunicator");
}

std::optional<const void*> communicator::predefined_attribute(int key) const {
    static constexpr int tag_bound = INT_MAX, any = MPI_ANY_SOURCE, nobody = MPI_PROC_NULL, zero = 0;
    switch (key) {
        case MPI_TAG_UB: return &tag_bound;
        case MPI_IO: return &any;
        case MPI_HOST: return &nobody;
        case MPI_APPNUM: return &application_number();
        case MPI_WTIME_IS_GLOBAL: return &zero;
        case MPI_LASTUSEDCODE: return &home_.last_error_code;
        default: return {};
    }
}

std::string communicator::name_in_reports() const {
    const std::string given = annotations_.name();
    return !given.empty() ? given : !origin_.empty() ? origin_ : "endpoints";
}

void communicator::renamed() { core().set_name(name_in_reports()); }

namespace {

void size(const communicator& of, int& found) { found = of.size(); }
void rank(const communicator& in, int& found) { found = in.rank(); }
void test_inter(const communicator& asked, int& flag) { flag = asked.is_inter(); }
void local_group(const communicator& of, MPI_Group& found) { found = publish(of.local_group()); }
void get_parent(MPI_Comm& parent) { parent = MPI_COMM_NULL; }
void get_info(const communicator& of, MPI_Info& made) { made = of.hints.publish_copy(); }
void set_info(communicator& of, const info* hints) { of.hints.merge(hints); }

void remote_size(const communicator& of, int& found) {
    of.require_inter();
    found = of.remote().size;
}

void remote_group(const communicator& of, MPI_Group& found) {
    of.require_inter();
    found = publish(of.remote_group());
}

void compare(const communicator& first, const communicator& second, int& result) {
    // The constants ascend with the difference.
    result = &first == &second ? MPI_IDENT
                               : std::max({MPI_CONGRUENT, first.local_group()->compare(*second.local_group()),
                                           first.remote_group()->compare(*second.remote_group())});
}

void free_communicator(MPI_Comm& handle) {
    auto& freed = require<communicator>(handle);
    if (freed.is_predefined()) refuse(MPI_ERR_COMM, "a predefined communicator cannot be freed");
    freed.annotated().clear(freed.bits());
    if (freed.buffer.attached()) {
        act_for(freed.home());
        freed.buffer.detach();
    }
    free_handle<communicator>(handle);
}

}  // namespace

WEFT_MPI_ENTRY(Comm_size, 2, size);
WEFT_MPI_ENTRY(Comm_rank, 2, rank);
WEFT_MPI_ENTRY(Comm_group, 2, local_group);
WEFT_MPI_ENTRY(Comm_compare, 3, compare);
WEFT_MPI_ENTRY(Comm_test_inter, 2, test_inter);
WEFT_MPI_ENTRY(Comm_remote_size, 2, remote_size);
WEFT_MPI_ENTRY(Comm_remote_group, 2, remote_group);
WEFT_MPI_ENTRY(Comm_get_parent, 1, get_parent);
WEFT_MPI_ENTRY(Comm_get_info, 2, get_info);
WEFT_MPI_ENTRY(Comm_set_info, 2, set_info);
WEFT_MPI_ENTRY(Comm_free, 1, free_communicator);
WEFT_MPI_ENTRY(Comm_disconnect, 1, free_communicator);
WEFT_MPI_ERROR_SCOPE_ENTRIES(Comm, communicator);
WEFT_MPI_ANNOTATION_ENTRIES(Comm, communicator);

// MPI 1's names.
WEFT_MPI_ENTRY(Errhandler_create, 2, create_error_handler<communicator>);
WEFT_MPI_ENTRY(Errhandler_set, 2, set_error_handler_of<communicator>);
WEFT_MPI_ENTRY(Errhandler_get, 2, get_error_handler_of<communicator>);
WEFT_MPI_ENTRY(Keyval_create, 4, create_keyval<communicator>);
WEFT_MPI_ENTRY(Keyval_free, 1, free_keyval<communicator>);
WEFT_MPI_ENTRY(Attr_put, 3, set_attribute<communicator>);
WEFT_MPI_ENTRY(Attr_get, 4, get_attribute<communicator>);
WEFT_MPI_ENTRY(Attr_delete, 2, delete_attribute<communicator>);

}  // namespace weft_mpi

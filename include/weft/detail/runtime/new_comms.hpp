// Making communicators.
#pragma once

#include <weft/buffer.hpp>
#include <weft/detail/api/owned.hpp>
#include <weft/detail/runtime/collective_calls.hpp>
#include <weft/detail/runtime/message_calls.hpp>

#include <numeric>

namespace weft::detail {

inline std::uint64_t next_serial(comm_core& parent, const char* name) {
    return parent.enter(name, [&] { return parent.state.collectives.next_serial++; });
}

// Tells all ranks the value of rank 0. As one element, so that a report tells it from a broadcast of bytes.
template <class T>
collective_arguments broadcast_of(T& value) noexcept {
    return {.kind = collective::broadcast,
            .out = std::as_writable_bytes(std::span(&value, 1)),
            .type = datatype::of<std::array<T, 1>>()};
}

[[gnu::cold]] inline comm_handle copy_of(const comm_core& parent, std::uint64_t serial) {
    return comm_core::make(parent.state, make_context(parent.world_rank(0), serial), parent.rank, [&] {
        std::vector<int> members(static_cast<std::size_t>(parent.size));
        for (int rank = 0; int& each : members) each = parent.world_rank(rank++);
        return members;
    });
}

// Collective. A copy with a context of its own.
[[gnu::cold]] inline comm_handle duplicate(comm_core& parent) {
    const composite_call within("dup");
    std::uint64_t serial = next_serial(parent, "dup");
    collective_calls::run(parent, broadcast_of(serial));
    return copy_of(parent, serial);
}

// The same without blocking. Its broadcast keeps the parent until the copy is made.
class duplication final : public operation, completion {
public:
    duplication(comm_core& parent, comm_slot into)
        : operation(&parent.at),
          parent_(parent),
          into_(into),
          serial_(next_serial(parent, "idup")),
          broadcast_(parent, broadcast_of(serial_)) {
        broadcast_.watcher = this;
    }

    void start() noexcept { broadcast_.start(parent_); }

    [[gnu::cold]] void describe_wait(wait_description& into) const override {
        broadcast_.describe_wait(into);
        into.operation = "idup";
        into.arguments.clear();
    }

private:
    [[gnu::cold]] void complete() noexcept override {
        failure = broadcast_.failure;
        try {
            if (!failure) into_.fill(into_.place, into_.endpoint, copy_of(parent_, serial_));
        } catch (...) {
            set_error(std::current_exception());
        }
        finish();
    }

    comm_core& parent_;
    comm_slot into_;
    std::uint64_t serial_;
    collective_calls::comm_collective broadcast_;
};

[[gnu::cold]] inline request start_duplicate(comm_core& parent, comm_slot into) {
    return request(parent.launch(make_owned<duplication>(parent, into), {operation_kind::collective, "idup"},
                                 [](duplication& made) { made.start(); }));
}

// This rank's index in the list of a create().
[[gnu::cold]] inline int index_in(const comm_core& parent, std::span<const int> ranks) {
    std::vector<int> sorted(ranks.begin(), ranks.end());
    std::sort(sorted.begin(), sorted.end());
    for (const int each : sorted) parent.require_rank("create", each);
    if (const auto twice = std::adjacent_find(sorted.begin(), sorted.end()); twice != sorted.end())
        refuse(parent.site("create"), errc::invalid_argument, "rank ", *twice, " is listed twice");
    const auto own = std::find(ranks.begin(), ranks.end(), parent.rank);
    if (own == ranks.end())
        refuse(parent.site("create"), errc::invalid_argument, "rank ", parent.rank,
               " calls it, and is not listed");
    return static_cast<int>(own - ranks.begin());
}

// Collective among `ranks` alone. The serial of the first goes down a tree of messages, with a digest of
// its list. It takes no place among the parent's collectives, so other ranks and threads may make any
// meanwhile.
[[gnu::cold]] inline comm_handle create(comm_core& parent, std::span<const int> ranks, int tag) {
    const char* const name = "create";
    const int own = index_in(parent, ranks);
    if (tag < 0) refuse(parent.site(name), errc::invalid_argument, "tag ", tag, " is negative");
    if (ranks.size() > 1) parent.require_waiting_allowed(name);

    const std::uint64_t list = digest(as_sizes(ranks));
    struct {
        std::uint64_t serial;
        std::uint64_t list;
    } terms{next_serial(parent, name), list};
    const auto message = [&](int index) -> message_call {
        return {name, region_of(terms), {}, ranks[static_cast<std::size_t>(index)], tag};
    };
    const auto transfer = [&](auto& op) {
        parent.enter(name, [&] { op.start(parent); });
        await(parent.at, op);
        op.outcome();
    };
    const std::uint64_t context = context_for(context_use::internal, parent.context);
    const binomial tree(own, static_cast<int>(ranks.size()));
    parent.observe({operation_kind::collective, name, no_rank, tag}, [&] {
        if (own != 0) {
            message_calls::comm_receive op(parent, message(tree.parent()));
            op.key.context = context;
            transfer(op);
        }
        if (terms.list != list) {
            parent.at.job().fail(
                {errc::mismatch, text("ranks ", message(tree.parent()).peer, " and ", parent.rank,
                                      " call create with different lists of ranks")});
            parent.at.job().refuse(parent.site(name));
        }
        tree.for_each_child([&](int child) {
            message_calls::comm_send op(parent, message(child));
            op.header.context = context;
            op.header.check = create_check;
            transfer(op);
        });
        return status{};
    });
    return comm_core::make(parent.state, make_context(parent.world_rank(ranks[0]), terms.serial), own, [&] {
        std::vector<int> members(ranks.begin(), ranks.end());
        for (int& each : members) each = parent.world_rank(each);
        return members;
    });
}

// What a rank asks of a split. In their order, the ranks of each new communicator are in theirs.
struct split_wish {
    std::int64_t color;  // wider than an int, to have a value for "none"
    std::int32_t key;
    std::int32_t rank;
    std::uint64_t serial;

    bool operator<(const split_wish& other) const noexcept {
        return std::tie(color, key, rank) < std::tie(other.color, other.key, other.rank);
    }
};

// For each process's first rank: a communicator of just those. `serial` is one that rank 0 has set aside.
// `counts` gets how many ranks each of them has with it.
[[gnu::cold]] inline comm_handle first_ranks_of(const comm_core& parent, std::uint64_t serial,
                                                std::vector<std::size_t>& counts) {
    const job_map& job = parent.owner->map;
    std::vector<int> place(static_cast<std::size_t>(job.processes()), -1);
    std::vector<int> firsts;
    for (int rank = 0; rank < parent.size; ++rank) {
        int& own = place[static_cast<std::size_t>(job.process_of(parent.world_rank(rank)))];
        if (own < 0) own = static_cast<int>(firsts.size()), firsts.push_back(parent.world_rank(rank));
        counts.resize(firsts.size());
        ++counts[static_cast<std::size_t>(own)];
    }
    return comm_core::make(parent.state, make_context(firsts.front(), serial),
                           place[static_cast<std::size_t>(job.process)], [&] { return firsts; });
}

// For the same: adds the wishes of the other processes.
[[gnu::cold]] inline void exchange_wishes(const comm_core& parent, std::uint64_t serial,
                                          std::vector<split_wish>& wishes) {
    std::vector<std::size_t> counts;
    const comm_handle among = first_ranks_of(parent, serial, counts);
    std::vector<split_wish> all(static_cast<std::size_t>(parent.size));
    const count_list listed(counts, count_list::form::exact);
    collective_calls::run(among.core("split"), {.kind = collective::allgatherv,
                                                .in = std::as_bytes(std::span(wishes)),
                                                .out = std::as_writable_bytes(std::span(all)),
                                                .type = datatype::of<split_wish>(),
                                                .out_counts = &listed});
    wishes = std::move(all);
}

// Collective. The wishes of all ranks, sorted. The ranks of a process share one copy.
[[gnu::cold]] inline std::shared_ptr<const std::vector<split_wish>> collect_wishes(comm_core& parent,
                                                                                   const char* name,
                                                                                   const split_wish& own) {
    using table = std::vector<split_wish>;
    const rank_map& ranks = *parent.ranks;
    const auto barrier = [&] { collective_calls::run(parent, {collective::barrier}); };
    split_wish first = own;
    if (parent.rank == 0 && !ranks.in_one_process()) first.serial = next_serial(parent, name);
    collective_calls::run(parent, broadcast_of(first));
    const std::uint64_t serial = first.serial;

    // No communicator has an odd context.
    const auto wishes = parent.owner->rank_maps.share<table>(
        make_context(ranks.first, serial) + 1, [&] { return make_counted<table>(ranks.local_ranks.size()); },
        [&](const table& /*made*/) { return ranks.local_ranks.size(); });
    (*wishes)[static_cast<std::size_t>(ranks.local_index(parent.rank))] = own;
    if (ranks.widest > 1) barrier();
    if (parent.rank == ranks.local_ranks.front()) {
        if (!ranks.in_one_process()) exchange_wishes(parent, serial, *wishes);
        std::sort(wishes->begin(), wishes->end());
    }
    if (ranks.widest > 1) barrier();
    return wishes;
}

// Collective. Makes a communicator of the ranks that give the same color, ordered by key and then by
// rank.
[[gnu::cold]] inline comm_handle split(comm_core& parent, const char* name, std::optional<int> color,
                                       int key) {
    const composite_call within(name);
    const split_wish own{color.has_value() ? *color : INT64_MAX, key, parent.rank, next_serial(parent, name)};
    const auto all = collect_wishes(parent, name, own);
    if (!color) return {};

    const auto by_color = [](const split_wish& a, const split_wish& b) { return a.color < b.color; };
    const auto [first, last] = std::equal_range(all->begin(), all->end(), own, by_color);
    const std::span<const split_wish> part(first, last);
    const auto world_rank = [&](const split_wish& of) { return parent.world_rank(of.rank); };
    return comm_core::make(parent.state, make_context(world_rank(part.front()), part.front().serial),
                           static_cast<int>(std::lower_bound(first, last, own) - first), [&] {
                               std::vector<int> members(part.size());
                               std::transform(part.begin(), part.end(), members.begin(), world_rank);
                               return members;
                           });
}

// One of the communicators that an endpoint starts with. Each needs no message, and is its own serial.
[[gnu::cold]] inline comm_handle make_predefined(endpoint_state& at, predefined which) {
    const job_map& map = at.owner.map;
    const auto serial = static_cast<std::uint64_t>(which);
    if (which == predefined::leaders) {
        std::vector<int> members(map.starts);
        members.erase(std::unique(members.begin(), members.end()), members.end());
        members.pop_back();
        const auto rank = std::find(members.begin(), members.end(), at.core.world_rank()) - members.begin();
        return comm_core::make(at, make_context(0, serial), static_cast<int>(rank), [&] { return members; });
    }
    const int first = which == predefined::world ? 0 : map.start(map.process);
    return comm_core::make(at, make_context(first, serial), at.core.world_rank() - first, [&] {
        std::vector<int> members(
            static_cast<std::size_t>(which == predefined::world ? map.world_size() : map.count(map.process)));
        std::iota(members.begin(), members.end(), first);
        return members;
    });
}

}  // namespace weft::detail

// The memory of a window on all its ranks, and how they come by it.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/one_sided/window_server.hpp>
#include <weft/detail/runtime/new_comms.hpp>

#include <sys/mman.h>

#include <numeric>

namespace weft::detail {

// For a window within one process, which needs no network. The kernel zeroes it.
class private_memory final : public exposed_memory {
public:
    static std::unique_ptr<exposed_memory> make(std::size_t size) {
        auto made = std::make_unique<private_memory>();
        void* const start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (start == MAP_FAILED) return nullptr;
        made->bytes = {static_cast<std::byte*>(start), size};
        return made;
    }

    private_memory() = default;
    private_memory(private_memory&&) = delete;
    ~private_memory() override {
        if (!bytes.empty()) ::munmap(bytes.data(), bytes.size());
    }
};

// The threads that wait for a word of one rank's part to change. Updates wake nobody else.
class alignas(apart) word_waiters {
public:
    class entry_scope {
    public:
        explicit entry_scope(word_waiters& among) noexcept : among_(among) { ++among.count_; }
        entry_scope(entry_scope&&) = delete;
        ~entry_scope() { --among_.count_; }

    private:
        word_waiters& among_;
    };

    explicit word_waiters(engine& at) noexcept : at_(at) {}

    // After an atomic update. As in wait_queue::notify(), the sleeper pays for the fence.
    void wake() noexcept {
        if (count_ > 0) at_.notify();
    }

private:
    engine& at_;
    std::atomic<int> count_{0};
};

// The ranks of a process share one, which keeps the memory of each until all have let go.
struct window_table {
    struct segment {
        std::size_t bytes = 0;                // that an offset may reach
        std::byte* start = nullptr;           // in this process, if the window has allocated it
        owned<word_waiters> waiters{};        // in this process
        std::shared_ptr<window_part> part{};  // likewise
        byte_view key{};                      // in another process; a rank unpacks it on first use
    };

    // Of a communicator that is the window's alone.
    static std::shared_ptr<window_table> of(const comm_core& comm) {
        return comm.ranks->attachment<window_table>(
            [&] { return std::make_shared<window_table>(comm.size); });
    }

    explicit window_table(int ranks) : segments(static_cast<std::size_t>(ranks)) {}

    std::vector<segment> segments;
    byte_vector keys;
    std::atomic<bool> filled{false};  // set before the first loan to any rank of this process
};

inline void run_on(const comm_handle& comm, const collective_arguments& call) {
    comm.call<&comm_calls::run>("window", call);
}

// An endpoint has one from its first window that spans processes.
inline window_server& server_of(const comm_core& comm) {
    owned<service>& own = comm.at.services[service::windows];
    if (!own) own = make_owned<window_server>(comm.at);
    return static_cast<window_server&>(*own);
}

// Null if there is no memory. More than the host has is refused, since overcommitting ends in a crash.
inline std::shared_ptr<window_part> make_part(const comm_core& comm, const window_request& wanted) {
    const std::size_t bytes = wanted.count * wanted.element.size();
    if (wanted.kind != window_kind::allocated)
        return std::make_shared<window_part>(wanted.kind, std::span(wanted.lent, bytes));
    const auto installed = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
    if (wanted.count > installed / wanted.element.size()) return nullptr;
    const std::size_t with_lock = window_part::lock_offset(bytes) + sizeof(update_lock);
    const bool shared = !comm.ranks->in_one_process();
    std::unique_ptr<exposed_memory> memory =
        shared ? comm.enter("window", [&] { return comm.at.link()->expose(with_lock); })
               : private_memory::make(with_lock);
    if (!memory) return nullptr;
    if (shared) std::fill(memory->bytes.begin(), memory->bytes.end(), std::byte{});
    return std::make_shared<window_part>(std::move(memory), bytes);
}

// What the ranks must know of one another before any key is sent.
struct window_terms {
    std::uint64_t serial;  // rank 0's
    std::uint64_t least_element;
    std::uint64_t largest_element;
    std::uint64_t starved_rank;  // the first that has no memory, or else the number of ranks
    std::uint64_t starved_count;
    std::uint64_t digests;  // a bit for each kind of number
    std::uint64_t kinds;    // a bit for each window_kind
};

// Collective, and a barrier too. Returns the serial, or throws on all ranks.
inline std::uint64_t agree_on_window(const comm_handle& comm, const window_request& wanted, bool allocated) {
    const datatype type = wanted.element;
    const std::size_t element = type.size();
    comm_core& core = comm.core("window");
    const auto ranks = static_cast<std::uint64_t>(core.size);
    window_terms terms{core.rank == 0 ? next_serial(core, "window") : 0,
                       element,
                       element,
                       allocated ? ranks : static_cast<std::uint64_t>(core.rank),
                       allocated ? 0 : wanted.count,
                       type.digest() <= datatype::boolean ? 1U << type.digest() : 0,
                       1U << static_cast<unsigned>(wanted.kind)};
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(&terms, 1));
    auto join = [](window_terms a, window_terms b) {
        const window_terms& starved = a.starved_rank <= b.starved_rank ? a : b;
        return window_terms{a.serial + b.serial,
                            std::min(a.least_element, b.least_element),
                            std::max(a.largest_element, b.largest_element),
                            starved.starved_rank,
                            starved.starved_count,
                            a.digests | b.digests,
                            a.kinds | b.kinds};
    };
    run_on(comm, {.kind = collective::allreduce,
                  .in = bytes,
                  .out = bytes,
                  .type = datatype::of<window_terms>(),
                  .op = any_reduction::of<window_terms>(join)});
    constexpr std::uint64_t integers = 1 << datatype::signed_integer | 1 << datatype::unsigned_integer;
    const bool mixed =
        (terms.digests & integers) != 0 && (terms.digests & 1 << datatype::floating_point) != 0;
    if (mixed || terms.least_element != terms.largest_element)
        refuse(core.site("window"), errc::mismatch, "the ranks give different element types");
    if (!std::has_single_bit(terms.kinds))
        refuse(core.site("window"), errc::mismatch, "the ranks use different constructors");
    if (terms.starved_rank < ranks) {
        refuse(core.site("window"), errc::limit_exceeded, "rank ", terms.starved_rank, " has no memory for ",
               terms.starved_count, " elements of ", element,
               " bytes: ask for less, or raise the limit on shared memory");
    }
    return terms.serial;
}

// Collective over `firsts`. Completes the table with the sizes and keys of the parts in other processes.
inline void exchange_keys(const comm_handle& firsts, const std::vector<int>& local_ranks,
                          window_table& table) {
    wire_writer own;
    for (const int rank : local_ranks) {
        const window_part& part = *table.segments[static_cast<std::size_t>(rank)].part;
        own.value(rank).value(part.limit()).sized(part.memory ? part.memory->key : byte_view{});
    }
    std::vector<std::size_t> sizes(static_cast<std::size_t>(firsts.size()));
    const std::size_t own_size = own.view().size();
    run_on(firsts, {.kind = collective::allgather,
                    .in = raw(own_size),
                    .out = std::as_writable_bytes(std::span(sizes))});
    table.keys.resize(std::reduce(sizes.begin(), sizes.end()));
    const count_list listed(sizes, count_list::form::exact);
    run_on(firsts,
           {.kind = collective::allgatherv, .in = own.view(), .out = table.keys, .out_counts = &listed});
    for (wire_reader all(table.keys); !all.empty();) {
        const auto rank = static_cast<std::size_t>(all.value<int>());
        expect(rank < table.segments.size(), "it describes no part of the window");
        const auto bytes = all.value<std::size_t>();
        const byte_view key = all.sized();
        // A part in this process is its rank's to write.
        if (window_table::segment& each = table.segments[rank]; !each.part)
            each.bytes = bytes, each.key = key;
    }
}

// Collective. If it fails on one rank, it throws on all. Only each process's first rank does anything for
// every rank.
inline void fill_table(const comm_handle& comm, const window_request& wanted, window_table& table) {
    const comm_core& core = comm.core("window");
    window_table::segment& own = table.segments[static_cast<std::size_t>(core.rank)];
    own.part = make_part(core, wanted);
    if (own.part) own.bytes = own.part->limit();
    if (own.part && own.part->memory) own.start = own.part->bytes.data();
    own.waiters = make_owned<word_waiters>(core.at);

    const std::uint64_t serial = agree_on_window(comm, wanted, own.part != nullptr);
    if (core.ranks->in_one_process()) return;

    core.enter("window", [&] { server_of(core).serve(core.context, own.part); });
    if (std::vector<std::size_t> counts; core.rank == core.ranks->local_ranks.front())
        exchange_keys(first_ranks_of(core, serial, counts), core.ranks->local_ranks, table);
    run_on(comm, {collective::barrier});
}

}  // namespace weft::detail

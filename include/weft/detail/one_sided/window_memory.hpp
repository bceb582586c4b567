// The memory of a window on all its ranks, and how they come by it.
#pragma once

#include <weft/detail/one_sided/window_server.hpp>
#include <weft/detail/runtime/comm_core.hpp>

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
        std::size_t bytes = 0;
        std::byte* start = nullptr;               // in this process
        std::unique_ptr<word_waiters> waiters{};  // likewise
        std::shared_ptr<exposed_memory> memory{};
        byte_vector key;
    };

    std::vector<segment> segments;
};

inline void run_on(const comm_handle& comm, const collective_arguments& call) {
    comm.call<&comm_calls::run>("window", call);
}

// An endpoint has one from its first window that spans processes.
inline window_server& server_of(const comm_core& comm) {
    std::unique_ptr<service>& own = comm.at.services[service::windows];
    if (!own) own = std::make_unique<window_server>(comm.at);
    return static_cast<window_server&>(*own);
}

// Null if there is no memory. More than the host has is refused, since overcommitting ends in a crash.
inline std::shared_ptr<exposed_memory> allocate_segment(const comm_core& comm, std::size_t count,
                                                        std::size_t element) {
    const auto installed = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
    if (count > installed / element) return nullptr;
    const std::size_t bytes = std::max<std::size_t>(count * element, 1);
    if (comm.ranks->in_one_process()) return private_memory::make(bytes);
    std::shared_ptr<exposed_memory> memory =
        comm.enter("window", [&] { return comm.at.link()->expose(bytes); });
    if (memory) std::ranges::fill(memory->bytes, std::byte{});
    return memory;
}

// Collective, on a communicator that is the window's alone. If it fails on one rank, it throws on all.
inline std::shared_ptr<const window_table> allocate_window(const comm_handle& comm, std::size_t count,
                                                           std::size_t element) {
    struct entry {
        std::size_t count;
        std::size_t element;
        std::size_t key_size;
        bool allocated;
    };
    const comm_core& core = comm.core("window");
    const std::shared_ptr<exposed_memory> memory = allocate_segment(core, count, element);
    const auto ranks = static_cast<std::size_t>(comm.size());
    std::vector<entry> entries(ranks);
    const entry offered{count, element, memory ? memory->key.size() : 0, memory != nullptr};
    run_on(comm, {.kind = collective::allgather,
                  .in = raw(offered),
                  .out = std::as_writable_bytes(std::span(entries))});

    std::vector<std::size_t> key_sizes;
    for (const entry& each : entries) {
        if (!each.allocated) {
            refuse(core.site("window"), errc::limit_exceeded, "rank ", key_sizes.size(),
                   " has no memory for ", each.count, " elements of ", each.element,
                   " bytes: ask for less, or raise the limit on shared memory");
        }
        if (each.element != element)
            refuse(core.site("window"), errc::mismatch, "the ranks give different element types");
        key_sizes.push_back(each.key_size);
    }
    byte_vector keys(std::reduce(key_sizes.begin(), key_sizes.end()));
    run_on(comm, {.kind = collective::allgatherv, .in = memory->key, .out = keys, .out_counts = key_sizes});

    const auto table = core.ranks->attachment<window_table>([&] {
        auto made = std::make_shared<window_table>();
        for (const std::byte* key = keys.data(); const entry& each : entries) {
            made->segments.push_back({.bytes = each.count * element, .key = {key, key + each.key_size}});
            key += each.key_size;
        }
        return made;
    });
    window_table::segment& own = table->segments[static_cast<std::size_t>(comm.rank())];
    own.start = memory->bytes.data();
    own.waiters = std::make_unique<word_waiters>(core.at);
    own.memory = memory;
    if (!core.ranks->in_one_process())
        core.enter("window", [&] { server_of(core).serve(core.context, memory, own.bytes); });
    run_on(comm, {collective::barrier});
    return table;
}

}  // namespace weft::detail

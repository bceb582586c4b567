// The memory of a window on all its ranks, and how they come by it.
#pragma once

#include <weft/comm.hpp>
#include <weft/one_sided/window_host.hpp>

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <numeric>
#include <vector>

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
class alignas(apart) audience {
public:
    class seat {
    public:
        explicit seat(audience& among) noexcept : among_(among) { ++among.count_; }
        seat(seat&&) = delete;
        ~seat() { --among_.count_; }

    private:
        audience& among_;
    };

    explicit audience(station& at) noexcept : at_(at) {}

    // After an atomic update. As in bell::ring(), the sleeper pays for the fence.
    void wake() noexcept {
        if (count_ > 0) at_.ring();
    }

private:
    station& at_;
    std::atomic<int> count_{0};
};

// The ranks of a process share one, which keeps the memory of each until all have let go.
struct window_table {
    struct segment {
        std::size_t bytes = 0;
        std::byte* start = nullptr;           // in this process
        std::unique_ptr<audience> waiters{};  // likewise
        std::shared_ptr<exposed_memory> memory{};
        byte_vector key;
    };

    std::vector<segment> segments;
};

template <profile Profile>
window_host& host_of(const comm_core<Profile>& comm) {
    return comm.engine().services().template get<window_host>(service_desk::windows, comm.engine());
}

// Null if there is no memory. More than the host has is refused, since overcommitting ends in a crash.
template <profile Profile>
std::shared_ptr<exposed_memory> allocate_segment(const comm_core<Profile>& comm, std::size_t count,
                                                 std::size_t element) {
    const auto installed = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
    if (count > installed / element) return nullptr;
    const std::size_t bytes = std::max<std::size_t>(count * element, 1);
    if (comm.shape()->in_one_process()) return private_memory::make(bytes);
    std::shared_ptr<exposed_memory> memory =
        comm.enter("window", [&] { return comm.engine().network()->expose(bytes); });
    if (memory) std::ranges::fill(memory->bytes, std::byte{});
    return memory;
}

// Collective, on a communicator that is the window's alone. If it fails on one rank, it throws on all.
template <profile Profile>
std::shared_ptr<const window_table> allocate_window(basic_comm<Profile>& comm, std::size_t count,
                                                    std::size_t element) {
    struct entry {
        std::size_t count;
        std::size_t element;
        std::size_t key_size;
        bool allocated;
    };
    const comm_core<Profile>& core = comm.core();
    const std::shared_ptr<exposed_memory> memory = allocate_segment(core, count, element);
    const auto ranks = static_cast<std::size_t>(comm.size());
    std::vector<entry> entries(ranks);
    comm.allgather(entry{count, element, memory ? memory->key.size() : 0, memory != nullptr}, entries);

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
    comm.allgatherv(memory->key, keys, key_sizes);

    const auto table = core.shape()->template attachment<window_table>([&] {
        auto made = std::make_shared<window_table>();
        for (const std::byte* key = keys.data(); const entry& each : entries) {
            made->segments.push_back({.bytes = each.count * element, .key = {key, key + each.key_size}});
            key += each.key_size;
        }
        return made;
    });
    window_table::segment& own = table->segments[static_cast<std::size_t>(comm.rank())];
    own.start = memory->bytes.data();
    own.waiters = std::make_unique<audience>(core.engine());
    own.memory = memory;
    if (!core.shape()->in_one_process())
        core.enter("window", [&] { host_of(core).serve(core.context, memory, own.bytes); });
    comm.barrier();
    return table;
}

}  // namespace weft::detail

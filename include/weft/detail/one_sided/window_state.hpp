// What all of a rank's accesses to a window share: where the parts are, and what may be asked of them.
#pragma once

#include <weft/detail/one_sided/remote_targets.hpp>
#include <weft/detail/one_sided/window_memory.hpp>

namespace weft::detail {

class window_state {
public:
    // A round of progress costs ten direct accesses. Calls that a rank may spin on earn one sooner.
    static constexpr int spinning_call = 32;
    static constexpr int light_call = 1;

    // `own` is a communicator for this window alone.
    window_state(comm_handle own, const window_request& wanted)
        : comm(std::move(own)), kind(wanted.kind), element(wanted.element.size()) {}
    window_state(window_state&&) = delete;

    call_site site(const char* name) const noexcept { return core.site(name); }
    bool allocated() const noexcept { return kind == window_kind::allocated; }
    window_part& own_part() const noexcept { return *segments[core.rank].part; }

    const window_table::segment& segment(const char* name, int rank) const {
        core.require_rank(name, rank);
        return segments[rank];
    }

    // Checks that `extent` bytes from this place on lie within its rank's part, and gives the first.
    [[gnu::always_inline]] std::size_t locate(window_place place, std::size_t extent) const {
        const std::size_t bytes = segment(place.name, place.rank).bytes;
        std::size_t start = 0;
        if (!__builtin_mul_overflow(place.offset, element, &start) && start <= bytes &&
            extent <= bytes - start) [[likely]]
            return start;
        if (kind == window_kind::dynamic)
            refuse_access(place.name, refusal::unattached, core.world_rank(place.rank));
        refuse(core.site(place.name), errc::out_of_bounds, extent, " bytes at offset ", place.offset,
               " do not lie within the ", bytes / element, element == 1 ? " bytes" : " elements", " of rank ",
               place.rank);
    }

    // The same for an atomic. Only the caller's own memory, which may start anywhere, takes any offset.
    [[gnu::always_inline]] std::size_t locate_word(window_place place, std::size_t word) const {
        const std::size_t start = locate(place, word);
        if ((start & (word - 1)) == 0 || !allocated() || place.unaligned) [[likely]]
            return start;
        refuse(core.site(place.name), errc::invalid_argument, "offset ", place.offset,
               " is misaligned for a word of ", word, " bytes");
    }

    // Null unless loads and stores reach it, and need no loan.
    [[gnu::always_inline]] std::byte* direct(const char* name, int rank) {
        std::byte* const own = start_for_holder(rank);
        return own != nullptr ? own : find_direct(name, rank);
    }

    // Null unless the calling thread holds the endpoint, the job is on, and the part is allocated in this
    // process.
    [[gnu::always_inline]] std::byte* start_for_holder(int rank) const noexcept {
        if (at.held_by(thread_state::current()) && !at.job().halted()) [[likely]]
            return segments[rank].start;
        return nullptr;
    }

    [[gnu::noinline]] std::byte* find_direct(const char* name, int rank) {
        return core.enter(name, [&] {
            if (segments[rank].start != nullptr) return segments[rank].start;
            return allocated() ? reach(rank).memory->mapped : nullptr;
        });
    }

    remote_targets::target& reach(int rank) {
        return remote->reach(core.world_rank(rank), segments[rank].key);
    }

    // A rank that throws destroys its window before it ends the job. Its exception is the cause to report.
    [[noreturn, gnu::cold, gnu::noinline]] void refuse_access(const char* name, refusal why,
                                                              int world_rank) const {
        if (why == refusal::revoked && !thread_state::get().in_handler)
            wait({.reached = [&] { return at.job().halted(); }, .deadline = clock::now() + unwinding_time});
        at.job().check(core.site(name));
        refuse(core.site(name), errc::out_of_bounds, reason_for(why, world_rank));
    }

    [[gnu::always_inline]] static void serve(int weight) {
        static thread_local constinit int calls = 0;
        if ((calls += weight) < calls_per_round) [[likely]]
            return;
        calls = 0;
        progress_once(*thread_state::current());
    }

    void wake(int rank) const noexcept {
        if (segments[rank].waiters) segments[rank].waiters->wake();
    }

    [[gnu::always_inline]] void after_atomic(update what, int rank) const {
        if (what != update::load) fence_after_update(), wake(rank);
        serve(what <= update::compare_exchange ? spinning_call : light_call);
    }

    const comm_handle comm;
    comm_core& core = comm.core("window");
    endpoint_core& at = core.at;
    const window_kind kind;
    const std::size_t element;
    // Zero where no access may take a short cut.
    const unsigned quick_ranks = allocated() && !core.observed ? static_cast<unsigned>(core.size) : 0;
    const std::shared_ptr<window_table> table = window_table::of(core);
    const window_table::segment* const segments = table->segments.data();
    std::optional<remote_targets> remote;  // if the window spans processes
    int accesses = 0;                      // that take rounds, and have not ended

private:
    static constexpr int calls_per_round = 512;
    // In which an exception that has destroyed a window has usually ended the job too.
    static constexpr clock::duration unwinding_time = 100ms;
};

}  // namespace weft::detail

// The entry points of a window. They check where an access goes.
#pragma once

#include <weft/detail/one_sided/window_core.hpp>

namespace weft::detail {

WEFT_ENTRY_POINT window_core* open_window(const comm_handle& parent, std::size_t count, datatype element) {
    const composite_call within("the constructor of a window");
    return new window_core(parent.call<&comm_calls::dup>("dup"), count, element);
}

WEFT_ENTRY_POINT void close_window(window_core* window) noexcept { window->retire(); }

WEFT_ENTRY_POINT std::size_t window_bytes(const window_core& window, const char* name, int rank) {
    return window.segment(name, rank).bytes;
}

WEFT_ENTRY_POINT std::span<std::byte> window_local(const window_core& window) noexcept {
    const window_table::segment& own = window.segment("local", window.comm().rank());
    return {own.start, own.bytes};
}

WEFT_ENTRY_POINT std::byte* window_direct(window_core& window, int rank) {
    return window.direct("direct", rank);
}

[[gnu::always_inline]] inline destination locate(const window_core& window, window_place at,
                                                 std::size_t bytes, const remote_layout* there) {
    if (there == nullptr) return {window.locate(at, bytes), bytes};
    const std::size_t start = window.locate(at, there->extent);
    if (there->runs.contiguous()) return {start + there->runs.start, bytes};
    return {start, bytes, &there->runs};
}

WEFT_ENTRY_POINT void window_transfer(window_core& window, direction way, const region& local,
                                      window_place at, const remote_layout* there) {
    window.transfer(at.name, way, local, at.rank, locate(window, at, local.size, there));
}

WEFT_ENTRY_POINT request window_start_transfer(window_core& window, direction way, const region& local,
                                               window_place at, const remote_layout* there) {
    return window.start_transfer(at.name, way, local, at.rank, locate(window, at, local.size, there));
}

WEFT_ENTRY_POINT void window_flush(window_core& window, int rank) {
    if (rank != no_rank) window.segment("flush", rank);
    window.flush(rank);
}

WEFT_ENTRY_POINT void window_barrier(window_core& window) {
    const composite_call within("sync");
    run_on(window.comm(), {collective::barrier});
}

WEFT_ENTRY_POINT std::uint32_t window_atomic(window_core& window, window_place at, update what,
                                             std::uint32_t operand, std::uint32_t expected) {
    return window.atomic(at, what, operand, expected);
}

WEFT_ENTRY_POINT std::uint64_t window_atomic(window_core& window, window_place at, update what,
                                             std::uint64_t operand, std::uint64_t expected) {
    return window.atomic(at, what, operand, expected);
}

WEFT_ENTRY_POINT void window_accumulate(window_core& window, window_place at, update what,
                                        std::uint8_t scalar, const region& operands) {
    window.accumulate(what, scalar, operands, at.rank,
                      window.locate_words(at, operands.size, size_of_scalar(scalar)));
}

WEFT_ENTRY_POINT void window_put_signal(window_core& window, const region& data, window_place at,
                                        window_core& signals, std::size_t signal) {
    const std::size_t start = window.locate(at, data.size);
    window.put_signal(data, at.rank, start, signals,
                      signals.locate({at.name, at.rank, signal}, sizeof(std::uint64_t)));
}

WEFT_ENTRY_POINT void window_wait_until(window_core& window, std::size_t offset, std::size_t word,
                                        function_ref<bool(void*)> reached) {
    std::byte* const watched = window_local(window).data() +
                               window.locate_words({"wait_until", window.comm().rank(), offset}, word, word);
    window.wait_until([&] { return reached(watched); });
}

}  // namespace weft::detail

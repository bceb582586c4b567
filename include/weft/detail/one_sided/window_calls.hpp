// The entry points of a window. They check where an access goes.
#pragma once

#include <weft/detail/one_sided/short_cuts.hpp>
#include <weft/detail/one_sided/window_core.hpp>

namespace weft::detail {

WEFT_ENTRY_POINT window_core* open_window(const comm_handle& parent, const window_request& wanted) {
    const composite_call within("the constructor of a window");
    return new window_core(parent.call<&comm_calls::dup>("dup"), wanted);
}

WEFT_ENTRY_POINT void close_window(window_core* window) noexcept { window->retire(); }

WEFT_ENTRY_POINT void window_attach(window_core& window, std::span<std::byte> memory) {
    window.attach(memory);
}

WEFT_ENTRY_POINT void window_detach(window_core& window, const void* start) { window.detach(start); }

WEFT_ENTRY_POINT std::size_t window_bytes(const window_core& window, const char* name, int rank) {
    const std::size_t bytes = window.segment(name, rank).bytes;
    return window.kind == window_kind::dynamic ? 0 : bytes;
}

WEFT_ENTRY_POINT std::span<std::byte> window_local(const window_core& window) noexcept {
    return window.own_part().bytes;
}

WEFT_ENTRY_POINT std::byte* window_direct(window_core& window, int rank) {
    if (std::byte* const base = window.direct("direct", rank)) return base;
    const std::shared_ptr<window_part>& lent = window.segment("direct", rank).part;
    return lent ? lent->bytes.data() : nullptr;
}

[[gnu::always_inline]] inline destination locate(const window_core& window, window_place at,
                                                 std::size_t bytes, const remote_layout* there) {
    if (there == nullptr) return {window.locate(at, bytes), bytes};
    return {window.locate(at, there->extent) + there->lowest, bytes,
            there->runs.contiguous() ? nullptr : &there->runs};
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
    run_on(window.comm, {collective::barrier});
}

WEFT_ENTRY_POINT std::uint64_t window_atomic(window_core& window, window_place at, std::size_t size,
                                             update what, std::uint64_t operand, std::uint64_t expected) {
    return window.atomic(at,
                         {operand, expected, static_cast<std::uint32_t>(size), static_cast<unsigned>(what)});
}

// The same for an accumulate, whose runs must hold whole elements.
[[gnu::always_inline]] inline destination locate(const window_core& window, window_place at, accumulation how,
                                                 std::size_t bytes, const remote_layout* there) {
    const destination where = locate(window, at, bytes, there);
    if (!how.defined()) [[unlikely]]
        refuse(window.site(at.name), errc::invalid_argument, "the operation is not defined for this type");
    const std::size_t size = size_of(how.type);
    const auto whole = [size](const strip& runs) { return (runs.length & (size - 1)) == 0; };
    if (where.layout != nullptr ? where.for_each_strip(0, bytes, whole) : whole({0, bytes})) [[likely]]
        return where;
    refuse(window.site(at.name), errc::invalid_argument, "a run at the target is no multiple of the ", size,
           " bytes of an element");
}

WEFT_ENTRY_POINT void window_accumulate(window_core& window, accumulation how, const region& operands,
                                        window_place at, const remote_layout* there) {
    const destination where = locate(window, at, how, operands.size, there);
    if (how.op != accumulate_op::no_op) window.accumulate(how, operands, at.rank, where);
}

WEFT_ENTRY_POINT request window_fetch_accumulate(window_core& window, accumulation how,
                                                 const region& operands, const region& old, window_place at,
                                                 const remote_layout* there, bool blocks) {
    const window_access access{action::fetch_accumulate, locate(window, at, how, old.size, there), operands,
                               how};
    if (access.has_operands() && operands.size != old.size) {
        refuse(window.site(at.name), errc::invalid_argument, "the operands have ", operands.size,
               " bytes, and the old values ", old.size);
    }
    return window.fetch_accumulate(at.name, at.rank, access, old, blocks);
}

WEFT_ENTRY_POINT void window_put_signal(window_core& window, const region& data, window_place at,
                                        window_core& signals, std::size_t signal) {
    const std::size_t start = window.locate(at, data.size);
    window.put_signal(data, at.rank, start, signals,
                      signals.locate({at.name, at.rank, signal}, sizeof(std::uint64_t)));
}

WEFT_ENTRY_POINT void window_wait_until(window_core& window, std::size_t offset, std::size_t word,
                                        function_ref<bool(std::uint64_t)> reached) {
    window.wait_until(offset, word, reached);
}

}  // namespace weft::detail

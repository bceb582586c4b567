// Where a window's types stop: its accesses on bytes.
#pragma once

#include <weft/accumulation.hpp>
#include <weft/detail/api/comm_calls.hpp>

namespace weft::detail {

class window_core;

// What a processor does to a word in one step.
enum class update : std::uint8_t { load, exchange, compare_exchange, add, bit_and, bit_or, bit_xor };

// The type is scalar::none for a function object that accumulate does not take.
template <class Op, class T>
inline constexpr accumulation accumulation_for = []() -> accumulation {
    switch (is_reproducible<Op> ? standard_op::none : standard_op_of<Op, T>) {
        case standard_op::plus: return {accumulate_op::sum, scalar_of<T>};
        case standard_op::multiplies: return {accumulate_op::product, scalar_of<T>};
        case standard_op::min: return {accumulate_op::min, scalar_of<T>};
        case standard_op::max: return {accumulate_op::max, scalar_of<T>};
        case standard_op::logical_and: return {accumulate_op::logical_and, scalar_of<T>};
        case standard_op::logical_or: return {accumulate_op::logical_or, scalar_of<T>};
        case standard_op::bit_and: return {accumulate_op::bit_and, scalar_of<T>};
        case standard_op::bit_or: return {accumulate_op::bit_or, scalar_of<T>};
        case standard_op::bit_xor: return {accumulate_op::bit_xor, scalar_of<T>};
        default: return {accumulate_op::no_op, scalar::none};
    }
}();

enum class direction { put, get };

// Whose memory a window has.
enum class window_kind : std::uint8_t {
    allocated,  // its own
    lent,       // the caller's
    dynamic,    // whatever the caller attaches
};

struct window_request {
    window_kind kind;
    datatype element;
    std::size_t count = 0;
    std::byte* lent = nullptr;
};

// Offsets are in the window's elements.
struct window_place {
    const char* name;  // of the call
    int rank;
    std::size_t offset;
    bool unaligned = false;  // an atomic may be
};

// The bytes that a shape names at the target, from the offset on. The runs count from the lowest, so that
// even in a dynamic window they have a real address to count from. Their `start` may wrap around for that.
struct remote_layout {
    remote_layout(pattern named, std::size_t extent) noexcept
        : lowest(named.lowest()), extent(extent), runs(std::move(named)) {
        runs.start -= lowest;
    }

    std::size_t lowest;
    std::size_t extent;
    pattern runs;
};

window_core* open_window(const comm_handle& parent, const window_request&);
void close_window(window_core*) noexcept;

void window_attach(window_core&, std::span<std::byte>);
void window_detach(window_core&, const void* start);

std::size_t window_bytes(const window_core&, const char* name, int rank);
std::span<std::byte> window_local(const window_core&) noexcept;
std::byte* window_direct(window_core&, int rank);  // null where loads and stores cannot reach

// Short cuts for contiguous buffers, at `start` bytes into memory that loads and stores reach. They decline
// whatever is unusual or wrong, and leave it to the calls below.
bool window_try_transfer(window_core&, direction, std::byte* local, std::size_t bytes, int rank,
                         std::size_t start);
bool window_try_accumulate(window_core&, accumulation, const std::byte* operands, std::size_t bytes, int rank,
                           std::size_t start);
bool window_try_atomic(window_core&, int rank, std::size_t start, std::size_t size, update,
                       std::uint64_t& operand_then_old, std::uint64_t expected);

void window_transfer(window_core&, direction, const region& local, window_place, const remote_layout*);
request window_start_transfer(window_core&, direction, const region& local, window_place,
                              const remote_layout*);
void window_flush(window_core&, int rank);  // of all ranks, with no_rank
void window_barrier(window_core&);

// On a word of `size` bytes. Returns the old value.
std::uint64_t window_atomic(window_core&, window_place, std::size_t size, update, std::uint64_t operand,
                            std::uint64_t expected);

void window_accumulate(window_core&, accumulation, const region& operands, window_place,
                       const remote_layout*);
request window_fetch_accumulate(window_core&, accumulation, const region& operands, const region& old,
                                window_place, const remote_layout*, bool blocks);
void window_put_signal(window_core&, const region& data, window_place, window_core& signals,
                       std::size_t signal);
void window_wait_until(window_core&, std::size_t offset, std::size_t word,
                       function_ref<bool(std::uint64_t)> reached);

}  // namespace weft::detail

// Where a window's types stop: its accesses on bytes.
#pragma once

#include <weft/detail/api/comm_calls.hpp>

namespace weft::detail {

class window_core;

enum class update : std::uint8_t {
    load,
    exchange,
    compare_exchange,
    add,
    bit_and,
    bit_or,
    bit_xor,
    min,
    max
};

template <class T>
concept accumulable = (std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= 8) ||
                      std::same_as<T, float> || std::same_as<T, double>;

// A type as it travels: its size, and whether it is signed or floating.
template <accumulable T>
inline constexpr std::uint8_t scalar_code = sizeof(T) | (std::floating_point<T> ? 0x20
                                                         : std::is_signed_v<T>  ? 0x10
                                                                                : 0);

template <class Op, template <class> class Standard, class T>
inline constexpr bool is_standard = std::is_same_v<Op, Standard<void>> || std::is_same_v<Op, Standard<T>>;

// update::load where it is none that accumulate takes.
template <class Op, class T>
inline constexpr update update_for = [] {
    if (is_standard<Op, std::plus, T>) return update::add;
    if (std::is_same_v<const Op, decltype(weft::min)>) return update::min;
    if (std::is_same_v<const Op, decltype(weft::max)>) return update::max;
    if (!std::integral<T>) return update::load;
    if (is_standard<Op, std::bit_and, T>) return update::bit_and;
    if (is_standard<Op, std::bit_or, T>) return update::bit_or;
    return is_standard<Op, std::bit_xor, T> ? update::bit_xor : update::load;
}();

enum class direction { put, get };

// Offsets are in the window's elements.
struct window_place {
    const char* name;  // of the call
    int rank;
    std::size_t offset;
};

// The bytes that a shape names at the target, from the offset on.
struct remote_layout {
    pattern runs;
    std::size_t extent;
};

window_core* open_window(const comm_handle& parent, std::size_t count, datatype element);
void close_window(window_core*) noexcept;

std::size_t window_bytes(const window_core&, const char* name, int rank);
std::span<std::byte> window_local(const window_core&) noexcept;
std::byte* window_direct(window_core&, int rank);  // null where loads and stores cannot reach

void window_transfer(window_core&, direction, const region& local, window_place, const remote_layout*);
request window_start_transfer(window_core&, direction, const region& local, window_place,
                              const remote_layout*);
void window_flush(window_core&, int rank);  // of all ranks, with no_rank
void window_barrier(window_core&);

// Returns the old value.
std::uint32_t window_atomic(window_core&, window_place, update, std::uint32_t operand,
                            std::uint32_t expected);
std::uint64_t window_atomic(window_core&, window_place, update, std::uint64_t operand,
                            std::uint64_t expected);

void window_accumulate(window_core&, window_place, update, std::uint8_t scalar, const region& operands);
void window_put_signal(window_core&, const region& data, window_place, window_core& signals,
                       std::size_t signal);
void window_wait_until(window_core&, std::size_t offset, std::size_t word, function_ref<bool(void*)> reached);

}  // namespace weft::detail

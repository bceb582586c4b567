// What the fast paths need to know about the processor.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

// A sanitizer does not see what assembly does.
#if defined(__clang__)
#define WEFT_SANITIZER (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#elif defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define WEFT_SANITIZER 1
#else
#define WEFT_SANITIZER 0
#endif

namespace weft::detail {

inline constexpr std::size_t cache_line = 64;

// Data that different threads write stays this far apart, since processors fetch lines in pairs.
inline constexpr std::size_t apart = 2 * cache_line;

// One turn of a spin loop.
inline void relax() noexcept {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

// Asks for a line that is about to be written.
inline void prefetch_to_write(const void* address) noexcept {
#if defined(__x86_64__)
    // Without -mprfchw, the builtin only reads.
    asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
    __builtin_prefetch(address, 1);
#endif
}

// Up to this many bytes, nothing beats memcpy.
inline constexpr std::size_t longest_plain_copy = 2048;

// Before a long copy of what another core has written: asks for its first lines all at once, which saves a
// tenth of a message of 4 to 16 KiB. The processor's own prefetcher has caught up after them.
[[gnu::always_inline]] inline void prefetch_start(const std::byte* from, std::size_t size) noexcept {
    constexpr std::size_t most = 4096;
    if (size <= longest_plain_copy) return;
    for (std::size_t at = cache_line; at < std::min(size, most); at += cache_line)
        __builtin_prefetch(from + at);
}

// For the older Zens. glibc copies with `rep movsb`, which takes Zen 3 25 times as long when the target lies
// up to 31 bytes above the source within a page, as two vectors allocated in a row do. This loop does not.
inline void copy_by_vectors(std::byte* to, const std::byte* from, std::size_t size) noexcept {
    // Off the cliff, glibc is a few percent faster for very long ones.
    const auto lead = (reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from)) % 4096;
    if (size >= (256 << 10) && lead >= cache_line) return void(std::memcpy(to, from, size));
#if defined(__AVX__)
    constexpr int lane_bytes = 32;
#else
    constexpr int lane_bytes = 16;  // a wider one would go by way of the stack
#endif
    using lane [[gnu::vector_size(lane_bytes)]] = char;
    std::memcpy(to, from, cache_line);
    std::size_t at = cache_line - reinterpret_cast<std::uintptr_t>(to) % cache_line;
    for (; at + apart <= size; at += apart) {
#pragma GCC unroll 8
        for (std::size_t within = 0; within < apart; within += sizeof(lane)) {
            lane held;
            std::memcpy(&held, from + at + within, sizeof held);
            std::memcpy(to + at + within, &held, sizeof held);
        }
    }
    std::memcpy(to + at, from + at, size - at);
}

// For more than longest_plain_copy bytes. `rep movsb` writes whole lines without first fetching them from
// the core that had them. Between the cores of Zen 5 it is 1.3 to 3 times as fast as any loop, but glibc uses
// it there only up to 1 MiB. Its stores are ordered before later ones, like any others.
[[gnu::noinline]] inline void copy_long(std::byte* to, const std::byte* from, std::size_t size) noexcept {
#if defined(__x86_64__) && !WEFT_SANITIZER
    if (__builtin_cpu_is("amdfam17h") || __builtin_cpu_is("amdfam19h"))
        return copy_by_vectors(to, from, size);
    asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
#else
    std::memcpy(to, from, size);
#endif
}

template <std::size_t Piece>
[[gnu::always_inline]] inline void copy_ends(std::byte* to, const std::byte* from,
                                             std::size_t size) noexcept {
    std::memcpy(to, from, Piece);
    std::memcpy(to + size - Piece, from + size - Piece, Piece);
}

// Copies up to 48 bytes with no call, in pieces that may overlap.
[[gnu::always_inline]] inline void copy_short(std::byte* to, const std::byte* from,
                                              std::size_t size) noexcept {
    if (size - 8 <= 8) [[likely]]
        return copy_ends<8>(to, from, size);
    if (size > 32) std::memcpy(to + 16, from + 16, 16);
    if (size > 16) return copy_ends<16>(to, from, size);
    if (size >= 4) return copy_ends<4>(to, from, size);
    if (size != 0) to[0] = from[0], to[size / 2] = from[size / 2], to[size - 1] = from[size - 1];
}

// memcpy that spares a word the call, and takes null pointers with a size of zero.
[[gnu::always_inline]] inline void copy_bytes(void* to, const void* from, std::size_t size) noexcept {
    if (size == 8)
        std::memcpy(to, from, 8);
    else if (size > longest_plain_copy)
        copy_long(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), size);
    else if (size != 0)
        std::memcpy(to, from, size);
}

// Writes straight to memory, where the processor can. That spares fetching the target's lines, from memory or
// from another core. The stores are ordered before later ones, like any others.
[[gnu::noinline]] inline void copy_past_cache(std::byte* to, const std::byte* from,
                                              std::size_t size) noexcept {
    std::size_t at = 0;
#if defined(__SSE2__)
    at = std::min(size, -reinterpret_cast<std::uintptr_t>(to) % cache_line);
    std::memcpy(to, from, at);
    const auto move = [&](std::size_t offset) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(to + offset),
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + offset)));
    };
    for (; at + 64 <= size; at += 64) move(at), move(at + 16), move(at + 32), move(at + 48);
    _mm_sfence();
#endif
    std::memcpy(to + at, from + at, size - at);
}

constexpr std::size_t divide_up(std::size_t value, std::size_t divisor) noexcept {
    return (value + divisor - 1) / divisor;
}

}  // namespace weft::detail

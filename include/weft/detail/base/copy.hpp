// Copies between regions, and between a region and packed bytes.
#pragma once

#include <weft/detail/api/entry_point.hpp>
#include <weft/detail/api/region.hpp>
#include <weft/detail/base/hardware.hpp>

#include <array>
#include <span>
#include <utility>

namespace weft::detail {

[[gnu::always_inline]] inline void copy_runs(std::byte* to, std::size_t to_stride, const std::byte* from,
                                             std::size_t from_stride, std::size_t length,
                                             std::size_t times) noexcept {
    const auto loop = [=](auto fixed) __attribute__((always_inline)) {
#pragma GCC unroll 4
        for (std::size_t i = 0; i < times; ++i)
            std::memcpy(to + i * to_stride, from + i * from_stride, fixed);
    };
    if (length == 8) return loop(std::integral_constant<std::size_t, 8>{});
    if (length == 4) return loop(std::integral_constant<std::size_t, 4>{});
    if (length == 16) return loop(std::integral_constant<std::size_t, 16>{});
    for (std::size_t i = 0; i < times; ++i) copy_bytes(to + i * to_stride, from + i * from_stride, length);
}

// From `count` bytes of a layout to packed ones, or back.
template <bool Packs>
[[gnu::noinline]] void copy_packed(const region& laid_out, std::size_t offset, std::byte* packed,
                                   std::size_t count) noexcept {
    for_each_strip(*laid_out.layout, offset, count, [&, base = laid_out.data](const strip& runs) {
        std::byte* const row = std::exchange(packed, packed + runs.times * runs.length);
        if constexpr (Packs)
            copy_runs(row, runs.length, base + runs.offset, runs.stride, runs.length, runs.times);
        else
            copy_runs(base + runs.offset, runs.stride, row, runs.length, runs.length, runs.times);
        return true;
    });
}

[[gnu::noinline]] inline void copy_between_layouts(const region& to, std::size_t to_offset,
                                                   const region& from, std::size_t from_offset,
                                                   std::size_t count) noexcept {
    // Finding a place in a layout costs about as much as copying this many bytes twice.
    constexpr std::size_t long_run = 512;
    const pattern& out = *to.layout;
    const pattern& in = *from.layout;
    if (!out.list && !in.list && out.length == in.length && to_offset % in.length == 0 &&
        from_offset % in.length == 0) {
        const std::size_t times = count / in.length;
        copy_runs(to.data + out.start + to_offset / in.length * out.stride, out.stride,
                  from.data + in.start + from_offset / in.length * in.stride, in.stride, in.length, times);
        to_offset += times * in.length, from_offset += times * in.length, count %= in.length;
    }
    if (std::min(out.mean_run(), in.mean_run()) >= long_run) {
        for_each_run(out, to_offset, count, [&](std::size_t offset, std::size_t length) {
            copy_packed<true>(from, std::exchange(from_offset, from_offset + length), to.data + offset,
                              length);
            return true;
        });
        return;
    }
    std::array<std::byte, 4096> staged;  // it stays in the first cache
    for (std::size_t done = 0; done < count; done += staged.size()) {
        const std::size_t piece = std::min(staged.size(), count - done);
        copy_packed<true>(from, from_offset + done, staged.data(), piece);
        copy_packed<false>(to, to_offset + done, staged.data(), piece);
    }
}

// Bytes that are only read, as a region.
inline region read_only(std::span<const std::byte> bytes) noexcept {
    return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

[[gnu::always_inline]] inline void pack(const region& from, std::size_t offset,
                                        std::span<std::byte> into) noexcept {
    if (from.contiguous()) [[likely]]
        return copy_bytes(into.data(), from.data + offset, into.size());
    copy_packed<true>(from, offset, into.data(), into.size());
}

[[gnu::always_inline]] inline void unpack(const region& to, std::size_t offset,
                                          std::span<const std::byte> from) noexcept {
    if (to.contiguous()) [[likely]]
        return copy_bytes(to.data + offset, from.data(), from.size());
    copy_packed<false>(to, offset, read_only(from).data, from.size());
}

// Copies one portion of a message that has `whole` bytes in all.
inline void copy_portion(const region& to, std::size_t to_offset, const region& from, std::size_t from_offset,
                         std::size_t count, std::size_t whole) noexcept {
    // With its source, a message of this size fills a last-level cache, and so gains nothing from it.
    constexpr std::size_t beyond_cache = 16 << 20;
    if (!to.contiguous() && !from.contiguous())
        return copy_between_layouts(to, to_offset, from, from_offset, count);
    if (!to.contiguous()) return copy_packed<false>(to, to_offset, from.data + from_offset, count);
    if (!from.contiguous()) return copy_packed<true>(from, from_offset, to.data + to_offset, count);
    if (whole >= beyond_cache) return copy_past_cache(to.data + to_offset, from.data + from_offset, count);
    copy_bytes(to.data + to_offset, from.data + from_offset, count);
}

WEFT_ENTRY_POINT void copy_region(const region& to, const region& from) noexcept {
    if (to.overlaps(from)) [[unlikely]]
        return void(std::memmove(to.data, from.data, from.size));
    copy_portion(to, 0, from, 0, from.size, from.size);
}

}  // namespace weft::detail

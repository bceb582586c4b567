// Writes values to bytes, and reads them back with every length checked.
#pragma once

#include <weft/detail/base/hardware.hpp>
#include <weft/error.hpp>

#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace weft::detail {

using byte_view = std::span<const std::byte>;
using byte_vector = std::vector<std::byte>;

template <class T>
concept wire_value = std::is_trivially_copyable_v<T>;

byte_view raw(const wire_value auto& value) noexcept {
    return {reinterpret_cast<const std::byte*>(&value), sizeof(decltype(value))};
}

inline byte_view as_bytes(std::string_view text) noexcept { return std::as_bytes(std::span(text)); }

inline std::string_view as_text(byte_view bytes) noexcept {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Checks a fact about bytes that came from another process.
inline void expect(bool sound, const char* fault) {
    if (!sound) [[unlikely]]
        raise(errc::transport_failed, "malformed packet: ", fault);
}

class wire_writer {
public:
    wire_writer& value(const wire_value auto& value) { return rest(raw(value)); }
    wire_writer& sized(byte_view bytes) { return value(std::uint64_t{bytes.size()}).rest(bytes); }

    [[gnu::noinline]] wire_writer& rest(byte_view bytes) {
        const std::size_t start = bytes_.size();
        bytes_.resize(start + bytes.size());
        copy_bytes(bytes_.data() + start, bytes.data(), bytes.size());
        return *this;
    }

    byte_view view() const noexcept { return bytes_; }
    void clear() noexcept { bytes_.clear(); }

private:
    byte_vector bytes_;
};

class wire_reader {
public:
    explicit wire_reader(byte_view bytes) noexcept : rest_(bytes) {}

    template <wire_value T>
    T value() {
        T value;
        // NOLINTNEXTLINE(bugprone-sizeof-expression): within a process, a pointer is a value too
        std::memcpy(static_cast<void*>(&value), take(sizeof value).data(), sizeof value);
        return value;
    }

    byte_view sized() { return take(value<std::uint64_t>()); }
    byte_view rest() noexcept { return std::exchange(rest_, {}); }
    bool empty() const noexcept { return rest_.empty(); }

    byte_view take(std::size_t size) {
        expect(size <= rest_.size(), "it ends early");
        return std::exchange(rest_, rest_.subspan(size)).first(size);
    }

private:
    byte_view rest_;
};

}  // namespace weft::detail

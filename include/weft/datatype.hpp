// An element's type as a value, for code that knows it only at run time.
#pragma once

#include <weft/error.hpp>

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace weft {

// A size, and a digest that tells types of one size apart. It is the same in all processes, whatever their
// compilers: a number has its kind and width, and any other type its name, without scopes or arguments.
// A built-in array is named "array", as a std::array is, unless it is one of bytes.
class datatype {
public:
    enum digests : std::uint32_t { bytes, unsigned_integer, signed_integer, floating_point, boolean };

    constexpr datatype() noexcept = default;

    // A type of the caller's own. Without a name, its elements are plain bytes.
    constexpr explicit datatype(std::size_t size, std::string_view name = {})
        : size_(static_cast<std::uint32_t>(size)), digest_(name.empty() ? bytes : hash(name)) {
        if (size == 0 || size != size_)
            detail::raise(errc::invalid_argument, "datatype: an element cannot have ", size, " bytes");
    }

    template <class T>
    static constexpr datatype of() noexcept {
        constexpr datatype made(sizeof(T), digest_of<std::remove_cv_t<T>>());
        return made;
    }

    constexpr std::size_t size() const noexcept { return size_; }
    constexpr std::uint32_t digest() const noexcept { return digest_; }

    bool operator==(const datatype&) const = default;

private:
    constexpr datatype(std::uint32_t size, std::uint32_t digest) noexcept : size_(size), digest_(digest) {}

    // FNV-1a, kept clear of the named digests.
    static constexpr std::uint32_t hash(std::string_view name) noexcept {
        std::uint32_t value = 2166136261;
        for (const char each : name) value = (value ^ static_cast<unsigned char>(each)) * 16777619;
        return value | 1U << 31;
    }

    template <class T>
    static constexpr std::uint32_t digest_of() noexcept {
        if constexpr (std::is_array_v<T>)
            return digest_of<std::remove_all_extents_t<T>>() == bytes ? bytes : hash("array");
        if (std::is_same_v<T, bool>) return boolean;
        if (std::is_same_v<T, std::byte> || (std::is_integral_v<T> && sizeof(T) == 1)) return bytes;
        if (std::is_integral_v<T>) return std::is_signed_v<T> ? signed_integer : unsigned_integer;
        if (std::is_floating_point_v<T>) return floating_point;
        std::string_view name = __PRETTY_FUNCTION__;  // "... [with T = std::pair<int, int>; ...]"
        name.remove_prefix(name.find("T = ") + 4);
        name = name.substr(0, name.find_first_of("<;]"));
        return hash(name.substr(name.rfind(':') + 1));
    }

    std::uint32_t size_ = 1;
    std::uint32_t digest_ = bytes;
};

}  // namespace weft

// Which element types of a message and of its receive cannot both be right, and their names in errors.
#pragma once

#include <weft/datatype.hpp>

#include <array>
#include <string>

namespace weft::detail {

// As in collectives, bytes stand for any type, signs do not count, and a class or an array may hold any
// number. But two classes need one name.
constexpr bool conflict(datatype a, datatype b) noexcept {
    const auto both = [&](auto is) { return is(a.digest()) && is(b.digest()); };
    if (both([](std::uint32_t digest) { return digest != datatype::bytes && digest <= datatype::boolean; })) {
        return a.size() != b.size() ||
               (a.digest() == datatype::floating_point) != (b.digest() == datatype::floating_point);
    }
    return a.digest() != b.digest() && both([](std::uint32_t digest) {
               return digest > datatype::boolean && digest != datatype::of<std::array<int, 1>>().digest();
           });
}

// "unsigned long", "24-byte element".
[[gnu::cold]] inline std::string element_words(std::size_t size, std::uint32_t digest) {
    const auto by_width = [&](const char* two, const char* four, const char* eight, const char* more) {
        return size == 2 ? two : size == 4 ? four : size == 8 ? eight : more;
    };
    const char* const integer = by_width("short", "int", "long", "__int128");
    switch (digest) {
        case datatype::boolean: return "bool";
        case datatype::signed_integer: return integer;
        case datatype::unsigned_integer: return join({"unsigned ", integer});
        case datatype::floating_point: return by_width("half", "float", "double", "long double");
        default: return size == 1 ? "byte" : join({size, "-byte element"});
    }
}

[[gnu::cold]] inline std::string conflict_words(datatype sent, datatype expected) {
    return join({"a message of ", element_words(sent.size(), sent.digest()), "s does not fit a buffer of ",
                 element_words(expected.size(), expected.digest()),
                 expected.digest() > datatype::boolean ? "s of another class" : "s"});
}

}  // namespace weft::detail

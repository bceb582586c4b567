// Builds the text of error messages.
#pragma once

#include <concepts>
#include <string>
#include <string_view>

namespace weft::detail {

inline void append(std::string& to, std::string_view part) { to += part; }
void append(std::string& to, std::integral auto number) { to += std::to_string(number); }

// The parts, strings and integers, one after another.
[[gnu::cold, gnu::noinline]] std::string text(const auto&... parts) {
    std::string whole;
    (append(whole, parts), ...);
    return whole;
}

}  // namespace weft::detail

// Searches of a whole container.
//
// Each use of an algorithm in std::ranges takes as long to compile as a whole container.
#pragma once

#include <cstddef>
#include <utility>

namespace weft::detail {

// Null if there is none.
auto* first_of(auto& items, auto accepts) {
    for (auto& each : items)
        if (accepts(each)) return &each;
    return static_cast<decltype(&*items.begin())>(nullptr);
}

bool any_of(const auto& items, auto accepts) {
    for (const auto& each : items)  // NOLINT(readability-use-anyofallof)
        if (accepts(each)) return true;
    return false;
}

std::ptrdiff_t count_of(const auto& items, auto accepts) {
    std::ptrdiff_t count = 0;
    for (const auto& each : items) count += accepts(each) ? 1 : 0;
    return count;
}

// From a vector, whose order it keeps. It asks once about each item, in order. True if it has removed any.
bool drop_if(auto& items, auto accepts) {
    std::size_t kept = 0;
    for (std::size_t at = 0; at < items.size(); ++at) {
        if (accepts(items[at])) continue;
        if (kept != at) items[kept] = std::move(items[at]);
        ++kept;
    }
    const bool any = kept < items.size();
    while (kept < items.size()) items.pop_back();
    return any;
}

bool drop(auto& items, const auto& unwanted) {
    return drop_if(items, [&](const auto& each) { return each == unwanted; });
}

}  // namespace weft::detail

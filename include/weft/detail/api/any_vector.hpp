// A user's std::vector, as the core sees it: one that a receive resizes, or that a send takes over.
#pragma once

#include <weft/buffer.hpp>

#include <cstddef>
#include <vector>

namespace weft::detail {

// There is one for each type of element, so its address tells the type.
struct vector_calls {
    region (*resize)(void* vector, std::size_t bytes);
    void (*move)(void* to, void* from) noexcept;
    void* (*take)(void* from);  // into a new vector
    void (*destroy)(void* vector) noexcept;
};

template <class T>
inline constexpr vector_calls vector_table{
    .resize =
        [](void* vector, std::size_t bytes) {
            auto& sized = *static_cast<std::vector<T>*>(vector);
            if constexpr (std::is_default_constructible_v<T>) sized.resize(bytes / sizeof(T));
            return region_of(sized);
        },
    .move =
        [](void* to, void* from) noexcept {
            *static_cast<std::vector<T>*>(to) = std::move(*static_cast<std::vector<T>*>(from));
        },
    .take = [](void* from) -> void* {
        return new std::vector<T>(std::move(*static_cast<std::vector<T>*>(from)));
    },
    .destroy = [](void* vector) noexcept { delete static_cast<std::vector<T>*>(vector); },
};

// It refers to a vector, or to none.
struct any_vector {
    template <class T>
    static any_vector of(std::vector<T>& vector) noexcept {
        return {&vector, &vector_table<T>};
    }

    explicit operator bool() const noexcept { return calls != nullptr; }
    region resize(std::size_t bytes) const { return calls->resize(address, bytes); }

    void* address = nullptr;
    const vector_calls* calls = nullptr;
};

}  // namespace weft::detail

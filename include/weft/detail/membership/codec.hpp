// Turns values into bytes, lowest first, and back with every length checked.
//
// A struct lists its parts in `static void fields(auto& self, auto& visit)`, and an enum ends with `last`.
#pragma once

#include <weft/error.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <variant>
#include <vector>

namespace weft::detail::membership {

using bytes = std::vector<std::byte>;
using byte_span = std::span<const std::byte>;

// Of up to eight bytes.
inline std::uint64_t load_word(byte_span from) noexcept {
    std::uint64_t word = 0;
    for (std::size_t i = 0; i < from.size(); ++i) word |= std::to_integer<std::uint64_t>(from[i]) << 8 * i;
    return word;
}

inline void require_sound(bool sound) {
    if (!sound) raise(errc::bootstrap_failed, "membership: a message is malformed");
}

class encoder {
public:
    void operator()(const auto&... values) { (put(values), ...); }

    bytes written;

private:
    template <std::integral T>
    void put(const T& number) {
        for (std::size_t i = 0; i < sizeof number; ++i)
            written.push_back(static_cast<std::byte>(static_cast<std::uint64_t>(number) >> 8 * i));
    }

    template <class T>
    void put(const T& value) {
        if constexpr (std::is_enum_v<T>)
            put(static_cast<std::uint8_t>(value));
        else if constexpr (!std::is_empty_v<T>)
            T::fields(value, *this);
    }

    void put(std::chrono::milliseconds time) {
        put(static_cast<int>(std::clamp<std::int64_t>(time.count(), 0, INT_MAX)));
    }

    void put(const std::string& words) { put_sized(std::as_bytes(std::span(words))); }
    void put(const bytes& data) { put_sized(data); }

    template <class T, std::size_t Size>
    void put(const std::array<T, Size>& elements) {
        for (const T& each : elements) put(each);
    }

    template <class T>
    void put(const std::vector<T>& elements) {
        put(std::uint64_t{elements.size()});
        for (const T& each : elements) put(each);
    }

    template <class T>
    void put(const std::shared_ptr<const T>& pointer) {
        put(pointer != nullptr);
        if (pointer) put(*pointer);
    }

    template <class... Ts>
    void put(const std::variant<Ts...>& choice) {
        put(static_cast<std::uint8_t>(choice.index()));
        std::visit(*this, choice);
    }

    void put_sized(byte_span data) {
        put(std::uint64_t{data.size()});
        written.insert(written.end(), data.begin(), data.end());
    }
};

// What it allocates is in proportion to its input. No number that it gives is negative.
class decoder {
public:
    explicit decoder(byte_span input) noexcept : rest_(input) {}

    void operator()(auto&... values) { (get(values), ...); }
    bool finished() const noexcept { return rest_.empty(); }

private:
    template <std::integral T>
    void get(T& number) {
        const std::uint64_t word = load_word(take(sizeof number));
        require_sound(word <= static_cast<std::uint64_t>(std::numeric_limits<T>::max()));
        number = static_cast<T>(word);
    }

    template <class T>
    void get(T& value) {
        if constexpr (std::is_enum_v<T>) {
            value = static_cast<T>(next<std::uint8_t>());
            require_sound(value <= T::last);
        } else if constexpr (!std::is_empty_v<T>) {
            T::fields(value, *this);
        }
    }

    void get(std::chrono::milliseconds& time) { time = std::chrono::milliseconds(next<int>()); }

    void get(std::string& words) {
        const byte_span data = take(next<std::uint64_t>());
        words.assign(reinterpret_cast<const char*>(data.data()), data.size());
    }

    void get(bytes& data) {
        const byte_span taken = take(next<std::uint64_t>());
        data.assign(taken.begin(), taken.end());
    }

    template <class T, std::size_t Size>
    void get(std::array<T, Size>& elements) {
        for (T& each : elements) get(each);
    }

    template <class T>
    void get(std::vector<T>& elements) {
        for (auto count = next<std::uint64_t>(); count > 0; --count) get(elements.emplace_back());
    }

    template <class T>
    void get(std::shared_ptr<const T>& pointer) {
        if (next<bool>()) pointer = std::make_shared<const T>(next<T>());
    }

    template <class... Ts>
    void get(std::variant<Ts...>& choice) {
        std::size_t skipped = next<std::uint8_t>();
        require_sound(((skipped-- == 0 && (choice = next<Ts>(), true)) || ...));
    }

    template <class T>
    T next() {
        T value{};
        get(value);
        return value;
    }

    byte_span take(std::size_t size) {
        require_sound(size <= rest_.size());
        return std::exchange(rest_, rest_.subspan(size)).first(size);
    }

    byte_span rest_;
};

bytes encode(const auto&... values) {
    encoder out;
    out(values...);
    return std::move(out.written);
}

template <class T>
T decode(byte_span input) {
    T value{};
    decoder in(input);
    in(value);
    require_sound(in.finished());
    return value;
}

}  // namespace weft::detail::membership

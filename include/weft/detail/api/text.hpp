// Builds the text of error messages.
#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>

namespace weft::detail {

// A string or an integer.
class text_part {
public:
    // NOLINTBEGIN(google-explicit-constructor)
    text_part(std::string_view words) noexcept : words_(words) {}
    text_part(const char* words) noexcept : words_(words) {}
    text_part(const std::string& words) noexcept : words_(words) {}
    text_part(std::signed_integral auto number) noexcept
        : kind_(kind::with_sign), number_(static_cast<unsigned long long>(number)) {}
    text_part(std::unsigned_integral auto number) noexcept : kind_(kind::without_sign), number_(number) {}
    // NOLINTEND(google-explicit-constructor)

    void append_to(std::string& whole) const {
        if (kind_ == kind::words) return void(whole += words_);
        whole += kind_ == kind::with_sign ? std::to_string(static_cast<long long>(number_))
                                          : std::to_string(number_);
    }

private:
    enum class kind { words, with_sign, without_sign } kind_ = kind::words;
    std::string_view words_;
    unsigned long long number_ = 0;
};

// No template, since each would be compiled again in every file that uses weft.
[[gnu::cold, gnu::noinline]] inline std::string join(std::initializer_list<text_part> parts) {
    std::string whole;
    for (const text_part& each : parts) each.append_to(whole);
    return whole;
}

// The parts, one after another.
std::string text(const auto&... parts) { return join({parts...}); }

}  // namespace weft::detail

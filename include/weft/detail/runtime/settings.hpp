// A set's options, completed from the environment.
#pragma once

#include <weft/detail/progress/sleeper.hpp>
#include <weft/options.hpp>

#include <sys/resource.h>

#include <cctype>
#include <charconv>

#include <cstdlib>

namespace weft::detail {

// One environment variable, in lower case and without the spaces around it. Empty counts as unset.
class variable {
public:
    template <class T>
    using word_list = std::initializer_list<std::pair<std::string_view, T>>;

    [[gnu::cold]] variable(const char* name, const char* expected) : name_(name), expected_(expected) {
        const char* const found = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
        given_ = found != nullptr ? found : "";
        for (const unsigned char each : trimmed(given_)) value_ += static_cast<char>(std::tolower(each));
    }

    bool is(std::string_view word) const noexcept { return value_ == word; }

    template <class T>
    std::optional<T> choice(word_list<T> words) const {
        return value_.empty() ? std::nullopt : std::optional(look_up(value_, words));
    }

    // A number and one of the units, from `least` to `most` in all.
    [[gnu::cold]] std::optional<double> quantity(word_list<double> units, double least, double most) const {
        if (value_.empty()) return std::nullopt;
        double number = 0;
        const auto [end, failure] = std::from_chars(value_.data(), value_.data() + value_.size(), number);
        if (failure != std::errc{}) refuse();
        number *= look_up(trimmed(end), units);
        if (!(number >= least && number <= most)) refuse();
        return number;
    }

    [[noreturn, gnu::cold]] void refuse() const {
        raise(errc::invalid_argument, name_, " is '", given_, "', and must be ", expected_);
    }

private:
    static std::string_view trimmed(std::string_view words) noexcept {
        constexpr const char* spaces = " \t\r\n";
        words.remove_prefix(std::min(words.size(), words.find_first_not_of(spaces)));
        return words.substr(0, words.find_last_not_of(spaces) + 1);
    }

    template <class T>
    T look_up(std::string_view word, word_list<T> words) const {
        for (const auto& [known, meaning] : words)
            if (word == known) return meaning;
        refuse();
    }

    const char* name_;
    const char* expected_;
    std::string_view given_;
    std::string value_;
};

struct settings {
    settings() = default;

    [[gnu::cold]] explicit settings(const options& given)
        : stall_limit(given.stall_limit ? checked(*given.stall_limit) : stall_limit_in_environment()),
          checking(given.checking ? *given.checking : checking_in_environment()),
          waiting(given.waiting ? *given.waiting : waiting_in_environment()),
          stack_bytes(given.stack_bytes ? *given.stack_bytes : stack_in_environment()) {
        if (stack_bytes < least_stack)
            raise(errc::invalid_argument, "options: stack_bytes is ", stack_bytes, ", and the least is ",
                  least_stack);
    }

    // WEFT_RANKS_PER_PROCESS.
    [[gnu::cold]] static std::optional<int> count_in_environment() {
        const variable count("WEFT_RANKS_PER_PROCESS", "a count of endpoints");
        const std::optional<double> number = count.quantity({{"", 1}}, 0, INT_MAX);
        if (number && *number != static_cast<int>(*number)) count.refuse();
        return number ? std::optional(static_cast<int>(*number)) : std::nullopt;
    }

    std::optional<clock::duration> stall_limit;
    bool checking = false;
    wait_policy waiting = wait_policy::adaptive;
    std::size_t stack_bytes = 0;

private:
    static constexpr std::size_t least_stack = 64 << 10;
    static constexpr std::size_t unlimited_stack = 256 << 20;  // glibc would give 2 MiB
    static constexpr std::chrono::milliseconds for_ever = std::chrono::years(100);

    static std::optional<clock::duration> checked(std::chrono::milliseconds limit) {
        if (limit <= 0ms)
            raise(errc::invalid_argument, "options: stall_limit is ", limit.count(),
                  " ms, and must be positive");
        return limit < for_ever ? std::optional(limit) : std::nullopt;
    }

    static std::optional<clock::duration> stall_limit_in_environment() {
        const variable limit("WEFT_STALL_LIMIT",
                             "a time of 1ms or more, such as 500ms, 30s, 5min or 2h, or none");
        if (limit.is("none") || limit.is("off")) return std::nullopt;
        const auto length = limit.quantity(
            {{"ms", 1}, {"", 1e3}, {"s", 1e3}, {"sec", 1e3}, {"m", 60e3}, {"min", 60e3}, {"h", 3600e3}}, 1,
            1e18);
        return length ? checked(std::chrono::milliseconds(static_cast<long long>(*length + 1e-3)))
                      : std::nullopt;
    }

    static bool checking_in_environment() {
        return variable("WEFT_CHECK", "on or off")
            .choice<bool>({{"on", true},
                           {"yes", true},
                           {"true", true},
                           {"1", true},
                           {"off", false},
                           {"no", false},
                           {"false", false},
                           {"0", false}})
            .value_or(false);
    }

    static wait_policy waiting_in_environment() {
        using enum wait_policy;
        return variable("WEFT_WAIT", "adaptive, spin or sleep")
            .choice<wait_policy>({{"adaptive", adaptive}, {"spin", spin}, {"sleep", sleep}})
            .value_or(adaptive);
    }

    static std::size_t stack_in_environment() {
        constexpr double k = 1024, m = k * k, g = m * k;
        const auto bytes = variable("WEFT_STACK", "a size of 64K or more, such as 512K, 64M or 1G")
                               .quantity({{"", 1},
                                          {"b", 1},
                                          {"k", k},
                                          {"kb", k},
                                          {"kib", k},
                                          {"m", m},
                                          {"mb", m},
                                          {"mib", m},
                                          {"g", g},
                                          {"gb", g},
                                          {"gib", g}},
                                         least_stack, g * g);
        if (bytes) return static_cast<std::size_t>(*bytes);
        rlimit stack{};
        ::getrlimit(RLIMIT_STACK, &stack);
        return stack.rlim_cur == RLIM_INFINITY ? unlimited_stack
                                               : std::max<std::size_t>(stack.rlim_cur, least_stack);
    }
};

}  // namespace weft::detail

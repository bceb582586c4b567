// A group's address as one line: `host:port/id,host:port/id@secret`. No error quotes it.
#pragma once

#include <weft/detail/membership/frames.hpp>
#include <weft/detail/membership/view.hpp>

#include <arpa/inet.h>

#include <charconv>

namespace weft::detail::membership {

inline std::string_view trimmed(std::string_view words) noexcept {
    constexpr std::string_view spaces = " \t\n\v\f\r";
    words.remove_prefix(std::min(words.find_first_not_of(spaces), words.size()));
    return words.substr(0, words.find_last_not_of(spaces) + 1);
}

inline constexpr ip_address loopback{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1};
inline constexpr std::size_t ipv4_offset = 12;

inline bool is_ipv4(const ip_address& host) noexcept {
    return std::equal(host.begin(), host.begin() + ipv4_offset, loopback.begin());
}

inline bool is_loopback(const ip_address& host) noexcept {
    return is_ipv4(host) ? host[ipv4_offset] == 127
                         : host == ip_address{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
}

inline std::string to_text(const ip_address& host) {
    std::array<char, INET6_ADDRSTRLEN> words{};
    const bool short_form = is_ipv4(host);
    ::inet_ntop(short_form ? AF_INET : AF_INET6, &host[short_form ? ipv4_offset : 0], words.data(),
                words.size());
    return words.data();
}

inline std::optional<ip_address> parse_host(const std::string& words) noexcept {
    ip_address host = loopback;
    if (::inet_pton(AF_INET, words.c_str(), &host[ipv4_offset]) == 1) return host;
    if (::inet_pton(AF_INET6, words.c_str(), host.data()) == 1) return host;
    return std::nullopt;
}

struct group_address {
    // So that an address outlasts a death or two.
    static constexpr std::size_t most_contacts = 3;

    std::vector<contact> contacts;
    secret key{};

    std::string to_line() const {
        std::string line;
        for (const contact& each : contacts)
            line +=
                text(line.empty() ? "" : ",", to_text(each.host), ":", each.port, "/", hexadecimal(each.id));
        return line + "@" + hexadecimal(key[0]) + hexadecimal(key[1]);
    }

    static group_address parse(std::string_view line) {
        line = trimmed(line);
        group_address parsed;
        const std::string_view digits = cut_after('@', line);
        require(digits.size() == 2 * word_digits);
        parsed.key = {word(digits.substr(0, word_digits)), word(digits.substr(word_digits))};
        while (parsed.contacts.size() < most_contacts) {
            std::string_view next = line.substr(0, line.find(','));
            const bool is_last = next.size() == line.size();
            if (!is_last) line.remove_prefix(next.size() + 1);
            const member_id id = word(cut_after('/', next));
            const auto port = number<std::uint16_t>(cut_after(':', next), 10);
            const auto host = parse_host(std::string(next));
            require(host && port != 0);
            parsed.contacts.push_back({id, *host, port});
            if (is_last) return parsed;
        }
        refuse_line();
    }

private:
    static constexpr std::size_t word_digits = 16;

    [[noreturn]] static void refuse_line() {
        raise(errc::bootstrap_failed, "the address is not a whole line from membership::address()");
    }

    static void require(bool sound) {
        if (!sound) refuse_line();
    }

    static std::string hexadecimal(std::uint64_t value) {
        std::string digits(word_digits, '0');
        for (auto at = digits.rbegin(); value != 0; ++at, value /= 16) *at = "0123456789abcdef"[value % 16];
        return digits;
    }

    template <class T>
    static T number(std::string_view digits, int base) {
        T value{};
        const auto result = std::from_chars(digits.begin(), digits.end(), value, base);
        require(result.ec == std::errc{} && result.ptr == digits.end());
        return value;
    }

    static std::uint64_t word(std::string_view digits) {
        require(digits.size() == word_digits);
        return number<std::uint64_t>(digits, 16);
    }

    // Returns what follows the last `mark`, and leaves what comes before it.
    static std::string_view cut_after(char mark, std::string_view& words) {
        const std::size_t at = words.rfind(mark);
        require(at != words.npos);
        return std::exchange(words, words.substr(0, at)).substr(at + 1);
    }
};

}  // namespace weft::detail::membership

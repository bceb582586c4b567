// What a member asks of the operating system, apart from connections: where to listen, and random numbers.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/membership/address.hpp>

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <pthread.h>
#include <strings.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <thread>

namespace weft::detail::membership {

inline std::string setting(const char* variable) {
    const char* const value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
    return std::string(trimmed(value != nullptr ? value : ""));
}

inline std::uint64_t random_word() {
    std::uint64_t word = 0;
    while (::getrandom(&word, sizeof word, 0) != sizeof word) {
        if (errno != EINTR) throw std::system_error(errno, std::generic_category(), "getrandom");
    }
    return word;
}

// It takes none of the program's signals.
inline std::thread start_quiet_thread(auto body) {
    struct all_blocked {
        all_blocked() noexcept {
            sigset_t all;
            ::sigfillset(&all);
            ::pthread_sigmask(SIG_SETMASK, &all, &before);
        }
        all_blocked(all_blocked&&) = delete;
        ~all_blocked() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }
        sigset_t before{};
    } const meanwhile;
    return std::thread(std::move(body));
}

inline std::string host_name() {
    std::array<char, HOST_NAME_MAX + 1> name{};
    ::gethostname(name.data(), name.size() - 1);
    return name.data();
}

// Equal in processes that reach each other on loopback.
inline std::string loopback_identity() {
    std::array<char, 64> boot{};
    const owned<FILE*, std::fclose> file(std::fopen("/proc/sys/kernel/random/boot_id", "re"));
    struct stat network {};
    if (!file || std::fgets(boot.data(), boot.size(), file.get()) == nullptr ||
        ::stat("/proc/self/ns/net", &network) != 0)
        return host_name();
    return text(boot.data(), network.st_ino);
}

// Nothing for another family, or for an address that holds only on one link.
inline std::optional<ip_address> host_of(const sockaddr* any) noexcept {
    ip_address host = loopback;
    if (any != nullptr && any->sa_family == AF_INET) {
        std::memcpy(&host[ipv4_offset], &reinterpret_cast<const sockaddr_in*>(any)->sin_addr,
                    sizeof(in_addr));
        return host;
    }
    if (any == nullptr || any->sa_family != AF_INET6) return std::nullopt;
    std::memcpy(host.data(), &reinterpret_cast<const sockaddr_in6*>(any)->sin6_addr, host.size());
    return host[0] == 0xfe && (host[1] & 0xc0) == 0x80 ? std::nullopt : std::optional(host);
}

struct interface_address {
    std::string name;
    ip_address host;
};

// Of the interfaces that are up; IPv4 first.
inline std::vector<interface_address> own_addresses() {
    ifaddrs* first = nullptr;
    if (::getifaddrs(&first) != 0) throw std::system_error(errno, std::generic_category(), "getifaddrs");
    const owned<ifaddrs*, ::freeifaddrs> list(first);
    std::vector<interface_address> found;
    for (const bool wanted : {true, false}) {
        for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
            const auto host = host_of(each->ifa_addr);
            if (host && is_ipv4(*host) == wanted && (each->ifa_flags & IFF_UP) != 0)
                found.push_back({each->ifa_name, *host});
        }
    }
    return found;
}

// WEFT_INTERFACE has an interface's name, or one of its addresses.
inline std::optional<ip_address> chosen_host() {
    const std::string wanted = setting("WEFT_INTERFACE");
    if (wanted.empty()) return std::nullopt;
    const std::optional<ip_address> number = parse_host(wanted);
    if (number && is_loopback(*number)) return number;
    const std::vector<interface_address> all = own_addresses();
    for (const auto compare : {::strcmp, ::strcasecmp}) {
        for (const auto& [name, host] : all)
            if (host == number || compare(name.c_str(), wanted.c_str()) == 0) return host;
    }
    std::string known;
    for (const auto& [name, host] : all) known += text(known.empty() ? "" : ", ", name, " ", to_text(host));
    raise(errc::bootstrap_failed, "WEFT_INTERFACE=", wanted, " is none of ", host_name(), "'s: ", known);
}

// Many systems give their own name a loopback address. Then it is the first other one.
inline ip_address named_host() {
    std::vector<interface_address> all = own_addresses();
    std::erase_if(all, [](const interface_address& each) { return is_loopback(each.host); });
    if (all.empty()) raise(errc::bootstrap_failed, host_name(), " has no network but loopback");
    addrinfo* first = nullptr;
    if (all.size() == 1 || ::getaddrinfo(host_name().c_str(), nullptr, nullptr, &first) != 0)
        return all.front().host;
    const owned<addrinfo*, ::freeaddrinfo> list(first);
    for (const auto& [name, host] : all) {
        for (const addrinfo* each = first; each != nullptr; each = each->ai_next)
            if (host_of(each->ai_addr) == host) return host;
    }
    return all.front().host;
}

}  // namespace weft::detail::membership

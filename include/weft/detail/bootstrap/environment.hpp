// The variables by which launchers announce themselves, and whether they were meant for this process.
//
// A process inherits them from every launcher above it, also through a rank that has merely run it.
#pragma once

#include <weft/detail/base/search.hpp>
#include <weft/error.hpp>

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <optional>

namespace weft::detail {

template <std::integral T>
[[gnu::cold]] T parse_number(std::string_view digits, std::string_view what, int base = 10) {
    T value{};
    const char* const last = digits.data() + digits.size();
    if (const auto [end, failure] = std::from_chars(digits.data(), last, value, base);
        failure != std::errc{} || end != last)
        raise(errc::bootstrap_failed, what, " is not a number: '", digits, "'");
    return value;
}

// Empty if it is not set.
inline std::string_view launcher_variable(const char* name) noexcept {
    const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    return value != nullptr ? value : "";
}

inline std::optional<int> number_in(const char* variable) {
    const std::string_view value = launcher_variable(variable);
    return value.empty() ? std::nullopt : std::optional(parse_number<int>(value, variable));
}

// A launcher's end of PMI-1. The descriptor may have been closed since, and its number used again.
struct pmi1_socket {
    int number;
    ino_t inode;

    bool operator==(const pmi1_socket&) const = default;

    // Only one of a pair of sockets that another process made can be the launcher's.
    static std::optional<pmi1_socket> at(int number) noexcept {
        sockaddr_un peer{};
        socklen_t peer_size = sizeof peer;
        ucred maker{};
        socklen_t maker_size = sizeof maker;
        struct stat about {};
        const bool fits = ::getpeername(number, reinterpret_cast<sockaddr*>(&peer), &peer_size) == 0 &&
                          peer.sun_family == AF_UNIX && peer_size == sizeof peer.sun_family &&
                          ::getsockopt(number, SOL_SOCKET, SO_PEERCRED, &maker, &maker_size) == 0 &&
                          maker.pid != ::getpid() && ::fstat(number, &about) == 0;
        return fits ? std::optional(pmi1_socket{number, about.st_ino}) : std::nullopt;
    }

    static std::optional<pmi1_socket> inherited() noexcept {
        const std::string_view digits = launcher_variable("PMI_FD");
        int number = -1;
        std::from_chars(digits.data(), digits.data() + digits.size(), number);
        return at(number);
    }
};

// A process that takes part in a job lists its launcher's variables in one more. Its children then ignore
// them, except those that a launcher in between has changed.
class launcher_claim {
public:
    static void make() { [[maybe_unused]] static const bool once = (write(), true); }

    static bool offers(const char* variable) {
        const std::string_view value = launcher_variable(variable);
        return !value.empty() && !inherited_lists(entry(variable, value));
    }

    static bool offers(const pmi1_socket& socket) { return !inherited_lists(entry("socket", socket.inode)); }

    static bool offers_anything() {
        return any_of(variables, [](const char* each) { return offers(each); });
    }

private:
    static constexpr const char* name = "WEFT_LAUNCHER_IN_USE";
    static constexpr std::array variables{"PMI_FD",
                                          "PMI_SIZE",
                                          "PMI_PORT",
                                          "PMIX_NAMESPACE",
                                          "OMPI_COMM_WORLD_SIZE",
                                          "SLURM_STEP_ID",
                                          "SLURM_STEP_NUM_TASKS"};

    static std::string entry(const char* key, const auto& value) { return text("[", key, "=", value, "]"); }

    [[gnu::cold]] static void write() {
        if (!offers_anything()) return;
        std::string list = entry("pid", ::getpid());
        for (const char* each : variables)
            if (!launcher_variable(each).empty()) list += entry(each, launcher_variable(each));
        if (const auto socket = pmi1_socket::inherited()) list += entry("socket", socket->inode);
        ::setenv(name, list.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
    }

    static bool inherited_lists(const std::string& wanted) {
        const std::string_view list = launcher_variable(name);
        return !list.starts_with(entry("pid", ::getpid())) && list.find(wanted) != std::string_view::npos;
    }
};

}  // namespace weft::detail

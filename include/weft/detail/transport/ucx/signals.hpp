// Gives back the signals that UCX takes as it is loaded, whether or not the program ever starts it.
//
// It swallows SIGHUP, and some versions displace the handlers of crashes, such as a sanitizer's.
#pragma once

#include <dlfcn.h>

#include <csignal>
#include <cstdlib>
#include <string_view>

// Weak, so that a program without the network need not link UCX.
extern "C" [[gnu::weak]] void ucs_debug_disable_signal(int number);

namespace weft::detail::ucx {

// Restores the action that UCX found, unless the program has set its own since.
[[gnu::cold]] inline void release_signal(int number) noexcept {
    struct sigaction current {};
    Dl_info handler{};
    ::sigaction(number, nullptr, &current);
    if (::dladdr(reinterpret_cast<void*>(current.sa_handler), &handler) != 0 &&
        std::string_view(handler.dli_fname).find("libucs") != std::string_view::npos)
        ucs_debug_disable_signal(number);
}

inline const bool signals_released = []() noexcept {
    if (&ucs_debug_disable_signal == nullptr) return false;
    const auto unset = [](const char* variable) {
        return std::getenv(variable) == nullptr;  // NOLINT(concurrency-mt-unsafe)
    };
    if (unset("UCX_DEBUG_SIGNO")) release_signal(SIGHUP);
    if (unset("UCX_HANDLE_ERRORS") && unset("UCX_ERROR_SIGNALS"))
        for (const int crash : {SIGILL, SIGSEGV, SIGBUS, SIGFPE}) release_signal(crash);
    return true;
}();

}  // namespace weft::detail::ucx

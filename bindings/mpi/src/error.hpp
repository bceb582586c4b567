// What the binding throws. An entry point turns it into a code, and gives that to an error handler.
#pragma once

#include <mpi.h>

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <system_error>

namespace weft_mpi {

// A handle of any kind, as a number.
using handle_bits = std::uintptr_t;

struct error {
    int code;
    std::string text;
    handle_bits blamed = 0;  // whose handler hears of it, if not the one that the call names
    bool in_status = false;  // the handler gets `code`, but the call returns MPI_ERR_IN_STATUS
};

// The exception in flight, whoever has thrown it.
error current_error() noexcept;

// For an errno.
int class_of(std::error_code reason) noexcept;

// Whatever `action` throws goes to the error handler of `scope`.
[[gnu::always_inline]] inline void blaming(handle_bits scope, auto action) {
    try {
        action();
    } catch (...) {
        error failure = current_error();
        failure.blamed = scope;
        throw std::move(failure);
    }
}

inline void append(std::string& text, std::string_view part) { text += part; }
void append(std::string& text, std::integral auto part) { text += std::to_string(part); }

[[noreturn, gnu::cold, gnu::noinline]] void refuse(int code, auto... parts) {
    std::string text;
    (append(text, parts), ...);
    throw error{code, std::move(text)};
}

// For what one of the program's callbacks has returned.
inline void check_callback(int code, const char* which) {
    if (code != MPI_SUCCESS) refuse(code, "the program's ", which, " has returned ", code);
}

}  // namespace weft_mpi

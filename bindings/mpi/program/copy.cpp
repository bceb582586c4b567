// How a copy starts and exits, and how its threads come to belong to it.
#include "copy.hpp"

#include <cxxabi.h>
#include <err.h>
#include <sys/syscall.h>
#include <threads.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>

extern "C" [[gnu::visibility("hidden")]] void* __dso_handle;

namespace weft_mpi {
namespace {

constinit program_copy this_copy{{run_main, [] { abi::__cxa_finalize(__dso_handle); }}, &stdin, &stdout};

// Starts a thread by `create`, which gives 0 if it has.
template <class Result>
int start_thread(Result (*body)(void*), void* argument, int out_of_memory, auto create) {
    struct start {
        program* parent;
        Result (*body)(void*);
        void* argument;
    };
    program* const parent = weft_mpi_own_program();
    if (parent == nullptr) return create(body, argument);
    auto* const passed = static_cast<start*>(std::malloc(sizeof(start)));
    if (passed == nullptr) return out_of_memory;
    *passed = {parent, body, argument};
    const auto join_and_run = [](void* address) {
        const start own = *static_cast<start*>(address);
        std::free(address);
        weft_mpi_join_program(*own.parent);
        return own.body(own.argument);
    };
    const int failure = create(join_and_run, passed);
    if (failure != 0) std::free(passed);
    return failure;
}

}  // namespace

program_role role() noexcept {
    static constinit bool entered = false;  // by a constructor, so before any thread
    static constinit program_role given{};
    if (!entered) given = weft_mpi_enter(this_copy), entered = true;
    return given;
}

program_copy& own_copy() noexcept {
    program* const own = role() == program_role::first_rank ? weft_mpi_own_program() : nullptr;
    return own != nullptr ? static_cast<program_copy&>(*own) : this_copy;
}

}  // namespace weft_mpi

WEFT_MPI_REPLACEMENT void exit(int status) noexcept {
    weft_mpi_exit(status);
    WEFT_MPI_REPLACED(exit)(status);
    std::abort();
}

// The C library's forms of these call its own exit().

WEFT_MPI_REPLACEMENT void verr(int status, const char* format, std::va_list arguments) {
    ::vwarn(format, arguments), exit(status);  // NOLINT(concurrency-mt-unsafe)
}
WEFT_MPI_REPLACEMENT void verrx(int status, const char* format, std::va_list arguments) {
    ::vwarnx(format, arguments), exit(status);  // NOLINT(concurrency-mt-unsafe)
}
// NOLINTBEGIN(clang-analyzer-valist.Unterminated): they do not return
WEFT_MPI_REPLACEMENT void err(int status, const char* format, ...) {
    std::va_list arguments;
    va_start(arguments, format);
    verr(status, format, arguments);
}
WEFT_MPI_REPLACEMENT void errx(int status, const char* format, ...) {
    std::va_list arguments;
    va_start(arguments, format);
    verrx(status, format, arguments);
}
// NOLINTEND(clang-analyzer-valist.Unterminated)

// Only for the program's own calls. The C library's cannot be looked up in a signal handler.
extern "C" [[gnu::weak]] void _exit(int status) {
    for (status = weft_mpi_exit_at_once(status);;) ::syscall(SYS_exit_group, status);
}
extern "C" [[gnu::weak]] void _Exit(int status) noexcept { _exit(status); }
asm(".hidden _exit, _Exit");

WEFT_MPI_REPLACEMENT int pthread_create(pthread_t* made, const pthread_attr_t* attributes,
                                        void* (*body)(void*), void* argument) noexcept {
    return weft_mpi::start_thread(body, argument, EAGAIN, [&](void* (*first)(void*), void* passed) {
        return WEFT_MPI_REPLACED(pthread_create)(made, attributes, first, passed);
    });
}

WEFT_MPI_REPLACEMENT int thrd_create(thrd_t* made, thrd_start_t body, void* argument) {
    return weft_mpi::start_thread(body, argument, thrd_nomem, [&](thrd_start_t first, void* passed) {
        return WEFT_MPI_REPLACED(thrd_create)(made, first, passed);
    });
}

// A rank that waits for a message in a critical section must not keep the sender out of its own.
WEFT_MPI_REPLACEMENT void GOMP_critical_start() {
    ::pthread_mutex_lock(&weft_mpi::own_copy().critical_section);
}
WEFT_MPI_REPLACEMENT void GOMP_critical_end() {
    ::pthread_mutex_unlock(&weft_mpi::own_copy().critical_section);
}

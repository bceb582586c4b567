// A rank's own stdin, stdout and stderr. Output goes by lines, so those of different ranks do not mix, and
// only the process's first rank has input, as under a launcher.
#include "copy.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <climits>
#include <cstdarg>
#include <cstring>

// The C library, and every other, uses the first copy's variables.
extern "C" {
extern FILE _IO_2_1_stdin_, _IO_2_1_stdout_, _IO_2_1_stderr_;  // NOLINT(misc-non-copyable-objects)
[[gnu::weak]] FILE* stdin = &_IO_2_1_stdin_;
[[gnu::weak]] FILE* stdout = &_IO_2_1_stdout_;
[[gnu::weak]] FILE* stderr = &_IO_2_1_stderr_;

int __vfprintf_chk(FILE* stream, int level, const char* format, va_list values);
}

using weft_mpi::own_copy;

namespace {

constexpr std::size_t longest_line = 64 << 10;

// On a descriptor of its own, which freopen() and fclose() may have. One that is closed stays so.
void separate(FILE*& stream) noexcept {
    if (FILE* const own = ::fdopen(::fcntl(::fileno(stream), F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w"))
        stream = own;
}

[[gnu::constructor(101)]] void open_streams() noexcept {
    static constinit std::array<char, longest_line> output_line{}, error_line{};
    if (weft_mpi::role() == weft_mpi::program_role::whole_process) return;
    if (weft_mpi::role() == weft_mpi::program_role::further_rank) {
        if (FILE* const nothing = std::fopen("/dev/null", "re")) stdin = nothing;
        separate(stdout);
        separate(stderr);
    }
    std::setvbuf(stdout, output_line.data(), _IOLBF, longest_line);
    std::setvbuf(stderr, error_line.data(), _IOLBF, longest_line);
}

int write_line(const char* text) {
    FILE* const output = *own_copy().output;
    ::flockfile(output);
    const bool written = ::fputs_unlocked(text, output) != EOF && ::fputc_unlocked('\n', output) != EOF;
    ::funlockfile(output);
    return written ? static_cast<int>(std::strlen(text) % INT_MAX) + 1 : EOF;
}

}  // namespace

// ---- The functions that name no stream

#define WEFT_MPI_WITH_VALUES(call) \
    va_list values;                \
    va_start(values, format);      \
    const int result = (call);     \
    va_end(values);                \
    return result

WEFT_MPI_REPLACEMENT int puts(const char* text) { return write_line(text); }
WEFT_MPI_REPLACEMENT int putchar(int letter) { return std::fputc(letter, *own_copy().output); }
WEFT_MPI_REPLACEMENT int getchar() { return std::fgetc(*own_copy().input); }

WEFT_MPI_REPLACEMENT int vprintf(const char* format, va_list values) {
    return std::vfprintf(*own_copy().output, format, values);
}

WEFT_MPI_REPLACEMENT int printf(const char* format, ...) {
    WEFT_MPI_WITH_VALUES(std::vfprintf(*own_copy().output, format, values));
}

// What _FORTIFY_SOURCE makes of those two.
WEFT_MPI_REPLACEMENT int __vprintf_chk(int level, const char* format, va_list values) {
    return __vfprintf_chk(*own_copy().output, level, format, values);
}

WEFT_MPI_REPLACEMENT int __printf_chk(int level, const char* format, ...) {
    WEFT_MPI_WITH_VALUES(__vfprintf_chk(*own_copy().output, level, format, values));
}

// <stdio.h> gives these two, and vfscanf(), the names of their forms for the current standard.
WEFT_MPI_REPLACEMENT int vscanf(const char* format, va_list values) {
    return std::vfscanf(*own_copy().input, format, values);
}

WEFT_MPI_REPLACEMENT int scanf(const char* format, ...) {
    WEFT_MPI_WITH_VALUES(std::vfscanf(*own_copy().input, format, values));
}

// The part of weft that the wrappers link into a program, and that each rank has a copy of.
//
// It replaces those functions of the C library whose hidden state a rank needs for itself. The replacements
// are weak, so a program's own prevail. C programs link it too, so it uses nothing of the C++ runtime.
#pragma once

#include "../src/program.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#define WEFT_MPI_REPLACEMENT extern "C" [[gnu::weak, gnu::visibility("default")]]

// The definition that a replacement hides.
#define WEFT_MPI_REPLACED(name) (reinterpret_cast<decltype(name)*>(::dlsym(RTLD_NEXT, #name)))

#pragma GCC visibility push(hidden)

namespace weft_mpi {

struct program_copy : program {
    FILE **input, **output;  // its own variables stdin and stdout

    pthread_mutex_t random_mutex = PTHREAD_MUTEX_INITIALIZER;
    random_data random{};
    alignas(std::int32_t) std::array<char, 128> random_table{};  // as large as the C library's own
    drand48_data random48{};

    char* next_token = nullptr;
    std::tm time{};
    std::array<char, 128> time_text{};  // with room for any year

    pthread_mutex_t critical_section = PTHREAD_MUTEX_INITIALIZER;  // OpenMP's, for those without a name
};

// The first call tells the library of this copy.
program_role role() noexcept;

// That of the calling thread's rank. It is another than this one where a shared library calls.
program_copy& own_copy() noexcept;

[[noreturn]] void run_main(int argc, char** argv);

}  // namespace weft_mpi

#pragma GCC visibility pop

// What the library and the part that the wrappers link into a program, in ../program/, ask of each other.
#pragma once

namespace weft_mpi {

struct instance;

// One copy of the program's code and globals.
struct program {
    void (*run)(int argc, char** argv);  // calls main(), and then exit()
    void (*finish)();                    // runs its exit handlers, and the destructors of its static objects
    instance* owner = nullptr;
};

enum class program_role {
    whole_process,
    first_rank,  // the copy that the system has loaded, which shared libraries see too
    further_rank,
};

}  // namespace weft_mpi

extern "C" {

// Each copy calls it before its constructors run.
weft_mpi::program_role weft_mpi_enter(weft_mpi::program& loaded) noexcept;

// In place of the first rank's main(). Returns the status of the process.
int weft_mpi_run_ranks(int argc, char** argv) noexcept;

// Ends the calling thread's rank. It returns where exit() is to end the process instead.
void weft_mpi_exit(int status) noexcept;

// Before _exit(), which ends all ranks of the process. Returns the status for it. A signal handler may call
// it.
int weft_mpi_exit_at_once(int status) noexcept;

// Null on a thread that no rank has started.
weft_mpi::program* weft_mpi_own_program() noexcept;

// For a new thread, with that of the thread that has started it.
void weft_mpi_join_program(weft_mpi::program& parent) noexcept;
}

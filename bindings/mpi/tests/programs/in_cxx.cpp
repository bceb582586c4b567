// `in_cxx [throw]`: static objects, templates, exceptions and streams are each rank's own.
#include <mpi.h>

#include <cstdio>
#include <iomanip>
#include <iostream>
#include <stdexcept>
#include <thread>

inline int& counter() {
    static int value = 0;
    return value;
}

template <class T>
struct holder {
    static inline T value{};
};

namespace {

int rank = -1;
thread_local int own = 0;

// Its destructor ends MPI, as those of C++ wrappers do.
struct environment {
    environment() { std::cout << "constructed\n"; }
    ~environment() {
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Finalize();
        std::printf("rank %d is destroyed\n", rank);
    }
} at_exit;

struct witness {
    ~witness() { std::cout << "unwound\n"; }
};

}  // namespace

int main(int argc, char** argv) {
    std::ios_base::sync_with_stdio(false);
    MPI_Init(&argc, &argv);
    std::thread([] { MPI_Comm_rank(MPI_COMM_WORLD, &rank); }).join();
    if (argc > 1 && rank == 1) {
        const witness on_the_stack;
        throw std::runtime_error("nobody catches this");
    }
    try {
        throw rank;
    } catch (const int thrown) {
        counter() += thrown, holder<int>::value += thrown, own += thrown;
    }
    std::cout << "rank " << rank << std::fixed << std::setprecision(rank);
    MPI_Barrier(MPI_COMM_WORLD);
    std::cout << " has " << counter() << ' ' << holder<int>::value << ' ' << own << ' ' << 1.0 << std::endl;
}

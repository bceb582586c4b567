// Programs on the UPC-style runtime. They print the same however threads are spread over processes.
//   upc [threads in this process]
#include "upc.hpp"

#ifdef UPC_WITH_MPI
#include "statistics.h"

#include <weft/to_mpi.hpp>
#endif

#include <cstdio>
#include <mutex>
#include <string>
#include <unordered_map>

namespace {

void report(upc::runtime& upc, const char* program, long got, long expected) {
    if (got != expected) throw std::runtime_error(std::string(program) + " gave a wrong result");
    if (upc.MYTHREAD == 0) std::printf("%s: %ld\n", program, got);
}

// Rows are dealt to the threads in turn. Each fetches tiles in bulk, and turns them over into its rows.
void transpose(upc::runtime& upc) {
    constexpr std::size_t n = 96;
    constexpr std::size_t tile = 8;
    upc::shared_array<long> matrix(upc, n * n, n);
    upc::shared_array<long> turned(upc, n * n, tile * n);
    matrix.forall([](std::size_t index, long& element) { element = static_cast<long>(index); });
    upc.barrier();

    for (std::size_t first = tile * upc.MYTHREAD; first < n; first += tile * upc.THREADS) {
        long* const rows = turned[first * n].privatize();
        for (std::size_t column = 0; column < n; ++column) {
            std::array<long, tile> piece{};
            matrix[column * n + first].copy_to(piece);
            for (std::size_t row = 0; row < tile; ++row) rows[row * n + column] = piece[row];
        }
    }
    upc.barrier();

    std::vector<long> whole(n * n);
    turned[0].copy_to(whole);
    long right = 0;
    for (std::size_t i = 0; i < whole.size(); ++i)
        right += whole[i] == static_cast<long>(i % n * n + i / n) ? 1 : 0;
    report(upc, "transpose", right, n * n);
}

// Each key lives at one thread, and is updated there by a remote call.
void hash_table(upc::runtime& upc) {
    std::unordered_map<long, long> own;
    upc::remote_function<long(std::pair<long, long>)> add(
        upc, [&](auto entry) { return own[entry.first] += entry.second; });
    const auto owner = [&](long key) { return static_cast<int>(key * 2654435761 % upc.THREADS); };

    for (long i = upc.MYTHREAD; i < 2000; i += upc.THREADS) add(owner(i % 97), {i % 97, i});
    upc.barrier();
    long total = 0;
    for (long key = 0; key < 97; ++key) total += add(owner(key), {key, 0});
    upc.barrier();
    report(upc, "hash table", total, 2000 * 1999 / 2);
}

// Shared arrays and messages on the same ranks: a histogram under a lock, while a sum goes round a ring.
void mixed(upc::runtime& upc) {
    constexpr long samples = 200;
    upc::shared_array<long> bins(upc, 10, 3);
    upc::shared_lock lock(upc);
    long own = 0;
    for (long sample = upc.MYTHREAD; sample < samples; sample += upc.THREADS) {
        const std::scoped_lock held(lock);
        const upc::global_ptr<long> bin = bins[0] + sample * sample % 10;
        bin.write(bin.read() + sample);
        own += sample;
    }

    upc.notify();
    long by_messages = own;
    for (int hop = 1; hop < upc.THREADS; ++hop) {
        upc.comm.sendrecv(own, (upc.MYTHREAD + 1) % upc.THREADS, own,
                          (upc.MYTHREAD + upc.THREADS - 1) % upc.THREADS);
        by_messages += own;
    }
    upc.wait();

    long by_memory = 0;
    for (auto bin = bins[0]; bin != bins[bins.size()]; bin = bin + 1) by_memory += bin.read();
    report(upc, "mixed", by_memory + by_messages, samples * (samples - 1));
}

#ifdef UPC_WITH_MPI
// Each thread is a rank to a plain MPI library, which finds the median of a shared array.
void median(upc::runtime& upc) {
    constexpr long size = 1001;
    upc::shared_array<long> squares(upc, size, 16);
    std::vector<long> own;
    squares.forall([&](std::size_t index, long& element) {
        const long shuffled = static_cast<long>(index) * 10 % size;
        own.push_back(element = shuffled * shuffled);
    });
    MPI_Comm threads = weft::to_mpi(upc.comm);
    report(upc, "median", statistics_select(own.data(), own.size(), size / 2, threads),
           (size / 2) * (size / 2));
    MPI_Comm_free(&threads);
}
#endif

}  // namespace

int main(int argc, char** argv) {
    upc::run(argc > 1 ? std::stoi(argv[1]) : 4, [](upc::runtime& upc) {
        transpose(upc);
        hash_table(upc);
        mixed(upc);
#ifdef UPC_WITH_MPI
        median(upc);
#endif
    });
}

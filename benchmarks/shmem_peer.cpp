// The one-sided workloads on OpenSHMEM. Arguments pick cases by name.
#include "workloads.hpp"

#include <shmem.h>

namespace {

struct shmem_window {
    int rank = shmem_my_pe();
    unsigned long* words = static_cast<unsigned long*>(shmem_calloc(bench::window_words, 8));

    void put(std::span<const std::uint64_t> from) const {
        shmem_putmem(words, from.data(), from.size_bytes(), 1), flush();
    }
    void get(std::span<std::uint64_t> to) const { shmem_getmem(to.data(), words, to.size_bytes(), 1); }
    std::uint64_t fetch_add(std::uint64_t value) const {
        return shmem_ulong_atomic_fetch_add(words, value, 1);
    }
    void xor_into(const std::uint64_t& value, std::size_t at) const {
        shmem_ulong_atomic_xor(words + at, value, 1);
    }
    static void flush() { shmem_quiet(); }
    static void barrier() { shmem_barrier_all(); }
};

}  // namespace

int main(int argc, char** argv) {
    shmem_init();
    shmem_window self;
    bench::one_sided_workloads(self, {argv + 1, argv + argc});
    shmem_finalize();
}

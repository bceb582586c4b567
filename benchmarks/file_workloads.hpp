// Collective writes and reads of one file, for any library that can do them, beside plain pwrite and pread.
#pragma once

#include "stopwatch.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

namespace bench {

using words = std::vector<std::uint64_t>;

// A rank's part of a row-major array of words. Each word holds its own index.
struct box {
    std::array<std::size_t, 3> extents;
    std::array<std::size_t, 3> origin{};
    std::array<std::size_t, 3> lengths = extents;

    // `ranks` is a power of two. It is dealt out to these dimensions in turn.
    box shared(int rank, int ranks, const std::vector<std::size_t>& dimensions) const {
        box own = *this;
        for (std::size_t turn = 0; ranks > 1; ++turn, rank /= 2, ranks /= 2) {
            const std::size_t d = dimensions[turn % dimensions.size()];
            own.lengths[d] /= 2;
            own.origin[d] += own.lengths[d] * static_cast<std::size_t>(rank % 2);
        }
        return own;
    }

    words contents() const {
        words all;
        for (std::size_t i = origin[0]; i < origin[0] + lengths[0]; ++i)
            for (std::size_t j = origin[1]; j < origin[1] + lengths[1]; ++j)
                for (std::size_t k = origin[2]; k < origin[2] + lengths[2]; ++k)
                    all.push_back((i * extents[1] + j) * extents[2] + k);
        return all;
    }
};

// The yardstick: one system call for each rank, whose box must be contiguous.
class plain_file {
public:
    plain_file(const std::string& path, const box& own)
        : number_(::open(path.c_str(), O_RDWR | O_CREAT, 0600)),
          offset_(
              static_cast<off_t>(own.origin[0] * own.extents[1] * own.extents[2] * sizeof(std::uint64_t))) {}
    plain_file(plain_file&&) = delete;
    ~plain_file() { ::close(number_); }

    void write(const words& from) const { check(::pwrite(number_, from.data(), from.size() * 8, offset_)); }
    void read(words& into) const { check(::pread(number_, into.data(), into.size() * 8, offset_)); }
    void sync() const { check(::fsync(number_)); }

private:
    static void check(ssize_t result) { require(result >= 0, "a system call"); }

    int number_;
    off_t offset_;
};

// Each write is to a new file. Reads find it in the system's cache. Times are medians, up to a barrier.
template <class Open>
void time_file(auto& job, const std::string& name, const std::string& path, const box& own, Open open) {
    constexpr std::size_t repeats = 3;
    const words out = own.contents();
    words in(out.size());
    std::array<std::array<double, repeats>, 3> times{};
    const auto microseconds = [&](auto action) {
        job.barrier();
        return 1e6 * seconds_for([&] { action(), job.barrier(); });
    };
    for (std::size_t repeat = 0; repeat < repeats; ++repeat) {
        {
            auto file = open(path, own);
            std::fill(in.begin(), in.end(), 0);
            times[0][repeat] = microseconds([&] { file.write(out); });
            times[1][repeat] = microseconds([&] { file.sync(); }) + times[0][repeat];
            times[2][repeat] = microseconds([&] { file.read(in); });
            require(in == out, name.c_str());
        }
        job.barrier();
        if (job.rank == 0) ::unlink(path.c_str());
        job.barrier();
    }
    const std::array steps{"write", "synced", "read"};
    for (std::size_t step = 0; step < steps.size() && job.rank == 0; ++step) {
        std::sort(times[step].begin(), times[step].end());
        std::printf("%s_%s %.0f 0 0\n", name.c_str(), steps[step], times[step][repeats / 2]);
    }
}

// Of 128 MiB each. `job` has rank, size, barrier(), and open(path, box), whose result is like a plain_file.
void time_files(auto& job, const std::string& folder) {
    const std::string path = folder + "/weft-benchmark.data";
    const box cube{{256, 256, 256}};
    const auto ranks = static_cast<std::size_t>(job.size);
    const box pieces{{(1 << 21) / ranks, ranks, 8}};
    const auto library = [&](const std::string& at, const box& own) { return job.open(at, own); };
    const auto plain = [](const std::string& at, const box& own) { return plain_file(at, own); };
    time_file(job, "plain", path, cube.shared(job.rank, job.size, {0}), plain);
    time_file(job, "slabs", path, cube.shared(job.rank, job.size, {0}), library);
    time_file(job, "blocks", path, cube.shared(job.rank, job.size, {2, 1, 0}), library);
    time_file(job, "pieces_64B", path, pieces.shared(job.rank, job.size, {1}), library);
}

}  // namespace bench

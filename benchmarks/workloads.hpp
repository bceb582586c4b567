// Messages and collectives, written once so that every library runs the same code.
//
// A Rank offers: rank, size, has_collectives; send, recv, isend and irecv of bytes to the other rank of a
// pair; wait_all; exchange_columns; barrier, allreduce (a sum of doubles) and alltoall (of bytes).
#pragma once

#include "plate.hpp"
#include "stopwatch.hpp"

#include <fstream>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace bench {

inline constexpr int max_window = 4096;
inline constexpr std::size_t halo_rows = 1024;
inline constexpr std::size_t halo_width = 130;

template <class Rank>
class workloads {
public:
    workloads(Rank& self, cases chosen)
        : self_(self),
          watch_(self.rank, std::move(chosen), [this](double value) { return from_rank_zero(value); }) {}

    void run() {
        if (self_.size == 2) {
            pingpong("pingpong_8B", 8);
            busy_pingpong("pingpong_8B_busy");
            pingpong("pingpong_4KiB", 4 << 10);
            pingpong("pingpong_1MiB", 1 << 20);
            pingpong("pingpong_1MiB_used", 1 << 20, true);
            pingpong("pingpong_64MiB", 64 << 20);
            exchange("exchange_256B", 256);
            exchange("exchange_16KiB", 16 << 10);
            exchange("exchange_256KiB", 256 << 10);
            window("rate_8B", 64, false);
            window("match_4096", max_window, true);
            heat("heat_64", 64);
            heat("heat_512", 512);
        }
        if (!self_.has_collectives) return;
        if (self_.size == 2) halo();
        watch_.measure("barrier", 1, [&] { self_.barrier(); });
        allreduce("allreduce_8B", 1);
        allreduce("allreduce_4KiB", 512);
        allreduce("allreduce_8MiB", 1 << 20);
        if (self_.size == 2) straggler("straggler_1ms");
        alltoall("alltoall_64KiB", 64 << 10);
    }

private:
    double from_rank_zero(double value) {
        const std::span bytes(reinterpret_cast<char*>(&value), sizeof value);
        if (self_.has_collectives) {
            const double own = self_.rank == 0 ? value : 0;
            self_.allreduce({&own, 1}, {&value, 1});
        } else {
            self_.rank == 0 ? self_.send(bytes, 0) : self_.recv(bytes, 0);
        }
        return value;
    }

    // One-way time. Each side sends on the buffer it received. With `used`, the receiver first writes to
    // every cache line of it, as an application would, so that no line can stay on the other core.
    void pingpong(const char* name, std::size_t bytes, bool used = false) {
        if (!watch_.wanted(name)) return;
        std::vector<char> data(bytes, self_.rank == 0 ? 7 : 0);
        watch_.measure(name, 2, [&] {
            if (self_.rank == 0) self_.send(data, 0);
            self_.recv(data, 0);
            for (std::size_t i = 0; used && i < bytes; i += 64) data[i] ^= 1;
            if (self_.rank == 1) self_.send(data, 0);
        });
        for (std::size_t i = 0; i < bytes; ++i)
            require(data[i] == (used && i % 64 == 0 ? 7 ^ self_.rank : 7), name);
    }

    // The same as applications have it: another receive is pending, and the buffer is roomy.
    void busy_pingpong(const char* name) {
        if (!watch_.wanted(name)) return;
        char last = 0;
        std::vector<char> data(64, self_.rank == 0 ? 7 : 0);
        const std::span message = std::span(data).first(8);
        self_.irecv({&last, 1}, 9, 0);
        watch_.measure(name, 2, [&] {
            if (self_.rank == 0) self_.send(message, 0);
            self_.recv(data, 0);
            if (self_.rank == 1) self_.send(message, 0);
        });
        self_.send(message.first(1), 9);
        self_.wait_all(1);
        require(last == 7, name);
    }

    // A halo step: both sides write a face, swap it, and read every line that came.
    void exchange(const char* name, std::size_t bytes) {
        if (!watch_.wanted(name)) return;
        std::vector<char> out(bytes);
        std::vector<char> in(bytes);
        char step = 0;
        int wrong = 0;
        watch_.measure(name, 1, [&] {
            self_.irecv(in, 2, 0);
            std::ranges::fill(out, ++step);
            self_.isend(out, 2, 1);
            self_.wait_all(2);
            for (std::size_t i = 0; i < bytes; i += 64) wrong |= in[i] ^ step;
        });
        require(wrong == 0, name);
    }

    // The ranks take turns to compute for 1 ms before an allreduce, for which the other has to wait.
    void straggler(const char* name) {
        int step = 0;
        watch_.measure(name, 1, [&] {
            const auto until = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
            for (const bool late = ++step % 2 == self_.rank;
                 late && std::chrono::steady_clock::now() < until;) {
            }
            const double one = 1;
            double sum = 0;
            self_.allreduce({&one, 1}, {&sum, 1});
            require(sum == 2, name);
        });
    }

    // Time for each 8-byte message, in acknowledged windows. With `reversed`, every message has its own tag
    // and is sent in the opposite order to the receives: the worst case for matching by lists.
    void window(const char* name, int width, bool reversed) {
        if (!watch_.wanted(name)) return;
        std::vector<long> expected(width);
        std::iota(expected.begin(), expected.end(), 1);
        std::vector<long> data = self_.rank == 0 ? expected : std::vector<long>(width);
        watch_.measure(name, width, [&] {
            if (self_.rank == 0) self_.recv({}, 0);
            for (int i = 0; i < width; ++i) {
                const int slot = reversed && self_.rank == 0 ? width - 1 - i : i;
                const std::span bytes(reinterpret_cast<char*>(&data[slot]), sizeof(long));
                const int tag = reversed ? 1 + slot : 1;
                self_.rank == 0 ? self_.isend(bytes, tag, i) : self_.irecv(bytes, tag, i);
            }
            if (self_.rank == 1) self_.send({}, 0);
            self_.wait_all(width);
        });
        require(data == expected, name);
    }

    // Column 1 of each rank's field becomes column 0 of the other's: as a strided type, then packed by hand.
    void halo() {
        std::vector<double> field(halo_rows * halo_width, self_.rank + 1);
        const auto check = [&](const char* name) {
            for (std::size_t row = 0; watch_.wanted(name) && row < halo_rows; ++row) {
                require(std::exchange(field[row * halo_width], 0) == 2 - self_.rank, name);
            }
        };
        watch_.measure("halo_strided", 1, [&] { self_.exchange_columns(field); });
        check("halo_strided");

        std::vector<double> out(halo_rows);
        std::vector<double> in(halo_rows);
        const auto bytes = [](std::vector<double>& of) {
            return std::span(reinterpret_cast<char*>(of.data()), of.size() * sizeof(double));
        };
        watch_.measure("halo_by_hand", 1, [&] {
            self_.irecv(bytes(in), 0, 0);
            for (std::size_t row = 0; row < halo_rows; ++row) out[row] = field[row * halo_width + 1];
            self_.isend(bytes(out), 0, 1);
            self_.wait_all(2);
            for (std::size_t row = 0; row < halo_rows; ++row) field[row * halo_width] = in[row];
        });
        check("halo_by_hand");
    }

    // One time step of a whole application: halo exchange, stencil, and a global residual.
    void heat(const char* name, std::size_t cells) {
        if (!watch_.wanted(name)) return;
        half_plate plate(cells, self_.rank);
        const auto swap = [&](std::span<const double> out, std::span<double> in) {
            self_.irecv({reinterpret_cast<char*>(in.data()), in.size_bytes()}, 0, 0);
            self_.isend({reinterpret_cast<const char*>(out.data()), out.size_bytes()}, 0, 1);
            self_.wait_all(2);
        };
        double residual = 0;
        watch_.measure_batches(name, 1, [&](long steps) {
            for (plate.restart(); steps > 0; --steps) {
                swap(plate.edge(), plate.ghost());
                const double change = plate.step();
                if (self_.has_collectives) {
                    self_.allreduce({&change, 1}, {&residual, 1});
                } else {
                    swap({&change, 1}, {&residual, 1});
                    residual += change;
                }
            }
        });
        require(plate.is_analytic() && residual > 0, name);
    }

    void allreduce(const char* name, std::size_t count) {
        if (!watch_.wanted(name)) return;
        const std::vector<double> in(count, self_.rank + 1);
        std::vector<double> out(count);
        watch_.measure(name, 1, [&] { self_.allreduce(in, out); });
        require(std::ranges::count(out, self_.size * (self_.size + 1) / 2) == std::ssize(out), name);
    }

    void alltoall(const char* name, std::size_t bytes) {
        if (!watch_.wanted(name)) return;
        const std::vector<char> in(bytes * self_.size, char(self_.rank));
        std::vector<char> out(in.size());
        watch_.measure(name, 1, [&] { self_.alltoall(in, out); });
        for (std::size_t i = 0; i < out.size(); ++i) require(out[i] == char(i / bytes), name);
    }

    Rank& self_;
    stopwatch watch_;
};

// Prints the job's memory for each rank, once every rank has talked to every other. A page that several
// processes share counts once.
template <class Rank>
void footprint(Rank& self, int ranks_in_process) {
    const std::vector<char> out(self.size * 8);
    std::vector<char> in(out.size());
    self.alltoall(out, in);
    self.barrier();
    std::ifstream totals("/proc/self/smaps_rollup");
    double own = 0;
    for (std::string word; totals >> word && word != "Pss:";) {
    }
    require(bool(totals >> own), "footprint");
    double sum = 0;
    self.allreduce({&own, 1}, {&sum, 1});
    if (self.rank == 0) std::printf("KiB_per_rank %.0f 0 0\n", sum / ranks_in_process / self.size);
}

inline constexpr std::size_t window_words = 1 << 18;

// Rank 0 accesses rank 1's window of 64-bit words, while that waits in a barrier.
//
// A Window offers: rank; put, get and fetch_add at word 0, complete on return; xor_into; flush; barrier.
template <class Window>
void one_sided_workloads(Window& self, const cases& chosen) {
    if (self.rank == 0) {
        stopwatch watch(0, chosen, [](double value) { return value; });
        std::vector<std::uint64_t> data(1 << 17, 5);
        std::vector<std::uint64_t> back(data.size());
        self.put(data);
        watch.measure("put_8B", 1, [&] { self.put(std::span(data).first(1)); });
        watch.measure("get_8B", 1, [&] { self.get(std::span(back).first(1)); });
        watch.measure("put_1MiB", 1, [&] { self.put(data); });
        watch.measure("get_1MiB", 1, [&] { self.get(back); });
        self.get(back);
        require(back == data, "put and get");

        std::uint64_t expected = data[0];
        watch.measure("fetch_add", 1, [&] { require(self.fetch_add(1) == expected++, "fetch_add"); });

        std::uint64_t state = 1;
        std::uint64_t parity = expected ^ data[0];  // of the whole window
        watch.measure("random_update", 1024, [&] {
            for (std::uint64_t& value : std::span(data).first(1024)) {
                parity ^= value = state = state * 6364136223846793005 + 1442695040888963407;
                self.xor_into(value, (value >> 40) % window_words);
            }
            self.flush();
        });
        back.resize(window_words);
        self.get(back);
        require(std::reduce(back.begin(), back.end(), parity, std::bit_xor{}) == 0, "random_update");
    }
    self.barrier();
}

}  // namespace bench

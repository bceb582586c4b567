// The workloads on weft. Further arguments pick cases by name.
//   weft_peer messages T     T endpoints in each process
//   weft_peer multiple 2     two threads on one endpoint, told apart by tag
//   weft_peer one-sided T
//   weft_peer footprint T
#include "cpus.hpp"
#include "workloads.hpp"

#include <weft/window.hpp>

#include <thread>

namespace {

struct weft_rank {
    weft::comm& comm;
    int rank = comm.rank();
    int size = comm.size();
    bool has_collectives = true;  // false where both "ranks" are threads of rank 0
    std::vector<weft::request> requests = std::vector<weft::request>(size == 2 ? bench::max_window : 0);

    int peer() const { return has_collectives ? rank ^ 1 : 0; }
    int out(int tag) const { return has_collectives ? tag : 2 * tag + (rank ^ 1); }
    int in(int tag) const { return has_collectives ? tag : 2 * tag + rank; }

    void send(std::span<const char> bytes, int tag) const { comm.send(bytes, peer(), out(tag)); }
    void recv(std::span<char> bytes, int tag) const { comm.recv(bytes, peer(), in(tag)); }
    void isend(std::span<const char> bytes, int tag, int i) {
        requests[i] = comm.isend(bytes, peer(), out(tag));
    }
    void irecv(std::span<char> bytes, int tag, int i) { requests[i] = comm.irecv(bytes, peer(), in(tag)); }
    void wait_all(int count) { weft::wait_all(std::span(requests).first(count)); }
    void barrier() const { comm.barrier(); }
    void allreduce(std::span<const double> from, std::span<double> to) const {
        comm.allreduce(from, to, std::plus{});
    }
    void alltoall(std::span<const char> from, std::span<char> to) const { comm.alltoall(from, to); }

    void exchange_columns(std::span<double> field) const {
        const auto column = [&](std::size_t at) {
            return weft::strided(field.subspan(at), bench::halo_rows, 1, bench::halo_width);
        };
        comm.sendrecv(column(1), peer(), column(0), peer());
    }
};

struct weft_window {
    weft::window<std::uint64_t> words;
    int rank;

    void put(std::span<const std::uint64_t> from) { words.put(from, 1, 0), words.flush(1); }
    void get(std::span<std::uint64_t> to) { words.get(to, 1, 0); }
    std::uint64_t fetch_add(std::uint64_t value) { return words.fetch_add(value, 1, 0); }
    void xor_into(const std::uint64_t& value, std::size_t at) {
        words.accumulate(value, 1, at, std::bit_xor{});
    }
    void flush() { words.flush(); }
    void barrier() { words.sync(); }
};

}  // namespace

int main(int argc, char** argv) {
    if (argc < 3)
        return std::fputs("usage: weft_peer messages|multiple|one-sided|footprint THREADS [CASE...]\n",
                          stderr),
               2;
    const std::string mode = argv[1];
    const int threads = std::stoi(argv[2]);
    const bench::cases chosen(argv + 3, argv + argc);
    const auto run = [&](weft_rank self) { bench::workloads(self, chosen).run(); };

    if (mode == "multiple") {
        weft::endpoint_set endpoints(1, {weft::thread_level::multiple});
        const auto side = [&](int i) {
            const weft::agent me(endpoints[0], {{bench::nth_cpu(i)}});
            run({me.world(), i, 2, false});
        };
        const std::array sides{std::jthread(side, 0), std::jthread(side, 1)};
        return 0;
    }
    weft::endpoint_set(threads).run([&](weft::agent& me) {
        weft_rank own{me.world()};
        if (mode == "footprint") return bench::footprint(own, threads);
        if (mode != "one-sided") return run(std::move(own));
        weft_window self{{me.world(), bench::window_words}, me.world().rank()};
        bench::one_sided_workloads(self, chosen);
    });
}

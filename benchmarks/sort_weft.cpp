// The sample sort on exchange(). Further arguments pick cases by name.
//   sort_weft THREADS
#include "sorting.hpp"

#include <weft/core.hpp>

namespace {

struct weft_sorter {
    weft::comm& comm;
    int rank = comm.rank();
    int size = comm.size();

    void allgather(std::span<const std::uint64_t> in, std::span<std::uint64_t> out) const {
        comm.allgather(in, out);
    }
    std::uint64_t sum(std::uint64_t value) const { return comm.allreduce(value, std::plus{}); }
    double from_rank_zero(double value) const { return comm.broadcast(value, 0), value; }

    template <class Record>
    void move(const std::vector<int>& counts, auto deal, auto use) const {
        std::map<int, std::vector<Record>> outgoing;
        std::vector<Record*> buckets(size);
        for (int to = 0; to < size; ++to)
            buckets[to] = outgoing.try_emplace(to, counts[to]).first->second.data();
        deal(buckets);
        const auto incoming = comm.exchange(std::move(outgoing));
        std::vector<std::span<const Record>> runs;
        runs.reserve(incoming.size());
        for (const auto& [from, run] : incoming) runs.emplace_back(run);
        use(runs);
    }
};

}  // namespace

int main(int argc, char** argv) {
    if (argc < 2) return std::fputs("usage: sort_weft THREADS [CASE...]\n", stderr), 2;
    const bench::cases chosen(argv + 2, argv + argc);
    weft::endpoint_set(std::stoi(argv[1])).run([&](weft::agent& me) {
        bench::time_sorts(weft_sorter{me.world()}, chosen);
    });
}

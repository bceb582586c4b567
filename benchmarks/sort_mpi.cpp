// The sample sort on MPI_Alltoallv. Arguments pick cases by name.
#include "sorting.hpp"

#include <mpi.h>

namespace {

struct mpi_sorter {
    int rank = 0;
    int size = 0;

    static void allgather(std::span<const std::uint64_t> in, std::span<std::uint64_t> out) {
        MPI_Allgather(in.data(), int(in.size()), MPI_UINT64_T, out.data(), int(in.size()), MPI_UINT64_T,
                      MPI_COMM_WORLD);
    }
    static std::uint64_t sum(std::uint64_t value) {
        return MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD), value;
    }
    static double from_rank_zero(double value) {
        return MPI_Bcast(&value, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD), value;
    }

    template <class Record>
    void move(const std::vector<int>& counts, auto deal, auto use) const {
        const auto offsets_of = [](const std::vector<int>& lengths) {
            std::vector<int> offsets(lengths.size() + 1);
            std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
            return offsets;
        };
        const std::vector<int> offsets = offsets_of(counts);
        std::vector<Record> outgoing(offsets.back());
        std::vector<Record*> buckets(size);
        for (int to = 0; to < size; ++to) buckets[to] = outgoing.data() + offsets[to];
        deal(buckets);

        std::vector<int> coming(size);
        MPI_Alltoall(counts.data(), 1, MPI_INT, coming.data(), 1, MPI_INT, MPI_COMM_WORLD);
        const std::vector<int> places = offsets_of(coming);
        std::vector<Record> incoming(places.back());
        MPI_Datatype type{};
        MPI_Type_contiguous(sizeof(Record), MPI_BYTE, &type);
        MPI_Type_commit(&type);
        MPI_Alltoallv(outgoing.data(), counts.data(), offsets.data(), type, incoming.data(), coming.data(),
                      places.data(), type, MPI_COMM_WORLD);
        MPI_Type_free(&type);
        outgoing = std::vector<Record>();  // so that its memory can hold the result
        use({incoming});
    }
};

}  // namespace

int main(int argc, char** argv) {
    const bench::cases chosen(argv + 1, argv + argc);
    mpi_sorter self;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &self.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &self.size);
    bench::time_sorts(self, chosen);
    MPI_Finalize();
}

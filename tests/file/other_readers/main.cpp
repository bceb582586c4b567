// Under two processes: MPI-IO reads the array that weft's six ranks write, and the other way round. Each cuts
// it along another dimension. The file that weft has written stays, at the path given.
#include <weft/core.hpp>
#include <weft/file.hpp>
#include <weft/mpi.hpp>

#include <array>
#include <string>
#include <vector>

namespace {

// One of `parts` slabs of an array in which each element holds its own index.
struct slab {
    slab(std::size_t dimension, int part, int parts) {
        lengths[dimension] /= parts;
        origin[dimension] = part * lengths[dimension];
        for (int i = origin[0]; i < origin[0] + lengths[0]; ++i)
            for (int j = origin[1]; j < origin[1] + lengths[1]; ++j)
                for (int k = origin[2]; k < origin[2] + lengths[2]; ++k)
                    values.push_back((i * extents[1] + j) * extents[2] + k);
    }

    weft::shape shape() const {
        const auto sizes = [](const auto& three) { return weft::shape::sizes(three.begin(), three.end()); };
        return weft::shape::subarray(sizes(extents), sizes(origin), sizes(lengths));
    }

    std::array<int, 3> extents{60, 72, 84};
    std::array<int, 3> origin{};
    std::array<int, 3> lengths = extents;
    std::vector<double> values;
};

void with_mpi(const std::string& path, const slab& own, auto move, double* data) {
    MPI_Datatype view{};
    MPI_Type_create_subarray(3, own.extents.data(), own.lengths.data(), own.origin.data(), MPI_ORDER_C,
                             MPI_DOUBLE, &view);
    MPI_Type_commit(&view);
    MPI_File file{};
    MPI_File_open(MPI_COMM_WORLD, path.c_str(), MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 0, MPI_DOUBLE, view, "native", MPI_INFO_NULL);
    move(file, data, static_cast<int>(own.values.size()), MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Type_free(&view);
    MPI_Barrier(MPI_COMM_WORLD);
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    const std::string by_weft = argv[1];
    const std::string by_mpi = by_weft + ".mpi";
    int process = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &process);
    slab half(1, process, 2);
    with_mpi(by_mpi, half, MPI_File_write_all, half.values.data());

    weft::endpoint_set(weft::mpi_bootstrap(MPI_COMM_WORLD), 3).run([&](weft::agent& me) {
        const slab own(2, me.world().rank(), me.world().size());
        std::vector<double> read(own.values.size());
        weft::file(me.world(), by_mpi, weft::file_mode::read).read_all(read, own.shape());
        if (read != own.values) me.world().fail("weft has read other values than MPI has written");
        weft::file out(me.world(), by_weft, weft::file_mode::replace);
        out.write_all(own.values, own.shape());
        out.commit();
    });

    std::vector<double> read(half.values.size());
    with_mpi(by_weft, half, MPI_File_read_all, read.data());
    MPI_Finalize();
    return read == half.values ? 0 : 1;
}

// The file workloads on MPI-IO. The argument is a folder.
#include "file_workloads.hpp"

#include <mpi.h>

namespace {

// Setting the view is not timed.
class shared_array {
public:
    shared_array(const std::string& path, const bench::box& own) {
        const auto ints = [](const auto& three) { return std::vector<int>(three.begin(), three.end()); };
        MPI_Type_create_subarray(3, ints(own.extents).data(), ints(own.lengths).data(),
                                 ints(own.origin).data(), MPI_ORDER_C, MPI_UINT64_T, &view_);
        MPI_Type_commit(&view_);
        MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
        MPI_File_open(MPI_COMM_WORLD, path.c_str(), MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &file_);
        MPI_File_set_view(file_, 0, MPI_UINT64_T, view_, "native", MPI_INFO_NULL);
    }
    shared_array(shared_array&&) = delete;
    ~shared_array() {
        MPI_File_close(&file_);
        MPI_Type_free(&view_);
    }

    void write(const bench::words& from) {
        MPI_File_write_all(file_, from.data(), static_cast<int>(from.size()), MPI_UINT64_T,
                           MPI_STATUS_IGNORE);
        MPI_File_seek(file_, 0, MPI_SEEK_SET);
    }
    void read(bench::words& into) {
        MPI_File_read_all(file_, into.data(), static_cast<int>(into.size()), MPI_UINT64_T, MPI_STATUS_IGNORE);
    }
    void sync() { MPI_File_sync(file_); }

private:
    MPI_Datatype view_{};
    MPI_File file_{};
};

struct mpi_job {
    static void barrier() { MPI_Barrier(MPI_COMM_WORLD); }
    static shared_array open(const std::string& path, const bench::box& own) { return {path, own}; }

    int rank = 0;
    int size = 0;
};

}  // namespace

int main(int count, char** arguments) {
    if (count != 2) return std::fprintf(stderr, "usage: %s FOLDER\n", arguments[0]), 2;
    MPI_Init(&count, &arguments);
    mpi_job job;
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job.size);
    bench::time_files(job, arguments[1]);
    MPI_Finalize();
}

// MPI-IO: views, pointers and errors.
#include "harness.hpp"

#include <unistd.h>

#include <filesystem>

namespace {

// A name that all ranks agree on.
std::string scratch_name() {
    int process = getpid();
    MPI_Bcast(&process, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return std::filesystem::temp_directory_path() / ("weft-mpi-test-" + std::to_string(process));
}

struct scratch_file {
    scratch_file() {
        MUST(MPI_File_open(MPI_COMM_WORLD, scratch_name().c_str(),
                           MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                           &handle));
    }
    ~scratch_file() { MPI_File_close(&handle); }

    // Collective. It leaves a view of all integers.
    std::vector<int> contents() const {
        MPI_File_sync(handle);
        MPI_File_set_view(handle, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
        std::vector<int> all(1000);
        MPI_Status status{};
        MPI_File_read_at_all(handle, 0, all.data(), 1000, MPI_INT, &status);
        int count = 0;
        MPI_Get_count(&status, MPI_INT, &count);
        all.resize(count);
        return all;
    }

    MPI_File handle = MPI_FILE_NULL;
};

}  // namespace

TEST_CASE("views interleave the ranks' pieces, whichever call writes them") {
    const scratch_file file;
    MPI_Datatype pair = MPI_DATATYPE_NULL, tile = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_create_resized(pair, 0, 8L * test::size(), &tile);
    MPI_Type_commit(&tile);
    MUST(MPI_File_set_view(file.handle, 8L * test::rank(), MPI_INT, tile, "native", MPI_INFO_NULL));
    MPI_Type_free(&pair);
    MPI_Type_free(&tile);
    std::vector<int> own(12);
    for (int i = 0; i < 12; ++i) own[i] = i / 2 * 2 * test::size() + 2 * test::rank() + i % 2;

    MPI_Request request = MPI_REQUEST_NULL;
    MUST(MPI_File_write(file.handle, &own[0], 3, MPI_INT, MPI_STATUS_IGNORE));
    MUST(MPI_File_iwrite_all(file.handle, &own[3], 2, MPI_INT, &request));
    MUST(MPI_File_write_all(file.handle, &own[5], 4, MPI_INT, MPI_STATUS_IGNORE));
    MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
    MUST(MPI_File_write_at_all_begin(file.handle, 9, &own[9], 3, MPI_INT));
    MUST(MPI_File_write_at_all_end(file.handle, &own[9], MPI_STATUS_IGNORE));
    MUST(MPI_File_sync(file.handle));

    MPI_Offset position = 0, byte = 0;
    MUST(MPI_File_seek(file.handle, -1, MPI_SEEK_END));
    MPI_File_get_position(file.handle, &position);
    MPI_File_get_byte_offset(file.handle, position, &byte);
    CHECK((position == 11 && byte == 4L * own.back()));
    CHECK(file.contents() == test::ascending(12 * test::size()));
}

TEST_CASE("the shared pointer gives each write a place of its own") {
    const scratch_file file;
    const int size = test::size();
    MUST(MPI_File_set_atomicity(file.handle, 1));
    MUST(MPI_File_write_ordered(file.handle, test::ascending(2, 2 * test::rank()).data(), 2, MPI_INT,
                                MPI_STATUS_IGNORE));
    const int later = 2 * size + test::rank();
    MUST(MPI_File_write_shared(file.handle, &later, 1, MPI_INT, MPI_STATUS_IGNORE));
    std::vector all = file.contents();
    REQUIRE(all.size() == 3UL * size);
    std::sort(all.begin() + 2L * size, all.end());
    CHECK(all == test::ascending(3 * size));
    MUST(MPI_File_seek_shared(file.handle, 2, MPI_SEEK_SET));
    int in = 0;
    MUST(MPI_File_read_ordered(file.handle, &in, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(in == 2 + test::rank());
}

TEST_CASE("a file's errors have their classes") {
    const std::string name = scratch_name();
    MPI_File file = MPI_FILE_NULL;
    const auto open = [&](int mode) {
        return MPI_File_open(MPI_COMM_WORLD, name.c_str(), mode, MPI_INFO_NULL, &file);
    };
    CHECK_CLASS(open(MPI_MODE_RDWR), MPI_ERR_NO_SUCH_FILE);
    CHECK_CLASS(open(MPI_MODE_RDONLY | MPI_MODE_CREATE), MPI_ERR_AMODE);
    MUST(open(MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL));
    int value = 0;
    CHECK_CLASS(MPI_File_read(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ACCESS);
    CHECK_CLASS(MPI_File_write_at(file, -1, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL),
                MPI_ERR_UNSUPPORTED_DATAREP);
    MPI_Datatype backwards = MPI_DATATYPE_NULL;
    MPI_Type_create_indexed_block(2, 1, std::array{1, 0}.data(), MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, backwards, "native", MPI_INFO_NULL), MPI_ERR_IO);
    MPI_Type_free(&backwards);
    MUST(MPI_File_preallocate(file, 100));
    MUST(MPI_File_close(&file));
    CHECK_CLASS(open(MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS);
    MUST(open(MPI_MODE_RDONLY | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE));
    MPI_Offset position = 0;
    MPI_File_get_position_shared(file, &position);
    CHECK(position == 100);
    CHECK_CLASS(MPI_File_write(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY);
    MUST(MPI_File_close(&file));
    CHECK_CLASS(MPI_File_delete(name.c_str(), MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    CHECK_CLASS(MPI_File_sync(file), MPI_ERR_FILE);
}

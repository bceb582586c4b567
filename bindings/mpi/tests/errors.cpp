// Bad arguments, error handlers and error codes.
#include "harness.hpp"

#include <set>
#include <thread>

#include <bit>
#include <cstdint>

TEST_CASE("a bad argument gives its class and a sentence") {
    int value = 0;
    const test::outcome rank = MPI_Send(&value, 1, MPI_INT, 77, 0, MPI_COMM_WORLD);
    CHECK(rank == MPI_ERR_RANK);
    CHECK(rank.says("MPI_Send on rank " + std::to_string(test::rank()) + ": rank 77 is not among the"));
    CHECK_CLASS(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Send(&value, -1, MPI_INT, 0, 0, MPI_COMM_WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Send_c(&value, INT64_MAX, MPI_INT, 0, 0, MPI_COMM_WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD), MPI_ERR_TAG);
    CHECK_CLASS(MPI_Send(nullptr, 1, MPI_INT, 0, 0, MPI_COMM_WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, MPI_COMM_WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, MPI_COMM_WORLD), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Isend(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, nullptr), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_rank(MPI_COMM_WORLD, nullptr), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Waitall(2, nullptr, MPI_STATUSES_IGNORE), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Get_count(MPI_STATUS_IGNORE, MPI_INT, &value), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Open_port(MPI_INFO_NULL, nullptr), MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK_CLASS(MPI_T_finalize(), MPI_ERR_UNSUPPORTED_OPERATION);
}

TEST_CASE("a handle that is stale, made up or of another kind is refused") {
    MPI_Comm first = MPI_COMM_NULL, second = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_SELF, &first);
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(first)) == first);
    MPI_Comm stale = first;
    MPI_Comm_free(&first);
    MPI_Comm_dup(MPI_COMM_SELF, &second);  // it takes the same place in the table
    int size = 0;
    CHECK(test::outcome(MPI_Comm_size(stale, &size)).says("has been freed"));
    CHECK_CLASS(MPI_Comm_free(&stale), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Group_size(std::bit_cast<MPI_Group>(second), &size), MPI_ERR_GROUP);
    for (std::uintptr_t bits = 1; bits != 0; bits <<= 1) {
        CHECK_CLASS(MPI_Comm_size(std::bit_cast<MPI_Comm>(bits * 0xdeadbeef), &size), MPI_ERR_COMM);
        CHECK_CLASS(MPI_Type_size(std::bit_cast<MPI_Datatype>(bits - 1), &size), MPI_ERR_TYPE);
    }
    MPI_Comm_free(&second);
    MPI_Comm world = MPI_COMM_WORLD;
    CHECK_CLASS(MPI_Comm_free(&world), MPI_ERR_COMM);
}

TEST_CASE("a handler is inherited, and hears of its communicator's requests") {
    static thread_local std::vector<std::pair<MPI_Comm, int>> heard;
    struct listener {  // GCC cannot make a function of a lambda with an ellipsis
        static void note(MPI_Comm* comm, int* code, ...) { heard.emplace_back(*comm, *code); }
    };
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MUST(MPI_Comm_create_errhandler(listener::note, &handler));
    MPI_Comm parent = MPI_COMM_NULL, child = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_SELF, &parent);
    MUST(MPI_Comm_set_errhandler(parent, handler));
    CHECK_CLASS(MPI_File_set_errhandler(MPI_FILE_NULL, handler), MPI_ERR_ERRHANDLER);
    MUST(MPI_Errhandler_free(&handler));
    MPI_Comm_dup(parent, &child);
    MPI_Comm_free(&parent);

    std::array<int, 3> data{};
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&data[2], 1, MPI_INT, 0, 0, child, &request);
    MPI_Send(data.data(), 2, MPI_INT, 0, 0, child);
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    MUST(MPI_Comm_call_errhandler(child, MPI_ERR_OTHER));
    CHECK(heard == std::vector<std::pair<MPI_Comm, int>>{{child, MPI_ERR_TRUNCATE}, {child, MPI_ERR_OTHER}});

    MPI_Irecv(&data[2], 1, MPI_INT, 0, 0, child, &request);
    MPI_Send(data.data(), 2, MPI_INT, 0, 0, child);
    CHECK_CLASS(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE), MPI_ERR_IN_STATUS);
    CHECK(heard.back().second == MPI_ERR_TRUNCATE);
    MPI_Comm_free(&child);
}

TEST_CASE("a program adds classes, codes and strings of its own, and removes them") {
    int added_class = 0, code = 0;
    MUST(MPI_Add_error_class(&added_class));
    MUST(MPI_Add_error_code(added_class, &code));
    MUST(MPI_Add_error_string(code, "the mesh is tangled"));
    CHECK((test::outcome(code) == added_class && test::outcome(code).text == "the mesh is tangled"));
    CHECK_CLASS(MPI_Remove_error_class(added_class), MPI_ERR_OTHER);
    MUST(MPI_Remove_error_string(code));
    MUST(MPI_Remove_error_code(code));
    MUST(MPI_Remove_error_class(added_class));
    CHECK_CLASS(MPI_Error_class(code, &added_class), MPI_ERR_ARG);
}

TEST_CASE("a handle that a passing thread frees is used again") {
    std::set<int> handles;
    for (int round = 0; test::rank() == 0 && round < 20; ++round) {
        MPI_Info made = MPI_INFO_NULL;
        std::jthread([&] { MPI_Info_create(&made); }).join();
        handles.insert(MPI_Info_toint(made));
        std::jthread([&] { MPI_Info_free(&made); }).join();
    }
    CHECK(handles.size() < 20);
}

// Point-to-point calls in all modes, probes and requests.
#include "harness.hpp"

#include <thread>

using test::ascending;

TEST_CASE("every mode of send delivers, short or long") {
    std::vector<char> room(1 << 20);
    MUST(MPI_Buffer_attach(room.data(), static_cast<int>(room.size())));
    for (const auto send : {MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend}) {
        for (const int count : {0, 1, 100000}) {
            std::vector<int> in(count + 3);
            MPI_Request receive = MPI_REQUEST_NULL;
            MUST(MPI_Irecv(in.data(), count + 3, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                           &receive));
            MPI_Barrier(MPI_COMM_WORLD);
            MUST(
                send(ascending(count, test::rank()).data(), count, MPI_INT, test::next(), 5, MPI_COMM_WORLD));
            MPI_Status status{};
            MUST(MPI_Wait(&receive, &status));
            MPI_Count found = -1;
            MPI_Get_count_c(&status, MPI_INT, &found);
            in.resize(count);
            CHECK(in == ascending(count, test::previous()));
            CHECK((found == count && status.MPI_SOURCE == test::previous() && status.MPI_TAG == 5));
            CHECK(receive == MPI_REQUEST_NULL);
        }
    }
    void* address = nullptr;
    int bytes = 0;
    MUST(MPI_Buffer_detach(&address, &bytes));
    CHECK((address == room.data() && bytes == 1 << 20));
}

TEST_CASE("a buffered send needs no receive, but room") {
    const std::vector out = ascending(200000);
    CHECK_CLASS(MPI_Bsend(out.data(), 1, MPI_INT, test::next(), 0, MPI_COMM_WORLD), MPI_ERR_BUFFER);
    MPI_Comm own = MPI_COMM_NULL;
    MUST(MPI_Comm_dup(MPI_COMM_WORLD, &own));
    std::vector<char> room(800000 + MPI_BSEND_OVERHEAD);
    MUST(MPI_Comm_attach_buffer(own, room.data(), static_cast<int>(room.size())));
    MUST(MPI_Bsend(out.data(), 200000, MPI_INT, test::next(), 0, own));
    CHECK_CLASS(MPI_Bsend(out.data(), 200000, MPI_INT, test::next(), 0, own), MPI_ERR_BUFFER);
    MPI_Request flushed = MPI_REQUEST_NULL;
    MUST(MPI_Comm_iflush_buffer(own, &flushed));
    MPI_Barrier(own);
    std::vector<int> in(out.size());
    MUST(MPI_Recv(in.data(), 200000, MPI_INT, test::previous(), 0, own, MPI_STATUS_IGNORE));
    CHECK(in == out);
    MUST(MPI_Wait(&flushed, MPI_STATUS_IGNORE));
    MUST(MPI_Comm_free(&own));
}

TEST_CASE("persistent requests run many rounds, and outlive their datatype") {
    MPI_Datatype two = MPI_DATATYPE_NULL;
    MPI_Type_vector(2, 1, 2, MPI_INT, &two);
    MPI_Type_commit(&two);
    std::array<int, 3> out{}, in{};
    std::array<MPI_Request, 2> both{};
    MUST(MPI_Recv_init(in.data(), 2, MPI_INT, test::previous(), 0, MPI_COMM_WORLD, &both[0]));
    MUST(MPI_Ssend_init(out.data(), 1, two, test::next(), 0, MPI_COMM_WORLD, &both[1]));
    MPI_Type_free(&two);
    for (int round = 0; round < 5; ++round) {
        out = {round, -1, test::rank()};
        MUST(MPI_Startall(2, both.data()));
        CHECK_CLASS(MPI_Start(&both[0]), MPI_ERR_REQUEST);
        MUST(MPI_Waitall(2, both.data(), MPI_STATUSES_IGNORE));
        CHECK(in == std::array{round, test::previous(), 0});
    }
    int index = 0;
    MUST(MPI_Waitany(2, both.data(), &index, MPI_STATUS_IGNORE));
    CHECK(index == MPI_UNDEFINED);
    for (MPI_Request& each : both) MUST(MPI_Request_free(&each));
}

TEST_CASE("a buffer with gaps is replaced in place") {
    MPI_Datatype even = MPI_DATATYPE_NULL;
    MPI_Type_vector(30000, 1, 2, MPI_INT, &even);
    MPI_Type_commit(&even);
    std::vector data = ascending(60000, test::rank());
    MUST(MPI_Sendrecv_replace(data.data(), 1, even, test::next(), 1, test::previous(), 1, MPI_COMM_WORLD,
                              MPI_STATUS_IGNORE));
    CHECK((data[59998] == 59998 + test::previous() && data[59999] == 59999 + test::rank()));
    MPI_Request back = MPI_REQUEST_NULL;
    MUST(MPI_Isendrecv_replace(data.data(), 1, even, test::previous(), 1, test::next(), 1, MPI_COMM_WORLD,
                               &back));
    MUST(MPI_Wait(&back, MPI_STATUS_IGNORE));
    CHECK(data == ascending(60000, test::rank()));
    MPI_Type_free(&even);
}

TEST_CASE("a matched message is hidden from other receives") {
    std::array<MPI_Request, 2> sent{};
    const std::array values{10, 20};
    for (const int i : {0, 1}) MPI_Isend(&values[i], 1, MPI_INT, test::next(), i, MPI_COMM_WORLD, &sent[i]);
    MPI_Message first = MPI_MESSAGE_NULL;
    MPI_Status status{};
    MUST(MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &first, &status));
    CHECK(status.MPI_TAG == 0);
    int in = 0;
    MUST(MPI_Recv(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    CHECK(in == 20);
    MUST(MPI_Mrecv(&in, 1, MPI_INT, &first, &status));
    CHECK((in == 10 && first == MPI_MESSAGE_NULL && status.MPI_SOURCE == test::previous()));
    MUST(MPI_Waitall(2, sent.data(), MPI_STATUSES_IGNORE));
}

TEST_CASE("MPI_PROC_NULL sends and receives nothing") {
    int value = 7;
    MPI_Status status{};
    MUST(MPI_Sendrecv_replace(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_PROC_NULL, 0, MPI_COMM_WORLD,
                              &status));
    CHECK((value == 7 && status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG));
    MUST(MPI_Send(nullptr, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, MPI_COMM_WORLD));
    MPI_Message none = MPI_MESSAGE_NULL;
    MUST(MPI_Mprobe(MPI_PROC_NULL, 0, MPI_COMM_WORLD, &none, MPI_STATUS_IGNORE));
    CHECK(none == MPI_MESSAGE_NO_PROC);
    status.MPI_SOURCE = 0;
    MUST(MPI_Mrecv(&value, 1, MPI_INT, &none, &status));
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL);
}

TEST_CASE("a receive is cancelled, and a freed request still delivers") {
    int in = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, 99, MPI_COMM_WORLD, &request);
    MUST(MPI_Cancel(&request));
    MPI_Status status{};
    MUST(MPI_Wait(&request, &status));
    int cancelled = 0;
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled == 1);

    const std::vector out = ascending(100000);
    std::vector<int> got(out.size());
    MPI_Isend(out.data(), 100000, MPI_INT, test::next(), 0, MPI_COMM_WORLD, &request);
    MPI_Request stale = request;
    MUST(MPI_Request_free(&request));
    MUST(MPI_Recv(got.data(), 100000, MPI_INT, test::previous(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    CHECK(got == out);
    CHECK_CLASS(MPI_Wait(&stale, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    MPI_Barrier(MPI_COMM_WORLD);
}

TEST_CASE("MPI_Waitsome reports each request once, and MPI_Request_get_status frees none") {
    constexpr int count = 20;
    std::vector<int> in(count), indexes(count), seen;
    std::vector<MPI_Request> requests(count);
    for (int i = 0; i < count; ++i)
        MPI_Irecv(&in[i], 1, MPI_INT, test::previous(), i, MPI_COMM_WORLD, &requests[i]);
    for (int i = count; i-- > 0;) MPI_Send(&i, 1, MPI_INT, test::next(), i, MPI_COMM_WORLD);
    MPI_Status status{};
    for (int done = 0; done == 0; std::this_thread::yield())
        MUST(MPI_Request_get_status(requests.back(), &done, &status));
    CHECK(status.MPI_TAG == count - 1);
    for (int finished = 0; finished != MPI_UNDEFINED;) {
        seen.insert(seen.end(), indexes.begin(), indexes.begin() + finished);
        MUST(MPI_Waitsome(count, requests.data(), &finished, indexes.data(), MPI_STATUSES_IGNORE));
    }
    std::ranges::sort(seen);
    CHECK((seen == ascending(count) && in == seen));
}

TEST_CASE("a truncation is in its own status, and the other requests complete") {
    const std::vector out = ascending(4);
    std::array<int, 12> in{};
    std::array<MPI_Request, 3> requests{};
    for (const int i : {0, 1, 2})
        MPI_Irecv(&in[4 * i], i == 1 ? 2 : 4, MPI_INT, test::previous(), i, MPI_COMM_WORLD, &requests[i]);
    for (const int i : {0, 1, 2}) MPI_Send(out.data(), 4, MPI_INT, test::next(), i, MPI_COMM_WORLD);
    std::array<MPI_Status, 3> statuses{};
    for (MPI_Status& each : statuses) each.MPI_ERROR = -1;
    CHECK_CLASS(MPI_Waitall(3, requests.data(), statuses.data()), MPI_ERR_IN_STATUS);
    CHECK((statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_ERR_TRUNCATE &&
           statuses[2].MPI_ERROR == MPI_SUCCESS));
    CHECK((in[11] == 3 && in[6] == 0 && requests[1] == MPI_REQUEST_NULL));
}

TEST_CASE("a generalized request is completed by another thread, or after it is freed") {
    const auto query = [](void* /*state*/, MPI_Status* status) {
        return MPI_Status_set_elements(status, MPI_INT, 3);
    };
    const auto release = [](void* state) { return ++*static_cast<int*>(state), MPI_SUCCESS; };
    const auto cancel = [](void* /*state*/, int /*complete*/) { return MPI_SUCCESS; };
    int released = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MUST(MPI_Grequest_start(query, release, cancel, &released, &request));
    const std::jthread other([request] { MPI_Grequest_complete(request); });
    MPI_Status status{};
    MUST(MPI_Wait(&request, &status));
    int count = 0;
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK((count == 3 && released == 1));

    MUST(MPI_Grequest_start(query, release, cancel, &released, &request));
    MPI_Request kept = request;
    MUST(MPI_Request_free(&request));
    CHECK(released == 1);
    MUST(MPI_Grequest_complete(kept));
    CHECK(released == 2);
}

TEST_CASE("a partitioned message arrives part by part, however each side cuts it") {
    std::vector<int> out(600), in(600);
    std::array<MPI_Request, 2> both{};
    MUST(MPI_Psend_init(out.data(), 6, 100, MPI_INT, test::next(), 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                        &both[0]));
    MUST(MPI_Precv_init(in.data(), 2, 300, MPI_INT, test::previous(), 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                        &both[1]));
    for (int round = 0; round < 3; ++round) {
        std::iota(out.begin(), out.end(), round);
        MUST(MPI_Startall(2, both.data()));
        MUST(MPI_Pready_range(3, 5, both[0]));
        CHECK_CLASS(MPI_Pready(6, both[0]), MPI_ERR_ARG);
        CHECK_CLASS(MPI_Pready(0, both[1]), MPI_ERR_REQUEST);
        MUST(MPI_Pready_list(3, std::array{2, 0, 1}.data(), both[0]));
        for (int there = 0; there == 0; std::this_thread::yield()) MUST(MPI_Parrived(both[1], 1, &there));
        CHECK(in.back() == 599 + round);
        MUST(MPI_Waitall(2, both.data(), MPI_STATUSES_IGNORE));
        CHECK(in == out);
    }
    for (MPI_Request& each : both) MUST(MPI_Request_free(&each));
}

TEST_CASE("threads of one rank exchange messages at once" * doctest::test_suite("multiple")) {
    std::array<int, 3> sums{};
    {
        std::vector<std::jthread> threads;
        for (const int tag : {0, 1, 2}) {
            threads.emplace_back([&sums, tag] {
                for (int i = 0, in = 0; i < 100; ++i, sums[tag] += in) {
                    MPI_Request request = MPI_REQUEST_NULL;
                    MPI_Irecv(&in, 1, MPI_INT, test::previous(), tag, MPI_COMM_WORLD, &request);
                    MPI_Ssend(&tag, 1, MPI_INT, test::next(), tag, MPI_COMM_WORLD);
                    MPI_Wait(&request, MPI_STATUS_IGNORE);
                }
            });
        }
    }
    CHECK(sums == std::array{0, 100, 200});
}

TEST_CASE("a blocking receive that is truncated tells its source and tag") {
    const std::vector out = ascending(4);
    std::array<int, 3> in{};
    const auto expect_truncation = [&](int tag, auto receive) {
        MPI_Request sent = MPI_REQUEST_NULL;
        MUST(MPI_Isend(out.data(), 4, MPI_INT, test::next(), tag, MPI_COMM_WORLD, &sent));
        MPI_Status status{-5, -5, 0, {}};
        in.fill(-1);
        CHECK_CLASS(receive(&status), MPI_ERR_TRUNCATE);
        CHECK((status.MPI_SOURCE == test::previous() && status.MPI_TAG == tag && in == std::array{0, 1, -1}));
        MUST(MPI_Wait(&sent, MPI_STATUS_IGNORE));
    };
    expect_truncation(1, [&](MPI_Status* status) {
        return MPI_Recv(in.data(), 2, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, status);
    });
    expect_truncation(2, [&](MPI_Status* status) {
        return MPI_Sendrecv(nullptr, 0, MPI_INT, MPI_PROC_NULL, 0, in.data(), 2, MPI_INT, MPI_ANY_SOURCE, 2,
                            MPI_COMM_WORLD, status);
    });
    expect_truncation(3, [&](MPI_Status* status) {
        MPI_Message found = MPI_MESSAGE_NULL;
        MPI_Mprobe(MPI_ANY_SOURCE, 3, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        return MPI_Mrecv(in.data(), 2, MPI_INT, &found, status);
    });
}

TEST_CASE("a message that ends within an element is delivered, and has no count") {
    const std::string out = "abcdef";
    alignas(int) std::array<char, 9> in{"........"};
    MPI_Status status{};
    MUST(MPI_Sendrecv(out.data(), 6, MPI_BYTE, test::next(), 0, in.data(), 2, MPI_INT, test::previous(), 0,
                      MPI_COMM_WORLD, &status));
    int integers = 0, bytes = 0;
    MPI_Get_count(&status, MPI_INT, &integers);
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    CHECK((integers == MPI_UNDEFINED && bytes == 6 && std::string(in.data()) == "abcdef.."));
}

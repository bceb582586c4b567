// MPIX_Comm_create_endpoints, and what a rank learns of its environment.
#include "harness.hpp"

#include <thread>

namespace {

// Each endpoint's thread tells its rank, and the sum of what all have passed to their neighbours.
std::vector<std::array<int, 2>> use_endpoints(const std::vector<MPI_Comm>& endpoints) {
    std::vector<std::array<int, 2>> seen(endpoints.size());
    std::vector<std::jthread> threads;
    for (std::size_t i = 0; i < endpoints.size(); ++i) {
        threads.emplace_back([&own = seen[i], ring = endpoints[i]] {
            const int rank = own[0] = own[1] = test::rank(ring), size = test::size(ring);
            MPI_Sendrecv_replace(&own[1], 1, MPI_INT, (rank + 1) % size, 0, MPI_ANY_SOURCE, 0, ring,
                                 MPI_STATUS_IGNORE);
            MPI_Comm copy = MPI_COMM_NULL;
            MPI_Comm_dup(ring, &copy);
            MPI_Allreduce(MPI_IN_PLACE, &own[1], 1, MPI_INT, MPI_SUM, copy);
            MPI_Comm_free(&copy);
        });
    }
    threads.clear();
    return seen;
}

std::string environment_value(const char* key) {
    std::array<char, MPI_MAX_INFO_VAL> value{};
    int room = value.size(), found = 0;
    MUST(MPI_Info_get_string(MPI_INFO_ENV, key, &room, value.data(), &found));
    return value.data();
}

}  // namespace

TEST_CASE("endpoints are numbered by their parent's rank, however that is spread over processes") {
    MPI_Comm parent = MPI_COMM_NULL;
    MPI_Info hints = MPI_INFO_NULL;
    MUST(MPI_Info_create(&hints));
    SUBCASE("in the world's order") { MUST(MPI_Comm_dup(MPI_COMM_WORLD, &parent)); }
    SUBCASE("interleaved, and with one thread for each") {
        MUST(MPI_Comm_split(MPI_COMM_WORLD, 0, test::rank() % 2, &parent));
        MUST(MPI_Info_set(hints, "thread_level", "MPI_THREAD_FUNNELED"));
    }
    const auto count_of = [](int rank) { return (rank + 2) % 3; };
    int first = 0, total = 0;
    for (int rank = 0; rank < test::size(); total += count_of(rank++))
        if (rank == test::rank(parent)) first = total;

    std::vector<MPI_Comm> endpoints(count_of(test::rank(parent)));
    MUST(MPIX_Comm_create_endpoints(parent, endpoints.size(), hints, endpoints.data()));
    for (const auto& [rank, sum] : use_endpoints(endpoints)) {
        CHECK(rank == first++);
        CHECK(sum == total * (total - 1) / 2);
    }
    for (MPI_Comm& each : endpoints) MUST(MPI_Comm_free(&each));
    MUST(MPI_Comm_free(&parent));
    MUST(MPI_Info_free(&hints));
}

TEST_CASE("bad requests for endpoints are refused") {
    MPI_Comm made = MPI_COMM_NULL;
    CHECK_CLASS(MPIX_Comm_create_endpoints(MPI_COMM_NULL, 1, MPI_INFO_NULL, &made), MPI_ERR_COMM);
    CHECK_CLASS(MPIX_Comm_create_endpoints(MPI_COMM_WORLD, -1, MPI_INFO_NULL, &made), MPI_ERR_ARG);
    CHECK_CLASS(MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 1, MPI_INFO_NULL, nullptr), MPI_ERR_ARG);
    CHECK(test::outcome(MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 1 << 30, MPI_INFO_NULL, &made))
              .says("the most is"));
}

TEST_CASE("MPI_INFO_ENV tells how the program was started") {
    CHECK(environment_value("maxprocs") == std::to_string(test::size()));
    CHECK(environment_value("command").ends_with("mpi_tests"));
    CHECK(environment_value("thread_level").starts_with("MPI_THREAD_"));
}

TEST_CASE("a second MPI_Init is refused") {
    CHECK(test::outcome(MPI_Init(nullptr, nullptr)).says("initialized before"));
}

TEST_CASE("the buffer of MPI_Buffer_attach serves its rank's endpoints") {
    MPI_Comm own = MPI_COMM_NULL;
    MUST(MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 1, MPI_INFO_NULL, &own));
    MUST(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    std::vector data = test::ascending(100000, test::rank());
    MUST(MPI_Bsend(data.data(), 100000, MPI_INT, test::next(), 0, own));
    std::jthread receiver([&, from = test::previous()] {
        MPI_Recv(data.data(), 100000, MPI_INT, from, 0, own, MPI_STATUS_IGNORE);
    });
    void* address = nullptr;
    int bytes = 0;
    CHECK_CLASS(MPI_Buffer_detach(&address, &bytes), MPI_SUCCESS);
    receiver.join();
    CHECK(data == test::ascending(100000, test::previous()));
    MUST(MPI_Comm_free(&own));
}

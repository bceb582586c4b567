// One-sided access, in each flavour of window and each kind of epoch.
#include "harness.hpp"

#include <cstdlib>
#include <thread>

namespace {

// 64 integers at each rank, which start as 0.
class integer_window {
public:
    static constexpr int count = 64;
    static constexpr MPI_Aint bytes = count * sizeof(int);

    explicit integer_window(int flavor) : flavor_(flavor), starts_(test::size()) {
        if (flavor == MPI_WIN_FLAVOR_CREATE)
            MUST(MPI_Win_create(own, bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &handle));
        if (flavor == MPI_WIN_FLAVOR_ALLOCATE)
            MUST(MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &own, &handle));
        if (flavor == MPI_WIN_FLAVOR_SHARED)
            MUST(MPI_Win_allocate_shared(bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &own, &handle));
        if (flavor == MPI_WIN_FLAVOR_DYNAMIC) {
            MUST(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &handle));
            MUST(MPI_Win_attach(handle, own, bytes));
        }
        MPI_Win_set_errhandler(handle, MPI_ERRORS_RETURN);
        std::fill_n(own, count, 0);
        MPI_Get_address(own, &starts_[test::rank()]);
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, starts_.data(), 1, MPI_AINT, MPI_COMM_WORLD);
    }
    ~integer_window() { CHECK_CLASS(MPI_Win_free(&handle), MPI_SUCCESS); }

    MPI_Aint at(int rank, int index) const {
        return flavor_ == MPI_WIN_FLAVOR_DYNAMIC ? starts_[rank] + 4L * index : index;
    }

private:
    int flavor_;
    std::vector<MPI_Aint> starts_;
    alignas(16) std::array<int, count> memory_{};

public:
    int* own = memory_.data();
    MPI_Win handle = MPI_WIN_NULL;
};

// Processes cannot where UCX_TLS leaves them only TCP.
bool ranks_share_memory() {
    void* base = nullptr;
    MPI_Win trial = MPI_WIN_NULL;
    const test::outcome made = MPI_Win_allocate_shared(1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &trial);
    const bool restricted = std::getenv("UCX_TLS") != nullptr;  // NOLINT(concurrency-mt-unsafe)
    if (restricted && made == MPI_ERR_RMA_SHARED) return false;
    MUST(MPI_Win_free(&trial));
    return true;
}

void in_every_flavor(void (*body)(integer_window&, MPI_Win)) {
    for (int flavor = MPI_WIN_FLAVOR_CREATE; flavor <= MPI_WIN_FLAVOR_SHARED; ++flavor) {
        if (flavor == MPI_WIN_FLAVOR_SHARED && !ranks_share_memory()) continue;
        CAPTURE(flavor);
        integer_window window(flavor);
        body(window, window.handle);
    }
}

MPI_Group group_of_one(int rank) {
    MPI_Group world = MPI_GROUP_NULL, one = MPI_GROUP_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &rank, &one);
    MPI_Group_free(&world);
    return one;
}

}  // namespace

TEST_CASE("a fence completes puts and gets, with gaps on either side") {
    in_every_flavor([](integer_window& window, MPI_Win handle) {
        MPI_Datatype backwards = MPI_DATATYPE_NULL;
        MPI_Type_vector(3, 1, -2, MPI_INT, &backwards);
        MPI_Type_commit(&backwards);
        const std::vector out = test::ascending(3, 10 * test::rank());
        std::array<int, 5> in{};
        MUST(MPI_Win_fence(MPI_MODE_NOPRECEDE, handle));
        MUST(MPI_Put(out.data(), 3, MPI_INT, test::next(), window.at(test::next(), 4), 1, backwards, handle));
        MUST(MPI_Win_fence(0, handle));
        CHECK((window.own[0] == 10 * test::previous() + 2 && window.own[1] == 0));
        MUST(MPI_Get(&in[4], 1, backwards, test::next(), window.at(test::next(), 0), 3, MPI_INT, handle));
        MPI_Type_free(&backwards);
        MUST(MPI_Win_fence(MPI_MODE_NOSUCCEED, handle));
        CHECK(in == std::array{out[1], 0, 0, 0, out[2]});
        CHECK_CLASS(MPI_Put(out.data(), 1, MPI_INT, 0, 0, 1, MPI_INT, handle), MPI_ERR_RMA_SYNC);
    });
}

TEST_CASE("post and start let one neighbour write, round after round") {
    in_every_flavor([](integer_window& window, MPI_Win handle) {
        MPI_Group origin = group_of_one(test::previous()), target = group_of_one(test::next());
        for (int round = 1; round < 5; ++round) {
            MUST(MPI_Win_post(origin, 0, handle));
            MUST(MPI_Win_start(target, 0, handle));
            MUST(MPI_Put(&round, 1, MPI_INT, test::next(), window.at(test::next(), 1), 1, MPI_INT, handle));
            MUST(MPI_Win_complete(handle));
            if (round % 2 == 0) MUST(MPI_Win_wait(handle));
            for (int done = 1 - round % 2; done == 0; std::this_thread::yield())
                MUST(MPI_Win_test(handle, &done));
            CHECK(window.own[1] == round);
        }
        MPI_Group_free(&origin);
        MPI_Group_free(&target);
    });
}

TEST_CASE("an exclusive lock keeps out writers and readers") {
    in_every_flavor([](integer_window& window, MPI_Win handle) {
        std::array<int, 2> pair{};
        for (int round = 0; round < 10; ++round) {
            MUST(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, handle));
            for (const int i : {0, 1}) {
                MUST(MPI_Get(&pair[i], 1, MPI_INT, 0, window.at(0, i), 1, MPI_INT, handle));
                MUST(MPI_Win_flush(0, handle));
                std::this_thread::yield();
                MUST(MPI_Put(&++pair[i], 1, MPI_INT, 0, window.at(0, i), 1, MPI_INT, handle));
            }
            MUST(MPI_Win_unlock(0, handle));
            MUST(MPI_Win_lock_all(0, handle));
            MUST(MPI_Get(pair.data(), 2, MPI_INT, 0, window.at(0, 0), 2, MPI_INT, handle));
            MUST(MPI_Win_unlock_all(handle));
            CHECK(pair[0] == pair[1]);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        if (test::rank() == 0) CHECK(window.own[0] == 10 * test::size());
    });
}

TEST_CASE("accumulates are atomic, also on pairs with padding") {
    in_every_flavor([](integer_window& window, MPI_Win handle) {
        struct {
            double value;
            int index;
        } bid{1.0 + test::rank() % 2, test::rank()}, best{};
        const int one = 1, zero = 0, size = test::size();
        int ticket = -1, before = -1;
        MUST(MPI_Win_lock_all(0, handle));
        MUST(MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, window.at(0, 0), MPI_SUM, handle));
        MUST(MPI_Compare_and_swap(&one, &zero, &before, MPI_INT, 0, window.at(0, 1), handle));
        MUST(MPI_Accumulate(&bid, 1, MPI_DOUBLE_INT, 0, window.at(0, 4), 1, MPI_DOUBLE_INT, MPI_MAXLOC,
                            handle));
        MUST(MPI_Win_flush_all(handle));
        std::array sums{ticket, before};
        MPI_Allreduce(MPI_IN_PLACE, sums.data(), 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK(sums == std::array{size * (size - 1) / 2, size - 1});
        MPI_Request request = MPI_REQUEST_NULL;
        MUST(MPI_Rget_accumulate(nullptr, 0, MPI_DATATYPE_NULL, &best, 1, MPI_DOUBLE_INT, 0, window.at(0, 4),
                                 1, MPI_DOUBLE_INT, MPI_NO_OP, handle, &request));
        MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK((best.value == 2.0 && best.index == 1));
        MUST(MPI_Rget(&ticket, 1, MPI_INT, 0, window.at(0, 0), 1, MPI_INT, handle, &request));
        MUST(MPI_Win_unlock_all(handle));
        CHECK(ticket == size);  // the unlock has completed it
        MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
    });
}

TEST_CASE("the parts of a shared window are adjacent") {
    if (!ranks_share_memory()) return;
    const integer_window window(MPI_WIN_FLAVOR_SHARED);
    int* first = nullptr;
    MPI_Aint size = 0;
    int unit = 0;
    MUST(MPI_Win_shared_query(window.handle, MPI_PROC_NULL, &size, &unit, &first));
    CHECK((size == integer_window::bytes && unit == 4 &&
           first + integer_window::count * test::rank() == window.own));
    *window.own = test::rank() + 1;
    MPI_Win_fence(0, window.handle);
    CHECK(first[integer_window::count * test::next()] == test::next() + 1);
}

TEST_CASE("a window's errors have their classes") {
    in_every_flavor([](integer_window& window, MPI_Win handle) {
        const int rank = test::rank();
        std::array<float, 2> data{};
        CHECK_CLASS(MPI_Win_unlock(0, handle), MPI_ERR_RMA_SYNC);
        CHECK_CLASS(MPI_Win_lock(0, 0, 0, handle), MPI_ERR_LOCKTYPE);
        CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, 99, 0, handle), MPI_ERR_RANK);
        CHECK_CLASS(MPI_Win_complete(handle), MPI_ERR_RMA_SYNC);
        MUST(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, handle));
        CHECK_CLASS(MPI_Win_fence(0, handle), MPI_ERR_RMA_SYNC);
        CHECK_CLASS(MPI_Finalize(), MPI_ERR_RMA_SYNC);
        CHECK_CLASS(MPI_Put(data.data(), 2, MPI_FLOAT, rank, window.at(rank, 63), 2, MPI_FLOAT, handle),
                    MPI_ERR_RMA_RANGE);
        CHECK_CLASS(MPI_Put(data.data(), 2, MPI_FLOAT, rank, window.at(rank, 0), 1, MPI_FLOAT, handle),
                    MPI_ERR_TRUNCATE);
        CHECK_CLASS(MPI_Accumulate(data.data(), 1, MPI_FLOAT, rank, window.at(rank, 0), 1, MPI_FLOAT,
                                   MPI_BAND, handle),
                    MPI_ERR_OP);
        CHECK_CLASS(
            MPI_Accumulate(data.data(), 1, MPI_FLOAT, rank, window.at(rank, 0), 1, MPI_INT, MPI_SUM, handle),
            MPI_ERR_TYPE);
        MUST(MPI_Win_unlock(rank, handle));
    });
}

TEST_CASE("a reader passes a writer that waits for another reader") {
    if (test::size() < 3) return;
    in_every_flavor([](integer_window& /*window*/, MPI_Win handle) {
        const int rank = test::rank();
        if (rank == 0) MUST(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, handle));
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) MPI_Recv(nullptr, 0, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MUST(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, handle));
        if (rank == 2) {
            std::this_thread::sleep_for(std::chrono::milliseconds(20));  // so that the writer asks first
            MUST(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, handle));
            MPI_Send(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
        }
        if (rank < 3) MUST(MPI_Win_unlock(0, handle));
    });
}

TEST_CASE("readers that poll starve no writer") {
    in_every_flavor([](integer_window& window, MPI_Win handle) {
        const bool writes = test::rank() == 1;
        for (int value = 0; value == 0;) {
            MUST(MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, handle));
            MUST(writes ? MPI_Put(&++value, 1, MPI_INT, 0, window.at(0, 0), 1, MPI_INT, handle)
                        : MPI_Get(&value, 1, MPI_INT, 0, window.at(0, 0), 1, MPI_INT, handle));
            std::this_thread::yield();
            MUST(MPI_Win_unlock(0, handle));
        }
    });
}

TEST_CASE("a rank that polls its own memory serves those that write to it") {
    in_every_flavor([](integer_window& window, MPI_Win handle) {
        const int rank = test::rank(), next = test::next(), one = 1;
        MUST(MPI_Win_lock_all(MPI_MODE_NOCHECK, handle));
        for (const int word : {0, 1}) {
            // Each passes a token on, and rank 0 starts it.
            for (int token = rank == 0 ? 1 : 0; token == 0;) {
                MPI_Request request = MPI_REQUEST_NULL;
                if (word == 0) {
                    MPI_Fetch_and_op(nullptr, &token, MPI_INT, rank, window.at(rank, 0), MPI_NO_OP, handle);
                    MPI_Win_flush_local(rank, handle);
                } else {
                    MPI_Rget_accumulate(nullptr, 0, MPI_INT, &token, 1, MPI_INT, rank, window.at(rank, 1), 1,
                                        MPI_INT, MPI_NO_OP, handle, &request);
                    MPI_Wait(&request, MPI_STATUS_IGNORE);
                }
            }
            MUST(MPI_Accumulate(&one, 1, MPI_INT, next, window.at(next, word), 1, MPI_INT, MPI_SUM, handle));
            MUST(MPI_Win_flush(next, handle));
        }
        MUST(MPI_Win_unlock_all(handle));
    });
}

TEST_CASE("an epoch ends for all, also if an access has failed") {
    const integer_window window(MPI_WIN_FLAVOR_DYNAMIC);
    const int next = test::next();
    const auto put_outside = [&] {
        return test::rank() != 0
                   ? MPI_SUCCESS
                   : MPI_Put(&next, 1, MPI_INT, next, window.at(next, 100), 1, MPI_INT, window.handle);
    };
    const int expected = test::rank() == 0 ? MPI_ERR_RMA_RANGE : MPI_SUCCESS;
    MUST(MPI_Win_fence(0, window.handle));
    int early = put_outside();
    CHECK_CLASS(std::max(early, MPI_Win_fence(MPI_MODE_NOSUCCEED, window.handle)), expected);

    MPI_Group origin = group_of_one(test::previous()), target = group_of_one(next);
    MUST(MPI_Win_post(origin, 0, window.handle));
    MUST(MPI_Win_start(target, 0, window.handle));
    early = put_outside();
    CHECK_CLASS(std::max(early, MPI_Win_complete(window.handle)), expected);
    MUST(MPI_Win_wait(window.handle));
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

TEST_CASE("ranks that sleep while they wait for a lock all get it") {
    in_every_flavor([](integer_window& window, MPI_Win handle) {
        for (int round = 0; round < 6; ++round) {
            const bool writes = (round + test::rank()) % 3 != 0;
            int before = -1, after = -2;
            MUST(MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 1, 0, handle));
            for (int* each : {&before, &after}) {
                MUST(MPI_Get(each, 1, MPI_INT, 1, window.at(1, 0), 1, MPI_INT, handle));
                MUST(MPI_Win_flush(1, handle));
                std::this_thread::sleep_for(std::chrono::microseconds(300));
            }
            CHECK(before == after);
            if (writes) MUST(MPI_Put(&++after, 1, MPI_INT, 1, window.at(1, 0), 1, MPI_INT, handle));
            MUST(MPI_Win_unlock(1, handle));
        }
        MPI_Barrier(MPI_COMM_WORLD);
        if (test::rank() == 1) CHECK(window.own[0] == 4 * test::size());
    });
}

TEST_CASE("the ranks that MPI_COMM_TYPE_SHARED groups can share a window") {
    MPI_Comm near = MPI_COMM_NULL;
    MUST(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &near));
    CHECK((test::size(near) == test::size()) == ranks_share_memory());
    void* own = nullptr;
    MPI_Win handle = MPI_WIN_NULL;
    MUST(MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, near, &own, &handle));
    MUST(MPI_Win_free(&handle));
    MPI_Comm_free(&near);
}

TEST_CASE("a compare and swap takes a word at any address") {
    for (const auto allocate : {MPI_Win_allocate, MPI_Win_allocate_shared}) {
        if (allocate == MPI_Win_allocate_shared && !ranks_share_memory()) continue;
        char* own = nullptr;
        MPI_Win handle = MPI_WIN_NULL;
        MUST(allocate(11, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &handle));
        std::fill_n(own, 11, 0);
        const long zero = 0, mark = -1 - test::rank();
        long before = 1, after = 0;
        MUST(MPI_Win_fence(0, handle));
        MUST(MPI_Compare_and_swap(&mark, &zero, &before, MPI_LONG, 1, 2, handle));
        MUST(MPI_Win_fence(0, handle));
        MUST(MPI_Get(&after, 1, MPI_LONG, 1, 2, 1, MPI_LONG, handle));
        MUST(MPI_Win_fence(0, handle));
        CHECK(after == (before == 0 ? mark : before));
        MUST(MPI_Win_free(&handle));
    }
}

// Groups, communicators, intercommunicators, attributes and info.
#include "harness.hpp"

#include <thread>

namespace {

// It frees the group.
std::vector<int> world_ranks_of(MPI_Group group) {
    MPI_Group world = MPI_GROUP_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    int count = 0;
    MPI_Group_size(group, &count);
    std::vector<int> found(count);
    MPI_Group_translate_ranks(group, count, test::ascending(count).data(), world, found.data());
    MPI_Group_free(&world);
    MPI_Group_free(&group);
    return found;
}

std::vector<int> world_ranks_of(MPI_Comm comm, decltype(MPI_Comm_group) which = MPI_Comm_group) {
    MPI_Group group = MPI_GROUP_NULL;
    which(comm, &group);
    return world_ranks_of(group);
}

std::vector<int> ranks_with_parity(int parity) {
    std::vector all = test::ascending(test::size());
    std::erase_if(all, [&](int each) { return each % 2 != parity; });
    return all;
}

int comparison(MPI_Comm first, MPI_Comm second) {
    int result = 0;
    MPI_Comm_compare(first, second, &result);
    return result;
}

}  // namespace

TEST_CASE("groups are ordered sets") {
    MPI_Group world = MPI_GROUP_NULL, first_two = MPI_GROUP_NULL, even = MPI_GROUP_NULL,
              made = MPI_GROUP_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MUST(MPI_Group_incl(world, 2, std::array{1, 0}.data(), &first_two));
    int range[1][3] = {{0, test::size() - 1, 2}};
    MUST(MPI_Group_range_incl(world, 1, range, &even));
    MPI_Group_range_excl(world, 1, range, &made);
    CHECK(world_ranks_of(made) == ranks_with_parity(1));
    MPI_Group_intersection(first_two, even, &made);
    CHECK(world_ranks_of(made) == std::vector{0});
    MPI_Group_union(first_two, even, &made);
    std::vector expected = ranks_with_parity(0);
    expected.insert(expected.begin(), 1);
    CHECK(world_ranks_of(made) == expected);
    MPI_Group_difference(even, world, &made);
    CHECK(made == MPI_GROUP_EMPTY);
    CHECK_CLASS(MPI_Group_incl(world, 2, std::array{1, 1}.data(), &made), MPI_ERR_RANK);

    MPI_Comm pair = MPI_COMM_NULL;
    MUST(MPI_Comm_create(MPI_COMM_WORLD, first_two, &pair));
    CHECK((pair == MPI_COMM_NULL) == (test::rank() > 1));
    if (pair != MPI_COMM_NULL) {
        MPI_Comm again = MPI_COMM_NULL;
        MUST(MPI_Comm_create_group(MPI_COMM_WORLD, first_two, 3, &again));
        CHECK((test::rank(pair) == 1 - test::rank() && comparison(pair, again) == MPI_CONGRUENT));
        MPI_Comm_free(&again);
        MUST(MPI_Comm_create_from_group(first_two, "pair", MPI_INFO_NULL, MPI_ERRORS_RETURN, &again));
        CHECK(comparison(pair, again) == MPI_CONGRUENT);
        MPI_Comm_free(&again);
        MPI_Comm_free(&pair);
    }
    for (MPI_Group* each : {&world, &first_two, &even}) MUST(MPI_Group_free(each));
}

TEST_CASE("MPI_Comm_idup does not wait for the others") {
    MPI_Comm copy = MPI_COMM_NULL, host = MPI_COMM_NULL;
    MPI_Request made = MPI_REQUEST_NULL;
    if (test::rank() == 1) MPI_Recv(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MUST(MPI_Comm_idup(MPI_COMM_WORLD, &copy, &made));
    if (test::rank() == 0) MPI_Ssend(nullptr, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    MUST(MPI_Wait(&made, MPI_STATUS_IGNORE));
    CHECK(comparison(copy, MPI_COMM_WORLD) == MPI_CONGRUENT);
    MUST(MPI_Comm_split_type(copy, MPI_COMM_TYPE_SHARED, -test::rank(), MPI_INFO_NULL, &host));
    CHECK(comparison(host, MPI_COMM_WORLD) == (test::size(host) == test::size() ? MPI_SIMILAR : MPI_UNEQUAL));
    MPI_Comm_free(&host);
    MPI_Comm_free(&copy);
}

TEST_CASE("an intercommunicator joins two groups, splits, and merges") {
    const int parity = test::rank() % 2;
    MPI_Comm half = MPI_COMM_NULL, both = MPI_COMM_NULL, reversed = MPI_COMM_NULL, merged = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, parity, 0, &half);
    MUST(MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - parity, 4, &both));
    std::vector remote = ranks_with_parity(1 - parity);
    CHECK((world_ranks_of(both, MPI_Comm_remote_group) == remote && test::rank(both) == test::rank() / 2));
    if (test::rank(both) == 0) {
        int value = test::rank();
        MPI_Status status{};
        MUST(MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 0, MPI_ANY_SOURCE, 0, both, &status));
        CHECK((value == 1 - parity && status.MPI_SOURCE == 0));
    }
    MUST(MPI_Comm_split(both, 0, -test::rank(), &reversed));
    std::ranges::reverse(remote);
    CHECK(world_ranks_of(reversed, MPI_Comm_remote_group) == remote);
    MUST(MPI_Intercomm_merge(both, parity == 0, &merged));
    std::vector expected = ranks_with_parity(1);
    std::ranges::copy(ranks_with_parity(0), std::back_inserter(expected));
    CHECK(world_ranks_of(merged) == expected);
    for (MPI_Comm* each : {&half, &both, &reversed, &merged}) MUST(MPI_Comm_free(each));
}

TEST_CASE("attributes are copied and deleted by their callbacks, also after their keyval is freed") {
    const auto copy = [](MPI_Comm, int, void*, void* value, void* to, int* flag) {
        *static_cast<int**>(to) = static_cast<int*>(value) + 1;
        return *flag = 1, MPI_SUCCESS;
    };
    const auto remove = [](MPI_Comm, int, void* value, void*) {
        return ++*static_cast<int*>(value), MPI_SUCCESS;
    };
    std::array<int, 2> deleted{};
    int key = 0, found = 0;
    MUST(MPI_Comm_create_keyval(copy, remove, &key, nullptr));
    MPI_Comm first = MPI_COMM_NULL, second = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_SELF, &first);
    MUST(MPI_Comm_set_attr(first, key, deleted.data()));
    MPI_Comm_dup(first, &second);
    int* value = nullptr;
    MUST(MPI_Comm_get_attr(second, key, &value, &found));
    CHECK((found == 1 && value == &deleted[1]));
    CHECK_CLASS(MPI_Type_set_attr(MPI_INT, key, nullptr), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Comm_set_attr(first, MPI_TAG_UB, nullptr), MPI_ERR_KEYVAL);
    int same_key = key;
    MUST(MPI_Comm_free_keyval(&key));
    MUST(MPI_Comm_free_keyval(&same_key));
    MPI_Comm_free(&second);
    CHECK(deleted == std::array{0, 1});
    MPI_Comm_free(&first);
    CHECK(deleted == std::array{1, 1});
}

TEST_CASE("each rank has its own name for a predefined datatype") {
    const std::string own = "rank " + std::to_string(test::rank());
    MUST(MPI_Type_set_name(MPI_WCHAR, (own + "  ").c_str()));
    MPI_Barrier(MPI_COMM_WORLD);
    std::array<char, MPI_MAX_OBJECT_NAME> name{};
    int length = 0;
    MPI_Type_get_name(MPI_WCHAR, name.data(), &length);
    CHECK(name.data() == own);
    MUST(MPI_Type_get_name(MPI_DATATYPE_NULL, name.data(), &length));
    CHECK(name.data() == std::string("MPI_DATATYPE_NULL"));
}

TEST_CASE("an info object keeps keys in order, and cuts values to the room") {
    MPI_Info hints = MPI_INFO_NULL;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "b", "first");
    MPI_Info_set(hints, "a", "other");
    MPI_Info_set(hints, "b", "second");
    std::array<char, MPI_MAX_INFO_KEY> text{};
    int room = 4, found = 0;
    MUST(MPI_Info_get_string(hints, "b", &room, text.data(), &found));
    CHECK((found == 1 && room == 7 && text.data() == std::string("sec")));
    MUST(MPI_Info_get_nthkey(hints, 1, text.data()));
    CHECK(text.data() == std::string("a"));
    CHECK_CLASS(MPI_Info_delete(hints, "c"), MPI_ERR_INFO_NOKEY);
    CHECK_CLASS(MPI_Info_set(hints, std::string(300, 'k').c_str(), ""), MPI_ERR_INFO_KEY);
    MUST(MPI_Info_free(&hints));
}

TEST_CASE("no wildcard takes the messages that connect two groups") {
    const int parity = test::rank() % 2;
    MPI_Comm half = MPI_COMM_NULL, both = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, parity, 0, &half);
    int in = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
    MUST(MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - parity, 0, &both));
    MPI_Send(&parity, 1, MPI_INT, test::rank(), 0, MPI_COMM_WORLD);
    MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
    for (MPI_Comm* each : {&half, &both}) MUST(MPI_Comm_free(each));
    CHECK_CLASS(MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, test::rank(), 0, &both), MPI_ERR_RANK);
}

TEST_CASE("each value of an attribute is deleted once, while two threads set it" *
          doctest::test_suite("multiple")) {
    // The first deletion has another thread set the attribute meanwhile.
    const auto count_deletion = [](MPI_Comm comm, int key, void* value, void* state) {
        auto& deletions = *static_cast<std::array<int, 3>*>(state);
        if (++*static_cast<int*>(value) == 1 && value == deletions.data())
            std::thread([&] { MPI_Comm_set_attr(comm, key, &deletions[2]); }).join();
        return MPI_SUCCESS;
    };
    std::array<int, 3> deletions{};
    int key = MPI_KEYVAL_INVALID;
    MUST(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_deletion, &key, &deletions));
    for (const int i : {0, 1}) MUST(MPI_Comm_set_attr(MPI_COMM_WORLD, key, &deletions[i]));
    CHECK(deletions == std::array{1, 0, 1});
    MUST(MPI_Comm_delete_attr(MPI_COMM_WORLD, key));
    CHECK(deletions == std::array{1, 1, 1});
    MPI_Comm_free_keyval(&key);
}

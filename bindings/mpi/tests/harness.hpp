// Every rank of MPI_COMM_WORLD runs every test case, with errors returned. There are 2 to 5 of them.
#pragma once

#include <mpi.h>

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <vector>

namespace test {

int rank(MPI_Comm in = MPI_COMM_WORLD);
int size(MPI_Comm of = MPI_COMM_WORLD);

// In a ring of all ranks.
inline int next() { return (rank() + 1) % size(); }
inline int previous() { return (rank() + size() - 1) % size(); }

// first, first + 1, and so on.
std::vector<int> ascending(int count, int first = 0);

// What a call has returned, to compare with a class.
struct outcome {
    outcome(int code);

    bool operator==(int expected) const { return error_class == expected; }
    bool says(const std::string& words) const { return text.find(words) != std::string::npos; }

    int error_class = 0;
    std::string text;
};
doctest::String toString(const outcome& of);  // NOLINT(readability-identifier-naming): doctest's name

}  // namespace test

#define CHECK_CLASS(call, error_class) CHECK(test::outcome(call) == (error_class))

// A call that fails ends the case on this rank.
#define MUST(call) REQUIRE(test::outcome(call) == MPI_SUCCESS)

// Operations, and the collectives that apply them.
#include "collective_trial.hpp"

#include <complex>
#include <cstdint>

using namespace test;

namespace {

// Decimal digits, written one after the other: associative, and not commutative.
int joined_digits(int first, int second) {
    for (int rest = second; rest != 0; rest /= 10) first *= 10;
    return first + second;
}

int digit_of(int rank, int index) { return (rank + index) % 9 + 1; }

std::vector<int> digits_of_ranks(int ranks, int count, int first = 0) {
    return table(count, [&](int index) {
        int all = 0;
        for (int each = 0; each < ranks; ++each) all = joined_digits(all, digit_of(each, first + index));
        return all;
    });
}

// For any datatype that holds one integer.
template <class Count>
void join_digits(void* in, void* in_out, Count* count, MPI_Datatype* type) {
    MPI_Aint lower = 0, extent = 0, unused = 0;
    MPI_Type_get_extent(*type, &unused, &extent);
    MPI_Type_get_true_extent(*type, &lower, &unused);
    const auto at = [&](void* base, Count i) {
        return reinterpret_cast<int*>(static_cast<char*>(base) + lower + i * extent);
    };
    for (Count i = 0; i < *count; ++i) *at(in_out, i) = joined_digits(*at(in, i), *at(in_out, i));
}

template <class T>
T reduced_locally(T first, T second, MPI_Datatype type, MPI_Op op) {
    MUST(MPI_Reduce_local(&first, &second, 1, type, op));
    return second;
}

template <class Value, class Index = int>
void check_locations(MPI_Datatype type) {
    struct pair {
        Value value;
        Index index;
    };
    const auto own = static_cast<Value>(rank());
    const auto place = static_cast<Index>(size() - rank());
    const std::array<pair, 2> in{{{own, place}, {7, place}}};
    std::array<pair, 2> least{}, greatest{};
    MUST(MPI_Allreduce(in.data(), least.data(), 2, type, MPI_MINLOC, MPI_COMM_WORLD));
    MUST(MPI_Allreduce(in.data(), greatest.data(), 1, type, MPI_MAXLOC, MPI_COMM_WORLD));
    CHECK((least[0].value == 0 && least[0].index == static_cast<Index>(size())));
    CHECK((least[1].value == 7 && least[1].index == 1));
    CHECK((greatest[0].value == static_cast<Value>(size() - 1) && greatest[0].index == 1));
}

}  // namespace

TEST_CASE("predefined operations heed the width and the sign of a type") {
    CHECK(reduced_locally<std::int8_t>(-1, 1, MPI_INT8_T, MPI_MAX) == 1);
    CHECK(reduced_locally<std::uint8_t>(255, 1, MPI_UINT8_T, MPI_MAX) == 255);
    CHECK(reduced_locally<long>(-5, 1, MPI_LONG, MPI_MIN) == -5);
    CHECK(reduced_locally<short>(-3, -5, MPI_SHORT, MPI_PROD) == 15);
    CHECK(reduced_locally<long double>(1.5, 2, MPI_LONG_DOUBLE, MPI_SUM) == 3.5);
    CHECK(reduced_locally<std::complex<float>>({0, 1}, {0, 2}, MPI_C_FLOAT_COMPLEX, MPI_PROD).real() == -2);
    CHECK(reduced_locally(6, 256, MPI_INT, MPI_LAND) == 1);
    CHECK(reduced_locally(6, 256, MPI_INT, MPI_LXOR) == 0);
    CHECK(reduced_locally(false, true, MPI_C_BOOL, MPI_LOR));
    CHECK(reduced_locally(6, 3, MPI_INT, MPI_BAND) == 2);
    CHECK(reduced_locally(6, 3, MPI_INT, MPI_BOR) == 7);
    CHECK(reduced_locally<unsigned char>(6, 3, MPI_BYTE, MPI_BXOR) == 5);
}

TEST_CASE("of equal values, MPI_MINLOC and MPI_MAXLOC take the lowest index") {
    check_locations<double>(MPI_DOUBLE_INT);
    check_locations<float>(MPI_FLOAT_INT);
    check_locations<long double>(MPI_LONG_DOUBLE_INT);
    check_locations<long>(MPI_LONG_INT);
    check_locations<short>(MPI_SHORT_INT);
    check_locations<int>(MPI_2INT);
    check_locations<int>(MPI_2INTEGER);
    check_locations<float, float>(MPI_2REAL);
    check_locations<double, double>(MPI_2DOUBLE_PRECISION);
}

TEST_CASE("an operation refuses the types that it is not defined for") {
    std::array<long double, 2> in{}, out{};
    const auto with = [&](MPI_Datatype type, MPI_Op op) {
        return MPI_Allreduce(in.data(), out.data(), 1, type, op, MPI_COMM_WORLD);
    };
    CHECK(outcome(with(MPI_DOUBLE, MPI_BAND)).says("MPI_BAND is not defined for MPI_DOUBLE"));
    for (const auto& [type, op] : {std::pair(MPI_BYTE, MPI_SUM),
                                   {MPI_FLOAT, MPI_LOR},
                                   {MPI_C_BOOL, MPI_MAX},
                                   {MPI_C_DOUBLE_COMPLEX, MPI_MIN},
                                   {MPI_INT, MPI_MINLOC},
                                   {MPI_2INT, MPI_SUM},
                                   {MPI_PACKED, MPI_BOR},
                                   {MPI_INT, MPI_REPLACE},
                                   {MPI_INT, MPI_NO_OP},
                                   {MPI_INT, MPI_OP_NULL}})
        CHECK_CLASS(with(type, op), MPI_ERR_OP);
    MPI_Datatype mixed = MPI_DATATYPE_NULL;
    MUST(MPI_Type_create_struct(2, std::array{1, 1}.data(), std::array<MPI_Aint, 2>{0, 4}.data(),
                                std::array{MPI_INT, MPI_FLOAT}.data(), &mixed));
    MUST(MPI_Type_commit(&mixed));
    CHECK_CLASS(with(mixed, MPI_SUM), MPI_ERR_OP);
    MUST(MPI_Type_free(&mixed));
    MPI_Op op = MPI_SUM;
    CHECK_CLASS(MPI_Op_free(&op), MPI_ERR_OP);
    CHECK_CLASS(MPI_Op_create(nullptr, 1, &op), MPI_ERR_ARG);
}

TEST_CASE("a predefined operation takes derived types of one predefined type") {
    in_every_form([](form how, int stride) {
        spaced own(ascending(2 * size(), rank()), stride), greatest(2 * size(), stride), part(2, stride);
        MPI_Datatype two = MPI_DATATYPE_NULL;
        MUST(MPI_Type_contiguous(2, own.type, &two));
        MUST(MPI_Type_commit(&two));
        MUST(
            COLLECTIVE(Allreduce, Iallreduce, own.at(), greatest.at(), size(), two, MPI_MAX, MPI_COMM_WORLD));
        CHECK(greatest.values() == ascending(2 * size(), size() - 1));
        const std::vector ones(size(), 1);
        MUST(COLLECTIVE(Reduce_scatter, Ireduce_scatter, own.at(), part.at(), ones.data(), two, MPI_MIN,
                        MPI_COMM_WORLD));
        CHECK(part.values() == ascending(2, 2 * rank()));
        MUST(MPI_Reduce_local(own.at(), part.at(), 1, two, MPI_SUM));
        CHECK(part.values() == std::vector{3 * rank(), 3 * rank() + 2});
        MUST(MPI_Type_free(&two));
    });
}

TEST_CASE("the program's operation combines in rank order, in place or not") {
    in_every_form([](form how, int stride) {
        MPI_Op op = MPI_OP_NULL;
        MUST(how == form::blocking ? MPI_Op_create(join_digits<int>, 0, &op)
                                   : MPI_Op_create_c(join_digits<MPI_Count>, 0, &op));
        for (const int each : {0, 1, 2, 899, 900}) {
            if (each > 2 && how != form::blocking) continue;
            const bool in_place = each % 2 != 0;
            const int count = each * size();
            const auto values = table(count, [](int index) { return digit_of(rank(), index); });
            const auto result = [&](int length, auto call) {
                spaced in(values, stride), out(in_place ? values : std::vector(count, 0), stride);
                MUST(call(in_place ? MPI_IN_PLACE : in.at(), out.at(), in.type));
                std::vector all = out.values();
                all.resize(length);
                return all;
            };
#define REDUCED(length, ...) \
    result(length,           \
           [&](void* in, void* out, MPI_Datatype type) { return COLLECTIVE(__VA_ARGS__, MPI_COMM_WORLD); })
            CHECK(REDUCED(count, Allreduce, Iallreduce, in, out, count, type, op) ==
                  digits_of_ranks(size(), count));
            CHECK(REDUCED(count, Scan, Iscan, in, out, count, type, op) ==
                  digits_of_ranks(rank() + 1, count));
            CHECK(REDUCED(count, Exscan, Iexscan, in, out, count, type, op) ==
                  (in_place && rank() == 0 ? values : digits_of_ranks(rank(), count)));
            CHECK(REDUCED(each, Reduce_scatter_block, Ireduce_scatter_block, in, out, each, type, op) ==
                  digits_of_ranks(size(), each, each * rank()));
            std::vector counts(size(), each);
            counts[0] = 0, counts[1] = 2 * each;
            CHECK(REDUCED(counts[rank()], Reduce_scatter, Ireduce_scatter, in, out, counts.data(), type,
                          op) == digits_of_ranks(size(), counts[rank()], rank() == 1 ? 0 : each * rank()));
            const int at_root = rank() == 1 ? count : 0;
            CHECK(REDUCED(at_root, Reduce, Ireduce, rank() != 1 && in == MPI_IN_PLACE ? out : in,
                          rank() == 1 ? out : nullptr, count, type, op,
                          1) == digits_of_ranks(size(), at_root));
#undef REDUCED
        }
        MUST(MPI_Op_free(&op));
    });
}

TEST_CASE("the program's operation gets negative bounds and extents, and may be freed while it is in use") {
    for (const MPI_Aint extent : {4, 8, -8}) {
        MPI_Datatype before = MPI_DATATYPE_NULL, type = MPI_DATATYPE_NULL;
        MUST(MPI_Type_create_hindexed_block(1, 1, std::array<MPI_Aint, 1>{-12}.data(), MPI_INT, &before));
        MUST(MPI_Type_create_resized(before, -12, extent, &type));
        MUST(MPI_Type_commit(&type));
        MPI_Op op = MPI_OP_NULL;
        MUST(MPI_Op_create(join_digits<int>, 0, &op));
        int commutes = 1;
        MUST(MPI_Op_commutative(op, &commutes));
        CHECK(commutes == 0);
        std::vector data(16, rank() + 1), expected = data;
        for (int i = 0; i < 3; ++i) expected[5 + i * extent / 4] = digits_of_ranks(size(), 1)[0];
        MPI_Request request = MPI_REQUEST_NULL;
        MUST(MPI_Iallreduce(MPI_IN_PLACE, &data[8], 3, type, op, MPI_COMM_WORLD, &request));
        MUST(MPI_Op_free(&op));
        MUST(MPI_Type_free(&type));
        MUST(MPI_Type_free(&before));
        MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK(data == expected);
    }
}

TEST_CASE("rank 0 of an exclusive scan needs no buffer for a result") {
    static constexpr int one = 1;
    int before = 0;
    MUST(MPI_Exscan(&one, rank() == 0 ? nullptr : &before, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    CHECK(before == rank());
}

// Derived datatypes, held against their type maps written out.
#include "harness.hpp"

#include <cstddef>
#include <random>

namespace {

// A datatype made of single bytes, and its displacements.
struct written_out {
    MPI_Datatype type = MPI_BYTE;
    std::vector<MPI_Aint> places{0};

    MPI_Aint extent() const {
        MPI_Aint lower = 0, found = 0;
        MPI_Type_get_extent(type, &lower, &found);
        return found;
    }

    void add_block(const written_out& old, MPI_Aint offset, int length) {
        for (int i = 0; i < length; ++i)
            for (const MPI_Aint each : old.places) places.push_back(offset + i * old.extent() + each);
    }

    void release() {
        if (type != MPI_BYTE) MPI_Type_free(&type);
    }
};

written_out random_datatype(std::mt19937& random, int depth) {
    if (depth == 0) return {};
    const auto between = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
    written_out old = random_datatype(random, depth - 1), made{MPI_DATATYPE_NULL, {}};
    const int count = between(0, 9) == 0 ? 0 : between(1, 5), length = between(1, 3), stride = between(-4, 4);
    const std::array lengths{between(0, 2), between(1, 3)};
    const std::array<MPI_Aint, 2> offsets{between(-40, 40), between(-40, 40)};
    switch (between(0, 4)) {
        case 0:
            MPI_Type_contiguous(count, old.type, &made.type);
            made.add_block(old, 0, count);
            break;
        case 1:
            MPI_Type_vector_c(count, length, stride, old.type, &made.type);
            for (int i = 0; i < count; ++i) made.add_block(old, old.extent() * i * stride, length);
            break;
        case 2:
            MPI_Type_create_hindexed(2, lengths.data(), offsets.data(), old.type, &made.type);
            for (const int i : {0, 1}) made.add_block(old, offsets[i], lengths[i]);
            break;
        case 3:
            MPI_Type_create_resized(old.type, offsets[0], stride, &made.type);
            made.places = old.places;
            break;
        default: {
            written_out other = random_datatype(random, depth - 1);
            MPI_Type_create_struct(2, lengths.data(), offsets.data(), std::array{old.type, other.type}.data(),
                                   &made.type);
            made.add_block(old, offsets[0], lengths[0]);
            made.add_block(other, offsets[1], lengths[1]);
            other.release();
        }
    }
    old.release();
    return made;
}

// The integers that a type picks from 0, 1, 2 and so on. It frees the type.
std::vector<int> picked_by(MPI_Datatype type) {
    MPI_Type_commit(&type);
    int bytes = 0, position = 0;
    MPI_Type_size(type, &bytes);
    std::vector<int> picked(bytes / sizeof(int));
    MPI_Pack(test::ascending(1000).data(), 1, type, picked.data(), bytes, &position, MPI_COMM_SELF);
    MPI_Type_free(&type);
    return picked;
}

}  // namespace

TEST_CASE("random datatypes send the bytes of their type maps") {
    std::mt19937 random(1);
    for (int trial = 0; trial < 200; ++trial) {
        CAPTURE(trial);
        written_out one = random_datatype(random, 1 + trial % 3), two{MPI_BYTE, {}};
        two.add_block(one, 0, 2);
        MPI_Aint reach = 1;
        for (const MPI_Aint each : two.places) reach = std::max(reach, std::abs(each) + 1);
        std::vector<unsigned char> memory(2 * reach), expected, got(two.places.size());
        for (unsigned char& each : memory) each = random();
        for (const MPI_Aint each : two.places) expected.push_back(memory[reach + each]);
        MUST(MPI_Type_commit(&one.type));
        MUST(MPI_Sendrecv(&memory[reach], 2, one.type, test::next(), 0, got.data(),
                          static_cast<int>(got.size()), MPI_BYTE, test::previous(), 0, MPI_COMM_WORLD,
                          MPI_STATUS_IGNORE));
        CHECK(got == expected);
        MPI_Aint lower = 0, extent = 0;
        MPI_Type_get_true_extent(one.type, &lower, &extent);
        if (!one.places.empty())
            CHECK((lower == std::ranges::min(one.places) &&
                   lower + extent == std::ranges::max(one.places) + 1));
        one.release();
    }
}

TEST_CASE("subarrays and distributed arrays pick their elements in either order") {
    const std::array extents{4, 7}, lengths{2, 2}, origin{1, 3}, grid{2, 2};
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MUST(MPI_Type_create_subarray(2, extents.data(), lengths.data(), origin.data(), MPI_ORDER_C, MPI_INT,
                                  &type));
    CHECK(picked_by(type) == std::vector{10, 11, 17, 18});
    MUST(MPI_Type_create_subarray(2, extents.data(), lengths.data(), origin.data(), MPI_ORDER_FORTRAN,
                                  MPI_INT, &type));
    CHECK(picked_by(type) == std::vector{13, 14, 17, 18});
    const std::array distributions{MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC},
        blocks{MPI_DISTRIBUTE_DFLT_DARG, 2};
    MUST(MPI_Type_create_darray(4, 3, 2, extents.data(), distributions.data(), blocks.data(), grid.data(),
                                MPI_ORDER_C, MPI_INT, &type));
    CHECK(picked_by(type) == std::vector{16, 17, 20, 23, 24, 27});
    CHECK_CLASS(MPI_Type_create_subarray(2, lengths.data(), lengths.data(), origin.data(), MPI_ORDER_C,
                                         MPI_INT, &type),
                MPI_ERR_ARG);
}

TEST_CASE("a struct is padded, works from MPI_BOTTOM, and counts a part of itself") {
    struct {
        double weight = 2.5;
        char mark = 'x';
    } out, in{0, 0};
    const std::array lengths{1, 1};
    const std::array members{MPI_DOUBLE, MPI_CHAR};
    std::array<MPI_Aint, 2> places{0, 8};
    MPI_Datatype relative = MPI_DATATYPE_NULL, absolute = MPI_DATATYPE_NULL;
    MPI_Type_create_struct(2, lengths.data(), places.data(), members.data(), &relative);
    MPI_Get_address(&in.weight, &places[0]);
    MPI_Get_address(&in.mark, &places[1]);
    MPI_Type_create_struct(2, lengths.data(), places.data(), members.data(), &absolute);
    CHECK_CLASS(MPI_Send(&out, 1, relative, 0, 0, MPI_COMM_SELF), MPI_ERR_TYPE);
    MPI_Type_commit(&relative);
    MPI_Type_commit(&absolute);
    CHECK(written_out{relative}.extent() == sizeof out);

    MPI_Status status{};
    MUST(MPI_Sendrecv(&out, 1, relative, 0, 0, MPI_BOTTOM, 1, absolute, 0, 0, MPI_COMM_SELF, &status));
    CHECK((in.weight == 2.5 && in.mark == 'x'));
    MUST(MPI_Sendrecv(&out.weight, 1, MPI_DOUBLE, 0, 0, &in, 1, relative, 0, 0, MPI_COMM_SELF, &status));
    int count = 0, elements = 0;
    MPI_Get_count(&status, relative, &count);
    MPI_Get_elements(&status, relative, &elements);
    CHECK((count == MPI_UNDEFINED && elements == 1));
    MPI_Type_free(&relative);
    MPI_Type_free(&absolute);
}

TEST_CASE("a huge datatype takes no memory, and tells how it was made") {
    constexpr MPI_Count many = MPI_Count{1} << 40;
    MPI_Datatype huge = MPI_DATATYPE_NULL, part = MPI_DATATYPE_NULL;
    MUST(MPI_Type_vector_c(many, 1, -3, MPI_SHORT, &huge));
    int small = 0, combiner = 0;
    MPI_Count size = 0;
    MPI_Type_size(huge, &small);
    MPI_Type_size_c(huge, &size);
    CHECK((small == MPI_UNDEFINED && size == 2 * many));
    CHECK_CLASS(MPI_Type_get_envelope(huge, &small, &small, &small, &combiner), MPI_ERR_TYPE);
    std::array<MPI_Count, 3> counts{};
    MUST(MPI_Type_get_contents_c(huge, 0, 0, 3, 1, nullptr, nullptr, counts.data(), &part));
    CHECK((counts == std::array<MPI_Count, 3>{many, 1, -3} && part == MPI_SHORT));
    CHECK_CLASS(MPI_Type_contiguous_c(many, huge, &part), MPI_ERR_COUNT);
    MPI_Type_free(&huge);
}

TEST_CASE("packing keeps within its buffer") {
    std::array<char, 10> packed{};
    const std::array out{1, 2};
    int position = 0, in = 0;
    MUST(MPI_Pack(out.data(), 2, MPI_INT, packed.data(), 10, &position, MPI_COMM_WORLD));
    CHECK_CLASS(MPI_Pack(out.data(), 1, MPI_INT, packed.data(), 10, &position, MPI_COMM_WORLD),
                MPI_ERR_TRUNCATE);
    CHECK(position == 8);
    position = 4;
    MUST(MPI_Unpack(packed.data(), 10, &position, &in, 1, MPI_INT, MPI_COMM_WORLD));
    CHECK(in == 2);
}

// The calls that make derived datatypes. Each notes its arguments for MPI_Type_get_contents, where those of a
// call for large counts go to an array of their own.
#include "type_maps.hpp"

namespace weft_mpi {
namespace {

// `Count` is that of the call.
template <class Count>
class recorder {
public:
    explicit recorder(int combiner) { contents_.combiner = combiner; }

    recorder& integers(std::span<const int> values) { return append_to(contents_.integers, values); }
    recorder& integers(std::initializer_list<int> values) { return append_to(contents_.integers, values); }
    recorder& counts(std::initializer_list<Count> values) { return counts(std::span(values)); }

    recorder& counts(std::span<const Count> values) {
        if constexpr (large)
            return append_to(contents_.large_counts, values);
        else
            return integers(values);
    }

    recorder& addresses(std::span<const MPI_Aint> values) {
        return append_to(large ? contents_.large_counts : contents_.addresses, values);
    }

    // Where they are in elements they are counts, and else addresses.
    template <bool InBytes>
    recorder& offsets(const auto& values) {
        if constexpr (InBytes)
            return addresses(values);
        else
            return counts(values);
    }

    recorder& type(const datatype& part) {
        contents_.types.push_back(share(part));
        return *this;
    }

    std::shared_ptr<datatype> make(type_map meaning) {
        return std::make_shared<datatype>(std::move(meaning), std::move(contents_));
    }

    MPI_Datatype publish_type(type_map layout, const datatype& old) {
        return publish(type(old).make(consisting_of(std::move(layout), old)));
    }

private:
    static constexpr bool large = std::is_same_v<Count, MPI_Count>;

    recorder& append_to(auto& all, const auto& values) {
        all.insert(all.end(), values.begin(), values.end());
        return *this;
    }

    type_contents contents_;
};

template <class Count, bool InBytes>
using offset_type = std::conditional_t<InBytes, MPI_Aint, Count>;

template <bool InBytes>
MPI_Count in_bytes(MPI_Count offset, const datatype& old) {
    return InBytes ? offset : checked_product(offset, old.declared.extent);
}

MPI_Count block_length(MPI_Count length) {
    if (length < 0) refuse(MPI_ERR_ARG, "the length of a block is negative: ", length);
    return length;
}

type_map row_of(const datatype& old, MPI_Count length) { return repeated(old, length, old.declared.extent); }

// With the bounds of `old`, and nothing else that marks a predefined type.
type_map layout_of(const datatype& old) { return row_of(old, 1); }

void duplicate(datatype& old, MPI_Datatype& made) {
    const auto copy = recorder<int>(MPI_COMBINER_DUP).type(old).make(consisting_of(layout_of(old), old));
    copy->committed = old.committed.load();
    const MPI_Datatype handle = publish(copy);
    try {
        old.annotated().copy(old.bits(), copy->annotated(), copy->bits());
    } catch (const error&) {
        copy->drop_handle();
        made = MPI_DATATYPE_NULL;
        throw;
    }
    made = handle;
}

template <class Count>
void contiguous(Count count, const datatype& old, MPI_Datatype& made) {
    made = recorder<Count>(MPI_COMBINER_CONTIGUOUS)
               .counts({count})
               .publish_type(row_of(old, in::count(count)), old);
}

template <class Count, bool InBytes>
void vector(Count count, Count length, offset_type<Count, InBytes> stride, const datatype& old,
            MPI_Datatype& made) {
    type_map layout =
        repeated(row_of(old, block_length(length)), in::count(count), in_bytes<InBytes>(stride, old));
    made = recorder<Count>(InBytes ? MPI_COMBINER_HVECTOR : MPI_COMBINER_VECTOR)
               .counts({count, length})
               .template offsets<InBytes>(std::array{stride})
               .publish_type(std::move(layout), old);
}

// One length stands for all blocks.
template <class Count, bool InBytes>
MPI_Datatype indexed_type(int combiner, Count count, std::span<const Count> lengths,
                          const offset_type<Count, InBytes>* first_offset, const datatype& old) {
    const std::span offsets = array_of(first_offset, in::count(count), "displacements");
    std::vector<block> blocks;
    for (std::size_t i = 0; i < offsets.size(); ++i)
        blocks.push_back(
            {block_length(lengths[lengths.size() == 1 ? 0 : i]), in_bytes<InBytes>(offsets[i], old), &old});
    return recorder<Count>(combiner)
        .counts({count})
        .counts(lengths)
        .template offsets<InBytes>(offsets)
        .publish_type(joined(blocks), old);
}

template <class Count, bool InBytes>
void indexed(Count count, const Count* lengths, const offset_type<Count, InBytes>* offsets,
             const datatype& old, MPI_Datatype& made) {
    made = indexed_type<Count, InBytes>(InBytes ? MPI_COMBINER_HINDEXED : MPI_COMBINER_INDEXED, count,
                                        array_of(lengths, in::count(count), "lengths"), offsets, old);
}

template <class Count, bool InBytes>
void indexed_block(Count count, Count length, const offset_type<Count, InBytes>* offsets, const datatype& old,
                   MPI_Datatype& made) {
    made = indexed_type<Count, InBytes>(InBytes ? MPI_COMBINER_HINDEXED_BLOCK : MPI_COMBINER_INDEXED_BLOCK,
                                        count, {&length, 1}, offsets, old);
}

template <class Count>
void structure(Count count, const Count* lengths, const MPI_Aint* offsets, const MPI_Datatype* types,
               MPI_Datatype& made) {
    recorder<Count> noted(MPI_COMBINER_STRUCT);
    noted.counts({count})
        .counts(array_of(lengths, in::count(count), "lengths"))
        .addresses(array_of(offsets, count, "displacements"));
    std::vector<typed_block> members;
    for (const MPI_Datatype each : array_of(types, count, "datatypes")) {
        members.push_back({block_length(*lengths++), *offsets++, &require<datatype>(each)});
        noted.type(*members.back().type);
    }
    made = publish(noted.make(struct_of(members)));
}

template <class Count>
void resize(const datatype& old, MPI_Count lower, MPI_Count extent, MPI_Datatype& made) {
    made = recorder<Count>(MPI_COMBINER_RESIZED)
               .addresses(std::array{lower, extent})
               .publish_type(resized(layout_of(old), {lower, extent}), old);
}

// Part of an array, dimension by dimension from the fastest. `select(d, inner)` gives those of the `inner`
// slices that belong to it; they lie one extent apart.
template <class Count>
type_map array_part(const datatype& old, std::span<const Count> extents, int order, auto select) {
    if (extents.empty()) refuse(MPI_ERR_ARG, "an array needs a dimension");
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        refuse(MPI_ERR_ARG, order, " is no order of an array");
    type_map part = resized(layout_of(old), old.declared);
    for (std::size_t i = 0; i < extents.size(); ++i) {
        const std::size_t d = order == MPI_ORDER_C ? extents.size() - 1 - i : i;
        if (extents[d] < 0) refuse(MPI_ERR_ARG, "dimension ", d, " has a negative extent");
        const MPI_Count whole = checked_product(extents[d], part.declared.extent);
        part = resized(select(d, part), {0, whole});
    }
    return part;
}

template <class Count>
void subarray(int dimensions, const Count* extents, const Count* lengths, const Count* origin, int order,
              const datatype& old, MPI_Datatype& made) {
    recorder<Count> noted(MPI_COMBINER_SUBARRAY);
    const std::span all_extents = array_of(extents, dimensions, "sizes");
    noted.integers({dimensions})
        .counts(all_extents)
        .counts(array_of(lengths, dimensions, "subsizes"))
        .counts(array_of(origin, dimensions, "starts"))
        .integers({order});
    made = noted.publish_type(
        array_part(old, all_extents, order,
                   [&](std::size_t d, const type_map& inner) {
                       if (lengths[d] < 0 || origin[d] < 0 || origin[d] > extents[d] - lengths[d])
                           refuse(MPI_ERR_ARG, "in dimension ", d, ", ", lengths[d], " elements from ",
                                  origin[d], " leave the extent of ", extents[d]);
                       return joined(
                           std::array<block, 1>{{{lengths[d], origin[d] * inner.declared.extent, &inner}}});
                   }),
        old);
}

// Every distribution is a cyclic one with blocks of some length.
MPI_Count cycle_block(int distribution, int given, MPI_Count extent, int ranks) {
    if (distribution == MPI_DISTRIBUTE_NONE) return std::max<MPI_Count>(extent, 1);
    if (distribution != MPI_DISTRIBUTE_BLOCK && distribution != MPI_DISTRIBUTE_CYCLIC)
        refuse(MPI_ERR_ARG, distribution, " is no distribution");
    const MPI_Count least = distribution == MPI_DISTRIBUTE_BLOCK && extent > 0 ? (extent - 1) / ranks + 1 : 1;
    if (given == MPI_DISTRIBUTE_DFLT_DARG) return least;
    if (given < least) refuse(MPI_ERR_ARG, "blocks of ", given, " are too short: they need ", least);
    return given;
}

template <class Count>
void distributed_array(int size, int rank, int dimensions, const Count* extents, const int* distributions,
                       const int* blocks, const int* grid, int order, const datatype& old,
                       MPI_Datatype& made) {
    recorder<Count> noted(MPI_COMBINER_DARRAY);
    const std::span all_extents = array_of(extents, dimensions, "sizes");
    noted.integers({size, rank, dimensions})
        .counts(all_extents)
        .integers(array_of(distributions, dimensions, "distributions"))
        .integers(array_of(blocks, dimensions, "block lengths"))
        .integers(array_of(grid, dimensions, "grid sizes"))
        .integers({order});
    if (rank < 0 || rank >= size) refuse(MPI_ERR_RANK, "rank ", rank, " is not among ", size);
    std::vector<int> coordinates(all_extents.size());
    for (std::size_t d = coordinates.size(); d-- > 0; rank /= grid[d], size /= grid[d]) {
        if (grid[d] < 1 || size % grid[d] != 0 || (d == 0 && size != grid[d]))
            refuse(MPI_ERR_ARG, "the grid does not have as many places as there are ranks");
        coordinates[d] = rank % grid[d];
    }
    made = noted.publish_type(
        array_part(old, all_extents, order,
                   [&](std::size_t d, const type_map& inner) {
                       const bool whole = distributions[d] == MPI_DISTRIBUTE_NONE;
                       const MPI_Count length = cycle_block(distributions[d], blocks[d], extents[d], grid[d]);
                       const MPI_Count first = std::min<MPI_Count>(
                           whole ? 0 : checked_product(coordinates[d], length), extents[d]);
                       const MPI_Count period = checked_product(length, whole ? 1 : grid[d]);
                       const MPI_Count cycles = (extents[d] - first) / period;
                       const MPI_Count rest = first + cycles * period;
                       const MPI_Count stride = inner.declared.extent;
                       const type_map full =
                           repeated(repeated(inner, length, stride), cycles, checked_product(period, stride));
                       return joined(std::array<block, 2>{
                           {{1, first * stride, &full},
                            {std::min(length, extents[d] - rest), rest * stride, &inner}}});
                   }),
        old);
}

}  // namespace

#define WEFT_MPI_CONSTRUCTOR(name, arity, function, ...)                   \
    WEFT_MPI_ENTRY(name, arity, function<int __VA_OPT__(, ) __VA_ARGS__>); \
    WEFT_MPI_ENTRY(name##_c, arity, function<MPI_Count __VA_OPT__(, ) __VA_ARGS__>)

WEFT_MPI_ENTRY(Type_dup, 2, duplicate);
WEFT_MPI_CONSTRUCTOR(Type_contiguous, 3, contiguous, );
WEFT_MPI_CONSTRUCTOR(Type_vector, 5, vector, false);
WEFT_MPI_CONSTRUCTOR(Type_create_hvector, 5, vector, true);
WEFT_MPI_CONSTRUCTOR(Type_indexed, 5, indexed, false);
WEFT_MPI_CONSTRUCTOR(Type_create_hindexed, 5, indexed, true);
WEFT_MPI_CONSTRUCTOR(Type_create_indexed_block, 5, indexed_block, false);
WEFT_MPI_CONSTRUCTOR(Type_create_hindexed_block, 5, indexed_block, true);
WEFT_MPI_CONSTRUCTOR(Type_create_struct, 5, structure, );
WEFT_MPI_CONSTRUCTOR(Type_create_resized, 4, resize, );
WEFT_MPI_CONSTRUCTOR(Type_create_subarray, 7, subarray, );
WEFT_MPI_CONSTRUCTOR(Type_create_darray, 10, distributed_array, );

// MPI 1's names.
WEFT_MPI_ENTRY(Type_hvector, 5, vector<int, true>);
WEFT_MPI_ENTRY(Type_hindexed, 5, indexed<int, true>);
WEFT_MPI_ENTRY(Type_struct, 5, structure<int>);

}  // namespace weft_mpi

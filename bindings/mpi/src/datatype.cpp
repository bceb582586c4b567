// The predefined datatypes, what a datatype tells, and its end.
#include "datatype.hpp"

#include "rank_state.hpp"
#include "type_maps.hpp"

#include <complex>

namespace weft_mpi {

datatype::datatype(MPI_Datatype constant, std::string_view name, type_map meaning)
    : shared_object(constant), type_map(std::move(meaning)), committed(true) {
    uniform = this;
    annotations_.set_name(name);
}

// The ranks of a process share a predefined type, but not what they attach to it.
annotations& datatype::annotated() {
    if (!is_predefined()) return annotations_;
    rank_state& rank = own_rank();
    const std::scoped_lock lock(rank.mutex);
    const auto [place, fresh] = rank.predefined_types.try_emplace(bits());
    if (fresh) place->second.set_name(annotations_.name());
    return place->second;
}

namespace {

class type_table {
public:
    std::array<datatype*, 256> types{};

    void basic(MPI_Datatype constant, std::string_view name, scalar_kind kind, std::size_t size,
               std::size_t alignment, weft::datatype element) {
        const auto bytes = static_cast<MPI_Count>(size);
        add(constant, name,
            {.size = bytes,
             .element = element,
             .declared = {0, bytes},
             .actual = {0, bytes},
             .alignment = static_cast<MPI_Count>(alignment),
             .bytes = {weft::shape::strided(1, size, size)},
             .basic_elements = 1,
             .scalar = kind});
    }

    // Laid out as a struct of the two.
    void pair(MPI_Datatype constant, std::string_view name, MPI_Datatype value, MPI_Datatype index) {
        const datatype& first = *at(value);
        const datatype& second = *at(index);
        type_map both = struct_of(std::array<typed_block, 2>{
            {{1, 0, &first}, {1, std::max(first.size, second.alignment), &second}}});
        both.scalar = scalar_kind::pair;
        add(constant, name, std::move(both));
    }

private:
    datatype*& at(MPI_Datatype constant) { return types[bits_of(constant) - bits_of(MPI_DATATYPE_NULL)]; }
    void add(MPI_Datatype constant, std::string_view name, type_map meaning) {
        at(constant) = new datatype(constant, name, std::move(meaning));
    }
};

// A number that C++ has no type for. It can be moved, but not reduced.
template <std::size_t Size>
struct alignas(std::min<std::size_t>(Size, 16)) opaque {
    std::array<std::byte, Size> bytes;
};

std::array<datatype*, 256> make_predefined_types() {
    using std::complex;
    type_table table;
#define WEFT_BASIC(constant, kind, ...)                                                            \
    table.basic(constant, #constant, scalar_kind::kind, sizeof(__VA_ARGS__), alignof(__VA_ARGS__), \
                weft::datatype::of<__VA_ARGS__>())
#define WEFT_PAIR(constant, value, index) table.pair(constant, #constant, value, index)
    WEFT_BASIC(MPI_BYTE, byte, std::byte);
    WEFT_BASIC(MPI_PACKED, none, std::byte);
    WEFT_BASIC(MPI_CHARACTER, none, char);
    WEFT_BASIC(MPI_WCHAR, none, wchar_t);
    WEFT_BASIC(MPI_CHAR, signed_integer, char);
    WEFT_BASIC(MPI_SIGNED_CHAR, signed_integer, signed char);
    WEFT_BASIC(MPI_SHORT, signed_integer, short);
    WEFT_BASIC(MPI_INT, signed_integer, int);
    WEFT_BASIC(MPI_LONG, signed_integer, long);
    WEFT_BASIC(MPI_LONG_LONG_INT, signed_integer, long long);
    WEFT_BASIC(MPI_INT8_T, signed_integer, std::int8_t);
    WEFT_BASIC(MPI_INT16_T, signed_integer, std::int16_t);
    WEFT_BASIC(MPI_INT32_T, signed_integer, std::int32_t);
    WEFT_BASIC(MPI_INT64_T, signed_integer, std::int64_t);
    WEFT_BASIC(MPI_AINT, signed_integer, MPI_Aint);
    WEFT_BASIC(MPI_COUNT, signed_integer, MPI_Count);
    WEFT_BASIC(MPI_OFFSET, signed_integer, MPI_Offset);
    WEFT_BASIC(MPI_INTEGER, signed_integer, int);
    WEFT_BASIC(MPI_INTEGER1, signed_integer, std::int8_t);
    WEFT_BASIC(MPI_INTEGER2, signed_integer, std::int16_t);
    WEFT_BASIC(MPI_INTEGER4, signed_integer, std::int32_t);
    WEFT_BASIC(MPI_INTEGER8, signed_integer, std::int64_t);
    WEFT_BASIC(MPI_UNSIGNED_CHAR, unsigned_integer, unsigned char);
    WEFT_BASIC(MPI_UNSIGNED_SHORT, unsigned_integer, unsigned short);
    WEFT_BASIC(MPI_UNSIGNED, unsigned_integer, unsigned);
    WEFT_BASIC(MPI_UNSIGNED_LONG, unsigned_integer, unsigned long);
    WEFT_BASIC(MPI_UNSIGNED_LONG_LONG, unsigned_integer, unsigned long long);
    WEFT_BASIC(MPI_UINT8_T, unsigned_integer, std::uint8_t);
    WEFT_BASIC(MPI_UINT16_T, unsigned_integer, std::uint16_t);
    WEFT_BASIC(MPI_UINT32_T, unsigned_integer, std::uint32_t);
    WEFT_BASIC(MPI_UINT64_T, unsigned_integer, std::uint64_t);
    WEFT_BASIC(MPI_C_BOOL, logical, bool);
    WEFT_BASIC(MPI_CXX_BOOL, logical, bool);
    WEFT_BASIC(MPI_LOGICAL, logical, int);
    WEFT_BASIC(MPI_LOGICAL1, logical, std::int8_t);
    WEFT_BASIC(MPI_LOGICAL2, logical, std::int16_t);
    WEFT_BASIC(MPI_LOGICAL4, logical, std::int32_t);
    WEFT_BASIC(MPI_LOGICAL8, logical, std::int64_t);
    WEFT_BASIC(MPI_FLOAT, real, float);
    WEFT_BASIC(MPI_DOUBLE, real, double);
    WEFT_BASIC(MPI_LONG_DOUBLE, real, long double);
    WEFT_BASIC(MPI_REAL, real, float);
    WEFT_BASIC(MPI_DOUBLE_PRECISION, real, double);
    WEFT_BASIC(MPI_REAL4, real, float);
    WEFT_BASIC(MPI_REAL8, real, double);
    WEFT_BASIC(MPI_C_COMPLEX, complex, complex<float>);
    WEFT_BASIC(MPI_C_DOUBLE_COMPLEX, complex, complex<double>);
    WEFT_BASIC(MPI_C_LONG_DOUBLE_COMPLEX, complex, complex<long double>);
    WEFT_BASIC(MPI_CXX_FLOAT_COMPLEX, complex, complex<float>);
    WEFT_BASIC(MPI_CXX_DOUBLE_COMPLEX, complex, complex<double>);
    WEFT_BASIC(MPI_CXX_LONG_DOUBLE_COMPLEX, complex, complex<long double>);
    WEFT_BASIC(MPI_COMPLEX, complex, complex<float>);
    WEFT_BASIC(MPI_DOUBLE_COMPLEX, complex, complex<double>);
    WEFT_BASIC(MPI_COMPLEX8, complex, complex<float>);
    WEFT_BASIC(MPI_COMPLEX16, complex, complex<double>);
    WEFT_BASIC(MPI_REAL2, none, opaque<2>);
    WEFT_BASIC(MPI_COMPLEX4, none, opaque<4>);
    WEFT_BASIC(MPI_LOGICAL16, none, opaque<16>);
    WEFT_BASIC(MPI_INTEGER16, none, opaque<16>);
    WEFT_BASIC(MPI_REAL16, none, opaque<16>);
    WEFT_BASIC(MPI_COMPLEX32, none, opaque<32>);
    WEFT_PAIR(MPI_SHORT_INT, MPI_SHORT, MPI_INT);
    WEFT_PAIR(MPI_LONG_INT, MPI_LONG, MPI_INT);
    WEFT_PAIR(MPI_FLOAT_INT, MPI_FLOAT, MPI_INT);
    WEFT_PAIR(MPI_DOUBLE_INT, MPI_DOUBLE, MPI_INT);
    WEFT_PAIR(MPI_LONG_DOUBLE_INT, MPI_LONG_DOUBLE, MPI_INT);
    WEFT_PAIR(MPI_2INT, MPI_INT, MPI_INT);
    WEFT_PAIR(MPI_2INTEGER, MPI_INTEGER, MPI_INTEGER);
    WEFT_PAIR(MPI_2REAL, MPI_REAL, MPI_REAL);
    WEFT_PAIR(MPI_2DOUBLE_PRECISION, MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION);
#undef WEFT_BASIC
#undef WEFT_PAIR
    return table.types;
}

void size(const datatype& of, out::count found) { found.set(of.size); }

template <bounds type_map::*Which>
void extent(const datatype& of, MPI_Count& lower, MPI_Count& found) {
    lower = (of.*Which).lower;
    found = (of.*Which).extent;
}

template <auto Which>
void bound(const datatype& of, MPI_Aint& found) {
    found = std::invoke(Which, of.declared);
}

void commit(MPI_Datatype& handle) {
    // All threads read a predefined one, so none may write it.
    if (auto& type = require<datatype>(handle); !type.committed) type.committed = true;
}

void free_type(MPI_Datatype& handle) {
    auto& freed = require<datatype>(handle);
    if (freed.is_predefined()) refuse(MPI_ERR_TYPE, "a predefined datatype cannot be freed");
    if (freed.has_one_handle()) freed.annotated().clear(freed.bits());
    free_handle<datatype>(handle);
}

void envelope(const datatype& of, out::count integers, out::count addresses, out::count large_counts,
              out::count types, int& combiner) {
    integers.set(std::ssize(of.contents.integers));
    addresses.set(std::ssize(of.contents.addresses));
    large_counts.set(std::ssize(of.contents.large_counts));
    types.set(std::ssize(of.contents.types));
    combiner = of.contents.combiner;
}

const datatype& with_small_counts(const datatype& type) {
    if (!type.contents.large_counts.empty())
        refuse(MPI_ERR_TYPE, "the datatype was made with large counts: use the call that ends in _c");
    return type;
}

void small_envelope(const datatype& of, out::count integers, out::count addresses, out::count types,
                    int& combiner) {
    int none = 0;
    envelope(with_small_counts(of), integers, addresses, &none, types, combiner);
}

template <class T>
T* room_for(const auto& values, T* place, MPI_Count room, const char* name) {
    if (room < std::ssize(values))
        refuse(MPI_ERR_ARG, "the datatype has ", values.size(), " ", name, ", and there is room for ", room);
    return array_of(place, std::ssize(values), name).data();
}

void contents(const datatype& of, MPI_Count max_integers, MPI_Count max_addresses, MPI_Count max_large_counts,
              MPI_Count max_types, int* integers, MPI_Aint* addresses, MPI_Count* large_counts,
              MPI_Datatype* types) {
    if (of.is_predefined()) refuse(MPI_ERR_TYPE, "a predefined datatype has no contents");
    const type_contents& all = of.contents;
    std::ranges::copy(all.integers, room_for(all.integers, integers, max_integers, "integers"));
    std::ranges::copy(all.addresses, room_for(all.addresses, addresses, max_addresses, "addresses"));
    std::ranges::copy(all.large_counts,
                      room_for(all.large_counts, large_counts, max_large_counts, "large counts"));
    std::ranges::transform(all.types, room_for(all.types, types, max_types, "datatypes"),
                           publish<const datatype>);
}

void small_contents(const datatype& of, int max_integers, int max_addresses, int max_types, int* integers,
                    MPI_Aint* addresses, MPI_Datatype* types) {
    contents(with_small_counts(of), max_integers, max_addresses, 0, max_types, integers, addresses, nullptr,
             types);
}

MPI_Datatype first_predefined(std::span<datatype* const> among, auto fits) {
    const auto found =
        std::ranges::find_if(among, [&](const datatype* each) { return each != nullptr && fits(*each); });
    return found != among.end() ? (*found)->handle() : MPI_DATATYPE_NULL;
}

void value_index(const datatype& value, const datatype& index, MPI_Datatype& pair) {
    pair = first_predefined(datatype::predefined_types, [&](const datatype& each) {
        return each.scalar == scalar_kind::pair && each.signature.front().type.get() == &value &&
               each.signature.back().type.get() == &index;
    });
}

void match_size(int type_class, int size, MPI_Datatype& found) {
    if (type_class < MPI_TYPECLASS_INTEGER || type_class > MPI_TYPECLASS_COMPLEX)
        refuse(MPI_ERR_ARG, type_class, " is no class of types");
    const scalar_kind kind = std::array{scalar_kind::signed_integer, scalar_kind::real,
                                        scalar_kind::complex}[type_class - MPI_TYPECLASS_INTEGER];
    const std::span sized =
        std::span(datatype::predefined_types).subspan(bits_of(MPI_LOGICAL1) - bits_of(MPI_DATATYPE_NULL));
    const auto fits = [&](const datatype& each) { return each.scalar == kind && each.size == size; };
    found = first_predefined(sized, fits);
    if (found == MPI_DATATYPE_NULL) found = first_predefined(datatype::predefined_types, fits);
    if (found == MPI_DATATYPE_NULL) refuse(MPI_ERR_ARG, "no type of that class has ", size, " bytes");
}

void get_address(const void* location, MPI_Aint& address) {
    address = static_cast<MPI_Aint>(bits_of(location));
}

}  // namespace

const std::array<datatype*, 256> datatype::predefined_types = make_predefined_types();

WEFT_MPI_COUNTED_ENTRY(Type_size, 2, size);
WEFT_MPI_COUNTED_ENTRY(Type_get_extent, 3, extent<&type_map::declared>);
WEFT_MPI_COUNTED_ENTRY(Type_get_true_extent, 3, extent<&type_map::actual>);
WEFT_MPI_ENTRY(Type_size_x, 2, size);
WEFT_MPI_ENTRY(Type_get_extent_x, 3, extent<&type_map::declared>);
WEFT_MPI_ENTRY(Type_get_true_extent_x, 3, extent<&type_map::actual>);
WEFT_MPI_ENTRY(Type_commit, 1, commit);
WEFT_MPI_ENTRY(Type_free, 1, free_type);
WEFT_MPI_ENTRY(Type_get_envelope, 5, small_envelope);
WEFT_MPI_ENTRY(Type_get_envelope_c, 6, envelope);
WEFT_MPI_ENTRY(Type_get_contents, 7, small_contents);
WEFT_MPI_ENTRY(Type_get_contents_c, 9, contents);
WEFT_MPI_ENTRY(Type_get_value_index, 3, value_index);
WEFT_MPI_ENTRY(Type_match_size, 3, match_size);
WEFT_MPI_ENTRY(Get_address, 2, get_address);
WEFT_MPI_ANNOTATION_ENTRIES(Type, datatype);

// MPI 1's names.
WEFT_MPI_ENTRY(Address, 2, get_address);
WEFT_MPI_ENTRY(Type_extent, 2, bound<&bounds::extent>);
WEFT_MPI_ENTRY(Type_lb, 2, bound<&bounds::lower>);
WEFT_MPI_ENTRY(Type_ub, 2, bound<&bounds::upper>);

}  // namespace weft_mpi

MPI_Aint PMPI_Aint_add(MPI_Aint base, MPI_Aint displacement) { return base + displacement; }
MPI_Aint PMPI_Aint_diff(MPI_Aint address, MPI_Aint base) { return address - base; }

WEFT_MPI_ALIAS(MPI_Aint_add);
WEFT_MPI_ALIAS(MPI_Aint_diff);

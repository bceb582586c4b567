// MPI's datatypes, on weft's shapes of bytes.
#pragma once

#include "annotations.hpp"

#include <weft/layout.hpp>

#include <vector>

namespace weft_mpi {

// Which bytes are meant, and in which order. A shape has no negative offsets, so it counts from the lowest.
struct byte_map {
    weft::shape shape;
    MPI_Count lowest = 0;

    // The stride may have either sign.
    byte_map repeated(MPI_Count times, MPI_Count stride) const;
};

// From the lower bound to the upper. For the declared bounds, that may be backwards.
struct bounds {
    MPI_Count lower = 0, extent = 0;
    MPI_Count upper() const noexcept { return lower + extent; }
};

// How a predefined type holds its value, as far as operations care.
enum class scalar_kind : std::uint8_t {
    none,
    byte,
    logical,
    signed_integer,
    unsigned_integer,
    real,
    complex,
    pair
};

class datatype;

// Elements of one type that follow one another in a signature.
struct signature_part {
    MPI_Count count;
    std::shared_ptr<const datatype> type;
};

// What a constructor was called with.
struct type_contents {
    int combiner = MPI_COMBINER_NAMED;
    std::vector<int> integers{};
    std::vector<MPI_Count> addresses{}, large_counts{};
    std::vector<std::shared_ptr<const datatype>> types{};
};

// A datatype's meaning, which never changes.
struct type_map {
    MPI_Count size = 0;
    bool dense = true;         // any number of them are one run of bytes
    weft::datatype element{};  // bytes, unless it is a basic type
    bounds declared{}, actual{};
    bool resized = false;  // so that its declared bounds prevail in a type that holds it
    MPI_Count alignment = 1;
    byte_map bytes{};
    std::vector<signature_part> signature{};  // empty for a basic type
    MPI_Count basic_elements = 0;
    const datatype* uniform = nullptr;       // the predefined type that it consists of, if it is only one
    scalar_kind scalar = scalar_kind::none;  // of a predefined one
};

class datatype final : public shared_object, public type_map {
public:
    using handle_type = MPI_Datatype;
    static constexpr handle_traits traits{handle_kind::datatype, "datatype", MPI_ERR_TYPE};

    // By their distance from MPI_DATATYPE_NULL, with gaps.
    static const std::array<datatype*, 256> predefined_types;

    static datatype* predefined(handle_bits bits) noexcept {
        const handle_bits index = bits - bits_of(MPI_DATATYPE_NULL);
        return index < predefined_types.size() ? predefined_types[index] : nullptr;
    }

    datatype(MPI_Datatype constant, std::string_view name, type_map meaning);
    datatype(type_map meaning, type_contents made_of)
        : type_map(std::move(meaning)), contents(std::move(made_of)) {}

    MPI_Datatype handle() const noexcept { return handle_from<MPI_Datatype>(bits()); }

    // The bytes of so many, from the address of the first.
    byte_map bytes_of(MPI_Count count) const { return bytes.repeated(count, declared.extent); }

    annotations& annotated();
    std::optional<const void*> predefined_attribute(int /*key*/) const noexcept { return {}; }

    const type_contents contents{};
    std::atomic<bool> committed = false;

private:
    annotations annotations_;
};

// Refuse what overflows.
MPI_Count checked_product(MPI_Count a, MPI_Count b);
MPI_Count checked_sum(MPI_Count a, MPI_Count b);

}  // namespace weft_mpi

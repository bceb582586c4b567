// The few ways in which all of MPI's constructors make one type map from others.
#pragma once

#include "datatype.hpp"

namespace weft_mpi {

// `length` elements, the first of them `offset` bytes from the start.
template <class Type>
struct block_of {
    MPI_Count length, offset;
    const Type* type;
};

using block = block_of<type_map>;
using typed_block = block_of<datatype>;

// These give the bytes and the bounds, but no signature.
type_map repeated(const type_map& old, MPI_Count times, MPI_Count stride);
type_map joined(std::span<const block> blocks);
type_map resized(type_map old, bounds declared);

// With the signature of elements of `old` alone.
type_map consisting_of(type_map layout, const datatype& old);

// With its signature, and padded as a C compiler would.
type_map struct_of(std::span<const typed_block> members);

// From bytes to the basic elements in them and back, in a sequence of this type. There is no count for bytes
// that end within an element.
std::optional<MPI_Count> basic_elements_in(const type_map& type, MPI_Count bytes);
MPI_Count bytes_of_basic_elements(const type_map& type, MPI_Count elements);

}  // namespace weft_mpi

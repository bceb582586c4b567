// The part of a file that a rank sees: copies of a filetype, from a displacement on. Positions count etypes.
#pragma once

#include "datatype.hpp"

namespace weft_mpi {

class file_view {
public:
    // All bytes.
    file_view();
    file_view(MPI_Offset displacement, const datatype& etype, const datatype& filetype, bool writes);

    struct piece {
        std::uint64_t offset;
        weft::shape bytes;
    };

    piece piece_at(MPI_Offset position, std::size_t bytes) const;
    MPI_Offset byte_at(MPI_Offset position) const;

    // Refuses bytes that are no whole etypes.
    MPI_Offset etypes_in(std::size_t bytes) const;

    // The first position that is not in a file of this size.
    MPI_Offset end(std::uint64_t size) const;

    MPI_Offset displacement() const noexcept { return displacement_; }
    const datatype& etype() const noexcept { return *etype_; }
    const datatype& filetype() const noexcept { return *filetype_; }

private:
    MPI_Offset displacement_;
    std::shared_ptr<const datatype> etype_, filetype_;
};

}  // namespace weft_mpi

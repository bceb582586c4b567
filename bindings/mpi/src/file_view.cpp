// From positions in a view to bytes in the file.
#include "file_view.hpp"

namespace weft_mpi {

file_view::file_view() : file_view(0, require<datatype>(MPI_BYTE), require<datatype>(MPI_BYTE), true) {}

file_view::file_view(MPI_Offset displacement, const datatype& etype, const datatype& filetype, bool writes)
    : displacement_(displacement), etype_(share(etype)), filetype_(share(filetype)) {
    if (displacement < 0) refuse(MPI_ERR_ARG, "the displacement ", displacement, " is negative");
    if (!etype.committed || !filetype.committed) refuse(MPI_ERR_TYPE, "the datatype has not been committed");
    if (etype.size == 0 || filetype.size % etype.size != 0)
        refuse(MPI_ERR_TYPE, "a filetype of ", filetype.size, " bytes does not consist of etypes of ",
               etype.size);
    for (const datatype* each : {&etype, &filetype}) {
        if (each->actual.lower < 0 || each->declared.extent < 0)
            refuse(MPI_ERR_IO, "a datatype of the view has negative displacements");
        if (each->bytes.shape.ascending()) continue;
        if (writes) refuse(MPI_ERR_IO, "a datatype of the view names a byte twice, or goes backwards");
        each->bytes.shape.for_each_run([last = std::size_t{0}](weft::shape::run next) mutable {
            if (next.offset < std::exchange(last, next.offset))
                refuse(MPI_ERR_IO, "a datatype of the view goes backwards");
        });
    }
}

file_view::piece file_view::piece_at(MPI_Offset position, std::size_t bytes) const {
    if (position < 0) refuse(MPI_ERR_ARG, "the offset ", position, " is negative");
    if (bytes == 0) return {0, {}};
    const datatype& tile = *filetype_;
    if (tile.size == 0) refuse(MPI_ERR_IO, "the view holds no bytes");
    const MPI_Count first = checked_product(position, etype_->size);
    const MPI_Count skipped = first % tile.size;
    const MPI_Count tiles = (checked_sum(skipped, static_cast<MPI_Count>(bytes)) - 1) / tile.size + 1;
    const MPI_Count start = checked_sum(checked_sum(displacement_, tile.actual.lower),
                                        checked_product(first / tile.size, tile.declared.extent));
    return {static_cast<std::uint64_t>(start), tile.bytes_of(tiles).shape.slice(skipped, bytes)};
}

MPI_Offset file_view::byte_at(MPI_Offset position) const {
    if (filetype_->size == 0) return displacement_;
    const piece found = piece_at(position, 1);
    return static_cast<MPI_Offset>(found.offset + found.bytes.lowest());
}

MPI_Offset file_view::etypes_in(std::size_t bytes) const {
    const auto [whole, rest] = std::div(static_cast<MPI_Offset>(bytes), etype_->size);
    if (rest != 0) refuse(MPI_ERR_IO, bytes, " bytes are no whole number of etypes of ", etype_->size);
    return whole;
}

MPI_Offset file_view::end(std::uint64_t size) const {
    const datatype& tile = *filetype_;
    if (tile.size == 0) return 0;
    const auto limit = static_cast<MPI_Offset>(size);
    const MPI_Offset tiles = tile.declared.extent != 0 ? limit / tile.declared.extent + 1 : 1;
    MPI_Offset low = 0;
    for (MPI_Offset high = checked_product(tiles, tile.size / etype_->size); low < high;) {
        const MPI_Offset middle = low + (high - low) / 2;
        byte_at(middle) < limit ? low = middle + 1 : high = middle;
    }
    return low;
}

}  // namespace weft_mpi

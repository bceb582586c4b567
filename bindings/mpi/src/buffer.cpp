// Buffers with gaps, and packing.
#include "buffer.hpp"

#include "communicator.hpp"

namespace weft_mpi {

void buffer::explain_refusal(const void* address, MPI_Count count, const datatype& type) {
    if (!type.committed) refuse(MPI_ERR_TYPE, "the datatype has not been committed");
    checked_product(count, type.size);
    refuse(MPI_ERR_BUFFER,
           address == MPI_IN_PLACE ? "MPI_IN_PLACE is not allowed here" : "the buffer is a null pointer");
}

weft::layout_view<weft::any_element> buffer::layout(std::size_t first_bytes) const {
    const byte_map all = type_->bytes_of(count_);
    return weft::lay_out(weft::any_buffer(at(all.lowest), all.shape.extent(), {}),
                         all.shape.slice(0, first_bytes));
}

void buffer::pack(std::byte* to) const {
    if (contiguous())
        std::copy_n(start(), bytes(), to);
    else
        weft::copy(layout(), weft::any_buffer(to, bytes(), {}));
}

void buffer::unpack(std::span<const std::byte> from) const {
    if (contiguous())
        std::ranges::copy(from, start());
    else
        weft::copy(weft::any_const_buffer(from.data(), from.size(), {}), layout());
}

std::vector<std::byte> buffer::packed() const {
    std::vector<std::byte> all(bytes());
    pack(all.data());
    return all;
}

namespace {

// The place of the next bytes in a packed buffer, which `position` then has passed.
template <class Byte>
std::span<Byte> advance(Byte* packed, in::count size, out::count position, std::size_t bytes) {
    const MPI_Count first = position.get();
    if (first < 0 || first > size)
        refuse(MPI_ERR_ARG, "position ", first, " is outside the ", size.size(), " packed bytes");
    if (bytes > size.size() - first)
        refuse(MPI_ERR_TRUNCATE, bytes, " bytes from position ", first, " leave the ", size.size(),
               " packed bytes");
    if (packed == nullptr && bytes != 0) refuse(MPI_ERR_BUFFER, "the packed buffer is a null pointer");
    position.set(first + static_cast<MPI_Count>(bytes));
    return {packed + first, bytes};
}

void pack(const void* address, in::count count, const datatype& type, void* packed, in::count size,
          out::count position, const communicator& /*on*/) {
    const buffer data(address, count, type);
    data.pack(advance(static_cast<std::byte*>(packed), size, position, data.bytes()).data());
}

void unpack(const void* packed, in::count size, out::count position, void* address, in::count count,
            const datatype& type, const communicator& /*on*/) {
    const buffer data(address, count, type);
    data.unpack(advance(static_cast<const std::byte*>(packed), size, position, data.bytes()));
}

void packed_size(in::count count, const datatype& type, const communicator& /*on*/, out::count size) {
    size.set(checked_product(count, type.size));
}

}  // namespace

WEFT_MPI_COUNTED_ENTRY(Pack, 7, pack);
WEFT_MPI_COUNTED_ENTRY(Unpack, 7, unpack);
WEFT_MPI_COUNTED_ENTRY(Pack_size, 4, packed_size);

}  // namespace weft_mpi

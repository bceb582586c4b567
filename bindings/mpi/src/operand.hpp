// What a collective call reads or writes: from the program's arguments to the bytes that weft moves.
#pragma once

#include "buffer.hpp"
#include "recycled.hpp"

#include <weft/collectives/call.hpp>

namespace weft_mpi {

inline buffer plain_bytes(const void* address, MPI_Count count) {
    return {address, count, *datatype::predefined(bits_of(MPI_BYTE))};
}

// One for each rank or neighbour.
using block_list = recycled_vector<buffer>;

// The three ways in which a call cuts a buffer into blocks. Nothing is looked at until a block is asked for,
// since many arguments are significant at the root alone.

// Equal blocks, one after the other.
struct even_blocks {
    const void* address;
    MPI_Count count;
    MPI_Datatype type;

    [[gnu::always_inline]] buffer first() const { return {address, count, require<datatype>(type)}; }
    [[gnu::always_inline]] buffer first(int blocks) const {
        return {address, checked_product(in::count(count), blocks), require<datatype>(type)};
    }
    buffer operator[](int index) const;
};

// Displaced by multiples of the type's extent.
struct listed_blocks {
    const void* address;
    in::integers counts, displacements;
    MPI_Datatype type;

    buffer operator[](int index) const;
};

// Displaced by bytes.
struct typed_blocks {
    const void* address;
    in::integers counts, displacements;
    const MPI_Datatype* types;

    buffer operator[](int index) const;
};

inline bool in_place(const auto& blocks) noexcept { return blocks.address == MPI_IN_PLACE; }

block_list list(const auto& blocks, int count) {
    block_list all;
    all.reserve(static_cast<std::size_t>(count));
    for (int index = 0; index < count; ++index) all.push_back(blocks[index]);
    return all;
}

// The program's own memory if no block has gaps, and otherwise a packed copy. That keeps its types alive.
class operand {
public:
    operand() = default;
    operand(const buffer& whole);

    // The standard forbids written blocks to overlap, but other MPIs let them. The last one prevails.
    static operand read(const block_list& blocks) { return {blocks, false}; }
    static operand written(const block_list& blocks) { return {blocks, true}; }

    std::span<std::byte> bytes() const noexcept { return bytes_; }
    bool is_copy() const noexcept { return copy_ != nullptr; }

    // Before weft reads it, and after weft has written it.
    void pack() const;
    void unpack() const;

    // Whatever is written to it will not reach the program.
    void detach();

    // Of a list, in bytes.
    weft::blocks_view cut() const noexcept { return {sizes_, offsets_}; }

private:
    struct copied_block {
        buffer original;
        std::size_t offset;
        std::shared_ptr<const datatype> type = share(original.type());
    };

    operand(const block_list& blocks, bool apart);
    void allocate(std::size_t size);

    std::span<std::byte> bytes_;
    recycled_vector<std::size_t> sizes_, offsets_;
    std::unique_ptr<std::byte[]> copy_;
    std::vector<copied_block> copied_;
};

}  // namespace weft_mpi

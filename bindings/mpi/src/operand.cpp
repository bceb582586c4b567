// Finding a collective's blocks, and packing those with gaps.
#include "operand.hpp"

namespace weft_mpi {
namespace {

buffer displaced(const void* address, MPI_Count bytes, MPI_Count count, const datatype& type) {
    if (address == MPI_IN_PLACE) bytes = 0;  // so that it is refused
    return {handle_from<const void*>(bits_of(address) + static_cast<handle_bits>(bytes)), count, type};
}

// The block at the start is checked too: a null pointer would not show in another.
buffer displaced_by_extents(const void* address, MPI_Count extents, MPI_Count count, MPI_Datatype type) {
    const buffer at_start(address, count, require<datatype>(type));
    if (at_start.bytes() == 0) return at_start;
    return displaced(address, checked_product(extents, at_start.type().declared.extent), count,
                     at_start.type());
}

bool same_data(const buffer& a, const buffer& b) noexcept {
    return a.start() == b.start() && a.count() == b.count() && &a.type() == &b.type();
}

// Of contiguous blocks. As a rule they ascend, and need no sorting.
bool overlap(const block_list& blocks) {
    const auto ascend = [](const block_list& all) {
        handle_bits end = 0;
        return std::ranges::all_of(all, [&](const buffer& each) {
            return each.bytes() == 0 ||
                   std::exchange(end, bits_of(each.start()) + each.bytes()) <= bits_of(each.start());
        });
    };
    if (ascend(blocks)) return false;
    block_list sorted = blocks;
    std::ranges::sort(sorted, {}, &buffer::start);
    return !ascend(sorted);
}

}  // namespace

buffer even_blocks::operator[](int index) const {
    return displaced_by_extents(address, checked_product(count, index), count, type);
}

buffer listed_blocks::operator[](int index) const {
    return displaced_by_extents(address, displacements[index], counts[index], type);
}

// Programs leave the type of an empty block null.
buffer typed_blocks::operator[](int index) const {
    if (counts[index] == 0) return plain_bytes(nullptr, 0);
    const MPI_Datatype type = array_of(types, index + 1, "datatypes").back();
    return displaced(address, displacements[index], counts[index], require<datatype>(type));
}

operand::operand(const buffer& whole) : bytes_(whole.start(), whole.bytes()) {
    if (whole.contiguous()) return;
    allocate(whole.bytes());
    copied_.push_back({whole, 0});
}

operand::operand(const block_list& blocks, bool apart) : sizes_(blocks.size()), offsets_(blocks.size()) {
    std::ranges::transform(blocks, sizes_.begin(), &buffer::bytes);
    if (std::ranges::all_of(blocks, &buffer::contiguous) && !(apart && overlap(blocks))) {
        handle_bits low = UINTPTR_MAX, high = 0;
        for (const buffer& each : blocks) {
            if (each.bytes() == 0) continue;
            low = std::min(low, bits_of(each.start()));
            high = std::max(high, bits_of(each.start()) + each.bytes());
        }
        if (low < high) bytes_ = {handle_from<std::byte*>(low), high - low};
        std::ranges::transform(blocks, offsets_.begin(),
                               [&](const buffer& each) { return bits_of(each.start()) - low; });
    } else {
        MPI_Count total = 0;
        for (std::size_t index = 0; index < blocks.size(); ++index) {
            if (sizes_[index] == 0) continue;
            // What goes to many is packed once.
            if (apart || copied_.empty() || !same_data(copied_.back().original, blocks[index])) {
                copied_.push_back({blocks[index], static_cast<std::size_t>(total)});
                total = checked_sum(total, static_cast<MPI_Count>(sizes_[index]));
            }
            offsets_[index] = copied_.back().offset;
        }
        allocate(static_cast<std::size_t>(total));
    }
}

void operand::allocate(std::size_t size) {
    copy_.reset(new std::byte[size]);
    bytes_ = {copy_.get(), size};
}

void operand::pack() const {
    for (const copied_block& each : copied_) each.original.pack(&bytes_[each.offset]);
}

void operand::unpack() const {
    for (const copied_block& each : copied_)
        each.original.unpack(bytes_.subspan(each.offset, each.original.bytes()));
}

void operand::detach() {
    if (!is_copy()) allocate(bytes_.size());
    copied_.clear();
}

}  // namespace weft_mpi

// An address, a count and a datatype, as a buffer that weft takes.
#pragma once

#include "arguments.hpp"
#include "datatype.hpp"

namespace weft_mpi {

// No memory is in the first page, but MPI_BOTTOM and MPI_IN_PLACE are.
inline constexpr handle_bits lowest_address = 4096;

// The calls whose latency matters most go straight to weft with a buffer that passes this test, since nothing
// can be wrong with it. `type` is null unless it is predefined.
[[gnu::always_inline]] inline bool is_ordinary(const void* address, MPI_Count count,
                                               const datatype* type) noexcept {
    return type != nullptr && type->dense && static_cast<std::uint64_t>(count) <= INT_MAX &&
           bits_of(address) >= lowest_address;
}

// Unless weft checks messages they are bytes, and may end within an element. Relaxed: it is set before a rank
// of such an endpoint exists.
[[gnu::visibility("hidden")]] inline constinit std::atomic<bool> messages_are_typed = false;

// It refers to its datatype.
class buffer {
public:
    [[gnu::always_inline]] buffer(const void* address, in::count count, const datatype& type)
        : address_(bits_of(address)), count_(count), type_(&type) {
        // The program orders a commit before a use.
        if (__builtin_mul_overflow(count_, type.size, &bytes_) ||
            !type.committed.load(std::memory_order_relaxed) ||
            (bits_of(start()) < lowest_address && bytes_ != 0)) [[unlikely]]
            explain_refusal(address, count, type);
    }

    MPI_Count count() const noexcept { return count_; }
    const datatype& type() const noexcept { return *type_; }
    std::size_t bytes() const noexcept { return static_cast<std::size_t>(bytes_); }

    // Then its bytes begin at start().
    bool contiguous() const noexcept {
        return type_->dense || bytes_ == 0 || (count_ == 1 && type_->bytes.shape.contiguous());
    }
    std::byte* start() const noexcept { return at(type_->actual.lower); }

    // For a contiguous one.
    weft::any_buffer elements() const {
        const auto element =
            messages_are_typed.load(std::memory_order_relaxed) ? type_->element : weft::datatype();
        return {start(), element.size() == 1 ? bytes() : static_cast<std::size_t>(count_), element};
    }

    // Of all its bytes, or of the first.
    weft::layout_view<weft::any_element> layout() const { return layout(bytes()); }
    weft::layout_view<weft::any_element> layout(std::size_t first_bytes) const;

    // Calls `use` with one of those two.
    template <class Use>
    [[gnu::always_inline]] auto visit(Use use) const {
        if (contiguous()) [[likely]]
            return use(elements());
        return visit_layout(use);
    }

    // To and from adjacent bytes. Fewer than its own leave the rest as it is.
    void pack(std::byte* to) const;
    void unpack(std::span<const std::byte> from) const;
    std::vector<std::byte> packed() const;

private:
    [[noreturn, gnu::cold]] static void explain_refusal(const void* address, MPI_Count count,
                                                        const datatype& type);

    template <class Use>
    [[gnu::noinline]] auto visit_layout(Use use) const {
        return use(layout());
    }

    // With MPI_BOTTOM the displacements are whole addresses, so this is no pointer arithmetic.
    std::byte* at(MPI_Count displacement) const noexcept {
        return handle_from<std::byte*>(address_ + static_cast<handle_bits>(displacement));
    }

    handle_bits address_;
    MPI_Count count_;
    MPI_Count bytes_ = 0;
    const datatype* type_;
};

}  // namespace weft_mpi

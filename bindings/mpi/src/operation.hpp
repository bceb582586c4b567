// MPI's reduction operations, as weft's reductions on packed elements.
#pragma once

#include "datatype.hpp"
#include "recycled.hpp"
#include "this_thread.hpp"

#include <weft/collectives/reducer.hpp>

#include <bit>

namespace weft_mpi {

class operation final : public shared_object {
public:
    using handle_type = MPI_Op;
    static constexpr handle_traits traits{handle_kind::operation, "operation", MPI_ERR_OP};

    // One for each kind of scalar in each size from 1 to 32 bytes, and then one for each pair.
    static constexpr std::size_t scalar_sizes = 6, pair_types = 8;
    using kernel_table = std::array<weft::any_reduction,
                                    static_cast<std::size_t>(scalar_kind::pair) * scalar_sizes + pair_types>;

    static constexpr std::size_t kernel_index(scalar_kind kind, std::size_t size) noexcept {
        return static_cast<std::size_t>(kind) * scalar_sizes +
               static_cast<std::size_t>(std::countr_zero(size));
    }

    // By their distance from MPI_OP_NULL, with gaps.
    static const std::array<operation*, 32> predefined_operations;

    static operation* predefined(handle_bits bits) noexcept {
        const handle_bits index = bits - bits_of(MPI_OP_NULL);
        return index < predefined_operations.size() ? predefined_operations[index] : nullptr;
    }

    operation(MPI_Op constant, const char* name, const kernel_table& kernels,
              bool commutative = true) noexcept
        : shared_object(constant), commutes(commutative), name_(name), kernels_(&kernels) {}
    operation(MPI_User_function& function, bool commutative) noexcept
        : commutes(commutative), small_(&function) {}
    operation(MPI_User_function_c& function, bool commutative) noexcept
        : commutes(commutative), large_(&function) {}

    MPI_Op handle() const noexcept { return handle_from<MPI_Op>(bits()); }

    // Of a predefined one, for the packed elements of the predefined type that `type` consists of. Its type()
    // is the one to give those. What the standard does not define is refused, as are MPI_REPLACE and
    // MPI_NO_OP.
    [[gnu::always_inline]] const weft::any_reduction& kernel(const datatype& type) const {
        if (const datatype* const element = type.uniform) [[likely]] {
            const weft::any_reduction& found =
                (*kernels_)[element->scalar != scalar_kind::pair
                                ? kernel_index(element->scalar, static_cast<std::size_t>(element->size))
                                : pair_index(*element)];
            if (found) [[likely]]
                return found;
        }
        return missing_kernel(type);
    }

    // Of the program's own: calls its function on elements that lie as their type says.
    void call(handle_bits in, handle_bits in_out, MPI_Count count, const datatype& type) const;

    const bool commutes;

private:
    friend class reduction;

    static std::size_t pair_index(const datatype& pair) noexcept;
    [[gnu::cold]] const weft::any_reduction& missing_kernel(const datatype& type) const;

    const char* name_ = nullptr;
    const kernel_table* kernels_ = nullptr;
    MPI_User_function* small_ = nullptr;
    MPI_User_function_c* large_ = nullptr;
    mutable std::mutex calling_;  // weft may apply it on several threads, which the program need not expect
};

// Any operation on the packed elements of one datatype. It keeps both alive.
class reduction : public recycled {
public:
    reduction(const operation& op, const datatype& type);
    reduction(reduction&&) = delete;

    // It refers to this. Any thread may apply it.
    const weft::any_reduction& kernel() const noexcept { return kernel_; }

private:
    static void apply(void* self, void* out, const void* left, const void* right, std::size_t bytes);
    void apply_to_copies(std::byte* out, const std::byte* left, const std::byte* right,
                         std::size_t bytes) const;

    std::shared_ptr<const operation> op_;
    std::shared_ptr<const datatype> type_;
    thread_state caller_ = this_thread;
    weft::any_reduction kernel_;
};

}  // namespace weft_mpi

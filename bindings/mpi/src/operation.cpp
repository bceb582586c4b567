// The program's own operations, and MPI_Reduce_local.
#include "operation.hpp"

#include "buffer.hpp"
#include "entry.hpp"

namespace weft_mpi {
namespace {

// Copies for the program's function are made in pieces that stay in the first-level cache.
constexpr MPI_Count piece_bytes = 16 << 10;

// Memory in which so many elements lie as their type says. It covers the declared bounds too, since a
// function may assign whole structs.
class scratch_elements {
public:
    scratch_elements(const datatype& type, MPI_Count count) : type_(type) {
        const MPI_Count last = checked_product(count - 1, type.declared.extent);
        const auto [low, high] =
            std::minmax({type.actual.lower, type.actual.upper(), type.declared.lower, type.declared.upper()});
        const MPI_Count first = (low + std::min<MPI_Count>(last, 0)) & -MPI_Count{alignof(std::max_align_t)};
        memory_.reset(new std::byte[static_cast<std::size_t>(high + std::max<MPI_Count>(last, 0) - first)]);
        origin = bits_of(memory_.get()) - static_cast<handle_bits>(first);
    }

    buffer front(MPI_Count count) const { return {handle_from<void*>(origin), count, type_}; }

    handle_bits origin;

private:
    const datatype& type_;
    std::unique_ptr<std::byte[]> memory_;
};

// While it lasts, MPI_COMM_WORLD means on this thread what it does on another.
class standing_in {
public:
    explicit standing_in(const thread_state& other) noexcept
        : own_(std::exchange(this_thread.own, other.own)),
          world_(std::exchange(this_thread.world, other.world)) {}
    standing_in(standing_in&&) = delete;
    ~standing_in() { this_thread.own = own_, this_thread.world = world_; }

private:
    rank_state* own_;
    communicator* world_;
};

}  // namespace

void operation::call(handle_bits in, handle_bits in_out, MPI_Count count, const datatype& type) const {
    for (MPI_Count done = 0; done < count;) {
        const auto offset = static_cast<handle_bits>(done * type.declared.extent);
        void* const first = handle_from<void*>(in + offset);
        void* const second = handle_from<void*>(in_out + offset);
        MPI_Datatype handle = type.handle();
        MPI_Count now = large_ != nullptr ? count : std::min<MPI_Count>(count - done, INT_MAX);
        auto small_count = static_cast<int>(now);
        done += now;
        large_ != nullptr ? large_(first, second, &now, &handle)
                          : small_(first, second, &small_count, &handle);
    }
}

reduction::reduction(const operation& op, const datatype& type) : op_(share(op)), type_(share(type)) {
    if (op.is_predefined())
        kernel_ = op.kernel(type);
    else
        kernel_ = {weft::datatype(static_cast<std::size_t>(std::max<MPI_Count>(type.size, 1))), apply, this};
}

// The operands are never swapped: ranks that swapped them differently could end with different bits.
void reduction::apply(void* self, void* out, const void* left, const void* right, std::size_t bytes) {
    if (bytes == 0) return;
    const auto& own = *static_cast<const reduction*>(self);
    const datatype& type = *own.type_;
    const std::scoped_lock lock(own.op_->calling_);
    const standing_in for_caller(own.caller_);
    const auto lower = static_cast<handle_bits>(type.actual.lower);
    const bool aligned =
        ((bits_of(out) - lower) | (bits_of(left) - lower)) % static_cast<handle_bits>(type.alignment) == 0;
    if (!type.dense || !aligned || out == left) {
        return own.apply_to_copies(static_cast<std::byte*>(out), static_cast<const std::byte*>(left),
                                   static_cast<const std::byte*>(right), bytes);
    }
    if (out != right) std::memcpy(out, right, bytes);
    own.op_->call(bits_of(left) - lower, bits_of(out) - lower, static_cast<MPI_Count>(bytes) / type.size,
                  type);
}

void reduction::apply_to_copies(std::byte* out, const std::byte* left, const std::byte* right,
                                std::size_t bytes) const {
    const MPI_Count count = static_cast<MPI_Count>(bytes) / type_->size;
    const MPI_Count stride = std::abs(type_->declared.extent);
    const MPI_Count piece = stride == 0 ? 1 : std::clamp<MPI_Count>(piece_bytes / stride, 1, count);
    const scratch_elements first(*type_, piece), second(*type_, piece);
    for (MPI_Count done = 0; done < count; done += piece) {
        const buffer in = first.front(std::min(piece, count - done)), in_out = second.front(in.count());
        const MPI_Count offset = done * type_->size;
        in.unpack({left + offset, in.bytes()});
        in_out.unpack({right + offset, in.bytes()});
        op_->call(first.origin, second.origin, in.count(), *type_);
        in_out.pack(out + offset);
    }
}

namespace {

template <class Function>
void create(Function& function, int commutes, MPI_Op& made) {
    made = publish(std::make_shared<operation>(function, commutes != 0));
}

void free_operation(MPI_Op& handle) {
    if (require<operation>(handle).is_predefined())
        refuse(MPI_ERR_OP, "a predefined operation cannot be freed");
    free_handle<operation>(handle);
}

void commutative(const operation& op, int& flag) { flag = op.commutes; }

void reduce_locally(const void* in_address, void* in_out_address, in::count count, const datatype& type,
                    const operation& op) {
    const buffer in(in_address, count, type), in_out(in_out_address, count, type);
    if (!op.is_predefined()) return op.call(bits_of(in_address), bits_of(in_out_address), count, type);
    const weft::any_reduction& kernel = op.kernel(type);
    if (in.contiguous()) return kernel(in_out.start(), in.start(), in_out.start(), in.bytes());
    std::vector<std::byte> result = in_out.packed();
    kernel(result.data(), in.packed().data(), result.data(), result.size());
    in_out.unpack(result);
}

}  // namespace

WEFT_MPI_ENTRY(Op_create, 3, create<MPI_User_function>);
WEFT_MPI_ENTRY(Op_create_c, 3, create<MPI_User_function_c>);
WEFT_MPI_ENTRY(Op_free, 1, free_operation);
WEFT_MPI_ENTRY(Op_commutative, 2, commutative);
WEFT_MPI_COUNTED_ENTRY(Reduce_local, 5, reduce_locally);

}  // namespace weft_mpi

// From a handle to its object. A handle is no address but a place in a table, so a stale or made-up one is
// refused rather than followed.
#pragma once

#include "error.hpp"

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <span>

namespace weft_mpi {

enum class handle_kind : std::uint8_t {
    communicator = 1,
    datatype,
    error_handler,
    file,
    group,
    info,
    keyval,
    message,
    operation,
    request,
    window
};

// What a class says about its handles.
struct handle_traits {
    handle_kind kind;
    const char* noun;
    int error_class;
};

class object;

// From the lowest bit: the slot's index, the kind, a zero, and from bit 32 how often the slot has been used.
// So the lower half is a positive `int`, and above all of the standard's constants.
namespace handle_layout {
inline constexpr int index_bits = 27;
inline constexpr int page_bits = 9;
inline constexpr handle_bits first_issued = handle_bits{1} << index_bits;
inline constexpr handle_bits index_mask = first_issued - 1;
inline constexpr handle_bits one_use = handle_bits{1} << 32;
inline constexpr handle_bits kind_mask = one_use - first_issued;
}  // namespace handle_layout

struct slot {
    std::atomic<handle_bits> bits;  // with no kind while it is free
    object* target;
    slot* next_free;

    static std::span<slot> make_batch();
};

extern std::array<std::atomic<slot*>, 1 << (handle_layout::index_bits - handle_layout::page_bits)> slot_pages;

[[gnu::always_inline]] inline slot* slot_at(handle_bits bits) noexcept {
    using namespace handle_layout;
    const handle_bits index = bits & index_mask;
    slot* const page = slot_pages[index >> page_bits].load(std::memory_order_acquire);  // from make_batch()
    return page != nullptr ? page + index % (1 << page_bits) : nullptr;
}

inline handle_kind kind_of(handle_bits bits) noexcept {
    return static_cast<handle_kind>(static_cast<std::uint32_t>(bits) >> handle_layout::index_bits);
}

template <class Target>
handle_bits bits_of(Target* handle) noexcept {
    return reinterpret_cast<handle_bits>(handle);
}

template <class Handle>
Handle handle_from(handle_bits bits) noexcept {
    return reinterpret_cast<Handle>(bits);  // NOLINT(performance-no-int-to-ptr): nobody follows it
}

// The handle whose lower half this is.
handle_bits widened(int lower_half) noexcept;

// What a handle can stand for. A class of them also has `handle_type`, its `traits`, and
// `static T* predefined(handle_bits)`, which is null for a constant that is not one of its own.
class object {
public:
    object(object&&) = delete;

    handle_bits bits() const noexcept { return bits_; }
    bool is_predefined() const noexcept { return predefined_; }

protected:
    object() = default;
    explicit object(const void* constant) noexcept
        : bits_(bits_of(constant)), predefined_(constant != nullptr) {}
    ~object();

    // An object may have one handle after another, and keeps its slot meanwhile.
    [[gnu::always_inline]] handle_bits issue_handle(handle_kind kind) {
        if (slot_ == nullptr) [[unlikely]]
            take_slot();
        const handle_bits issued = bits_ |= static_cast<handle_bits>(kind) << handle_layout::index_bits;
        slot_->bits.store(issued, std::memory_order_release);  // for find()
        return issued;
    }

    // Of one that it has issued.
    [[gnu::always_inline]] void revoke_handle() noexcept {
        bits_ = (bits_ & ~handle_layout::kind_mask) + handle_layout::one_use;
        slot_->bits.store(bits_, std::memory_order_relaxed);  // publishes nothing
    }

private:
    void take_slot();

    handle_bits bits_ = 0;
    slot* slot_ = nullptr;
    const bool predefined_ = false;
};

template <class T>
concept handled = std::same_as<decltype(T::traits), const handle_traits> && std::derived_from<T, object>;

// One that lives while the program has a handle on it that it has not freed, or something else uses it.
class shared_object : public object, public std::enable_shared_from_this<shared_object> {
public:
    virtual ~shared_object() = default;

    // Each counts one handle of the program's. The second is false if there was none.
    handle_bits add_handle(handle_kind kind);
    bool drop_handle();

    bool has_one_handle() {
        const std::scoped_lock lock(mutex_);
        return handles_ == 1;
    }

protected:
    using object::object;

private:
    std::mutex mutex_;
    std::size_t handles_ = 0;
    std::shared_ptr<shared_object> self_;  // while there are any
};

[[gnu::always_inline]] inline object* find_issued(handle_bits bits, handle_kind kind) noexcept {
    const slot* const place = kind_of(bits) == kind ? slot_at(bits) : nullptr;
    // Pairs with the store in issue_handle().
    return place != nullptr && place->bits.load(std::memory_order_acquire) == bits ? place->target : nullptr;
}

// Null unless it stands for a T.
template <handled T>
[[gnu::always_inline]] inline T* find(handle_bits bits) {
    if (bits < handle_layout::first_issued) return T::predefined(bits);
    return static_cast<T*>(find_issued(bits, T::traits.kind));
}

[[noreturn, gnu::cold]] void refuse_handle(const handle_traits& wanted, handle_bits found);

template <handled T>
[[gnu::always_inline]] inline T& require(typename T::handle_type handle) {
    T* const found = find<T>(bits_of(handle));
    if (found == nullptr) [[unlikely]]
        refuse_handle(T::traits, bits_of(handle));
    return *found;
}

// MPI_COMM_NULL and its like.
template <class Handle>
inline const Handle null_handle = nullptr;
template <>
inline const MPI_Comm null_handle<MPI_Comm> = MPI_COMM_NULL;
template <>
inline const MPI_Datatype null_handle<MPI_Datatype> = MPI_DATATYPE_NULL;
template <>
inline const MPI_Errhandler null_handle<MPI_Errhandler> = MPI_ERRHANDLER_NULL;
template <>
inline const MPI_File null_handle<MPI_File> = MPI_FILE_NULL;
template <>
inline const MPI_Group null_handle<MPI_Group> = MPI_GROUP_NULL;
template <>
inline const MPI_Info null_handle<MPI_Info> = MPI_INFO_NULL;
template <>
inline const MPI_Message null_handle<MPI_Message> = MPI_MESSAGE_NULL;
template <>
inline const MPI_Op null_handle<MPI_Op> = MPI_OP_NULL;
template <>
inline const MPI_Request null_handle<MPI_Request> = MPI_REQUEST_NULL;
template <>
inline const MPI_Win null_handle<MPI_Win> = MPI_WIN_NULL;

// Keeps it alive. A predefined object is not counted, since all threads would write that count.
template <class T>
std::shared_ptr<T> share(T& target) {
    if (target.is_predefined()) return {std::shared_ptr<void>(), &target};
    return {target.shared_from_this(), &target};
}

// A handle for the program, which frees it.
template <handled T>
typename T::handle_type publish(const std::shared_ptr<T>& target) {
    using handle = typename T::handle_type;
    if (!target) return null_handle<handle>;
    return handle_from<handle>(const_cast<std::remove_const_t<T>&>(*target).add_handle(T::traits.kind));
}

// The last step of MPI_Comm_free and its like.
template <handled T>
void free_handle(typename T::handle_type& handle) {
    if (!require<T>(handle).drop_handle()) refuse_handle(T::traits, bits_of(handle));
    handle = null_handle<typename T::handle_type>;
}

}  // namespace weft_mpi

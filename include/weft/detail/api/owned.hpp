// Owners of objects and of C handles, for the core.
//
// They stand in for std::unique_ptr and std::make_shared, which take far longer to compile for each type.
#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>

namespace weft::detail {

template <auto Release>
concept deletes = std::is_null_pointer_v<decltype(Release)>;

// `T` may be named by a pointer to it, as C handles are. Without a `Release`, the object is deleted.
template <class T, auto Release = nullptr>
class owned {
public:
    using pointer = std::remove_pointer_t<T>*;

    owned() = default;
    explicit owned(pointer taken) noexcept : held_(taken) {}
    owned(owned&& other) noexcept : held_(other.release()) {}

    // NOLINTBEGIN(google-explicit-constructor)
    owned(std::nullptr_t) noexcept {}
    template <class Derived>
    requires requires(pointer base, Derived* derived) { base = derived; }
    owned(owned<Derived, Release>&& other) noexcept : held_(other.release()) {}
    template <class Derived>
    requires deletes<Release> owned(std::unique_ptr<Derived>&& other)
    noexcept : held_(other.release()) {}
    // NOLINTEND(google-explicit-constructor)

    owned& operator=(owned&& other) noexcept { return reset(other.release()), *this; }
    ~owned() { dispose(held_); }

    pointer get() const noexcept { return held_; }
    pointer operator->() const noexcept { return held_; }
    std::add_lvalue_reference_t<std::remove_pointer_t<T>> operator*() const noexcept { return *held_; }
    explicit operator bool() const noexcept { return held_ != nullptr; }
    bool operator==(std::nullptr_t) const noexcept { return held_ == nullptr; }

    pointer release() noexcept {
        pointer before = held_;
        held_ = nullptr;
        return before;
    }

    void reset(pointer taken = nullptr) noexcept {
        pointer before = held_;
        held_ = taken;
        dispose(before);
    }

private:
    static void dispose(pointer gone) noexcept {
        if constexpr (deletes<Release>)
            delete gone;
        else if (gone != nullptr)
            Release(gone);
    }

    pointer held_ = nullptr;
};

template <class T, class... Arguments>
owned<T> make_owned(Arguments&&... arguments) {
    return owned<T>(new T(std::forward<Arguments>(arguments)...));
}

[[gnu::noinline]] inline std::shared_ptr<const void> count_owners(const void* object,
                                                                  void (*destroy)(const void*)) {
    return {object, destroy};
}

template <class T>
void delete_as(const void* object) noexcept {
    delete static_cast<const T*>(object);
}

// All types share one kind of count, which takes an allocation of its own. So it is for objects that are
// seldom made.
template <class T, class... Arguments>
std::shared_ptr<T> make_counted(Arguments&&... arguments) {
    static_assert(
        !requires(T & object) { object.weak_from_this(); }, "only std::make_shared sets that up");
    T* const made = new T(std::forward<Arguments>(arguments)...);
    return {count_owners(made, &delete_as<T>), made};
}

}  // namespace weft::detail

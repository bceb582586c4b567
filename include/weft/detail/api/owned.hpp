// The sole owner of an object, or of a C handle.
//
// It stands in for std::unique_ptr, which takes ten times as long to compile for each type that it holds.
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

    pointer release() noexcept { return replace(nullptr); }
    void reset(pointer taken = nullptr) noexcept { dispose(replace(taken)); }

private:
    pointer replace(pointer next) noexcept {
        const pointer before = held_;
        held_ = next;
        return before;
    }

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

}  // namespace weft::detail

// Parameters that take an argument of a call and of its twin for large counts alike, and check it.
#pragma once

#include "error.hpp"

#include <algorithm>
#include <climits>
#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>

namespace weft_mpi {

static_assert(std::is_same_v<MPI_Aint, MPI_Count>, "the binding is for 64-bit systems");

namespace in {

// One that is not negative.
class count {
public:
    count(MPI_Count value) : value_(value) {
        if (value < 0) [[unlikely]]
            refuse(MPI_ERR_COUNT, "the count ", value, " is negative");
    }
    operator MPI_Count() const noexcept { return value_; }
    std::size_t size() const noexcept { return static_cast<std::size_t>(value_); }

private:
    MPI_Count value_;
};

// An array of either width. It may be null as long as nobody reads it.
class integers {
public:
    integers(const int* values) noexcept : small_(values) {}
    integers(const MPI_Count* values) noexcept : large_(values) {}

    MPI_Count operator[](std::size_t index) const {
        if (small_ == nullptr && large_ == nullptr) [[unlikely]]
            refuse(MPI_ERR_ARG, "an array of counts or displacements is a null pointer");
        return small_ != nullptr ? small_[index] : large_[index];
    }

private:
    const int* small_ = nullptr;
    const MPI_Count* large_ = nullptr;
};

}  // namespace in

namespace out {

// Of either width. An `int` gets MPI_UNDEFINED for what it cannot hold.
class count {
public:
    count(int* place) noexcept : small_(place) {}
    count(MPI_Count* place) noexcept : large_(place) {}

    MPI_Count get() const noexcept { return small_ != nullptr ? *small_ : *large_; }

    void set(MPI_Count value) const noexcept {
        if (small_ == nullptr)
            *large_ = value;
        else
            *small_ = value <= INT_MAX ? static_cast<int>(value) : MPI_UNDEFINED;
    }

private:
    int* small_ = nullptr;
    MPI_Count* large_ = nullptr;
};

// A `void*` that the standard uses for the address of a pointer.
class pointer {
public:
    pointer(void* place) noexcept : place_(place) {}
    void set(const void* value) const noexcept { std::memcpy(place_, &value, sizeof value); }

private:
    void* place_;
};

class text {
public:
    text(char* place) noexcept : place_(place) {}

    // As much as fits, with its terminator. Returns the length.
    int set(std::string_view value, std::size_t room) const {
        const std::size_t length = value.copy(place_, room - 1);
        place_[length] = 0;
        return static_cast<int>(length);
    }

private:
    char* place_;
};

}  // namespace out

// An array of the program's, which may be null if it is empty.
template <class T>
std::span<T> array_of(T* first, MPI_Count length, const char* name) {
    if (length < 0) [[unlikely]]
        refuse(MPI_ERR_ARG, "the number of ", name, " is negative: ", length);
    if (first == nullptr && length > 0) [[unlikely]]
        refuse(MPI_ERR_ARG, "the array of ", name, " is a null pointer");
    return {first, static_cast<std::size_t>(length)};
}

}  // namespace weft_mpi

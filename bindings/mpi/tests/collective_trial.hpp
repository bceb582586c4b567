// Runs a collective in each of its forms, on integers that lie with or without gaps.
#pragma once

#include "harness.hpp"

namespace test {

enum class form { blocking, nonblocking, persistent };

template <class Blocking, class Nonblocking, class Persistent>
int call_as(form how, Blocking blocking, Nonblocking nonblocking, Persistent persistent, auto... arguments) {
    if (how == form::blocking) return blocking(arguments...);
    MPI_Request request = MPI_REQUEST_NULL;
    const int code = how == form::nonblocking ? nonblocking(arguments..., &request)
                                              : persistent(arguments..., MPI_INFO_NULL, &request);
    if (code != MPI_SUCCESS) return code;
    if (how == form::persistent) MUST(MPI_Start(&request));
    const int outcome = MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (how == form::persistent) MUST(MPI_Request_free(&request));
    return outcome;
}

// An array whose elements are `stride` integers apart. The gaps must stay as they are.
class spaced {
public:
    static constexpr int gap = -77, unset = -1;

    spaced(const std::vector<int>& values, int stride)
        : stride_(stride), memory_(values.size() * stride, gap) {
        for (std::size_t i = 0; i < values.size(); ++i) memory_[i * stride] = values[i];
        if (stride == 1) return;
        MUST(MPI_Type_create_resized(MPI_INT, 0, stride * MPI_Aint{sizeof(int)}, &type));
        MUST(MPI_Type_commit(&type));
    }
    spaced(int count, int stride) : spaced(std::vector(count, unset), stride) {}
    spaced(spaced&&) = delete;
    ~spaced() {
        if (stride_ != 1) MPI_Type_free(&type);
    }

    int* at(int index = 0) { return memory_.data() + std::ptrdiff_t{index} * stride_; }

    std::vector<int> values() const {
        std::vector<int> all;
        for (std::size_t i = 0; i < memory_.size(); ++i) {
            if (i % stride_ == 0)
                all.push_back(memory_[i]);
            else
                CHECK(memory_[i] == gap);
        }
        return all;
    }

    MPI_Datatype type = MPI_INT;

private:
    int stride_;
    std::vector<int> memory_;
};

// Calls body(form, stride).
void in_every_form(auto body) {
    for (const form how : {form::blocking, form::nonblocking, form::persistent}) {
        for (const int stride : {1, 3}) {
            CAPTURE(how);
            CAPTURE(stride);
            body(how, stride);
        }
    }
}

// value(0), value(1), and so on.
std::vector<int> table(int count, auto value) {
    std::vector<int> all = ascending(count);
    std::ranges::transform(all, all.begin(), value);
    return all;
}

}  // namespace test

// In the form `how`.
#define COLLECTIVE(blocking, nonblocking, ...) \
    test::call_as(how, MPI_##blocking, MPI_##nonblocking, MPI_##blocking##_init, __VA_ARGS__)

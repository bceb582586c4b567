// The owner of a file descriptor.
#pragma once

#include <weft/error.hpp>

#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace weft::detail {

inline constexpr const char* descriptor_remedy = "raise the limit on open files with `ulimit -n`";

class descriptor {
public:
    // Takes the result of the call that opened it.
    explicit descriptor(int number) : number_(number) {
        if (number < 0) {
            raise(errc::limit_exceeded, "no file descriptor (", std::generic_category().message(errno), "): ",
                  descriptor_remedy);
        }
    }
    descriptor(descriptor&&) = delete;
    ~descriptor() { ::close(number_); }

    int get() const noexcept { return number_; }

private:
    int number_;
};

}  // namespace weft::detail

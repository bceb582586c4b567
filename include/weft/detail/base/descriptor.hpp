// The owner of a file descriptor.
#pragma once

#include <weft/error.hpp>

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace weft::detail {

inline constexpr const char* descriptor_remedy = "raise the limit on open files with `ulimit -n`";

class descriptor {
public:
    // Takes the result of the call that opened it.
    explicit descriptor(int number) : number_(number) {
        if (number < 0) {
            raise(errc::limit_exceeded, "no file descriptor (", std::generic_category().message(errno),
                  "): ", descriptor_remedy);
        }
    }
    descriptor(descriptor&&) = delete;
    ~descriptor() { ::close(number_); }

    int get() const noexcept { return number_; }

private:
    int number_;
};

// UCX ends the process if it runs out of descriptors at the wrong moment, and opens some whenever a peer
// connects. So weft stops well short of the limit, with room for the connections that are on their way. The
// number of a new descriptor says how many are in use.
inline void require_spare_descriptors() {
    const descriptor probe(::eventfd(0, EFD_CLOEXEC));
    const long limit = ::sysconf(_SC_OPEN_MAX);
    if (probe.get() < limit - std::clamp(limit / 2, 32L, 256L)) return;
    raise(errc::limit_exceeded, probe.get(), " of ", limit,
          " file descriptors are in use: ", descriptor_remedy);
}

}  // namespace weft::detail

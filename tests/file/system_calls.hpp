// Stands between this program and the system's calls on files, to watch them and to make them go wrong.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace test {

struct system_call {
    enum kind { write, read, flush };

    kind what;
    std::uint64_t offset = 0;
    std::size_t bytes = 0;  // lower it, and only so many are moved
    int error = 0;          // set it, and the call fails
};

// While it lives, each pwritev, preadv and fsync in this process goes to `before` first, on its own thread.
class intercepted {
public:
    explicit intercepted(std::function<void(system_call&)> before);
    intercepted(intercepted&&) = delete;
    ~intercepted();

private:
    std::function<void(system_call&)> before_;
};

}  // namespace test

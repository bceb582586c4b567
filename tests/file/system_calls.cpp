#include "file/system_calls.hpp"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <vector>

namespace test {

namespace {

std::atomic<const std::function<void(system_call&)>*> interceptor{nullptr};

bool lets_through(system_call& call) {
    if (const auto* const before = interceptor.load()) (*before)(call);
    if (call.error != 0) errno = call.error;
    return call.error == 0;
}

ssize_t move_intercepted(system_call::kind what, int file, const iovec* given, int count, off_t offset) {
    std::vector<iovec> parts(given, given + count);
    system_call call{what, static_cast<std::uint64_t>(offset)};
    for (const iovec& each : parts) call.bytes += each.iov_len;
    if (!lets_through(call)) return -1;
    for (iovec& each : parts) call.bytes -= each.iov_len = std::min(each.iov_len, call.bytes);
    return ::syscall(what == system_call::write ? SYS_pwritev : SYS_preadv, file, parts.data(), count, offset,
                     0);
}

}  // namespace

intercepted::intercepted(std::function<void(system_call&)> before) : before_(std::move(before)) {
    interceptor = &before_;
}

intercepted::~intercepted() { interceptor = nullptr; }

}  // namespace test

extern "C" ssize_t pwritev(int file, const iovec* parts, int count, off_t offset) {
    return test::move_intercepted(test::system_call::write, file, parts, count, offset);
}

extern "C" ssize_t preadv(int file, const iovec* parts, int count, off_t offset) {
    return test::move_intercepted(test::system_call::read, file, parts, count, offset);
}

extern "C" int fsync(int file) {
    test::system_call call{test::system_call::flush};
    return test::lets_through(call) ? static_cast<int>(::syscall(SYS_fsync, file)) : -1;
}

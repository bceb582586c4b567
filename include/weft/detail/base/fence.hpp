// A fence that one thread makes on behalf of all, so that the others need none.
#pragma once

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace weft::detail {

// Cheapest while the process has one thread.
inline bool accept_fences() noexcept {
    static const bool accepted =
        ::syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
    return accepted;
}

// In every thread of this process. False where the kernel forbids it.
inline bool fence_all_threads() noexcept {
    return accept_fences() && ::syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
}

}  // namespace weft::detail

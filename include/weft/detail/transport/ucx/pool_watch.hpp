// Notices that a pool of UCX's buffers cannot grow. UCX only logs that, and tries again in every round.
#pragma once

#include <weft/detail/base/spare_memory.hpp>

#include <ucs/debug/log_def.h>

#include <atomic>
#include <mutex>
#include <string_view>

namespace weft::detail::ucx {

// The log does not say whose pool it was, so all the workers of a process fail.
class pool_watch {
public:
    pool_watch() {
        static std::once_flag listening;
        std::call_once(listening, ucs_log_push_handler, on_log);
    }

    // Throws once for the failures since the last call.
    void check() {
        if (failures_.load(std::memory_order_relaxed) == reported_) [[likely]]  // it publishes nothing
            return;
        reported_ = failures_;
        raise(errc::limit_exceeded, "UCX found no memory for its buffers: ", memory_remedy);
    }

    bool starved() const noexcept { return failures_ != before_; }

private:
    static ucs_log_func_rc_t on_log(const char* /*file*/, unsigned /*line*/, const char* function,
                                    ucs_log_level_t level, const ucs_log_component_config_t* /*component*/,
                                    const char* /*format*/, va_list /*arguments*/) noexcept {
        const std::string_view from(function);
        if (level > UCS_LOG_LEVEL_WARN || (from != "ucs_mpool_grow" && from != "uct_tcp_ep_ctx_buf_alloc"))
            return UCS_LOG_FUNC_RC_CONTINUE;
        ++failures_;
        return UCS_LOG_FUNC_RC_STOP;
    }

    static inline std::atomic<unsigned> failures_{0};
    const unsigned before_ = failures_;
    unsigned reported_ = before_;
};

}  // namespace weft::detail::ucx

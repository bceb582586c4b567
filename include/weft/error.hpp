// Error codes, and the one exception type.
#pragma once

#include <weft/detail/text.hpp>

#include <memory>
#include <string>
#include <system_error>

namespace weft {

enum class errc {
    invalid_argument = 1,  // rank, location, tag, root, count or buffer size
    not_attached,          // the calling thread is no agent of this endpoint
    thread_level,          // more agents than the level allows, on attaching or on lowering it
    truncated,             // larger than the buffer: it is consumed, and what() gives both sizes in bytes
    mismatch,              // ranks or group members disagree about a call
    out_of_bounds,         // one-sided access outside a window
    cancelled,
    aborted,      // another rank threw, or called abort
    peer_failed,  // a process died or cannot be reached
    limit_exceeded,
    bootstrap_failed,
    transport_failed,
};

}  // namespace weft

template <>
struct std::is_error_code_enum<weft::errc> : std::true_type {};

namespace weft {

namespace detail {

class error_category final : public std::error_category {
public:
    const char* name() const noexcept override { return "weft"; }

    std::string message(int code) const override {
        switch (static_cast<errc>(code)) {
            case errc::invalid_argument: return "invalid argument";
            case errc::not_attached: return "thread not attached";
            case errc::thread_level: return "thread level too low";
            case errc::truncated: return "message truncated";
            case errc::mismatch: return "mismatched call";
            case errc::out_of_bounds: return "out of bounds";
            case errc::cancelled: return "cancelled";
            case errc::aborted: return "job aborted";
            case errc::peer_failed: return "peer failed";
            case errc::limit_exceeded: return "limit exceeded";
            case errc::bootstrap_failed: return "bootstrap failed";
            case errc::transport_failed: return "transport failed";
        }
        return "unknown error";
    }
};

}  // namespace detail

inline const std::error_category& error_category() noexcept {
    static const detail::error_category category;
    return category;
}

inline std::error_code make_error_code(errc code) noexcept {
    return {static_cast<int>(code), error_category()};
}

// what() names the operation, the own rank, the peer and the cause.
class error : public std::system_error {
public:
    error(errc code, const std::string& what)
        : std::system_error(make_error_code(code)), what_(std::make_shared<const std::string>(what)) {}

    const char* what() const noexcept override { return what_->c_str(); }

private:
    std::shared_ptr<const std::string> what_;  // so that copying cannot throw
};

namespace detail {

inline errc code_of(const error& failure) noexcept { return static_cast<errc>(failure.code().value()); }

[[noreturn, gnu::cold, gnu::noinline]] inline void raise_parts(errc code,
                                                               std::initializer_list<text_part> parts) {
    throw error(code, join({"weft: ", join(parts)}));
}

[[noreturn, gnu::cold, gnu::noinline]] void raise(errc code, auto... parts) { raise_parts(code, {parts...}); }

// The call that an error is about.
struct call_site {
    const char* operation;
    int world_rank;

    [[gnu::cold, gnu::noinline]] error failure(errc code, const std::string& cause) const {
        const std::string place = join({"weft: ", operation, " on world rank ", world_rank, ": "});
        return {code, cause.starts_with(place) ? cause : place + cause};  // this call may have ended the job
    }

    [[noreturn, gnu::cold, gnu::noinline]] void refuse(errc code,
                                                       std::initializer_list<text_part> parts) const {
        throw failure(code, join(parts));
    }
};

[[noreturn, gnu::cold, gnu::noinline]] void refuse(call_site site, errc code, auto... parts) {
    site.refuse(code, {parts...});
}

}  // namespace detail

}  // namespace weft

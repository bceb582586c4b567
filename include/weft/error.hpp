// Error codes, and the one exception type.
#pragma once

#include <weft/detail/api/text.hpp>
#include <weft/status.hpp>

#include <array>
#include <cstdio>
#include <exception>
#include <new>
#include <stdexcept>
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
    deadlock,  // no rank can go on, or a wait has outlasted the stall limit; what() is the report
    io_failed,
};

namespace detail {

class error_category final : public std::error_category {
public:
    const char* name() const noexcept override { return "weft"; }

    std::string message(int code) const override {
        constexpr std::array words{"unknown error",        "invalid argument",  "thread not attached",
                                   "thread level too low", "message truncated", "mismatched call",
                                   "out of bounds",        "cancelled",         "job aborted",
                                   "peer failed",          "limit exceeded",    "bootstrap failed",
                                   "transport failed",     "deadlock",          "input or output failed"};
        return words[code > 0 && code < std::ssize(words) ? static_cast<std::size_t>(code) : 0];
    }
};

// Where an exception may not leave a block, as in OpenMP, the runtime terminates without saying what it was.
// So weft keeps each thread's latest, and says it then.
[[gnu::cold, gnu::noinline]] inline void remember_thrown(const char* what) noexcept {
    static thread_local constinit std::array<char, 512> latest{};
    std::snprintf(latest.data(), latest.size(), "%s", what);
    static const std::terminate_handler before = std::set_terminate([] {
        if (std::uncaught_exceptions() > 0 && latest[0] != 0)
            std::fprintf(stderr, "an exception cannot be caught; this thread's last from weft was: %s\n",
                         latest.data());
        before();
    });
}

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
    error(errc code, const std::string& what, int system = 0)
        : std::system_error(make_error_code(code)), what_(what), system_(system) {
        detail::remember_thrown(what.c_str());
    }

    const char* what() const noexcept override { return what_.what(); }

    // For errc::io_failed, the system's errno, which compares with std::errc. Otherwise none.
    std::error_code reason() const noexcept { return {system_, std::generic_category()}; }

    // For errc::truncated from a receive, the message's source, tag and whole size. Otherwise an empty one.
    const weft::status& status() const noexcept { return status_; }

    // For the library.
    error about(const weft::status& message) && noexcept { return status_ = message, std::move(*this); }

private:
    std::runtime_error what_;  // a string whose copying cannot throw
    int system_;
    weft::status status_;
};

namespace detail {

// Why an operation or a job fails.
struct cause {
    errc code = errc::aborted;
    std::string text;
    int system = 0;  // as in error::reason()
};

// An exception that is no weft::error counts as an abort.
[[gnu::cold]] inline cause cause_of(const std::exception_ptr& thrown) {
    try {
        std::rethrow_exception(thrown);
    } catch (const error& failure) {
        return {static_cast<errc>(failure.code().value()), failure.what(), failure.reason().value()};
    } catch (const std::bad_alloc&) {
        return {errc::limit_exceeded, "out of memory"};
    } catch (const std::exception& failure) {
        return {errc::aborted, failure.what()};
    } catch (...) {
        return {errc::aborted, "an exception of unknown type"};
    }
}

[[noreturn, gnu::cold, gnu::noinline]] inline void raise_parts(errc code,
                                                               std::initializer_list<text_part> parts) {
    throw error(code, join({"weft: ", join(parts)}));
}

[[noreturn, gnu::cold, gnu::noinline]] void raise(errc code, auto... parts) { raise_parts(code, {parts...}); }

class named {
public:
    virtual std::string name() const = 0;  // empty unless the user has given one

protected:
    ~named() = default;
};

// The call that an error is about.
struct call_site {
    const char* operation;
    int world_rank;
    const named* comm = nullptr;

    error failure(errc code, const std::string& cause) const {
        return failure(code, cause, comm != nullptr ? comm->name() : "");
    }

    [[gnu::cold, gnu::noinline]] error failure(errc code, const std::string& cause,
                                               const std::string& comm_name) const {
        const std::string in = comm_name.empty() ? "" : join({" in \"", comm_name, "\""});
        const std::string place = join({"weft: ", operation, " on world rank ", world_rank, in, ": "});
        if (cause.starts_with(place)) return {code, cause};  // this call has ended the job
        return {code, place + cause.substr(cause.starts_with("weft: ") ? 6 : 0)};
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

template <>
struct std::is_error_code_enum<weft::errc> : std::true_type {};

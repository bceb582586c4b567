// Error handlers, and the objects that have one.
#pragma once

#include "entry.hpp"

#include <optional>

namespace weft_mpi {

class error_handler final : public shared_object {
public:
    using handle_type = MPI_Errhandler;
    static constexpr handle_traits traits{handle_kind::error_handler, "error handler", MPI_ERR_ERRHANDLER};
    static error_handler* predefined(handle_bits bits) noexcept;

    using callback = void (*)();
    using caller = void (*)(callback, handle_bits scope, int code);

    explicit error_handler(MPI_Errhandler constant) noexcept : shared_object(constant) {}
    error_handler(handle_kind scope, callback function, caller call) noexcept
        : scope_(scope), function_(function), call_(call) {}

    bool suits(handle_kind scope) const noexcept { return is_predefined() || scope_ == scope; }

    // May end the job.
    void handle(handle_bits scope, int code, std::string_view text) const;

private:
    handle_kind scope_{};
    callback function_ = nullptr;
    caller call_ = nullptr;
};

// A communicator, a window or a file.
class error_scope : public shared_object {
public:
    // Null until one is set, which means MPI_ERRORS_ARE_FATAL.
    std::shared_ptr<const error_handler> handler() const {
        const std::scoped_lock lock(mutex_);
        return handler_;
    }

    void set_handler(std::shared_ptr<const error_handler> chosen) {
        const std::scoped_lock lock(mutex_);
        handler_.swap(chosen);
    }

    std::shared_ptr<const error_handler> effective_handler() const;

protected:
    using shared_object::shared_object;

private:
    mutable std::mutex mutex_;
    std::shared_ptr<const error_handler> handler_;
};

// Says why, and ends every rank of the job.
[[noreturn]] void abort_job(int status, std::string_view why) noexcept;

// ---- The calls, for each kind of scope

template <class Scope>
void create_error_handler(void (*function)(typename Scope::handle_type*, int*, ...), MPI_Errhandler& made) {
    using typed = decltype(function);
    const auto call = [](error_handler::callback untyped, handle_bits scope, int code) {
        auto handle = handle_from<typename Scope::handle_type>(scope);
        reinterpret_cast<typed>(untyped)(&handle, &code);
    };
    const auto untyped = reinterpret_cast<error_handler::callback>(not_null(function, 0));
    made = publish(std::make_shared<error_handler>(Scope::traits.kind, untyped, call));
}

void set_error_handler(error_scope& scope, const handle_traits& of_scope, const error_handler& chosen);
void call_error_handler(const error_scope& scope, int code);

template <class Scope>
void set_error_handler_of(Scope& scope, const error_handler& chosen) {
    set_error_handler(scope, Scope::traits, chosen);
}

template <class Scope>
void get_error_handler_of(const Scope& scope, MPI_Errhandler& found) {
    found = publish(scope.effective_handler());
}

template <class Scope>
void call_error_handler_of(const Scope& scope, int code) {
    call_error_handler(scope, code);
}

}  // namespace weft_mpi

#define WEFT_MPI_ERROR_SCOPE_ENTRIES(prefix, scope)                             \
    WEFT_MPI_ENTRY(prefix##_create_errhandler, 2, create_error_handler<scope>); \
    WEFT_MPI_ENTRY(prefix##_set_errhandler, 2, set_error_handler_of<scope>);    \
    WEFT_MPI_ENTRY(prefix##_get_errhandler, 2, get_error_handler_of<scope>);    \
    WEFT_MPI_ENTRY(prefix##_call_errhandler, 2, call_error_handler_of<scope>)

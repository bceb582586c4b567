// The predefined error handlers, and setting one.
#include "error_handler.hpp"

namespace weft_mpi {

error_handler* error_handler::predefined(handle_bits bits) noexcept {
    // NOLINTBEGIN(bugprone-unhandled-exception-at-new): no error could be reported without them
    static const std::array all{new error_handler(MPI_ERRORS_ARE_FATAL), new error_handler(MPI_ERRORS_ABORT),
                                new error_handler(MPI_ERRORS_RETURN)};
    // NOLINTEND(bugprone-unhandled-exception-at-new)
    const handle_bits index = bits - bits_of(MPI_ERRORS_ARE_FATAL);
    return index < all.size() ? all[index] : nullptr;
}

void error_handler::handle(handle_bits scope, int code, std::string_view text) const {
    if (!is_predefined()) return call_(function_, scope, code);
    if (bits() != bits_of(MPI_ERRORS_RETURN)) abort_job(code % 256 != 0 ? code : MPI_ERR_OTHER, text);
}

std::shared_ptr<const error_handler> error_scope::effective_handler() const {
    auto chosen = handler();
    return chosen ? chosen : share(require<error_handler>(MPI_ERRORS_ARE_FATAL));
}

void set_error_handler(error_scope& scope, const handle_traits& of_scope, const error_handler& chosen) {
    if (!chosen.suits(of_scope.kind))
        refuse(MPI_ERR_ERRHANDLER, "this error handler was not made for a ", of_scope.noun);
    scope.set_handler(share(chosen));
}

WEFT_MPI_ENTRY(Errhandler_free, 1, free_handle<error_handler>);

}  // namespace weft_mpi

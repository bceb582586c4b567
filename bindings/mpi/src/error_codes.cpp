// Error classes and codes, their texts, and the way from an exception to an error handler.
#include "rank_state.hpp"
#include "reports.hpp"

#include <iterator>

namespace weft_mpi {
namespace {

constexpr std::array class_texts{"no error",
                                 "invalid buffer",
                                 "invalid count",
                                 "invalid datatype",
                                 "invalid tag",
                                 "invalid communicator",
                                 "invalid rank",
                                 "invalid request",
                                 "invalid root",
                                 "invalid group",
                                 "invalid operation",
                                 "invalid topology",
                                 "invalid dimensions",
                                 "invalid argument",
                                 "unknown error",
                                 "message truncated",
                                 "other error",
                                 "internal error",
                                 "request still pending",
                                 "the error is in a status",
                                 "permission denied",
                                 "invalid access mode",
                                 "invalid assertion",
                                 "invalid file name",
                                 "invalid base address",
                                 "conversion failed",
                                 "invalid displacement",
                                 "data representation defined twice",
                                 "file exists",
                                 "file in use",
                                 "invalid file",
                                 "invalid info key",
                                 "no such info key",
                                 "invalid info value",
                                 "invalid info object",
                                 "input or output failed",
                                 "invalid keyval",
                                 "invalid lock type",
                                 "no such service",
                                 "out of memory",
                                 "ranks disagree about a collective call",
                                 "no space left",
                                 "no such file",
                                 "invalid port",
                                 "quota exceeded",
                                 "read-only file",
                                 "memory cannot be attached",
                                 "conflicting accesses to a window",
                                 "access outside a window",
                                 "memory cannot be shared",
                                 "wrong synchronisation of a window",
                                 "invalid service",
                                 "invalid size",
                                 "spawning failed",
                                 "unsupported data representation",
                                 "unsupported operation",
                                 "invalid window",
                                 "wrong flavour of window",
                                 "a process has aborted",
                                 "value too large",
                                 "invalid session",
                                 "invalid error handler",
                                 "error in the ABI"};
static_assert(class_texts.size() == MPI_ERR_ABI + 1);

// A code of the library's is its class, so that programs may compare either. MPI_Error_string gives the
// sentence of this thread's latest error with that code.
struct reported_error {
    int code = MPI_SUCCESS;
    std::array<char, MPI_MAX_ERROR_STRING> text{};
};

reported_error& latest_error() { return per_thread<reported_error>(); }

int class_of(const weft::error& failure) noexcept {
    switch (static_cast<weft::errc>(failure.code().value())) {
        case weft::errc::invalid_argument: return MPI_ERR_ARG;
        case weft::errc::truncated: return MPI_ERR_TRUNCATE;
        case weft::errc::mismatch: return MPI_ERR_NOT_SAME;
        case weft::errc::out_of_bounds: return MPI_ERR_RMA_RANGE;
        case weft::errc::aborted:
        case weft::errc::peer_failed: return MPI_ERR_PROC_ABORTED;
        case weft::errc::limit_exceeded: return MPI_ERR_NO_MEM;
        case weft::errc::io_failed: return weft_mpi::class_of(failure.reason());
        default: return MPI_ERR_OTHER;
    }
}

// Without weft's own names for the call, and the rank. A text that counts ranks in a communicator names that.
std::string cause_of(const weft::error& failure) {
    constexpr std::size_t none = std::string_view::npos;
    std::string_view what = failure.what();
    std::string_view comm;
    for (std::size_t colon = what.find(": "); colon != none; colon = what.find(": ")) {
        const std::string_view lead = what.substr(0, colon);
        if (lead != "weft" && lead != "close" && lead.find(" on world rank ") == none) break;
        const std::size_t quote = lead.find('"');
        if (quote != none) colon = std::max(colon, what.find("\": ", quote) + 1);
        comm = quote != none ? what.substr(quote, colon - quote) : "";
        what.remove_prefix(colon + 2);
    }
    const bool disagree = failure.code() == weft::errc::mismatch;
    const bool reports = disagree || failure.code() == weft::errc::deadlock;
    const std::string cause = reports ? in_mpi_names(std::string(what)) : std::string(what);
    const bool counts_ranks = disagree || failure.code() == weft::errc::truncated;
    if (!counts_ranks || comm.empty() || comm == "\"MPI_COMM_WORLD\"") return cause;
    return "among the ranks of " + std::string(comm) + ": " + cause;
}

// An error that concerns no object goes to MPI_COMM_SELF. Programs from before MPI 4 expect it at
// MPI_COMM_WORLD, so that stands in while the other has no handler.
const error_scope* scope_of(handle_bits blamed) noexcept {
    for (const handle_kind kind : {handle_kind::communicator, handle_kind::file, handle_kind::window})
        if (const object* found = find_issued(blamed, kind)) return static_cast<const error_scope*>(found);
    const rank_state* const rank = running_rank();
    if (rank == nullptr) return nullptr;
    if (blamed == bits_of(MPI_FILE_NULL) || kind_of(blamed) == handle_kind::file) return &rank->no_file;
    if (blamed == rank->world.bits()) return &rank->world;
    return blamed == rank->self.bits() || rank->self.handler() ? &rank->self : &rank->world;
}

std::string place_of(std::string_view call) {
    const rank_state* const rank = this_thread.own;
    return std::string(call) + (rank != nullptr ? " on rank " + std::to_string(rank->world_rank) : "") + ": ";
}

// Under the rank's lock.
added_error& added(rank_state& rank, int code) {
    const auto found = rank.added_errors.find(code);
    if (found == rank.added_errors.end())
        refuse(MPI_ERR_ARG, code, " is no error code that the program has added");
    return found->second;
}

added_error meaning_of(int code) {
    if (code >= 0 && code < std::ssize(class_texts))
        return {code, class_texts[static_cast<std::size_t>(code)]};
    if (code >= MPI_T_ERR_CANNOT_INIT && code <= MPI_T_ERR_PVAR_NO_ATOMIC)
        return {code, "error in the tool interface"};
    if (code == MPI_ERR_LASTCODE) return {code, "the last error code"};
    rank_state& rank = own_rank();
    const std::scoped_lock lock(rank.mutex);
    return added(rank, code);
}

void error_class(int code, int& found) { found = meaning_of(code).error_class; }

void error_string(int code, out::text text, int& length) {
    const reported_error& latest = latest_error();
    const bool recent = code == latest.code && code != MPI_SUCCESS && code < MPI_ERR_LASTCODE;
    length = text.set(recent ? latest.text.data() : meaning_of(code).text, MPI_MAX_ERROR_STRING);
}

int add(std::optional<int> to_class) {
    rank_state& rank = own_rank();
    const std::scoped_lock lock(rank.mutex);
    const int code = ++rank.last_error_code;
    rank.added_errors[code] = {to_class.value_or(code)};
    return code;
}

void add_class(int& made) { made = add({}); }

void add_code(int to_class, int& made) {
    if (meaning_of(to_class).error_class != to_class) refuse(MPI_ERR_ARG, to_class, " is no error class");
    made = add(to_class);
}

void add_string(int code, std::string_view text) {
    if (text.size() >= MPI_MAX_ERROR_STRING)
        refuse(MPI_ERR_ARG, "the text is longer than MPI_MAX_ERROR_STRING allows");
    rank_state& rank = own_rank();
    const std::scoped_lock lock(rank.mutex);
    added(rank, code).text = text;
}

void remove_string(int code) { add_string(code, ""); }

template <bool Class>
void remove(int code) {
    rank_state& rank = own_rank();
    const std::scoped_lock lock(rank.mutex);
    const added_error& found = added(rank, code);
    if ((found.error_class == code) != Class)
        refuse(MPI_ERR_ARG, code, Class ? " is no class" : " is a class");
    if (!found.text.empty()) refuse(MPI_ERR_OTHER, code, " still has its string");
    for (const auto& [other, meaning] : rank.added_errors)
        if (other != code && meaning.error_class == code)
            refuse(MPI_ERR_OTHER, code, " still has the code ", other);
    rank.added_errors.erase(code);
}

}  // namespace

int class_of(std::error_code reason) noexcept {
    switch (reason.value()) {
        case ENOENT: return MPI_ERR_NO_SUCH_FILE;
        case EEXIST: return MPI_ERR_FILE_EXISTS;
        case EACCES:
        case EPERM: return MPI_ERR_ACCESS;
        case EROFS: return MPI_ERR_READ_ONLY;
        case ENOSPC: return MPI_ERR_NO_SPACE;
        case EDQUOT: return MPI_ERR_QUOTA;
        case EBUSY:
        case ETXTBSY: return MPI_ERR_FILE_IN_USE;
        case EISDIR:
        case ELOOP:
        case ENAMETOOLONG:
        case ENOTDIR: return MPI_ERR_BAD_FILE;
        default: return MPI_ERR_IO;
    }
}

error current_error() noexcept {
    try {
        throw;
    } catch (const error& own) {
        return own;
    } catch (const weft::error& failure) {
        return {class_of(failure), cause_of(failure)};
    } catch (const std::bad_alloc&) {
        return {MPI_ERR_NO_MEM, "out of memory"};
    } catch (const std::length_error&) {
        return {MPI_ERR_NO_MEM, "out of memory"};
    } catch (const std::exception& failure) {
        return {MPI_ERR_OTHER, failure.what()};
    } catch (...) {
        return {MPI_ERR_OTHER, "an exception of unknown type"};
    }
}

int report(const char* call, handle_bits blamed) {
    const error found = current_error();
    const std::string text = place_of(call) + found.text;
    const int returned = found.in_status ? MPI_ERR_IN_STATUS : found.code;
    latest_error().code = returned;
    out::text(latest_error().text.data()).set(text, MPI_MAX_ERROR_STRING);
    const error_scope* const scope = scope_of(found.blamed != 0 ? found.blamed : blamed);
    if (scope == nullptr) abort_job(found.code, text);
    scope->effective_handler()->handle(scope->bits(), found.code, text);
    return returned;
}

void call_error_handler(const error_scope& scope, int code) {
    scope.effective_handler()->handle(scope.bits(), code,
                                      place_of("the program") + "error code " + std::to_string(code));
}

WEFT_MPI_ENTRY(Error_class, 2, error_class);
WEFT_MPI_ENTRY(Error_string, 3, error_string);
WEFT_MPI_ENTRY(Add_error_class, 1, add_class);
WEFT_MPI_ENTRY(Add_error_code, 2, add_code);
WEFT_MPI_ENTRY(Add_error_string, 2, add_string);
WEFT_MPI_ENTRY(Remove_error_class, 1, remove<true>);
WEFT_MPI_ENTRY(Remove_error_code, 1, remove<false>);
WEFT_MPI_ENTRY(Remove_error_string, 1, remove_string);

}  // namespace weft_mpi

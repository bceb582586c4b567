// What an MPI_Request stands for.
#pragma once

#include "handles.hpp"
#include "status.hpp"
#include "this_thread.hpp"

#include <weft/request.hpp>

namespace weft_mpi {

// All of an operation's work must be under way in weft once it has started: while the program waits for
// something else, nothing here is called.
class request : public object {
public:
    using handle_type = MPI_Request;
    static constexpr handle_traits traits{handle_kind::request, "request", MPI_ERR_REQUEST};
    static request* predefined(handle_bits bits) noexcept;

    enum class lifetime : bool { once, persistent };

    virtual ~request() = default;

    // The program has it until it has completed or, if persistent, is freed.
    static MPI_Request publish(std::unique_ptr<request> made) {
        made->issue_handle(traits.kind);
        return handle_from<MPI_Request>(made.release()->bits());
    }

    // A part that is not done, or null. It makes no progress.
    virtual weft::request* pending() = 0;

    // Once nothing is pending: delivers the results, or throws the operation's error. It may be called again.
    // The status may be MPI_STATUS_IGNORE.
    virtual void finish(MPI_Status* status) = 0;

    // Ends one that has completed, and that the program has lost.
    virtual void release() { delete this; }

    virtual void start() {}  // for a persistent one
    virtual void cancel() {}

    // If so, the program cannot free it while it is active: finish() would write to its memory at any time.
    virtual bool delivers_in_finish() const noexcept { return false; }

    // The program has freed it. It sees to its own end, which if it is active comes later.
    virtual void abandon();

    // Before any of the above.
    void attach_thread() const {
        if (home_ != nullptr) act_for(*home_);
    }

    handle_bits parent() const noexcept { return parent_; }  // whose error handler it uses
    bool persistent() const noexcept { return persistent_; }

    bool active;
    bool is_transfer = false;  // so that the most usual kind needs no virtual call

protected:
    request(rank_state& home, handle_bits parent, lifetime lasts = lifetime::once) noexcept
        : active(lasts == lifetime::once), persistent_(!active), home_(&home), parent_(parent) {}
    explicit request(MPI_Request constant = nullptr) noexcept : object(constant), active(true) {}

    bool persistent_ = false;
    rank_state* home_ = nullptr;
    handle_bits parent_ = 0;
};

// Stands for any operation that has completed within its call, and has nothing to report.
[[gnu::visibility("hidden")]] inline const auto completed_request =
    handle_from<MPI_Request>(bits_of(MPI_REQUEST_NULL) + 1);

// Null once it is done.
inline weft::request* if_pending(weft::request& part) noexcept { return part.done() ? nullptr : &part; }

// The first of these that is not done, or null.
inline weft::request* first_pending(std::span<weft::request> parts) noexcept {
    for (weft::request& each : parts)
        if (!each.done()) return &each;
    return nullptr;
}

}  // namespace weft_mpi

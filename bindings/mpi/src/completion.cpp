// Waiting for requests, testing, starting and freeing them.
#include "entry.hpp"
#include "transfer.hpp"

#include <weft/this_thread.hpp>

#include <optional>
#include <vector>

namespace weft_mpi {
namespace {

// MPI_Wait and its kin, MPI_Test and its kin, and those that only read: their handles are const.
enum class patience : bool { tests, waits };

// Null for a null request, and for a persistent one that has not been started.
[[gnu::always_inline]] inline request* find_active(MPI_Request handle) {
    if (handle == MPI_REQUEST_NULL) return nullptr;
    request& found = require<request>(handle);
    if (!found.active) return nullptr;
    found.attach_thread();
    return &found;
}

void set_empty(MPI_Status* status) noexcept {
    set_status(status);
    if (status != MPI_STATUS_IGNORE) status->MPI_ERROR = MPI_SUCCESS;
}

// Spares the look-up of an operation that has completed within its call.
template <class Handle>
bool try_retire_at_once(Handle& handle) noexcept {
    if (handle != completed_request) return false;
    if constexpr (!std::is_const_v<Handle>) handle = MPI_REQUEST_NULL;
    return true;
}

// True if it is done. The error of a part is left for finish().
template <patience Patience>
[[gnu::always_inline]] inline bool advance(std::derived_from<request> auto& awaited) {
    while (weft::request* const part = awaited.pending()) {
        try {
            if constexpr (Patience == patience::waits)
                part->wait();
            else if (!part->test())
                return false;
        } catch (...) {
            if (!part->done()) throw;
        }
    }
    return true;
}

void retire(const request& /*done*/, const MPI_Request& /*only read*/) {}

[[gnu::always_inline]] inline void retire(std::derived_from<request> auto& done, MPI_Request& handle) {
    if (done.persistent()) {
        done.active = false;
        return;
    }
    handle = MPI_REQUEST_NULL;
    done.release();
}

template <class Handle>
[[noreturn, gnu::cold, gnu::noinline]] void retire_failed(request& done, Handle& handle) {
    error failure = current_error();
    failure.blamed = done.parent();
    retire(done, handle);
    throw std::move(failure);
}

template <class Handle>
[[gnu::always_inline]] inline void complete(std::derived_from<request> auto& done, Handle& handle,
                                            MPI_Status* status) {
    try {
        done.finish(status);
    } catch (...) {
        retire_failed(done, handle);
    }
    retire(done, handle);
}

// Calls `use` with the request as a transfer, if it is one.
[[gnu::always_inline]] inline auto with_kind(request& any, auto use) {
    return any.is_transfer ? use(static_cast<transfer&>(any)) : use(any);
}

// Completes several, whose errors go into their statuses. Programs read MPI_ERROR also where there is none.
class completions {
public:
    explicit completions(MPI_Status* statuses) noexcept : next_(statuses) {}

    void add_inactive() noexcept { set_empty(next()); }

    template <class Handle>
    [[gnu::always_inline]] void add(std::derived_from<request> auto& done, Handle& handle) {
        MPI_Status* const status = next();
        if (status != MPI_STATUS_IGNORE) status->MPI_ERROR = MPI_SUCCESS;
        try {
            complete(done, handle, status);
        } catch (error& failure) {
            note(failure, status);
        }
    }

    void end() const {
        if (first_failure_)
            throw error{first_failure_->code, first_failure_->text, first_failure_->blamed, true};
    }

private:
    MPI_Status* next() noexcept { return next_ != MPI_STATUSES_IGNORE ? next_++ : MPI_STATUS_IGNORE; }

    [[gnu::cold]] void note(error& failure, MPI_Status* status) {
        if (status != MPI_STATUS_IGNORE) status->MPI_ERROR = failure.code;
        if (!first_failure_) first_failure_ = std::move(failure);
    }

    MPI_Status* next_;
    std::optional<error> first_failure_;
};

struct search_result {
    bool any_active = false;
    std::optional<std::size_t> first_done{};
};

search_result search(std::span<const MPI_Request> handles, std::vector<weft::request*>* parts = nullptr) {
    search_result found;
    for (std::size_t index = 0; index < handles.size(); ++index) {
        request* const each = find_active(handles[index]);
        if (each == nullptr) continue;
        weft::request* const part = each->pending();
        if (part == nullptr) return {true, index};
        found.any_active = true;
        if (parts != nullptr) parts->push_back(part);
    }
    return found;
}

template <patience Patience>
search_result await_any(std::span<const MPI_Request> handles) {
    auto& parts = per_thread<std::vector<weft::request*>>();
    for (;;) {
        parts.clear();
        const search_result found = search(handles, &parts);
        if (found.first_done || !found.any_active) return found;
        if constexpr (Patience == patience::waits) {
            weft::wait_for_any(parts);
        } else {
            parts.front()->test();
            return search(handles);
        }
    }
}

// ---- One

template <patience Patience, class Handle>
[[gnu::always_inline]] inline void one(Handle& handle, int& flag, MPI_Status* status) {
    flag = 1;
    if (try_retire_at_once(handle)) return set_status(status);
    request* const found = find_active(handle);
    if (found == nullptr) return set_empty(status);
    with_kind(
        *found, [&](auto& each) __attribute__((always_inline)) {
            flag = advance<Patience>(each);
            if (flag != 0) complete(each, handle, status);
        });
}

void wait(MPI_Request& handle, MPI_Status* status) {
    int flag = 0;
    one<patience::waits>(handle, flag, status);
}

void get_status(MPI_Request handle, int& flag, MPI_Status* status) {
    one<patience::tests>(std::as_const(handle), flag, status);
}

// ---- All

template <class Handle>
void wait_all(in::count count, Handle* handles, MPI_Status* statuses) {
    completions all(statuses);
    for (Handle& handle : array_of(handles, count, "requests")) {
        request* const found = try_retire_at_once(handle) ? nullptr : find_active(handle);
        if (found == nullptr) {
            all.add_inactive();
            continue;
        }
        with_kind(
            *found, [&](auto& each) __attribute__((always_inline)) {
                advance<patience::waits>(each);
                all.add(each, handle);
            });
    }
    all.end();
}

template <class Handle>
void test_all(in::count count, Handle* handles, int& flag, MPI_Status* statuses) {
    flag = std::ranges::all_of(array_of(handles, count, "requests"), [](MPI_Request handle) {
        request* const each = find_active(handle);
        return each == nullptr || advance<patience::tests>(*each);
    });
    if (flag != 0) wait_all(count, handles, statuses);
}

// ---- Any, and some

template <patience Patience, class Handle>
void any(in::count count, Handle* handles, int& index, int& flag, MPI_Status* status) {
    const auto [any_active, done] = await_any<Patience>(array_of(handles, count, "requests"));
    index = done ? static_cast<int>(*done) : MPI_UNDEFINED;
    flag = done || !any_active;
    if (done) complete(require<request>(handles[*done]), handles[*done], status);
    if (!any_active) set_empty(status);
}

void wait_any(in::count count, MPI_Request* handles, int& index, MPI_Status* status) {
    int flag = 0;
    any<patience::waits>(count, handles, index, flag, status);
}

template <patience Patience, class Handle>
void some(in::count count, Handle* handles, int& finished, int* indexes, MPI_Status* statuses) {
    const std::span places = array_of(indexes, count, "indexes");
    const auto [any_active, first] = await_any<Patience>(array_of(handles, count, "requests"));
    finished = any_active ? 0 : MPI_UNDEFINED;
    completions all(statuses);
    for (std::size_t index = first.value_or(count.size()); index < count.size(); ++index) {
        request* const each = find_active(handles[index]);
        if (each == nullptr || each->pending() != nullptr) continue;
        places[finished++] = static_cast<int>(index);
        all.add(*each, handles[index]);
    }
    all.end();
}

// ---- The rest of a request's life

// Errors go to the handler of its communicator.
void on_request(MPI_Request handle, auto action) {
    auto& found = require<request>(handle);
    blaming(found.parent(), [&] {
        found.attach_thread();
        action(found);
    });
}

void start(MPI_Request& handle) {
    on_request(handle, [](request& found) {
        if (!found.persistent()) refuse(MPI_ERR_REQUEST, "the request is not persistent");
        if (found.active) refuse(MPI_ERR_REQUEST, "the request is active already");
        found.start();
        found.active = true;
    });
}

void start_all(in::count count, MPI_Request* handles) {
    std::ranges::for_each(array_of(handles, count, "requests"), start);
}

void cancel(MPI_Request& handle) {
    on_request(handle, [](request& found) {
        if (found.active) found.cancel();
    });
}

void free_request(MPI_Request& handle) {
    on_request(handle, [&](request& found) {
        if (found.active && found.delivers_in_finish())
            refuse(MPI_ERR_REQUEST, "a collective call must complete before its request is freed");
        handle = MPI_REQUEST_NULL;
        found.abandon();
    });
}

}  // namespace

WEFT_MPI_ENTRY(Wait, 2, wait);
WEFT_MPI_ENTRY(Waitall, 3, wait_all<MPI_Request>);
WEFT_MPI_ENTRY(Waitany, 4, wait_any);
WEFT_MPI_ENTRY(Waitsome, 5, some<patience::waits, MPI_Request>);
WEFT_MPI_ENTRY(Test, 3, one<patience::tests, MPI_Request>);
WEFT_MPI_ENTRY(Testall, 4, test_all<MPI_Request>);
WEFT_MPI_ENTRY(Testany, 5, any<patience::tests, MPI_Request>);
WEFT_MPI_ENTRY(Testsome, 5, some<patience::tests, MPI_Request>);
WEFT_MPI_ENTRY(Request_get_status, 3, get_status);
WEFT_MPI_ENTRY(Request_get_status_all, 4, test_all<const MPI_Request>);
WEFT_MPI_ENTRY(Request_get_status_any, 5, any<patience::tests, const MPI_Request>);
WEFT_MPI_ENTRY(Request_get_status_some, 5, some<patience::tests, const MPI_Request>);
WEFT_MPI_ENTRY(Start, 1, start);
WEFT_MPI_ENTRY(Startall, 2, start_all);
WEFT_MPI_ENTRY(Cancel, 1, cancel);
WEFT_MPI_ENTRY(Request_free, 1, free_request);

}  // namespace weft_mpi

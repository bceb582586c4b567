// The kinds of request that belong to no chapter.
#include "rank_state.hpp"
#include "transfer.hpp"

namespace weft_mpi {
namespace {

class completed final : public request {
public:
    completed() noexcept : request(completed_request) {}
    weft::request* pending() override { return nullptr; }
    void finish(MPI_Status* status) override { set_status(status); }
    void release() override {}
    void abandon() override {}
};

completed& the_completed = *new completed;

// MPI_Grequest_complete may come from any thread, and before or after the program frees the request.
class generalized final : public request {
public:
    generalized(MPI_Grequest_query_function& query, MPI_Grequest_free_function& free,
                MPI_Grequest_cancel_function& cancel, void* state)
        : request(own_rank(), 0), query_(query), free_(free), cancel_(cancel), state_(state) {}

    weft::request* pending() override { return if_pending(completion_); }
    void release() override {
        const std::unique_ptr<request> own(this);
        check_callback(free_(state_), "function that frees a request");
    }
    void cancel() override {
        check_callback(cancel_(state_, (ends_ & completed_end) != 0), "function that cancels a request");
    }

    void finish(MPI_Status* status) override {
        completion_.wait();
        MPI_Status unwanted{};
        set_status(status);
        check_callback(query_(state_, status != MPI_STATUS_IGNORE ? status : &unwanted),
                       "function that queries a request");
    }

    void abandon() override {
        completion_ = {};
        if ((ends_.fetch_or(freed_end) & completed_end) != 0) release();
    }

    void complete() {
        const auto event = event_;  // once it is marked, this may be gone
        const int before = ends_.fetch_or(completed_end);
        if ((before & completed_end) != 0) refuse(MPI_ERR_REQUEST, "the request has been completed before");
        if ((before & freed_end) != 0) return release();
        event->set();
    }

private:
    static constexpr int completed_end = 1, freed_end = 2;

    MPI_Grequest_query_function& query_;
    MPI_Grequest_free_function& free_;
    MPI_Grequest_cancel_function& cancel_;
    void* state_;
    std::atomic<int> ends_ = 0;
    std::shared_ptr<weft::event> event_ = std::make_shared<weft::event>();
    weft::request completion_ = event_->next();
};

void start_generalized(MPI_Grequest_query_function& query, MPI_Grequest_free_function& free,
                       MPI_Grequest_cancel_function& cancel, void* state, MPI_Request& made) {
    made = request::publish(std::make_unique<generalized>(query, free, cancel, state));
}

void complete_generalized(request& named) {
    auto* const own = dynamic_cast<generalized*>(&named);
    if (own == nullptr) refuse(MPI_ERR_REQUEST, "the request is no generalized one");
    own->complete();
}

}  // namespace

request* request::predefined(handle_bits bits) noexcept {
    return bits == bits_of(completed_request) ? &the_completed : nullptr;
}

void request::abandon() {
    std::unique_ptr<request> own(this);
    revoke_handle();
    if (active) home_->adopt(std::move(own));
}

// Their number only grows, up to the most that are pending at once.
std::span<transfer> transfer::make_batch() {
    constexpr std::size_t count = 64;
    return {new transfer[count], count};
}

// The rank will delete what it takes over.
void transfer::abandon() {
    std::unique_ptr<transfer> orphan(new transfer);
    orphan->operation_ = std::move(operation_);
    rank_state& home = *home_;
    release();
    home.adopt(std::move(orphan));
}

void explain_transfer(weft::request& operation, std::optional<int> first_peer, MPI_Status* status) {
    std::error_code code;
    const weft::status found = operation.wait(code);
    if (code != weft::errc::cancelled) {
        set_status(status, found, first_peer);
        throw;
    }
    set_status(status);
    if (status != MPI_STATUS_IGNORE) status->MPI_internal[cancelled_field] = 1;
}

WEFT_MPI_ENTRY(Grequest_start, 5, start_generalized);
WEFT_MPI_ENTRY(Grequest_complete, 1, complete_generalized);

}  // namespace weft_mpi

// One rank's steps in a collective call on a file.
//
// All ranks agree that they make the same call, while their process sweeps over its blocks. If there are
// several processes, their leaders then exchange any parcels, and agree on the outcome.
#pragma once

#include <weft/composite.hpp>
#include <weft/detail/file/exchange.hpp>
#include <weft/detail/file/process_file.hpp>

namespace weft::detail {

// One rank's side of an open file. Its pending calls keep it.
struct rank_file {
    comm_collectives ranks;
    int index = 0;                        // among those of its process
    std::optional<file_leaders> leaders;  // for the first of them, if there are other processes
    std::string path;
    bool writable = false;
    std::shared_ptr<process_file> process{};
    std::uint64_t calls = 0;
};

class rank_call final : public composite {
public:
    rank_call(std::shared_ptr<rank_file> of, const char* name, rank_arguments given)
        : file_(std::move(of)),
          name_(name),
          given_(std::move(given)),
          agreed_(given_.outcome),
          blocks_(given_.blocks) {}
    rank_call(rank_call&&) = delete;

    ~rank_call() override {
        if (call_ && !call_->finished) call_->withdraw();
    }

    // A blocking call is started twice: up to the agreement, where weft can tell a deadlock, and from there.
    void advance(std::vector<request*>& awaited) override {
        while (next_ != nullptr && awaited.empty()) {
            if (!pending_.done()) return awaited.push_back(&pending_);
            std::exchange(pending_, {}).wait();
            if (next_ == &rank_call::admit && std::exchange(pauses_, false)) return;
            (this->*next_)(awaited);
        }
    }

    status result() override {
        if (next_ != nullptr) return {};
        (agreed_.failed() ? agreed_ : call_->outcome()).check(name_, file_->path);
        return {.bytes = call_->bytes_of(file_->index)};
    }

    bool ends_in_order() const noexcept override { return true; }

private:
    using requests = std::vector<request*>;
    using step = void (rank_call::*)(requests&);

    // How the leaders stand.
    struct tally {
        file_outcome outcome;
        std::uint64_t parcels = 0;

        friend tally operator+(const tally& lower, const tally& higher) {
            return {merge_outcomes()(lower.outcome, higher.outcome), lower.parcels + higher.parcels};
        }
    };

    void then(step next, request after = {}) noexcept { next_ = next, pending_ = std::move(after); }

    // Before each look at what `changes` tells of, so that no change goes unseen.
    void listen(event& changes) {
        if (changed_.done()) changed_ = changes.next();
    }

    void join(requests& /*awaited*/) {
        number_ = file_->calls++;
        call_ = file_->process->join(number_, file_->index, std::move(given_));
        then(&rank_call::admit, file_->ranks.iallreduce(agreed_, agreed_, merge_outcomes()));
    }

    void admit(requests& /*awaited*/) {
        if (agreed_.failed()) call_->fail(agreed_);
        file_->process->admit(number_);
        then(file_->leaders ? &rank_call::await_turn : &rank_call::await_finish);
    }

    void await_turn(requests& awaited) {
        listen(call_->for_leader);
        if (!file_->process->awaits_leader(number_)) return awaited.push_back(&changed_);
        take_tally(call_->parcels().size());
    }

    void take_tally(std::size_t parcels) {
        tally_ = {call_->outcome(), parcels};
        then(&rank_call::read_tally, file_->leaders->all.iallreduce(tally_, tally_, std::plus()));
    }

    void read_tally(requests& /*awaited*/) {
        if (tally_.outcome.failed() || tally_.parcels == 0) {
            call_->adopt(tally_.outcome);
            file_->process->finish_first();
            return then(nullptr);
        }
        exchange_.emplace(*file_->leaders, *call_, blocks_);
        then(&rank_call::exchange);
    }

    void exchange(requests& awaited) {
        listen(call_->for_leader);
        if (!exchange_->advance(awaited)) return awaited.push_back(&changed_);
        exchange_.reset();
        take_tally(0);
    }

    void await_finish(requests& awaited) {
        listen(call_->on_finish);
        call_->finished ? then(nullptr) : awaited.push_back(&changed_);
    }

    const std::shared_ptr<rank_file> file_;
    const char* const name_;
    rank_arguments given_;
    file_outcome agreed_;
    const bool blocks_;
    bool pauses_ = blocks_;
    std::uint64_t number_ = 0;
    std::shared_ptr<process_call> call_;
    tally tally_;
    std::optional<parcel_exchange> exchange_;
    step next_ = &rank_call::join;
    request pending_;
    request changed_;
};

}  // namespace weft::detail

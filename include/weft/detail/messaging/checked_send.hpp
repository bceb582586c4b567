// A send in checking mode: it is never buffered, names its type, and fails if its buffer changes meanwhile.
#pragma once

#include <weft/detail/base/wire.hpp>
#include <weft/detail/messaging/transfer.hpp>
#include <weft/detail/progress/requests.hpp>

#include <cstdio>

namespace weft::detail {

// `Send` is made from a communicator and a call, and has start().
template <std::derived_from<send_op> Send>
class checked_send : public Send {
public:
    checked_send(const auto& comm, const message_call& call) noexcept : Send(comm, call), type_(call.type) {
        this->synchronous = true;
    }

    void start(const auto& comm) noexcept {
        memory_ = this->buffer;
        if (this->group == nullptr && this->rank != no_rank) digest_ = digest_now();
        Send::start(comm);
    }

private:
    // The members of a group may write to the buffer until the last has called.
    datatype on_announce() noexcept final {
        if (this->group != nullptr) digest_ = digest_now();
        return type_;
    }

    void deliver() noexcept final {
        if (digest_now() != digest_)
            this->set_error(this->describe(errc::mismatch, "its buffer changed while the send was pending"));
        this->unlink_and_finish();
    }

    std::size_t digest_now() const noexcept {
        std::array<std::byte, 4096> room;
        std::size_t sum = 0;
        for (std::size_t at = 0; at < memory_.size; at += room.size()) {
            const std::span piece(room.data(), std::min(room.size(), memory_.size - at));
            pack(memory_, at, piece);
            sum = 31 * sum + std::hash<std::string_view>{}(as_text(piece));
        }
        return sum;
    }

    datatype type_;
    region memory_;
    std::size_t digest_ = 0;
};

// Destroys the request of a checked send whose outcome nobody has asked for. A mismatch then fails the job.
// Its endpoint may be gone, unless this thread is attached to it.
[[gnu::cold]] inline void destroy_unheard(operation_state* state) noexcept {
    auto& op = static_cast<operation&>(*state);
    job_state* job = nullptr;
    thread_state::get().for_each_endpoint([&](const engine& each) {
        if (&each == op.dependency()) job = &each.job();
    });
    if (job != nullptr || op.owner == nullptr) {
        cancel_or_wait(op);
    } else if (!op.done() && std::uncaught_exceptions() == 0) {
        wait({.reached = [&] { return op.done(); },
              .watch = [](wait_set& wakeups) { wakeups.limit(short_sleep); },
              .describe = [](wait_description& into) { into.operation = "the destructor of a request"; },
              .job = &op.owner->job()});
    }
    if (op.done() && op.failure) {
        if (const cause why = cause_of(op.failure); why.code == errc::mismatch)
            job != nullptr ? job->fail(why) : void(std::fprintf(stderr, "%s\n", why.text.c_str()));
    }
    request_table.destroy(state);
}

// Has a request end that way, unless it is waited for.
[[gnu::cold]] inline operation_state* mind_if_dropped(operation_state* op) noexcept {
    static constexpr request_calls table = [] {
        request_calls made = request_table;
        made.wait = [](operation_state& heard) { (heard.calls = &request_table)->wait(heard); };
        made.destroy = destroy_unheard;
        return made;
    }();
    op->calls = &table;
    return op;
}

}  // namespace weft::detail

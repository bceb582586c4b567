// One message that many threads fill, or use, part by part.
//
// An agent on each side makes its object once, which does not wait. The two match in order, as messages do,
// but never with an ordinary send or receive. They then run any number of rounds. Their buffers need one
// size, and must outlast the rounds; each side cuts its own into equal parts.
#pragma once

#include <weft/comm.hpp>
#include <weft/detail/api/partitioned_calls.hpp>

#ifndef WEFT_SEPARATE_COMPILATION
#include <weft/detail/partitioned/entry_points.hpp>
#endif

namespace weft {

// Move-only.
template <profile Profile>
class basic_partitioned_send {
public:
    template <buffer B>
    basic_partitioned_send(basic_comm<Profile>& on, B&& buffer, std::size_t parts, int to,
                           int tag = 0) requires lasting<B>
        : core_(detail::make_sender(on.core(), detail::partitioned_call("partitioned_send", buffer, to, tag),
                                    parts)) {}

    // By an agent, once the last round is complete. This one is when all parts have been ready, and have
    // left.
    request start() { return detail::start_round(core_.get()); }

    // From any thread, attached or not, once a round; it never waits for another. The part may leave from
    // here on, and must not change until the round is complete.
    void ready(std::size_t part) { detail::mark_ready(core_.get(), part); }

private:
    detail::sender_handle core_;
};

// Move-only.
template <profile Profile>
class basic_partitioned_recv {
public:
    template <buffer B>
    basic_partitioned_recv(basic_comm<Profile>& on, B&& buffer, std::size_t parts, int from,
                           int tag = 0) requires writable<B> && lasting<B>
        : core_(detail::make_receiver(on.core(),
                                      detail::partitioned_call("partitioned_recv", buffer, from, tag),
                                      parts)) {}

    // By an agent, once the last round is complete. This one is when all parts have arrived.
    request start() { return detail::start_round(core_.get()); }

    // From any thread: whether this part of the latest round may be used. If not, it makes one bounded round
    // of progress, so a thread may spin on it. It throws the round's failure. But after a start() in a
    // handler or a composite's step, only the agent of a funneled endpoint can make that progress.
    bool arrived(std::size_t part) { return detail::has_arrived(core_.get(), part); }

private:
    detail::receiver_handle core_;
};

}  // namespace weft

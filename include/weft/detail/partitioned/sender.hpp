// The sending side of a partitioned message.
//
// Within a process the receiver takes the parts that are ready and copies them, so the sender needs no
// progress. To another process, whoever holds this endpoint sends each run of them as a message, a *piece*,
// whose tag is its first part. While no agent is at that, a thread that calls ready() is, if it finds the
// endpoint free.
#pragma once

#include <weft/detail/partitioned/ready_parts.hpp>
#include <weft/detail/partitioned/side.hpp>

namespace weft::detail {

class partitioned_sender final : public partitioned_side {
public:
    static constexpr operation_kind kind = operation_kind::send;

    partitioned_sender(comm_core& on, const message_call& call, std::size_t count)
        : partitioned_side(on, call, count, kind, taker_for(on, call.peer) == nullptr),
          marks(count, part_bytes, batch_bytes),
          taker_(taker_for(on, call.peer)) {}

    // From any thread.
    void ready(std::size_t part) {
        require_part("ready", part);
        if (marks.mark(part, [this] { tell_taker(); })) return;
        refuse(comm.site("ready"), errc::invalid_argument, "part ", part,
               rounds() == 0 ? " is ready before start()" : " is ready a second time since start()");
    }

    // By a receiver in this process, which reads the buffer no more in this round.
    void note_copied() noexcept {
        ++copied_rounds_;
        at.notify();
    }

    ready_parts marks;

private:
    struct piece final : send_op {
        using send_op::send_op;
        byte_vector staging;  // of a layout
    };

    // Long enough to hide a rendezvous, and to stay in the second-level cache.
    static constexpr std::size_t batch_bytes = 128 << 10;
    // Some round trips within a host. An agent that has not polled for so long is taken to be computing, and
    // a helper gives up on a receiver that is silent for as long.
    static constexpr clock::duration patience = 50us;

    // The endpoint that takes the parts, unless they go to another process.
    static engine* taker_for(const comm_core& on, int to) noexcept {
        if (to == no_rank) return &on.at;
        poll_set* const local = on.at.process.endpoints.find(on.world_rank(to));
        return local != nullptr ? &local->owner : nullptr;
    }

    void begin_handshake() override {
        const std::uint64_t fresh = make_context(at.world_rank(), comm.state.collectives.next_serial++);
        own_.context = context_for(context_use::internal, fresh);
        own_.sender = reinterpret_cast<std::uint64_t>(this);
        receive_terms({own_.context, seen_.peer, answer_tag});
        send_terms(context_for(context_use::partitioned, comm.context), seen_.peer, seen_.tag);
    }

    void begin_round() noexcept override {
        const clock::time_point now = clock::now();
        marks.reset(now);
        untaken_ = parts;
        polled_at_ = clock::time_point{};
        helped_at_ = now;
        ++at.operations_awaiting_threads;
        open_ = true;
    }

    // No thread that weft does not know of has anything left to do, so a deadlock can be proven again.
    void close() noexcept {
        if (open_.exchange(false)) --at.operations_awaiting_threads;
    }

    void on_round_end() noexcept override { close(); }

    // To wait for the missing parts might be to wait for ever, and no deadlock could be proven.
    void on_destruction(const char* what) noexcept override {
        marks.await_markers();
        if (!open_ || marks.all()) return;
        const errc code = std::uncaught_exceptions() > 0 ? errc::aborted : errc::invalid_argument;
        const std::string words = text(what, " was destroyed before all its parts were ready");
        cause why{code, comm.site(seen_.name).failure(code, words).what()};
        code == errc::aborted ? at.job().halt(std::move(why)) : at.job().fail(std::move(why));
    }

    void describe_wait(wait_description& into) const override {
        into.set(
            open_ ? "partitioned_send (not all its parts are ready)" : seen_.name, at,
            {awaited::receiver, context_for(context_use::partitioned, comm.context), seen_.peer, seen_.tag});
    }

    bool advance() override {
        if (taker_ == nullptr) polled_at_.store(clock::now(), std::memory_order_relaxed);  // only advice
        return partitioned_side::advance();
    }

    bool advance_round() override {
        if (parts == 0 && open_) tell_taker();
        if (seen_.peer == no_rank) return marks.all() && (end_round({}), true);
        const bool advanced = taker_ == nullptr && send_pieces();
        if (taker_ != nullptr ? copied_rounds_ != rounds() : untaken_ != 0 || !pieces_.empty())
            return advanced;
        end_round({comm.rank, seen_.tag, buffer.size});
        return true;
    }

    bool send_pieces() {
        const auto send = [this](std::size_t first, std::size_t count) { send_piece(first, count); };
        const std::size_t taken = untaken_ != 0 ? marks.take(clock::now(), send) : 0;
        if (taken != 0) untaken_ -= taken, hurry(seen_.peer);
        while (!pieces_.empty() && pieces_.front().done()) pieces_.pop_front();
        sending_.store(!pieces_.empty(), std::memory_order_relaxed);  // only advice
        return taken != 0;
    }

    void send_piece(std::size_t first, std::size_t count) {
        const packet_header label{
            .source = comm.rank, .tag = static_cast<int>(first), .context = own_.context};
        piece& op = pieces_.emplace_back(at, seen_.name, region{nullptr, count * part_bytes}, label,
                                         seen_.peer, comm.world_rank(seen_.peer));
        if (buffer.contiguous()) {
            op.buffer.data = buffer.data + first * part_bytes;
        } else {
            op.staging.resize(op.buffer.size);
            op.buffer.data = op.staging.data();
            pack(buffer, first * part_bytes, op.staging);
        }
        op.synchronous = at.process.checking;
        at.start(op);
    }

    // From any thread.
    [[gnu::noinline]] void tell_taker() noexcept {
        if (open_ && marks.all()) close();
        (taker_ != nullptr ? *taker_ : at).sleepers().notify_without_waiting();
        if (taker_ == nullptr) at.job().guard([this] { help(); });
    }

    // A long piece moves only after its receiver has answered. Where parts come in quick succession, the next
    // call sees to that; where they do not, this one stays while the piece moves.
    void help() {
        clock::time_point now = clock::now();
        const auto unattended = [&] { return now - polled_at_.load(std::memory_order_relaxed) > patience; };
        if (!marks.due(now) || !unattended()) return;
        const bool stays = now - helped_at_.load(std::memory_order_relaxed) > patience;
        clock::time_point limit = sending_ ? now : now + patience;
        do {
            const bool advanced = at.drive_as_helper(&thread_state::get());
            now = clock::now();
            if (advanced) limit = now + patience;
        } while (stays && sending_ && now < limit && unattended());
        helped_at_.store(now, std::memory_order_relaxed);  // only advice
    }

    engine* const taker_;
    std::atomic<bool> open_{false};  // a round has parts that are not ready
    alignas(apart) std::atomic<std::uint64_t> copied_rounds_{0};
    std::size_t untaken_ = 0;
    std::list<piece> pieces_;
    std::atomic<bool> sending_{true};  // pieces, or the handshake
    std::atomic<clock::time_point> polled_at_{};
    std::atomic<clock::time_point> helped_at_{};
};

}  // namespace weft::detail

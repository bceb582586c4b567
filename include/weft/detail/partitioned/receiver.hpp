// The receiving side of a partitioned message. It copies the parts from a sender in this process, and
// receives the pieces of any other.
#pragma once

#include <weft/detail/partitioned/sender.hpp>

namespace weft::detail {

class partitioned_receiver final : public partitioned_side {
public:
    static constexpr operation_kind kind = operation_kind::receive;

    partitioned_receiver(comm_core& on, const message_call& call, std::size_t count)
        : partitioned_side(on, call, count, kind, true), filled_(count) {}

    // From any thread.
    bool arrived(std::size_t part) {
        require_part("arrived", part);
        if (rounds() == 0)
            refuse(comm.site("arrived"), errc::invalid_argument, "it is called before start()");
        if (has(part)) return true;
        thread_state& me = thread_state::get();
        if (me.attached_to(at))
            progress_once(me);
        else if (!progress_once(me, [&] { return at.drive_as_helper(&me); }))
            std::this_thread::yield();  // weft does not count it among the threads that need a core
        if (has(part)) return true;
        throw_if_failed();
        at.job().check(comm.site("arrived"));
        return false;
    }

private:
    // Bytes of the message.
    struct range {
        std::size_t offset;
        std::size_t size;
    };

    struct piece final : receive_op {
        using receive_op::receive_op;
        std::size_t offset = 0;
        byte_vector staging;  // for a layout
    };

    // Some 50 µs, which bounds a round of progress.
    static constexpr std::size_t bytes_per_round = 1 << 20;

    bool has(std::size_t part) const noexcept {
        const std::uint64_t latest = rounds();
        if (seen_.peer == no_rank || received_rounds_ == latest) return true;
        return part_bytes != 0 && filled_[part] == latest * part_bytes;
    }

    void begin_handshake() override {
        receive_terms({context_for(context_use::partitioned, comm.context), seen_.peer, seen_.tag});
    }

    // The sender lives until it has its answer, or the job has halted.
    void on_terms() override {
        const int source = terms_status().source;
        expect(theirs_.parts == 0 ? theirs_.bytes == 0 : theirs_.bytes % theirs_.parts == 0,
               "it cuts a message into parts that cannot be");
        expect(comm.has(source), "it offers a partitioned message from no rank");
        their_part_bytes_ = theirs_.parts == 0 ? 0 : theirs_.bytes / theirs_.parts;
        if (agreed() && at.process.endpoints.find(comm.world_rank(source)) != nullptr) {
            const job_state::access access(at.job());
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            auto* const sender = reinterpret_cast<partitioned_sender*>(theirs_.sender);
            if (access) sender_ = {sender->shared_from_this(), sender};
        }
        send_terms(theirs_.context, source, answer_tag);
    }

    void begin_round() noexcept override { taken_ = 0; }

    void describe_wait(wait_description& into) const override {
        into.set(
            seen_.name, at,
            {awaited::message, context_for(context_use::partitioned, comm.context), seen_.peer, seen_.tag});
    }

    bool advance_round() override {
        if (seen_.peer == no_rank) return end_round({}), true;
        if (sender_ && sender_->rounds() != rounds()) return false;
        const bool advanced = sender_ ? copy_parts() : receive_pieces();
        if (taken_ < theirs_.parts || !uncopied_.empty() || !pieces_.empty()) return advanced;
        if (sender_) sender_->note_copied();
        ++received_rounds_;
        end_round({terms_status().source, terms_status().tag, buffer.size});
        return true;
    }

    bool copy_parts() {
        const std::size_t taken =
            sender_->marks.take(clock::now(), [&](std::size_t first, std::size_t count) {
                uncopied_.push_back({first * their_part_bytes_, count * their_part_bytes_});
            });
        taken_ += taken;
        if (uncopied_.empty()) return false;
        const job_state::access access(at.job());
        for (std::size_t budget = bytes_per_round; access && budget > 0 && !uncopied_.empty();) {
            range& oldest = uncopied_.front();
            const std::size_t size = std::min(oldest.size, budget);
            copy_portion(buffer, oldest.offset, sender_->buffer, oldest.offset, size, buffer.size);
            note_filled({oldest.offset, size});
            oldest.offset += size, oldest.size -= size, budget -= size;
            if (oldest.size == 0) uncopied_.pop_front();
        }
        return true;
    }

    // Pieces come in order, so those of the next round follow the last of this one.
    bool receive_pieces() {
        bool advanced = false;
        for (; taken_ < theirs_.parts; advanced = true) {
            const early_message* const next = at.in.find({theirs_.context, terms_status().source, any_tag});
            if (next == nullptr) break;
            receive_piece(next->key(), next->offer.bytes);
        }
        for (; !pieces_.empty() && pieces_.front().done(); pieces_.pop_front(), advanced = true) {
            const piece& op = pieces_.front();
            if (!buffer.contiguous()) unpack(buffer, op.offset, op.staging);
            note_filled({op.offset, op.buffer.size});
        }
        return advanced;
    }

    void receive_piece(envelope key, std::size_t bytes) {
        const auto first = static_cast<std::size_t>(key.tag);
        const std::size_t count = their_part_bytes_ == 0 ? theirs_.parts : bytes / their_part_bytes_;
        expect(first < theirs_.parts && count <= theirs_.parts - first && count * their_part_bytes_ == bytes,
               "a piece lies outside its partitioned message");
        taken_ += count;
        piece& op = pieces_.emplace_back(at, seen_.name, region{nullptr, bytes}, key, fit{});
        op.offset = first * their_part_bytes_;
        if (!buffer.contiguous()) op.staging.resize(bytes);
        op.buffer.data = buffer.contiguous() ? buffer.data + op.offset : op.staging.data();
        at.start(op);
    }

    // The stores pair with the load in has(). Relaxed: only holders write.
    void note_filled(range left) noexcept {
        if (left.size == 0) return;
        std::size_t room = part_bytes - left.offset % part_bytes;
        for (std::size_t part = left.offset / part_bytes; left.size > 0; ++part, room = part_bytes) {
            const std::size_t size = std::min(room, left.size);
            filled_[part].store(filled_[part].load(std::memory_order_relaxed) + size,
                                std::memory_order_release);
            left.size -= size;
        }
    }

    std::vector<std::atomic<std::uint64_t>> filled_;  // the bytes of each part, over all rounds
    std::atomic<std::uint64_t> received_rounds_{0};
    std::size_t their_part_bytes_ = 0;
    std::size_t taken_ = 0;                       // of the sender's parts, in this round
    std::shared_ptr<partitioned_sender> sender_;  // if it is in this process
    std::list<range> uncopied_;
    std::list<piece> pieces_;
};

}  // namespace weft::detail

// A long message on its way between processes, in fragments that any lane may carry.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/wire.hpp>
#include <weft/detail/messaging/transfer.hpp>

namespace weft::detail {

class copy_choice;

// One side's view. Lanes are other endpoints, on other threads, so the counts are atomic.
class stream {
public:
    stream(transfer& op, std::size_t size, std::uint64_t name, std::size_t longest = 0) noexcept
        : buffer(op.buffer),
          bytes(size),
          ticket(name),
          longest_fragment(longest),
          owner(*op.owner),
          op_(op) {}

    bool exhausted() const noexcept { return claimed_ >= bytes; }

    // The offset and size of the next fragment to send. The size is zero when none is left.
    std::pair<std::size_t, std::size_t> claim(std::size_t most) noexcept {
        const std::size_t offset = std::min(claimed_.fetch_add(most), bytes);
        return {offset, std::min(most, bytes - offset)};
    }

    // Counts an arriving fragment, if it lies within the message. True for the last one.
    bool admit(std::size_t offset, std::size_t size) {
        expect(size > 0 && offset <= bytes && size <= bytes - offset, "a fragment lies outside its message");
        const std::size_t total = claimed_ += size;
        expect(total <= bytes, "a message has too many fragments");
        return total == bytes;
    }

    void count_done(std::size_t size) noexcept {
        if ((settled_ += size) == bytes) owner.post(op_);
    }

    const region buffer;
    const std::size_t bytes;
    const std::uint64_t ticket;  // the receiver's
    const std::size_t longest_fragment;
    engine& owner;
    copy_choice* choice = nullptr;  // wants to know how long it takes
    clock::time_point start;

private:
    transfer& op_;
    std::atomic<std::size_t> claimed_{0};
    std::atomic<std::size_t> settled_{0};
};

// A fragment that an endpoint is copying, or has given to its link.
class stream_piece final : public completion, public list_hook<stream_piece>, public recycled {
public:
    // Null if `carrier` is a lane and the job has halted. The owner shuts its own link before it fails an
    // operation, but has to wait for its lanes to shut theirs; so only they need access.
    static stream_piece* begin(list<stream_piece>& open, engine& carrier, std::shared_ptr<stream> of,
                               std::size_t size) {
        auto made = make_owned<stream_piece>(std::move(of), size);
        if (&made->stream_->owner != &carrier && !made->access_.emplace(carrier.job())) return nullptr;
        open.push_back(*made);
        return made.release();
    }

    stream_piece(std::shared_ptr<stream> of, std::size_t size) noexcept
        : stream_(std::move(of)), size_(size) {}

    // The link needs contiguous memory, so a fragment of any other buffer is staged.
    byte_view outgoing(std::size_t offset) {
        if (stream_->buffer.contiguous()) return {stream_->buffer.data + offset, size_};
        staging_.resize(size_);
        pack(stream_->buffer, offset, staging_);
        return staging_;
    }

    std::byte* incoming(std::size_t offset) {
        if (stream_->buffer.contiguous()) return stream_->buffer.data + offset;
        staging_.resize(size_);
        unpack_at_ = offset;
        return staging_.data();
    }

    void complete() noexcept override {
        if (unpack_at_) unpack(stream_->buffer, *unpack_at_, staging_);
        stream_->count_done(size_);
        list<stream_piece>::remove(*this);
        delete this;
    }

private:
    std::shared_ptr<stream> stream_;
    std::size_t size_;
    std::optional<job_state::access> access_;
    byte_vector staging_;
    std::optional<std::size_t> unpack_at_;
};

}  // namespace weft::detail

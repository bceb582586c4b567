// A lock-free queue of packets from one endpoint to another, in private or in shared memory.
//
// A packet takes whole cache lines, and its first word, the stamp, says that it is there. So a small
// message and the news of its arrival cross between cores as one line. tests/models/ring.pml checks it.
#pragma once

#include <weft/detail/base/wire.hpp>
#include <weft/detail/transport/packet.hpp>

#include <atomic>

namespace weft::detail {

// The start of a ring's memory. Its lines follow.
struct ring {
    // Read with every packet, and written seldom.
    alignas(apart) std::atomic<bool> watched{false};  // the reader will look without being told
    std::atomic<bool> writer_waits{false};            // the writer sleeps until there is room
    std::atomic<bool> rung{false};                    // its doorbell is in the reader's mailbox
    std::uint32_t follows = 0;  // packets that went another way before this ring's first
    std::uint64_t proof = 0;    // lets another process see that it mapped this very ring

    alignas(apart) std::atomic<std::uint32_t> head{0};  // lines that the reader is done with
};

struct ring_shape {
    std::uint32_t lines;  // a power of two
    std::uint32_t max_payload;

    static constexpr std::size_t one_line = cache_line - sizeof(packet_header);  // of payload

    static constexpr std::uint32_t lines_for(std::size_t payload) noexcept {
        return static_cast<std::uint32_t>(divide_up(sizeof(packet_header) + payload, cache_line));
    }

    // A packet that starts near the end runs on into spare lines, and so is always contiguous.
    constexpr std::size_t bytes() const noexcept {
        return sizeof(ring) + (lines + lines_for(max_payload)) * cache_line;
    }
};

class ring_end {
public:
    ring_end() = default;
    ring_end(ring& shared, ring_shape shape) noexcept
        : ring_(&shared),
          lines_(reinterpret_cast<std::byte*>(&shared + 1)),
          mask_(shape.lines - 1),
          max_payload_(shape.max_payload),
          next_(lines_) {}

    ring* get() const noexcept { return ring_; }
    std::size_t max_payload() const noexcept { return max_payload_; }

    // The lines passed so far, modulo 2^32.
    std::uint32_t position() const noexcept { return position_; }

protected:
    std::byte* line(std::uint32_t position) const noexcept {
        return lines_ + std::size_t{position & mask_} * cache_line;
    }

    static std::atomic_ref<std::uint32_t> stamp(std::byte* line) noexcept {
        return std::atomic_ref(*reinterpret_cast<std::uint32_t*>(line));
    }

    void pass(std::uint32_t lines) noexcept { next_ = line(position_ += lines); }

    ring* ring_ = nullptr;
    std::byte* lines_ = nullptr;
    std::uint32_t mask_ = 0;
    std::uint32_t max_payload_ = 0;
    std::uint32_t position_ = 0;
    std::byte* next_ = nullptr;  // the line at that position
};

class ring_writer : public ring_end {
public:
    using ring_end::ring_end;

    // Where to write a payload of this size, or null while there is no room.
    [[gnu::always_inline]] std::byte* reserve(std::size_t payload) noexcept {
        const std::uint32_t lines = ring_shape::lines_for(payload);
        if (lines > room_) [[unlikely]] {
            // Pairs with ring_reader::release(). One line stays free, for publish() to wipe.
            room_ = mask_ - (position_ - ring_->head.load(std::memory_order_acquire));
            if (lines > room_) return nullptr;
        }
        return next_ + sizeof(packet_header);
    }

    // The usual case, in which a packet of one line needs no more thought.
    bool has_clean_line() const noexcept { return room_ > lookahead && stale_lines_ == 0; }

    [[gnu::always_inline]] void publish(const packet_header& header) noexcept {
        std::byte* const start = next_;
        const std::uint32_t lines = advance(ring_shape::lines_for(header.size));
        if (lines > 1 || stale_lines_ > 0) [[unlikely]]
            wipe_next(lines);
        seal(start, header, position_ - lines);
        if (room_ > lookahead) prefetch_to_write(line(position_ + lookahead));
    }

    // Reserves, fills and publishes a clean line.
    [[gnu::always_inline]] void write_line(const packet_header& header, const std::byte* payload) noexcept {
        std::byte* const start = next_;
        const std::uint32_t at = position_;
        advance(1);
        std::byte* const ahead = line(position_ + lookahead);
        copy_short(start + sizeof header, payload, header.size);
        seal(start, header, at);
        prefetch_to_write(ahead);
    }

private:
    // In a stream, taking lines back from the reader one at a time would be most of a message's cost.
    static constexpr std::uint32_t lookahead = 6;

    std::uint32_t advance(std::uint32_t lines) noexcept { return pass(lines), room_ -= lines, lines; }

    [[gnu::always_inline]] static void seal(std::byte* start, const packet_header& header,
                                            std::uint32_t at) noexcept {
        auto& written = *reinterpret_cast<packet_header*>(start);
        written.size = header.size;
        written.kind = header.kind;
        written.check = header.check;
        written.source = header.source;
        written.tag = header.tag;
        written.context = header.context;
        stamp(start).store(at + 1, std::memory_order_release);  // pairs with ring_reader::peek()
    }

    // For one lap after a long packet, a line may start with old payload that looks like a stamp.
    // Relaxed: the stamp that follows publishes it.
    void wipe_next(std::uint32_t lines) noexcept {
        if (stale_lines_ > 0) stamp(next_).store(position_, std::memory_order_relaxed);
        stale_lines_ = lines > 1 ? mask_ + 1 : stale_lines_ - 1;
    }

    std::uint32_t room_ = 0;
    std::uint32_t stale_lines_ = 0;
};

class ring_reader : public ring_end {
public:
    using ring_end::ring_end;

    // The oldest packet, which its payload follows, or null.
    [[gnu::always_inline]] const packet_header* peek() const noexcept {
        std::byte* const start = next_;
        const std::uint32_t expected = position_ + 1;
        if (stamp(start).load(std::memory_order_acquire) != expected) return nullptr;
        if (start == nullptr) __builtin_unreachable();  // or every caller would test for that too
        return reinterpret_cast<const packet_header*>(start);
    }

    byte_view payload(const packet_header& header) const {
        const std::size_t size = header.size;
        expect(size <= max_payload_, "it is longer than its ring allows");
        return {reinterpret_cast<const std::byte*>(&header + 1), size};
    }

    // In a stream, fetching one line at a time would be most of a message's cost.
    void fetch_ahead() const noexcept { __builtin_prefetch(line(position_ + 3)); }

    void skip(std::size_t payload) noexcept { pass(ring_shape::lines_for(payload)); }

    // True if it has read anything since the last mark.
    bool mark() noexcept { return std::exchange(marked_, position_) != position_; }

    // Gives the skipped lines back. Pairs with ring_writer::reserve().
    void release() noexcept { ring_->head.store(position_, std::memory_order_release); }

private:
    std::uint32_t marked_ = 0;
};

}  // namespace weft::detail

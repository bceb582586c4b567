// Moves an announced message between processes of one host in one copy, which the kernel makes.
//
// The receiver invites the sender. Then it reads portions from one end, and the sender writes them from the
// other. Either can do it all. If the kernel refuses, the message is cleared for the ring like any other.
//
// An endpoint that halts revokes its permit, which fails all reads of its buffers and all later writes, and
// waits for a write that is under way. Only then do its operations end.
#pragma once

#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/messaging/peer.hpp>
#include <weft/detail/transport/network.hpp>

#include <limits>

namespace weft::detail {

// Whether the kernel or the ring is faster depends on the distance between the cores, on the caches and on
// what else both sides do. So now and then a few messages go each way, and the fastest decides.
class copy_choice {
public:
    bool next_by_kernel() noexcept {
        const unsigned turn = messages_++ % messages_per_trial;
        if (turn == 0) least_cost_.fill(std::numeric_limits<double>::infinity());
        if (turn == 2 * samples) by_kernel_ = least_cost_[1] <= least_cost_[0];
        return by_kernel_ != (turn / samples == 1);
    }

    void note_ring(clock::time_point start, std::size_t bytes) noexcept {
        note(least_cost_[0], start, bytes, 1);
    }

    void note_kernel(clock::time_point start, std::size_t bytes, bool shared) noexcept {
        note(least_cost_[1], start, bytes, shared ? 1 : lone_read_handicap);
    }

private:
    static constexpr unsigned samples = 3;  // the first finds the caches as the other way left them
    static constexpr unsigned messages_per_trial = 128;
    // The sender pays later, to take its buffer's lines back. An exchange of 256 KiB between chiplets took
    // 107 µs through the kernel and 61 through the ring, though the read alone looked faster.
    static constexpr double lone_read_handicap = 3;

    static void note(double& least, clock::time_point start, std::size_t bytes, double handicap) noexcept {
        const auto time = static_cast<double>((clock::now() - start).count());
        least = std::min(least, handicap * time / static_cast<double>(bytes));
    }

    unsigned messages_ = 0;
    bool by_kernel_ = true;
    std::array<double, 2> least_cost_{};
};

class kernel_rendezvous {
public:
    // The payload of packet_kind::invite.
    struct invitation {
        std::uint64_t ticket;  // the sender's
        std::uint64_t target;  // the address of the receiver's buffer
        std::uint64_t bytes;
        std::uint64_t portion;
        std::uint64_t first;  // the number of its first portion on the board
    };

    // One side's part in a message.
    struct share {
        transfer* op;
        invitation terms;
        std::span<std::byte> own;
        std::uint64_t theirs;
        copy_choice* choice = nullptr;  // the receiver has one
        clock::time_point start{};
        std::uint64_t taken = 0;
    };

    explicit kernel_rendezvous(int own_rank) noexcept : own_rank_(own_rank) {}

    // Null unless the kernel could copy this message.
    copy_choice* choice_for(peer& from, const receive_op& op, const announcement& offer, std::size_t bytes) {
        if (bytes < smallest || offer.start == 0 || op.group != nullptr || !op.buffer.contiguous())
            return nullptr;
        from.way->expect_stream();
        if (from.way->outgoing() != transport::shared_memory || !route_of(from).may_read()) return nullptr;
        return &choices_[{from.rank, std::bit_width(bytes)}];
    }

    // False, with nothing done, if the ring has no room. The receive may end before this endpoint's next
    // round, so the invitation must not wait for one. A sender that has as much to receive is left no half.
    bool invite(peer& from, receive_op& op, const announcement& offer, std::size_t bytes, copy_choice& choice,
                bool exchanging) {
        std::byte* const slot = from.way->reserve(sizeof(invitation));
        if (slot == nullptr) return false;
        copy_board& board = route_of(from).own_board();
        const std::size_t portion =
            std::min(exchanging ? bytes : divide_up(bytes, 2 * cache_line) * cache_line, largest_portion);
        const invitation terms{offer.ticket, reinterpret_cast<std::uint64_t>(op.buffer.data), bytes, portion,
                               board.issued};
        add(reading_, from, board, {&op, terms, {op.buffer.data, bytes}, offer.start, &choice, clock::now()});
        board.issued += divide_up(bytes, portion);
        board.users += 2;
        std::memcpy(slot, &terms, sizeof terms);
        from.way->commit({.size = sizeof terms, .kind = packet_kind::invite});
        return true;
    }

    void accept(peer& to, send_op& op, const invitation& terms) {
        expect(to.way->incoming() == transport::shared_memory && op.buffer.contiguous() &&
                   terms.bytes <= op.buffer.size && terms.portion > 0,
               "it invites to a copy that cannot be");
        add(writing_, to, route_of(to).their_board(),
            {&op, terms, {op.buffer.data, terms.bytes}, terms.target});
    }

    bool busy() const noexcept { return !reading_.empty() || !writing_.empty(); }

    // A portion for each peer, and its own receives before its sends. Calls ended(peer, share, copied).
    bool advance(auto ended) {
        const bool read = advance(reading_, ended, true);
        return advance(writing_, ended, !read) || read;
    }

    // A sender is woken as the reader of the ring.
    void arm() const noexcept {
        for (const partner& each : reading_) each.other->way->await_room();
    }

    // Once the permit is revoked.
    [[gnu::cold]] void stop() noexcept {
        for (const partner& each : reading_) const std::scoped_lock no_write(each.board->writing);
        reading_.clear();
        writing_.clear();
    }

private:
    struct partner {
        peer* other;
        copy_board* board;
        std::list<share> shares;
    };

    // A call takes 2 µs, in which the ring moves 32 KiB.
    static constexpr std::size_t smallest = 32 << 10;
    // Some 100 µs, for which the endpoint does nothing else.
    static constexpr std::size_t largest_portion = 1 << 20;

    static host_route& route_of(const peer& other) noexcept { return static_cast<host_route&>(*other.way); }

    static void add(std::list<partner>& partners, peer& other, copy_board& board, const share& added) {
        partner* const found = first_of(partners, [&](const partner& each) { return each.other == &other; });
        found != nullptr ? found->shares.push_back(added) : partners.push_back({&other, &board, {added}});
        ++route_of(other).copies().sent;
    }

    bool advance(std::list<partner>& partners, auto ended, bool may_copy) {
        bool advanced = false;
        for (auto each = partners.begin(); each != partners.end();) {
            peer& other = *each->other;
            copy_board& board = *each->board;
            share& oldest = each->shares.front();
            const std::uint64_t end =
                oldest.terms.first + divide_up(oldest.terms.bytes, oldest.terms.portion);
            if (may_copy && board.claimed < end) advanced |= copy_portion(other, board, oldest, end);
            if (board.settled < end) {
                ++each;
                continue;
            }
            const share done = oldest;
            const bool copied = board.refused_from >= end;
            each->shares.pop_front();
            each = each->shares.empty() ? partners.erase(each) : std::next(each);
            --board.users;
            ++route_of(other).copies().received;
            ended(other, done, copied);
            advanced = true;
        }
        return advanced;
    }

    // The lower rank starts at the front, so that each core keeps its half of a buffer that goes to and fro.
    bool copy_portion(peer& other, copy_board& board, share& of, std::uint64_t end) const {
        const bool reads = of.choice != nullptr;
        host_route& way = route_of(other);
        std::unique_lock lock(board.writing, std::defer_lock);
        if (!reads && !(lock.try_lock() && way.may_write())) return false;
        if (!board.claim(end)) return false;
        const std::uint64_t index = own_rank_ < other.rank ? of.taken : end - of.terms.first - 1 - of.taken;
        const std::size_t offset = index * of.terms.portion;
        expect(of.taken++ < end - of.terms.first, "a copy has too many portions");
        const auto own =
            of.own.subspan(offset, std::min<std::size_t>(of.terms.portion, of.own.size() - offset));
        const process_memory& theirs = way.memory();
        if (board.refused_from >= end &&
            !(reads ? theirs.read(of.theirs + offset, own) : theirs.write(of.theirs + offset, own)))
            board.refused_from = of.terms.first;
        if (++board.settled < end) return true;
        if (reads ? other.reader_may_sleep() : other.writer_may_sleep())
            reads ? other.wake_reader() : other.wake_writer();
        return true;
    }

    const int own_rank_;
    std::list<partner> reading_;
    std::list<partner> writing_;
    hash_map<std::pair<int, int>, copy_choice> choices_;  // by sender and order of size
};

}  // namespace weft::detail

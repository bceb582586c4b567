// An endpoint's channels: it chooses each one's route, finds them by rank, and polls their rings.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/transport/local_route.hpp>
#include <weft/detail/transport/network.hpp>

namespace weft::detail {

// The endpoints of one process, by world rank.
struct local_endpoints {
    int first_rank = 0;
    int world_size = 0;
    std::vector<poll_set*> members;

    poll_set* find(int rank) const noexcept {
        const auto index = static_cast<std::size_t>(rank - first_rank);
        return index < members.size() ? members[index] : nullptr;
    }
};

// `Peer` adds the next layer's state to a channel. Memory grows with the peers in use, not with the job.
template <std::derived_from<channel> Peer>
class router : public poll_set {
public:
    router(engine& own, const local_endpoints& process) noexcept : poll_set(own), process_(process) {
        recent_.fill(&nobody_);
    }

    void connect(std::unique_ptr<link> own) { network_.emplace(std::move(own)); }

    // The routes go first, since they hold memory of the link's.
    void disconnect() noexcept {
        for (auto& [rank, each] : peers_)
            if (process_.find(rank) == nullptr) each.way.reset();
        network_.reset();
    }

    // Null in a job of one process.
    detail::network* network() noexcept { return network_ ? &*network_ : nullptr; }

    Peer* cached(int rank) const noexcept {
        Peer* const found = recent_[slot(rank)];
        return found->rank == rank ? found : nullptr;
    }

    Peer& peer(int rank) {
        Peer* const known = cached(rank);
        return known != nullptr ? *known : look_up(rank);
    }

    // Calls deliver(peer, header, payload) for a bounded number of packets from each ring, or until false.
    [[gnu::always_inline]] bool poll_rings(effort how, auto deliver) {
        bool advanced = false;
        for (channel* from : polled()) advanced |= drain(static_cast<Peer&>(*from), how, deliver);
        if (!network_) return advanced;
        for (channel* from : network_->reading) advanced |= drain(static_cast<Peer&>(*from), how, deliver);
        return advanced;
    }

protected:
    ~router() = default;

    // Calls deliver(peer, header, payload) until its ring, if it has one, is empty.
    void drain_all(Peer& from, auto deliver) {
        while (from.in.get() != nullptr && drain(from, effort::thorough, deliver)) {
        }
    }

    // For a channel that has just been given its route.
    virtual void opened(Peer&, bool in_process) noexcept = 0;

private:
    static constexpr unsigned slot_bits = 8;

    // Fibonacci hashing keeps any 128 ranks in a row apart, and spreads those that differ by a power of two.
    static std::size_t slot(int rank) noexcept {
        return static_cast<std::uint32_t>(rank) * 0x9e37'79b9U >> (32 - slot_bits);
    }

    // A round's share for one ring, so that a flood from one peer starves no other. A spin takes few, so that
    // its caller deals with the first messages of a stream while the rest are being written.
    static int packets_per_round(effort how) noexcept { return how == effort::light ? 16 : 64; }

    channel& channel_from(int rank) final { return peer(rank); }

    [[gnu::noinline]] Peer& look_up(int rank) {
        Peer& found = peers_[rank];
        if (!found.way) open(found, rank);
        return *(recent_[slot(rank)] = &found);
    }

    [[gnu::cold]] void open(Peer& added, int rank) {
        poll_set* const local = process_.find(rank);
        if (local != nullptr)
            added.way = make_owned<local_route>(added, owner.world_rank(), *local);
        else if (network_->link->same_host(rank))
            added.way = make_owned<host_route>(added, *network_);
        else
            added.way = make_owned<network_route>(added, *network_);
        added.rank = rank;
        opened(added, local != nullptr);
    }

    [[gnu::always_inline]] bool drain(Peer& from, effort how, auto deliver) {
        const packet_header* const header = from.in.peek();
        if (header != nullptr) drain(from, header, packets_per_round(how), deliver);
        return header != nullptr;
    }

    [[gnu::noinline]] void drain(Peer& from, const packet_header* header, const int most, auto deliver) {
        int budget = most;
        do {
            if (budget < most) from.in.fetch_ahead();
            const byte_view payload = from.in.payload(*header);
            if (!deliver(from, *header, payload)) budget = 1;
            from.in.skip(payload.size());
            if (payload.size() > local_ring_shape.max_payload) from.release();  // keeps a long stream moving
        } while (--budget > 0 && (header = from.in.peek()) != nullptr);
        from.release();
    }

    const local_endpoints& process_;
    std::optional<detail::network> network_;
    std::array<Peer*, 1 << slot_bits> recent_{};
    hash_map<int, Peer> peers_;
    Peer nobody_;
};

}  // namespace weft::detail

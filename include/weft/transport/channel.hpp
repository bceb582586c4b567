// An endpoint's two ordered streams of packets with one peer, and the table that finds them.
#pragma once

#include <weft/progress/station.hpp>
#include <weft/transport/link.hpp>
#include <weft/transport/local/inlets.hpp>
#include <weft/transport/ring.hpp>
#include <weft/transport/ring_filler.hpp>

#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>

namespace weft::detail {

// The state of a channel to another process. Packets go by the link, numbered, until a ring in shared
// memory takes over.
struct remote_state {
    std::uint32_t sent = 0;
    std::uint32_t delivered = 0;
    std::unordered_map<std::uint32_t, byte_vector> early;  // packets that overtook others

    bool ring_offered = false;
    std::unique_ptr<exposed_memory> own_ring;
    std::shared_ptr<remote_memory> their_ring;
    ring_filler filler;
};

struct channel {
    int rank = -1;    // in the world
    ring_writer out;  // each is unset until its ring exists
    ring_reader in;

    // Exactly one of these two is set.
    station* neighbour = nullptr;
    std::unique_ptr<remote_state> remote;

    std::unique_ptr<local_ring> own_ring;
};

// Memory grows with the peers in use, not with the job, and a lookup is usually one comparison.
template <class Peer>
class peer_table {
public:
    peer_table() noexcept { recent_.fill(&nobody_); }

    Peer* cached(int rank) const noexcept {
        Peer* const peer = recent_[slot(rank)];
        return peer->rank == rank ? peer : nullptr;
    }

    // `introduce` sets up a peer at its first use.
    Peer& get(int rank, auto introduce) {
        Peer& peer = all_[rank];
        if (peer.rank != rank) {
            introduce(peer);
            peer.rank = rank;
        }
        return *(recent_[slot(rank)] = &peer);
    }

    void for_each(auto visit) {
        for (auto& [rank, peer] : all_) visit(peer);
    }

private:
    static constexpr std::size_t slots = 128;
    static std::size_t slot(int rank) noexcept { return static_cast<std::size_t>(rank) % slots; }

    std::array<Peer*, slots> recent_{};
    std::unordered_map<int, Peer> all_;
    Peer nobody_;
};

}  // namespace weft::detail

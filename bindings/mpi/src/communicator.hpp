// MPI's communicators, on weft's. An intercommunicator is one weft::comm that holds both groups, one after
// the other.
#pragma once

#include "annotations.hpp"
#include "error_handler.hpp"
#include "group.hpp"
#include "info.hpp"
#include "send_buffer.hpp"
#include "this_thread.hpp"

#include <weft/core.hpp>
#include <weft/graph.hpp>

#include <map>

namespace weft_mpi {

class topology;

// Adjacent ranks of a weft::comm.
struct rank_range {
    int first, size;
    bool operator==(const rank_range&) const = default;
};

// These refuse what is no tag.
inline int send_tag(int tag) {
    if (tag < 0) [[unlikely]]
        refuse(MPI_ERR_TAG, "the tag ", tag, " is negative");
    return tag;
}

inline int receive_tag(int tag) { return tag == MPI_ANY_TAG ? weft::any_tag : send_tag(tag); }

class communicator final : public error_scope {
public:
    using handle_type = MPI_Comm;
    static constexpr handle_traits traits{handle_kind::communicator, "communicator", MPI_ERR_COMM};

    static communicator* predefined(handle_bits bits) {
        return bits == bits_of(MPI_COMM_WORLD) && this_thread.world != nullptr ? this_thread.world
                                                                               : find_predefined(bits);
    }

    // Null unless a message with this peer can go straight to core(), as bytes. It calls nothing, which
    // spares its caller the saving of arguments.
    [[gnu::always_inline]] static communicator* ready_for(MPI_Comm handle, int peer) noexcept {
        communicator* found = this_thread.world;
        if (handle != MPI_COMM_WORLD) [[unlikely]]
            found = static_cast<communicator*>(find_issued(bits_of(handle), traits.kind));
        const bool ready = found != nullptr && static_cast<unsigned>(peer) < found->ready_peers_ &&
                           &found->home_ == this_thread.entered;
        return ready ? found : nullptr;
    }

    // On a comm that outlives it. `constant` is null unless it is predefined.
    communicator(rank_state& home, weft::comm& borrowed, MPI_Comm constant = nullptr);

    // One that still waits for its comm.
    explicit communicator(rank_state& home) noexcept : home_(home) {}

    // With `low_group` ranks, or all, in the first group. Any topology is set before.
    void adopt(weft::comm core, std::optional<int> low_group = {});

    // A new one of this rank, with this one's error handler. Until the program names it, reports say which
    // call has made it.
    std::shared_ptr<communicator> derive() const;
    std::shared_ptr<communicator> derive(weft::comm core, std::optional<int> low_group = {}) const;

    rank_state& home() const noexcept { return home_; }

    // It makes the calling thread an agent, so local calls keep away from it.
    weft::comm& core() const {
        act_for(home_);
        if (core_ == nullptr) [[unlikely]]
            refuse_unfinished();
        return *core_;
    }

    // With a topology, core() is the comm of this.
    weft::graph& neighbours() noexcept { return *graph_; }

    int rank() const noexcept { return rank_; }
    int size() const noexcept { return local_.size; }
    bool is_inter() const noexcept { return local_ != remote_; }

    // Where the groups are in core(). They are the same unless it is an intercommunicator.
    rank_range local() const noexcept { return local_; }
    rank_range remote() const noexcept { return remote_; }

    // For adopt(), to get the same groups.
    std::optional<int> low_group() const noexcept {
        return is_inter() ? std::optional(std::max(local_.first, remote_.first)) : std::nullopt;
    }

    std::shared_ptr<const group> local_group() const;
    std::shared_ptr<const group> remote_group() const;

    // The rank in core() that a send or a receive means.
    int destination(int rank) const {
        return is_peer(rank) ? remote_.first + rank : special_peer(rank, false);
    }
    int source(int rank) const { return is_peer(rank) ? remote_.first + rank : special_peer(rank, true); }

    void require_intra() const;
    void require_inter() const;

    annotations& annotated() noexcept { return annotations_; }
    std::optional<const void*> predefined_attribute(int key) const;
    void renamed();

    info hints;
    send_buffer buffer;
    std::shared_ptr<const weft_mpi::topology> topology;

private:
    static communicator* find_predefined(handle_bits bits);
    [[noreturn, gnu::cold]] static void refuse_unfinished();

    bool is_peer(int rank) const noexcept {
        return static_cast<unsigned>(rank) < static_cast<unsigned>(remote_.size);
    }
    int special_peer(int rank, bool receives) const;
    std::string name_in_reports() const;
    void place(weft::comm& core, std::optional<int> low_group);
    std::shared_ptr<const group> group_at(rank_range ranks, std::shared_ptr<const group>& kept) const;

    rank_state& home_;
    weft::comm* core_ = nullptr;
    rank_range local_{}, remote_{};
    int rank_ = 0;
    unsigned ready_peers_ = 0;  // none until it has its comm, or where weft checks the types of messages
    std::optional<weft::comm> owned_;
    std::optional<weft::graph> graph_;
    annotations annotations_;
    std::string origin_;                                               // "MPI_Comm_dup #2 of MPI_COMM_WORLD"
    mutable std::mutex mutex_;                                         // for what follows
    mutable std::map<std::string_view, int> derived_;                  // how many each call has made
    mutable std::shared_ptr<const group> local_group_, remote_group_;  // made when first asked for
};

}  // namespace weft_mpi

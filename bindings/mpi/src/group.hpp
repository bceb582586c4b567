// An ordered set of ranks.
#pragma once

#include "handles.hpp"
#include "this_thread.hpp"

#include <optional>
#include <vector>

namespace weft_mpi {

class group final : public shared_object {
public:
    using handle_type = MPI_Group;
    static constexpr handle_traits traits{handle_kind::group, "group", MPI_ERR_GROUP};
    static group* predefined(handle_bits bits) noexcept;

    // Of ranks in the world of `home`. With none it is MPI_GROUP_EMPTY.
    static std::shared_ptr<const group> of(const rank_state* home, std::vector<int> members);

    group() noexcept : shared_object(MPI_GROUP_EMPTY) {}
    group(const rank_state* home, std::vector<int> members);

    const rank_state* home() const noexcept { return home_; }
    std::span<const int> members() const noexcept { return members_; }
    int size() const noexcept { return static_cast<int>(members_.size()); }

    // Each is MPI_UNDEFINED for one who is no member.
    int rank() const noexcept;
    int rank_of(int world_rank) const noexcept;

    // The ranks here of the members of `part`, all of which must be here.
    std::vector<int> ranks_of(const group& part) const;

    // MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL.
    int compare(const group& other) const noexcept;

private:
    const rank_state* home_ = nullptr;
    std::vector<int> members_;
    std::vector<int> by_world_rank_;  // its ranks, sorted by that
};

}  // namespace weft_mpi

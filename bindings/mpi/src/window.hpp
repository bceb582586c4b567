// MPI's windows, on weft's windows of bytes.
#pragma once

#include "epochs.hpp"

namespace weft_mpi {

class window final : public error_scope {
public:
    using handle_type = MPI_Win;
    static constexpr handle_traits traits{handle_kind::window, "window", MPI_ERR_WIN};
    static window* predefined(handle_bits /*bits*/) noexcept { return nullptr; }

    // This rank's. Where the library allocates, it has no base yet.
    struct part {
        int flavor;
        void* base;
        MPI_Aint size, unit;
    };

    // Collective.
    window(const communicator& on, part own, const info* given_hints);

    // These make the calling thread an agent.
    byte_window& memory() {
        act_for(ranks->home());
        return memory_;
    }
    weft_mpi::epochs& epochs() {
        act_for(ranks->home());
        return epochs_;
    }

    int checked_rank(int rank) const { return ranks->destination(rank); }
    MPI_Aint unit_of(int rank) const noexcept { return units_.empty() ? own_.unit : units_[rank]; }
    const part& own() const noexcept { return own_; }

    struct place {
        int rank;
        std::size_t offset;
    };

    // In memory(), of `span` bytes that begin `lowest` bytes after a displacement.
    place place_of(int target, MPI_Aint displacement, MPI_Count lowest, std::size_t span) const;

    // For loads and stores; empty where they cannot reach.
    std::span<std::byte> direct(int rank);

    annotations& annotated() noexcept { return annotations_; }
    std::optional<const void*> predefined_attribute(int key) const;
    void renamed() { ranks->core().set_name(annotations_.name()); }

    const std::shared_ptr<communicator> ranks;  // apart from the program's
    info hints;

private:
    byte_window open_memory();

    part own_;
    int small_unit_;                // as its attribute has it
    std::vector<MPI_Aint> units_;   // empty where all are alike
    std::vector<MPI_Aint> starts_;  // of a shared one's parts, which rank 0 holds, and their end
    byte_window memory_;
    weft_mpi::epochs epochs_;
    annotations annotations_;
};

}  // namespace weft_mpi

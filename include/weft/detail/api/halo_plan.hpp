// What a halo exchange is made of: which cells go to which rank, and one request for them all.
#pragma once

#include <weft/composite.hpp>
#include <weft/detail/api/function_ref.hpp>
#include <weft/layout.hpp>

#include <memory>
#include <vector>

namespace weft::detail {

// The messages of a halo exchange. All go at once, and those of corners straight to the diagonal neighbours,
// so none waits for another. They leave what the dimensions would by taking turns, first to last.
class halo_plan {
public:
    using steps = std::vector<int>;  // -1, 0 or 1 in each dimension

    struct message {
        int rank;
        shape cells;
    };

    // rank_at(steps) is the neighbour there, or no_rank.
    halo_plan(shape::sizes extents, std::size_t width, bool corners, function_ref<int(const steps&)> rank_at)
        : cells(1), extents_(std::move(extents)), width_(width) {
        for (const std::size_t each : extents_) {
            if (each / 3 < width)
                raise(errc::invalid_argument, "cartesian: an extent of ", each,
                      " is too small for a halo of ", width);
            cells = patterns::product(cells, each);
        }
        // Both ends of a message list it under the ghosts that it fills, so several between two ranks pair
        // up.
        std::vector<steps> sides{steps(extents_.size())};
        for (std::size_t d = 0; d < extents_.size() && width > 0; ++d) {
            for (std::size_t i = 0, known = corners ? sides.size() : 1; i < known; ++i) {
                for (const int step : {-1, 1}) {
                    sides.push_back(sides[i]);
                    sides.back()[d] = step;
                    add_receive(sides.back(), rank_at);
                    add_sends(sides.back(), rank_at);
                }
            }
        }
    }

    // The receives come first in `pending`. A message that is too short would leave stale ghosts.
    void finish(std::span<request> pending, std::size_t element) const {
        wait_all(pending);
        for (std::size_t i = 0; i < receives.size(); ++i) {
            const std::size_t got = pending[i].wait().bytes;
            const std::size_t wanted = receives[i].cells.size() * element;
            if (got == wanted) continue;
            raise(errc::mismatch, "cartesian: rank ", receives[i].rank, " sends ", got,
                  " bytes for ghosts of ", wanted,
                  ": its halo has other extents, another width or another type");
        }
    }

    std::size_t cells = 0;  // of a field
    std::vector<message> receives;
    std::vector<message> sends;

private:
    static bool has_neighbour(function_ref<int(const steps&)> rank_at, steps way, std::size_t d, int step) {
        way[d] = step;
        return rank_at(way) != no_rank;
    }

    // Ghosts come along the last of their dimensions, and from there along the one before, until an edge.
    void add_receive(const steps& side, function_ref<int(const steps&)> rank_at) {
        const steps here(side.size());
        steps way = here;
        for (std::size_t d = side.size(); d-- > 0 && has_neighbour(rank_at, way, d, side[d]);)
            way[d] = side[d];
        if (way != here) receives.push_back({rank_at(way), box(side, here)});
    }

    // To each rank whose way ends here.
    void add_sends(const steps& side, function_ref<int(const steps&)> rank_at) {
        const steps here(side.size());
        steps back = here;
        for (std::size_t d = side.size(); d-- > 0; back[d] = -side[d]) {
            if (back != here && !has_neighbour(rank_at, here, d, side[d]))
                sends.push_back({rank_at(back), box(side, back)});
            if (!has_neighbour(rank_at, back, d, -side[d])) return;
        }
        sends.push_back({rank_at(back), box(side, back)});
    }

    // The ghosts on one side; but in each dimension with a step `towards` a neighbour, the cells next to it.
    shape box(const steps& side, const steps& towards) const {
        shape::sizes origin(side.size(), width_);
        shape::sizes lengths(side.size(), width_);
        for (std::size_t d = 0; d < side.size(); ++d) {
            if (side[d] == 0) lengths[d] = extents_[d] - 2 * width_;
            if (side[d] != 0 && towards[d] == 0) origin[d] = side[d] < 0 ? 0 : extents_[d] - width_;
            if (towards[d] > 0) origin[d] = extents_[d] - 2 * width_;
        }
        return shape::subarray(extents_, origin, lengths);
    }

    shape::sizes extents_;
    std::size_t width_ = 0;
};

// Ends when all its requests have, with the first error among them.
class halo_requests final : public composite {
public:
    halo_requests(std::shared_ptr<const halo_plan> plan, std::size_t element) noexcept
        : plan_(std::move(plan)), element_(element) {}

    void advance(std::vector<request*>& awaited) override {
        while (ended_ < requests.size() && requests[ended_].done()) ++ended_;
        if (ended_ < requests.size()) awaited.push_back(&requests[ended_]);
    }

    status result() override { return plan_->finish(requests, element_), status{}; }

    std::vector<request> requests;

private:
    std::shared_ptr<const halo_plan> plan_;
    std::size_t element_;
    std::size_t ended_ = 0;
};

}  // namespace weft::detail

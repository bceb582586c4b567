// Process grids: coordinates, shifts, sub-grids and halo exchange.
#pragma once

#include <weft/core.hpp>
#include <weft/detail/api/halo_plan.hpp>
#include <weft/layout.hpp>

#include <algorithm>
#include <functional>
#include <memory>
#include <numeric>
#include <vector>

namespace weft {

namespace detail {

// Of the ways to write `product` as factors[i] for each i from `index` on, with each factor accepted by
// `allowed(i, factors)`, leaves the one of least `cost` in `best`.
inline void best_factors(int product, std::size_t index, std::vector<int>& factors, std::vector<int>& best,
                         function_ref<bool(std::size_t)> allowed,
                         function_ref<long(const std::vector<int>&)> cost) {
    if (index == factors.size()) {
        if (product == 1 && (best.empty() || cost(factors) < cost(best))) best = factors;
        return;
    }
    for (int low = 1; low <= product / low; ++low) {
        if (product % low != 0) continue;
        for (const int factor : {low, product / low}) {
            factors[index] = factor;
            if (allowed(index)) best_factors(product / factor, index + 1, factors, best, allowed, cost);
            if (low == product / low) break;
        }
    }
}

}  // namespace detail

// Fills the zeros of `dims` so that the product is `ranks`: as nearly equal as can be, the largest first.
inline std::vector<int> balanced_dims(int ranks, std::vector<int> dims) {
    int left = ranks;
    for (const int given : dims) {
        if (given < 0 || (given > 0 && left % given != 0)) left = 0;
        if (given > 0) left /= given;
    }
    std::vector<int> factors(static_cast<std::size_t>(std::ranges::count(dims, 0)));
    if (left < 1 || (factors.empty() && left != 1)) {
        detail::raise(errc::invalid_argument, "cartesian: no grid with these dimensions has ", ranks,
                      " ranks");
    }
    std::vector<int> best;
    detail::best_factors(
        left, 0, factors, best, [&](std::size_t i) { return i == 0 || factors[i] <= factors[i - 1]; },
        [](const std::vector<int>& each) { return std::reduce(each.begin(), each.end(), 0L); });
    for (auto next = best.begin(); int& each : dims)
        if (each == 0) each = *next++;
    return dims;
}

template <class R, class T>
concept field_of = layout_range<R> &&
    detail::demand(std::same_as<detail::element_of<R>, T>,
                   "a field needs its halo's element type, and cannot be const");

enum class grid_order {
    compact,    // the ranks of a process form a block with as few faces to other processes as can be
    row_major,  // as in MPI
};

// A communicator whose ranks have places on a grid. They keep their numbers; what is chosen is their places.
template <profile Profile>
class basic_cartesian {
public:
    using point = std::vector<int>;

    struct neighbours {
        int source;
        int destination;
    };

    // Collective. Zeros in `dims` are filled by balanced_dims. With no `periodic`, no dimension is.
    basic_cartesian(basic_comm<Profile>& parent, point dims, std::vector<bool> periodic = {},
                    grid_order order = grid_order::compact)
        : dims_(balanced_dims(parent.size(), std::move(dims))),
          periodic_(checked_flags("periodic", std::move(periodic))),
          block_(best_block(order == grid_order::compact ? run_length(parent) : 1)),
          comm_(parent.dup()),
          halos_(std::make_shared<basic_comm<Profile>>(parent.dup())) {
        require_agreement();
        halos_->set_name("the halos of a grid");
    }

    basic_comm<Profile>& comm() noexcept { return comm_; }
    const point& dims() const noexcept { return dims_; }
    point coordinates() const { return coordinates(comm_.rank()); }

    point coordinates(int rank) const {
        comm_.world_rank(rank);  // refuses one that is not there
        point place(dims_.size());
        int block = rank / block_size();
        int within = rank % block_size();
        for (std::size_t d = dims_.size(); d-- > 0; within /= block_[d], block /= dims_[d] / block_[d])
            place[d] = block % (dims_[d] / block_[d]) * block_[d] + within % block_[d];
        return place;
    }

    // Periodic dimensions wrap around. Beyond the edge of another, it is no_rank.
    int rank_at(const point& place) const {
        if (place.size() != dims_.size()) refuse(place.size(), " coordinates");
        int block = 0;
        int within = 0;
        for (std::size_t d = 0; d < dims_.size(); ++d) {
            const int at = static_cast<int>((place[d] % dims_[d] + long{dims_[d]}) % dims_[d]);
            if (at != place[d] && !periodic_[d]) return no_rank;
            block = block * (dims_[d] / block_[d]) + at / block_[d];
            within = within * block_[d] + at % block_[d];
        }
        return block * block_size() + within;
    }

    // Whom this rank hears from and sends to, when all send `steps` places along a dimension.
    neighbours shift(int dimension, int steps = 1) const {
        const auto d = static_cast<std::size_t>(dimension);
        if (d >= dims_.size()) refuse("dimension ", dimension);
        const int reach = periodic_[d] ? steps % dims_[d] : std::clamp(steps, -dims_[d], dims_[d]);
        point from = coordinates();
        point to = from;
        from[d] -= reach;
        to[d] += reach;
        return {rank_at(from), rank_at(to)};
    }

    // Collective. The grid of the kept dimensions through this rank, with ranks in row-major order.
    basic_cartesian sub(std::vector<bool> keep) {
        keep = checked_flags("keep", std::move(keep));
        const point own = coordinates();
        point dims;
        std::vector<bool> periodic;
        int color = 0;
        int key = 0;
        for (std::size_t d = 0; d < dims_.size(); ++d) {
            int& number = keep[d] ? key : color;
            number = number * dims_[d] + own[d];
            if (keep[d]) dims.push_back(dims_[d]), periodic.push_back(periodic_[d]);
        }
        basic_comm<Profile> part = comm_.split(color, key);
        return {part, dims, periodic, grid_order::row_major};
    }

    // A halo exchange that is set up once and done many times. It refers to the field that it was made
    // for, and may outlive its grid. Neighbours begin the exchanges of one grid in the same order, by any of
    // these calls.
    template <class T>
    class halo {
    public:
        halo() = default;

        // Collective among neighbours. A face beyond a non-periodic edge is left alone.
        void exchange() { exchange(field_); }

        // On any other field of the same extents, as after a swap.
        template <field_of<T> R>
        void exchange(R&& field) {
            std::vector<request> pending = std::move(spare_);
            post(field, pending);
            plan_->finish(pending, sizeof(T));
            (spare_ = std::move(pending)).clear();
        }

        // Until the request is done, the ghosts must not be touched, nor the cells next to them written.
        request start() { return start(field_); }

        template <field_of<T> R>
        request start(R&& field) {
            const auto all = std::make_shared<detail::halo_requests>(plan_, sizeof(T));
            post(field, all->requests);
            return comm_->compose("halo exchange", all);
        }

    private:
        friend basic_cartesian;

        halo(std::shared_ptr<basic_comm<Profile>> comm, detail::halo_plan plan, std::span<T> field)
            : comm_(std::move(comm)),
              plan_(std::make_shared<detail::halo_plan>(std::move(plan))),
              field_(field) {
            require_cells(field);
        }

        void require_cells(std::span<T> field) const {
            if (comm_ == nullptr)
                detail::raise(errc::invalid_argument, "cartesian: this halo is empty, or was moved from");
            if (field.size() < plan_->cells) {
                detail::raise(errc::invalid_argument, "cartesian: the halo's extents need ", plan_->cells,
                              " elements, and the field has ", field.size());
            }
        }

        void post(auto& range, std::vector<request>& pending) {
            const std::span<T> field(std::ranges::data(range), std::ranges::size(range));
            require_cells(field);
            pending.reserve(plan_->receives.size() + plan_->sends.size());
            for (const auto& [rank, cells] : plan_->receives)
                pending.push_back(comm_->irecv(lay_out(field, cells), rank));
            for (const auto& [rank, cells] : plan_->sends)
                pending.push_back(comm_->isend(lay_out(field, cells), rank));
        }

        std::shared_ptr<basic_comm<Profile>> comm_;
        std::shared_ptr<const detail::halo_plan> plan_;  // shared with pending exchanges
        std::span<T> field_;
        std::vector<request> spare_;  // for its memory
    };

    // `field` is row-major, and its `extents` include `width` ghost cells on each side. With `corners`, the
    // cells of diagonal neighbours arrive too.
    template <layout_range R>
    halo<detail::element_of<R>> make_halo(R&& field, const shape::sizes& extents, std::size_t width = 1,
                                          bool corners = false) requires writable<R> {
        if (extents.size() != dims_.size()) refuse(extents.size(), " extents");
        const auto neighbour = [this, own = coordinates()](point place) {
            for (std::size_t d = 0; d < own.size(); ++d) place[d] += own[d];
            return rank_at(place);
        };
        return {halos_,
                {extents, width, corners, neighbour},
                {std::ranges::data(field), std::ranges::size(field)}};
    }

    template <layout_range R>
    void exchange_halos(R&& field, const shape::sizes& extents, std::size_t width = 1,
                        bool corners = false) requires writable<R> {
        make_halo(field, extents, width, corners).exchange();
    }

private:
    // Ranks with different grids would take wrong neighbours without a word.
    void require_agreement() {
        std::string own;
        for (std::size_t d = 0; d < dims_.size(); ++d)
            own += detail::text(dims_[d], periodic_[d] ? "p" : "-", block_[d], " ");
        const std::size_t digest = std::hash<std::string>{}(own);
        std::array extremes{digest, ~digest};
        halos_->allreduce(extremes, extremes, max);
        if (extremes[0] != ~extremes[1])
            detail::raise(errc::mismatch,
                          "cartesian: the ranks give different dimensions, periods or orders");
    }

    [[noreturn]] void refuse(auto... what) const {
        detail::raise(errc::invalid_argument, "cartesian: ", what..., " on a grid of ", dims_.size(),
                      " dimensions");
    }

    std::vector<bool> checked_flags(const char* name, std::vector<bool> flags) const {
        if (!flags.empty() && flags.size() != dims_.size()) refuse(flags.size(), " flags in `", name, "`");
        flags.resize(dims_.size());
        return flags;
    }

    // The largest n for which each n ranks in a row, from rank 0 on, are in one process.
    static int run_length(const basic_comm<Profile>& of) {
        const auto process = [&](int rank) {
            return of.core().template call<&detail::comm_calls::process_of>("cartesian", rank);
        };
        int length = of.size();
        for (int rank = 1; rank < of.size(); ++rank)
            if (process(rank) != process(rank - 1)) length = std::gcd(length, rank);
        return length;
    }

    point best_block(int ranks) const {
        const auto cut_faces = [&](const point& block) {
            long faces = 0;
            for (std::size_t d = 0; d < block.size(); ++d) {
                const int cuts = dims_[d] / block[d] - (periodic_[d] && block[d] < dims_[d] ? 0 : 1);
                faces +=
                    long{cuts} * (std::reduce(dims_.begin(), dims_.end(), 1, std::multiplies{}) / dims_[d]);
            }
            return faces;
        };
        point block(dims_.size());
        point best;
        detail::best_factors(
            ranks, 0, block, best, [&](std::size_t d) { return dims_[d] % block[d] == 0; }, cut_faces);
        return best;
    }

    int block_size() const noexcept {
        return std::reduce(block_.begin(), block_.end(), 1, std::multiplies{});
    }

    point dims_;
    std::vector<bool> periodic_;
    point block_;  // ranks fill one block in row-major order, then the next
    basic_comm<Profile> comm_;
    std::shared_ptr<basic_comm<Profile>> halos_;  // shared with them, so the grid may move
};

}  // namespace weft

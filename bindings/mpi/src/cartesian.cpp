// Cartesian topologies.
#include "topology.hpp"

namespace weft_mpi {
namespace {

// In row-major order.
class grid final : public topology {
public:
    static constexpr int constant = MPI_CART;
    static constexpr const char* noun = "Cartesian grid";

    struct dimension {
        int extent;
        bool periodic;
        int stride = 1;

        int coordinate(int rank) const noexcept { return rank / stride % extent; }

        // None beyond an edge.
        std::optional<int> wrapped(MPI_Count coordinate) const noexcept {
            if (!periodic && (coordinate < 0 || coordinate >= extent)) return {};
            return static_cast<int>((coordinate % extent + extent) % extent);
        }

        int neighbour(int rank, MPI_Count distance) const noexcept {
            const std::optional there = wrapped(coordinate(rank) + distance);
            return there ? rank + (*there - coordinate(rank)) * stride : MPI_PROC_NULL;
        }
    };

    grid(std::vector<dimension> all, int rank) : topology(constant), dimensions(std::move(all)) {
        for (std::size_t index = dimensions.size(); index-- > 1;)
            dimensions[index - 1].stride = dimensions[index].stride * dimensions[index].extent;
        for (const dimension& each : dimensions)
            sources.insert(sources.end(), {each.neighbour(rank, -1), each.neighbour(rank, 1)});
        destinations = sources;
    }

    // Answers a query with one number for each dimension.
    void tell_each(auto value, int* place, int room, const char* name) const {
        if (room < std::ssize(dimensions))
            refuse(MPI_ERR_ARG, "the grid has ", dimensions.size(), " dimensions, and there is room for ",
                   room);
        std::ranges::transform(dimensions, array_of(place, std::ssize(dimensions), name).begin(), value);
    }

    std::vector<dimension> dimensions;
};

template <class T>
std::span<T> extents_of(T* first, int dimensions) {
    if (dimensions < 0) refuse(MPI_ERR_DIMS, "the number of dimensions is negative: ", dimensions);
    const std::span all = array_of(first, dimensions, "extents");
    for (const int extent : all)
        if (extent < 0) refuse(MPI_ERR_DIMS, "the extent ", extent, " is negative");
    return all;
}

bool has_place(const communicator& old, int dimensions, const int* extents) {
    old.require_intra();
    MPI_Count places = 1;
    for (const int extent : extents_of(extents, dimensions))
        places = std::min<MPI_Count>(places * extent, old.size() + 1);
    if (places == 0) refuse(MPI_ERR_DIMS, "an extent is 0: MPI_Dims_create fills those in");
    if (places > old.size()) refuse(MPI_ERR_DIMS, "the grid has more places than the ", old.size(), " ranks");
    return old.rank() < places;
}

void map(const communicator& old, int dimensions, const int* extents, const int* /*periodic*/, int& rank) {
    rank = has_place(old, dimensions, extents) ? old.rank() : MPI_UNDEFINED;
}

void create(const communicator& old, int dimensions, const int* extents, const int* periodic, int /*reorder*/,
            MPI_Comm& made) {
    const bool member = has_place(old, dimensions, extents);
    std::vector<grid::dimension> all;
    for (const int wraps : array_of(periodic, dimensions, "periods"))
        all.push_back({extents[all.size()], wraps != 0});
    std::optional core = old.core().subset(member);
    made = core ? publish_arranged(old, std::move(*core), std::make_shared<grid>(std::move(all), old.rank()))
                : MPI_COMM_NULL;
}

void subgrid(const communicator& old, const int* keeps, MPI_Comm& made) {
    const auto& all = topology_of<grid>(old).dimensions;
    const std::span flags = array_of(keeps, std::ssize(all), "flags");
    std::vector<grid::dimension> kept;
    int corner = 0;
    for (std::size_t index = 0; index < all.size(); ++index) {
        if (flags[index] != 0)
            kept.push_back({all[index].extent, all[index].periodic});
        else
            corner += all[index].coordinate(old.rank()) * all[index].stride;
    }
    weft::comm core = old.core().split(corner);
    auto part = std::make_shared<grid>(std::move(kept), core.rank());
    made = publish_arranged(old, std::move(core), std::move(part));
}

void count_dimensions(const communicator& of, int& found) {
    found = static_cast<int>(topology_of<grid>(of).dimensions.size());
}

void coordinates(const communicator& in, int rank, int room, int* found) {
    const auto& whole = topology_of<grid>(in);
    if (rank < 0 || rank >= in.size())
        refuse(MPI_ERR_RANK, "rank ", rank, " is not among the ", in.size(), " of the grid");
    whole.tell_each([&](const grid::dimension& each) { return each.coordinate(rank); }, found, room,
                    "coordinates");
}

void describe(const communicator& asked, int room, int* extents, int* periodic, int* own) {
    topology_of<grid>(asked).tell_each(&grid::dimension::extent, extents, room, "extents");
    topology_of<grid>(asked).tell_each(&grid::dimension::periodic, periodic, room, "periods");
    coordinates(asked, asked.rank(), room, own);
}

void rank_at(const communicator& in, const int* place, int& found) {
    const auto& all = topology_of<grid>(in).dimensions;
    int rank = 0;
    for (auto each = all.begin(); const int coordinate : array_of(place, std::ssize(all), "coordinates")) {
        const std::optional inside = each->wrapped(coordinate);
        if (!inside)
            refuse(MPI_ERR_ARG, "the coordinate ", coordinate, " is outside the extent of ", each->extent);
        rank += *inside * each++->stride;
    }
    found = rank;
}

void shift(const communicator& in, int dimension, MPI_Count distance, int& source, int& destination) {
    const auto& all = topology_of<grid>(in).dimensions;
    if (dimension < 0 || dimension >= std::ssize(all))
        refuse(MPI_ERR_DIMS, "dimension ", dimension, " is not among the ", all.size(), " of the grid");
    source = all[dimension].neighbour(in.rank(), -distance);
    destination = all[dimension].neighbour(in.rank(), distance);
}

// A number as so many descending factors, the first and the last as close as can be. Among equals, the
// smallest factors are as large as can be. weft::balanced_dims has the least sum instead, which is not always
// what the standard asks for.
class closest_factors {
public:
    closest_factors(int product, std::size_t count) : trial_(count) {
        for (int low = 1; low <= product / low; ++low) {
            if (product % low != 0) continue;
            divisors_.push_back(low);
            if (low != product / low) divisors_.push_back(product / low);
        }
        std::ranges::sort(divisors_);
        search(0, product);
    }

    std::vector<int> best;

private:
    // Or else some number above INT_MAX.
    static MPI_Count power(int base, std::size_t exponent) noexcept {
        MPI_Count result = 1;
        for (; exponent != 0 && base > 1 && result <= INT_MAX; --exponent) result *= base;
        return result;
    }

    // What the last factor must reach for the trial to be as close as the best.
    int needed() const noexcept { return best.empty() ? 1 : best.back() + (trial_.front() - best.front()); }

    void search(std::size_t index, int left) {
        const std::size_t open = trial_.size() - index;
        if (open == 1 || left == 1) {
            std::fill_n(&trial_[index], open, left);
            const bool larger =
                std::lexicographical_compare(best.rbegin(), best.rend(), trial_.rbegin(), trial_.rend());
            if (left > needed() || (left == needed() && larger)) best = trial_;
            return;
        }
        for (const int factor : divisors_) {
            if (factor > left || (index != 0 && factor > trial_[index - 1])) return;
            if (left % factor != 0 || power(factor, open) < left) continue;
            trial_[index] = factor;
            if (power(needed(), open - 1) > left / factor) return;
            search(index + 1, left / factor);
        }
    }

    std::vector<int> divisors_, trial_;
};

void balance(int ranks, int dimensions, int* extents) {
    const std::span all = extents_of(extents, dimensions);
    int left = ranks;
    for (const int given : all)
        if (given != 0) left = left % given == 0 ? left / given : 0;
    const auto open = static_cast<std::size_t>(std::ranges::count(all, 0));
    if (left < 1 || (open == 0 && left != 1))
        refuse(MPI_ERR_DIMS, "no grid with these extents has ", ranks, " ranks");
    if (open == 0) return;
    const closest_factors found(left, open);
    for (auto next = found.best.begin(); int& extent : all)
        if (extent == 0) extent = *next++;
}

}  // namespace

WEFT_MPI_ENTRY(Dims_create, 3, balance);
WEFT_MPI_ENTRY(Cart_create, 6, create);
WEFT_MPI_ENTRY(Cart_sub, 3, subgrid);
WEFT_MPI_ENTRY(Cart_map, 5, map);
WEFT_MPI_ENTRY(Cartdim_get, 2, count_dimensions);
WEFT_MPI_ENTRY(Cart_get, 5, describe);
WEFT_MPI_ENTRY(Cart_rank, 3, rank_at);
WEFT_MPI_ENTRY(Cart_coords, 4, coordinates);
WEFT_MPI_ENTRY(Cart_shift, 5, shift);

}  // namespace weft_mpi

// Groups.
#include "group.hpp"

#include "rank_state.hpp"

#include <numeric>

namespace weft_mpi {

group* group::predefined(handle_bits bits) noexcept {
    static group& empty = *new group;  // NOLINT(bugprone-unhandled-exception-at-new)
    return bits == empty.bits() ? &empty : nullptr;
}

std::shared_ptr<const group> group::of(const rank_state* home, std::vector<int> members) {
    if (members.empty()) return share(require<group>(MPI_GROUP_EMPTY));
    return std::make_shared<group>(home, std::move(members));
}

group::group(const rank_state* home, std::vector<int> members)
    : home_(home), members_(std::move(members)), by_world_rank_(members_.size()) {
    std::iota(by_world_rank_.begin(), by_world_rank_.end(), 0);
    std::ranges::sort(by_world_rank_, {}, [&](int rank) { return members_[rank]; });
}

int group::rank() const noexcept { return home_ != nullptr ? rank_of(home_->world_rank) : MPI_UNDEFINED; }

int group::rank_of(int world_rank) const noexcept {
    const auto found =
        std::ranges::lower_bound(by_world_rank_, world_rank, {}, [&](int rank) { return members_[rank]; });
    return found != by_world_rank_.end() && members_[*found] == world_rank ? *found : MPI_UNDEFINED;
}

namespace {

// Each MPIX_Comm_create_endpoints makes a world of its own.
const rank_state* common_home(const group& first, const group& second) {
    if (first.home() == nullptr) return second.home();
    if (second.home() != nullptr && second.home() != first.home())
        refuse(MPI_ERR_GROUP, "the groups belong to different endpoints");
    return first.home();
}

}  // namespace

std::vector<int> group::ranks_of(const group& part) const {
    common_home(*this, part);
    std::vector<int> ranks;
    for (const int member : part.members_) {
        ranks.push_back(rank_of(member));
        if (ranks.back() == MPI_UNDEFINED)
            refuse(MPI_ERR_GROUP, "the group holds world rank ", member, ", which does not belong here");
    }
    return ranks;
}

int group::compare(const group& other) const noexcept {
    if (home_ != other.home_ || size() != other.size()) return MPI_UNEQUAL;
    if (members_ == other.members_) return MPI_IDENT;
    return std::ranges::all_of(members_, [&](int each) { return other.rank_of(each) != MPI_UNDEFINED; })
               ? MPI_SIMILAR
               : MPI_UNEQUAL;
}

namespace {

int member_at(const group& among, MPI_Count rank) {
    if (rank < 0 || rank >= among.size())
        refuse(MPI_ERR_RANK, "rank ", rank, " is not among the ", among.size(), " of the group");
    return among.members()[static_cast<std::size_t>(rank)];
}

void size(const group& of, int& found) { found = of.size(); }
void rank(const group& in, int& found) { found = in.rank(); }
void compare(const group& first, const group& second, int& result) { result = first.compare(second); }

void translate(const group& from, int count, const int* ranks, const group& to, int* translated) {
    auto place = array_of(translated, count, "translated ranks").begin();
    for (const int each : array_of(ranks, count, "ranks")) {
        const int found = each == MPI_PROC_NULL ? each : to.rank_of(member_at(from, each));
        *place++ = each == MPI_PROC_NULL || from.home() == to.home() ? found : MPI_UNDEFINED;
    }
}

// Those of `first` that are in `second`, or that are not.
std::vector<int> filtered(const group& first, const group& second, bool in_second) {
    std::vector<int> kept;
    for (const int each : first.members())
        if ((second.rank_of(each) != MPI_UNDEFINED) == in_second) kept.push_back(each);
    return kept;
}

template <bool InSecond>
void filter(const group& first, const group& second, MPI_Group& made) {
    made = publish(group::of(common_home(first, second), filtered(first, second, InSecond)));
}

void unite(const group& first, const group& second, MPI_Group& made) {
    std::vector members = filtered(second, first, false);
    members.insert(members.begin(), first.members().begin(), first.members().end());
    made = publish(group::of(common_home(first, second), std::move(members)));
}

// Ranks of a group, each named once.
class selection {
public:
    explicit selection(const group& among) : among_(among), named_(among.members().size()) {}

    void add(MPI_Count rank) {
        members_.push_back(member_at(among_, rank));
        if (named_[rank]) refuse(MPI_ERR_RANK, "rank ", rank, " is named twice");
        named_[rank] = true;
    }

    MPI_Group publish_group(bool included) {
        const auto named = group::of(among_.home(), std::move(members_));
        return publish(included ? named : group::of(among_.home(), filtered(among_, *named, false)));
    }

private:
    const group& among_;
    std::vector<bool> named_;
    std::vector<int> members_;
};

template <bool Included>
void select_ranks(const group& among, int count, const int* ranks, MPI_Group& made) {
    selection chosen(among);
    for (const int each : array_of(ranks, count, "ranks")) chosen.add(each);
    made = chosen.publish_group(Included);
}

template <bool Included>
void select_ranges(const group& among, int count, int (*ranges)[3], MPI_Group& made) {
    selection chosen(among);
    for (const auto& [first, last, stride] : array_of(ranges, count, "ranges")) {
        if (stride == 0 || (stride > 0 ? last < first : last > first))
            refuse(MPI_ERR_ARG, "steps of ", stride, " do not lead from ", first, " to ", last);
        for (MPI_Count each = first; stride > 0 ? each <= last : each >= last; each += stride)
            chosen.add(each);
    }
    made = chosen.publish_group(Included);
}

}  // namespace

WEFT_MPI_ENTRY(Group_size, 2, size);
WEFT_MPI_ENTRY(Group_rank, 2, rank);
WEFT_MPI_ENTRY(Group_compare, 3, compare);
WEFT_MPI_ENTRY(Group_translate_ranks, 5, translate);
WEFT_MPI_ENTRY(Group_union, 3, unite);
WEFT_MPI_ENTRY(Group_intersection, 3, filter<true>);
WEFT_MPI_ENTRY(Group_difference, 3, filter<false>);
WEFT_MPI_ENTRY(Group_incl, 4, select_ranks<true>);
WEFT_MPI_ENTRY(Group_excl, 4, select_ranks<false>);
WEFT_MPI_ENTRY(Group_range_incl, 4, select_ranges<true>);
WEFT_MPI_ENTRY(Group_range_excl, 4, select_ranges<false>);
WEFT_MPI_ENTRY(Group_free, 1, free_handle<group>);

}  // namespace weft_mpi

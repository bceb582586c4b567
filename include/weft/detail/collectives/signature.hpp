// What the ranks of a collective call must agree on, and how it is put into words.
#pragma once

#include <weft/detail/collectives/call.hpp>
#include <weft/detail/messaging/element_types.hpp>

namespace weft::detail {

// Once two calls fit, no size that follows from them can overrun a buffer. Calls are nearly always equal;
// conflict() is for those that are not.
class signature {
public:
    // No schedule cuts a reduction of this many bytes, so its ranks may see other elements in them.
    static constexpr std::size_t largest_uncut = 256;

    // Equal to no call's.
    signature() = default;

    [[gnu::always_inline]] signature(collective kind, const call& what) noexcept
        : agreed_(what.agreed),
          element_(static_cast<std::uint32_t>(what.element)),
          root_(what.root ^ what.cuts),
          traits_(static_cast<std::uint32_t>(kind) | std::min(what.digest, no_number) << digest_shift |
                  std::uint32_t{what.op.traits()} << op_shift | (what.op ? reduces : 0) |
                  (what.op && what.in.size() > largest_uncut ? cut : 0) |
                  (is_listed(kind) && kind != unplanned::exchange && what.in.empty() && what.out.empty()
                       ? idle
                       : 0)) {}

    // Field by field. Copied whole, one that has just been made is read back before its stores have retired.
    [[gnu::always_inline]] void write_to(signature& to) const noexcept {
        to.agreed_ = agreed_;
        to.element_ = element_;
        to.root_ = root_;
        to.traits_ = traits_;
    }

    bool operator==(const signature&) const = default;

    // Only what cannot be right conflicts: nothing is known of a user's operation without a number, or of
    // what a struct holds.
    friend bool conflict(const signature& a, const signature& b) noexcept {
        if (a.kind() != b.kind() || a.root_ != b.root_ || a.agreed_ != b.agreed_ ||
            a.op().reproducible != b.op().reproducible)
            return true;
        if (a.is_empty() || b.is_empty()) return false;
        const standard_op op = a.op().standard;
        const bool both_standard = op != standard_op::none && b.op().standard != standard_op::none;
        if (both_standard && op != b.op().standard) return true;
        if (!a.has_numbers() || !b.has_numbers())
            return a.element_ != b.element_ && ((a.traits_ | b.traits_) & cut) != 0;
        const auto only_one_is = [&](std::uint32_t digest) {
            return (a.digest() == digest) != (b.digest() == digest);
        };
        const bool orders = both_standard && (op == standard_op::min || op == standard_op::max);
        return a.element_ != b.element_ || only_one_is(datatype::floating_point) ||
               (orders && only_one_is(datatype::signed_integer));
    }

    // "allreduce of 4 doubles with plus", "broadcast of 10 bytes from root 2".
    [[gnu::cold]] std::string words() const {
        using enum collective;
        const auto among = [&](auto... kinds) { return ((kind() == kinds) || ...); };
        if (among(barrier)) return name_of(kind());
        const bool uneven = among(unplanned::uneven_reduce_scatter);
        const bool counted = !is_listed(kind()) || uneven || among(allgatherv);
        return join({name_of(kind()), " of ",
                     counted ? join({count(), " ", elements(count() != 1)}) : elements(true),
                     among(gather, scatter, reduce_scatter)             ? " for each rank"
                     : uneven || among(allgather, allgatherv, alltoall) ? " in all"
                                                                        : "",
                     (traits_ & reduces) == 0 ? ""
                     : op().reproducible      ? " with reproducible "
                                              : " with ",
                     (traits_ & reduces) == 0 ? "" : name_of(op().standard),
                     among(broadcast, scatter, scatterv) ? join({" from root ", root_})
                     : among(reduce, gather, gatherv)    ? join({" to root ", root_})
                                                         : ""});
    }

private:
    // `traits_` has a byte each for the kind, the digest, the operation and these flags.
    static constexpr int digest_shift = 8;
    static constexpr int op_shift = 16;
    static constexpr std::uint32_t reduces = 1 << 24;
    static constexpr std::uint32_t cut = 2 << 24;   // its schedule may depend on the size of an element
    static constexpr std::uint32_t idle = 4 << 24;  // its counts are all zero
    static constexpr std::uint32_t no_number = datatype::boolean + 1;

    static constexpr bool is_listed(collective kind) noexcept { return kind >= collective::gatherv; }

    collective kind() const noexcept { return static_cast<collective>(traits_ & 0xff); }
    std::uint32_t digest() const noexcept { return traits_ >> digest_shift & 0xff; }
    op_traits op() const noexcept { return op_traits(static_cast<std::uint8_t>(traits_ >> op_shift)); }
    std::size_t count() const noexcept { return agreed_ / element_; }

    bool is_empty() const noexcept { return is_listed(kind()) ? (traits_ & idle) != 0 : agreed_ == 0; }

    // Bytes stand for any type, unless they are added or compared.
    bool has_numbers() const noexcept {
        if (digest() != datatype::bytes) return digest() != no_number;
        return element_ == 1 && op().standard != standard_op::none && op().standard < standard_op::bit_and;
    }

    [[gnu::cold]] std::string elements(bool several) const {
        return element_words(element_, digest()) + (several ? "s" : "");
    }

    std::uint64_t agreed_ = 0;
    std::uint32_t element_ = 0;
    std::int32_t root_ = 0;
    std::uint32_t traits_ = 0;
};

// The text of a mismatch.
[[gnu::cold]] inline std::string disagreement(int rank, const signature& call, int other,
                                              const signature& other_call) {
    if (other < rank) return disagreement(other, other_call, rank, call);
    return join({"rank ", rank, " calls ", call.words(), ", and rank ", other, " calls ", other_call.words(),
                 call.words() == other_call.words() ? " with other counts" : ""});
}

// Two ranks that agree on a call, but not on the size of a block that goes from one to the other.
struct size_dispute {
    int sender = 0;
    std::size_t sent = 0;
    int receiver = 0;
    std::size_t expected = 0;

    [[gnu::cold]] std::string words(const signature& call) const {
        return join({"in ", call.words(), ", rank ", sender, " sends ", sent, " bytes where rank ", receiver,
                     " expects ", expected});
    }
};

}  // namespace weft::detail

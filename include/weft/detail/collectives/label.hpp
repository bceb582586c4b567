// How a collective's messages say which call they are part of.
//
// Data goes behind a label in one message. Large data, which is not worth copying for that, goes in a message
// of its own after one with the label and its size. The tag is the call's number, so calls may overlap and
// none can get another's data.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/collectives/signature.hpp>
#include <weft/detail/messaging/inbox.hpp>

namespace weft::detail {

// The `check` of the messages of create(), by which one that is left over is known.
inline constexpr std::uint8_t create_check = 8;

struct label {
    // Copying this much twice takes about as long as a second message through shared memory.
    static constexpr std::size_t most_data = 8 << 10;

    // The `check` of a message's header.
    enum form : std::uint8_t { absent, before_data, before_size };
    // Added to a form while its sender has an earlier call to finish.
    static constexpr std::uint8_t overtakes = 4;

    static constexpr int tag_of(std::uint32_t sequence) noexcept {
        return static_cast<int>(sequence & INT_MAX);
    }

    // Of a message that has one.
    static label read(const std::byte* message) noexcept {
        label found;
        std::memcpy(static_cast<void*>(&found), message, sizeof found);
        return found;
    }

    bool operator==(const label&) const = default;

    [[no_unique_address]] signature call;
    std::uint32_t sequence = 0;  // of the call among its communicator's, from 1; it wraps around
};
static_assert(sizeof(label) == 24);  // with a header and 16 bytes of data, a cache line

// An endpoint's latest calls that use messages. A mismatch may show only after the call has returned.
class call_history {
public:
    void add(std::uint64_t context, int rank, const label& call) {
        if (!entries_) [[unlikely]]
            entries_ = make_owned<entries>();
        (*entries_)[added_++ % entries_->size()] = {context, rank, call};
    }

    // For a message of a collective that no receive has taken: both calls, if this rank made another.
    [[gnu::cold]] std::optional<std::string> contradiction(const early_message& kept) const {
        const std::optional<label> theirs = label_of(kept);
        return theirs ? contradiction(kept.key(), *theirs) : std::nullopt;
    }

    // The same once this rank's calls have ended, when every such message is a mismatch. Nothing for large
    // data, whose label is left over too.
    [[gnu::cold]] std::optional<std::string> leftover(const early_message& kept) const {
        if (use_of(kept.key().context) == context_use::internal && kept.check == create_check) {
            return join({"rank ", kept.key().source, " calls create with tag ", kept.key().tag,
                         " for a rank that does not"});
        }
        const std::optional<label> theirs = label_of(kept);
        return theirs ? std::optional(stray(kept.key(), *theirs)) : std::nullopt;
    }

    // Why a message has found no receive in the call that it is part of.
    [[gnu::cold]] std::string stray(const envelope& from, const label& theirs) const {
        return contradiction(from, theirs)
            .value_or(
                join({"rank ", from.source, " calls ", theirs.call.words(), " as collective ",
                      theirs.sequence, " of its communicator, and no call of this rank takes its message"}));
    }

    static std::optional<label> label_of(const early_message& kept) noexcept {
        if (!is_collective(kept.key().context) || kept.check == label::absent ||
            kept.copy.data() == nullptr || kept.offer.bytes < sizeof(label))
            return std::nullopt;
        return label::read(kept.copy.data());
    }

private:
    struct entry {
        std::uint64_t context = 0;
        int rank = 0;
        label own;
    };
    using entries = std::array<entry, 64>;

    [[gnu::cold]] std::optional<std::string> contradiction(const envelope& from, const label& theirs) const {
        if (!entries_) return std::nullopt;
        for (const auto& [context, rank, own] : *entries_) {
            if (context == from.context && own.sequence == theirs.sequence &&
                conflict(own.call, theirs.call)) {
                return join({disagreement(rank, own.call, from.source, theirs.call), ", as collective ",
                             own.sequence, " of their communicator"});
            }
        }
        return std::nullopt;
    }

    owned<entries> entries_;  // from the first such call on
    std::size_t added_ = 0;
};

}  // namespace weft::detail

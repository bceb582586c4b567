// An endpoint's communicators by context, for the texts of errors and reports. Operations know only the
// context, and may outlive their comm.
#pragma once

#include <weft/detail/api/function_ref.hpp>
#include <weft/detail/base/hash_map.hpp>
#include <weft/error.hpp>

#include <cstdint>
#include <mutex>

namespace weft::detail {

// A communicator has a context for each of these, in a row, so that their messages never match one another.
enum class context_use : std::uint64_t {
    messages,
    collectives,
    internal,     // messages of weft's own that are no part of a schedule
    partitioned,  // the offers by which partitioned sends and receives find each other
};

// A context is made from the world rank of the communicator's rank 0 and a count that this rank keeps: it is
// never reused.
inline constexpr unsigned world_rank_bits = 24;
inline constexpr unsigned use_bits = 2;

constexpr std::uint64_t make_context(int world_rank, std::uint64_t serial) noexcept {
    return (serial << world_rank_bits | static_cast<std::uint64_t>(world_rank)) << use_bits;
}
constexpr std::uint64_t comm_id_of(std::uint64_t context) noexcept { return context >> use_bits; }
constexpr std::uint64_t serial_of(std::uint64_t context) noexcept {
    return comm_id_of(context) >> world_rank_bits;
}
constexpr std::uint64_t context_for(context_use use, std::uint64_t context) noexcept {
    return comm_id_of(context) << use_bits | static_cast<std::uint64_t>(use);
}
constexpr context_use use_of(std::uint64_t context) noexcept {
    return static_cast<context_use>(context % (1 << use_bits));
}
constexpr bool is_collective(std::uint64_t context) noexcept {
    return use_of(context) == context_use::collectives;
}

class comm_directory;

// One comm's entry, for its lifetime.
class comm_listing final : public named {
public:
    // Rank i is world rank `listed[i]`, or without a list `first + i`.
    comm_listing(comm_directory& in, std::uint64_t context, int first, const int* listed);
    comm_listing(comm_listing&&) = delete;
    ~comm_listing();

    int world_rank(int rank) const noexcept {
        if (listed_ == nullptr) [[likely]]
            return first_ + rank;
        return listed_[rank];
    }

    std::string name() const override;
    void rename(std::string_view name);

private:
    friend class comm_directory;

    const int first_;
    const int* const listed_;
    comm_directory& directory_;
    const std::uint64_t context_;
    std::string name_;
};

// For any thread.
class comm_directory {
public:
    // Calls use(listing, name) if the comm still exists. Any of its contexts finds it.
    void find(std::uint64_t context, function_ref<void(const comm_listing&, const std::string&)> use) {
        const std::scoped_lock lock(mutex_);
        if (const auto* const found = listings_.find(comm_id_of(context))) use(**found, (*found)->name_);
    }

private:
    friend class comm_listing;

    std::mutex mutex_;
    hash_map<std::uint64_t, const comm_listing*> listings_;
};

[[gnu::cold]] inline comm_listing::comm_listing(comm_directory& in, std::uint64_t context, int first,
                                                const int* listed)
    : first_(first), listed_(listed), directory_(in), context_(context) {
    const std::scoped_lock lock(directory_.mutex_);
    directory_.listings_[comm_id_of(context_)] = this;
}

[[gnu::cold]] inline comm_listing::~comm_listing() {
    const std::scoped_lock lock(directory_.mutex_);
    directory_.listings_.erase(comm_id_of(context_));
}

inline std::string comm_listing::name() const {
    const std::scoped_lock lock(directory_.mutex_);
    return name_;
}

inline void comm_listing::rename(std::string_view name) {
    const std::scoped_lock lock(directory_.mutex_);
    name_ = name;
}

}  // namespace weft::detail

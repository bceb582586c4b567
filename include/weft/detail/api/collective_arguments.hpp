// A collective call as its wrapper hands it to the core.
#pragma once

#include <weft/collectives/call.hpp>
#include <weft/collectives/reducer.hpp>
#include <weft/detail/api/any_vector.hpp>
#include <weft/detail/api/function_ref.hpp>

#include <memory>
#include <span>
#include <vector>

namespace weft::detail {

class group_state;

struct group_member {
    group_state* group = nullptr;  // null for the calling thread on its own
    int index = 0;
};

using counts = std::span<const std::size_t>;

// Counts in braces: a list of integers, or else what a span of them is made from, such as {data, size}.
struct braced_counts : counts {
    using counts::counts;
    // NOLINTBEGIN(google-explicit-constructor)
    braced_counts(counts given) noexcept : counts(given) {}
    braced_counts(listed_sizes given) noexcept : listed(given) {}
    // NOLINTEND(google-explicit-constructor)
    braced_counts() = default;

    listed_sizes listed;  // lasts as long as the call
};

// How the caller cuts a buffer, in elements. Nothing is checked yet.
class count_list {
public:
    enum class form {
        exact,   // packed, and the buffer is just as long
        roomy,   // packed
        placed,  // at `offsets`
    };

    // Counts that need no conversion have the form that the call chooses.
    template <class Counts>
    count_list(const Counts& given, form plain) {
        if constexpr (std::same_as<Counts, blocks>) {
            shape = form::placed;
            if (given.given() != nullptr) counts = given.given()->counts, offsets = given.given()->offsets;
        } else if constexpr (std::same_as<Counts, blocks_view>) {
            shape = form::placed;
            counts = given.counts, offsets = given.offsets;
        } else if constexpr (std::convertible_to<const Counts&, detail::counts>) {
            shape = plain;
            counts = given;
        } else {
            counts = converted_ = as_sizes(given);
        }
    }
    count_list(const braced_counts& given, form plain) : count_list(detail::counts(given), plain) {
        if (given.listed.size() == 0) return;
        shape = form::roomy;
        counts = converted_ = as_sizes(given.listed);
    }
    count_list(count_list&&) = delete;

    detail::counts counts;
    detail::counts offsets;
    form shape = form::roomy;

private:
    std::vector<std::size_t> converted_;
};

// A broadcast's buffer is `out`, or `in` if it is const.
struct collective_arguments {
    collective kind;
    group_member who{};
    std::span<const std::byte> in{};
    std::span<std::byte> out{};
    datatype type{};
    int root = 0;
    any_reduction op{};
    const count_list* in_counts = nullptr;
    const count_list* out_counts = nullptr;
};

// The copy of a callable that a nonblocking reduction keeps.
using kept_callable = std::unique_ptr<void, void (*)(void*)>;

struct exchange_arguments {
    struct outgoing {
        int to;
        region memory;
        any_vector vector;
    };

    datatype type;
    std::span<const outgoing> sends;
    function_ref<any_vector(int from)> add_incoming;  // an empty vector, which stays where it is
};

// A rank's edges in a graph. Any may be no_rank, which has a block that nothing happens to.
struct neighbourhood {
    std::vector<int> sources;
    std::vector<int> destinations;
};

}  // namespace weft::detail

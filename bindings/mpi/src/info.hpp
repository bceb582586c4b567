// Hints, as keys and values.
#pragma once

#include "handles.hpp"

#include <optional>
#include <vector>

namespace weft_mpi {

class info final : public shared_object {
public:
    using handle_type = MPI_Info;
    static constexpr handle_traits traits{handle_kind::info, "info object", MPI_ERR_INFO};
    static info* predefined(handle_bits bits);

    struct entry {
        std::string key, value;
    };

    info() = default;
    explicit info(MPI_Info constant) noexcept : shared_object(constant) {}

    // In the order in which they were first set.
    std::vector<entry> entries() const;
    std::optional<std::string> get(std::string_view key) const;
    void set(std::string_view key, std::string_view value);
    bool erase(std::string_view key);

    // Sets all that `other` has; it may be null.
    void merge(const info* other);

    // A handle on a copy.
    MPI_Info publish_copy() const;

private:
    mutable std::mutex mutex_;
    std::vector<entry> entries_;
};

}  // namespace weft_mpi

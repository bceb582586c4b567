// Finds the launcher that started this process.
#pragma once

#include <weft/bootstrap/bootstrap.hpp>
#include <weft/detail/api/entry_point.hpp>
#include <weft/detail/bootstrap/pmi1.hpp>

#ifdef WEFT_HAS_PMIX
#include <weft/detail/bootstrap/pmix.hpp>
#endif

#include <cstdlib>
#include <optional>

namespace weft {

namespace detail {

inline bool is_set(const char* variable) noexcept {
    return std::getenv(variable) != nullptr;  // NOLINT(concurrency-mt-unsafe)
}

inline std::optional<int> number_in(const char* variable) {
    const char* const value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
    return value != nullptr ? std::optional(parse_number<int>(value, variable)) : std::nullopt;
}

inline bootstrap through_pmi1() {
    const auto socket = number_in("PMI_FD");
    const auto rank = number_in("PMI_RANK");
    const auto size = number_in("PMI_SIZE");
    if (!socket || !rank || !size || *rank < 0 || *rank >= *size) {
        raise(errc::bootstrap_failed,
              "PMI_FD is set, but PMI_RANK and PMI_SIZE do not name a process of a job");
    }
    static pmi1_client client(*socket, *rank, *size);
    return {*rank, *size, [](byte_view own) { return client.allgather(own); }};
}

// Running as several jobs of one process each would give wrong answers without a word.
inline void refuse_unknown_launcher() {
    if (is_set("PMI_PORT"))
        raise(errc::bootstrap_failed, "PMI_PORT is not supported: leave out Hydra's -pmi-port");
    for (const char* variable : {"SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
        if (number_in(variable).value_or(1) > 1) {
            raise(errc::bootstrap_failed, variable,
                  " says that several processes were started, but no PMIx or PMI-1 ",
                  "server can be used: build with PMIx, or start them with `srun --mpi=pmi2` or Hydra");
        }
    }
}

}  // namespace detail

[[gnu::cold]] WEFT_ENTRY_POINT bootstrap bootstrap::detect() {
    const bool pmix = detail::is_set("PMIX_NAMESPACE") && detail::is_set("PMIX_RANK");
#ifdef WEFT_HAS_PMIX
    if (pmix) {
        static detail::pmix_client client;
        return {client.rank(), client.size(), [](detail::byte_view own) { return client.allgather(own); }};
    }
#endif
    if (detail::is_set("PMI_FD")) return detail::through_pmi1();
    detail::refuse_unknown_launcher();
    if (pmix && !detail::is_set("OMPI_COMM_WORLD_SIZE") && !detail::is_set("SLURM_STEP_NUM_TASKS")) {
        detail::raise(errc::bootstrap_failed,
                      "the launcher offers PMIx, and this program was built without it");
    }
    return {0, 1, [](detail::byte_view own) {
                return std::vector(1, detail::byte_vector(own.begin(), own.end()));
            }};
}

}  // namespace weft

// Finds the launcher that started this process.
#pragma once

#include <weft/bootstrap/exchange.hpp>
#include <weft/detail/api/entry_point.hpp>
#include <weft/detail/bootstrap/launched_job.hpp>
#include <weft/detail/bootstrap/pmi1.hpp>

#ifdef WEFT_HAS_PMIX
#include <weft/detail/bootstrap/pmix.hpp>
#endif

namespace weft {

namespace detail {

[[gnu::cold]] inline std::unique_ptr<launcher_client> connect_by_pmi1(const pmi1_socket& socket) {
    const auto rank = number_in("PMI_RANK");
    const auto size = number_in("PMI_SIZE");
    if (!rank || !size || *rank < 0 || *rank >= *size) {
        raise(errc::bootstrap_failed,
              "PMI_FD is set, but PMI_RANK and PMI_SIZE do not name a process of a job");
    }
    return std::make_unique<pmi1_client>(socket, *rank, *size);
}

// Running as several jobs of one process each would give wrong answers without a word.
[[gnu::cold]] inline void refuse_unknown_launcher(bool pmix) {
    if (launcher_claim::offers("PMI_FD")) refuse_mpi_program(), refuse_lost_socket();
    for (const char* variable : {"SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
        if (number_in(variable).value_or(1) > 1) {
            raise(errc::bootstrap_failed, variable,
                  " says that several processes were started, but no PMIx or PMI-1 ",
                  "server can be used: build with PMIx, or start them with `srun --mpi=pmi2` or Hydra");
        }
    }
    if (pmix && !number_in("OMPI_COMM_WORLD_SIZE") && !number_in("SLURM_STEP_NUM_TASKS"))
        raise(errc::bootstrap_failed, "the launcher offers PMIx, and this program was built without it");
}

// Null for a process that is alone. Launchers that offer PMIx pass on no descriptors, so one whose PMI-1
// socket has got this far is the innermost.
[[gnu::cold]] inline std::unique_ptr<launcher_client> connect_to_launcher() {
    if (const auto socket = pmi1_socket::inherited(); socket && launcher_claim::offers(*socket))
        return connect_by_pmi1(*socket);
    if (launcher_claim::offers("PMI_PORT"))
        raise(errc::bootstrap_failed, "PMI_PORT is not supported: leave out Hydra's -pmi-port");
    const bool pmix = launcher_claim::offers("PMIX_NAMESPACE") && !launcher_variable("PMIX_RANK").empty();
#ifdef WEFT_HAS_PMIX
    if (pmix) return std::make_unique<pmix_client>();
#endif
    if (launcher_claim::offers_anything()) refuse_unknown_launcher(pmix);
    return nullptr;
}

}  // namespace detail

[[gnu::cold]] WEFT_ENTRY_POINT bootstrap bootstrap::detect() {
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    if (detail::launched_job::current() == nullptr) {
        if (auto client = detail::connect_to_launcher()) {
            detail::launcher_claim::make();
            detail::launched_job::join(std::move(client));
        }
    }
    if (detail::launched_job* const job = detail::launched_job::current()) return job->as_bootstrap();
    return {0, 1, [](detail::byte_view own) {
                return std::vector(1, detail::byte_vector(own.begin(), own.end()));
            }};
}

}  // namespace weft

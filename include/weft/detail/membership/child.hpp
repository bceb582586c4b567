// Runs the command of spawn(), clear of this job's launcher, and reaps it whenever it ends.
#pragma once

#include <weft/detail/membership/system.hpp>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <functional>
#include <mutex>

namespace weft::detail::membership {

inline constexpr const char* join_variable = "WEFT_JOIN";

// Whether a launcher sets it for the processes that it starts. A user's settings for launchers are not.
inline bool belongs_to_launcher(std::string_view variable) noexcept {
    constexpr std::array prefixes{"PMI_",
                                  "PMIX_",
                                  "HYDI_",
                                  "MPI_LOCAL",
                                  "PRTE_LAUNCHED=",
                                  "OMPI_APP_CTX_",
                                  "OMPI_ARGV=",
                                  "OMPI_COMMAND=",
                                  "OMPI_COMM_WORLD_",
                                  "OMPI_FILE_LOCATION=",
                                  "OMPI_FIRST_RANKS=",
                                  "OMPI_NUM_APP_CTX=",
                                  "OMPI_UNIVERSE_SIZE=",
                                  "OMPI_WORLD_",
                                  "OMPI_MCA_ess",
                                  "OMPI_MCA_initial_wdir=",
                                  "OMPI_MCA_num_procs=",
                                  "OMPI_MCA_orte_",
                                  "OMPI_MCA_pmix=",
                                  "SLURM_STEP",
                                  "SLURM_PROCID=",
                                  "SLURM_LOCALID=",
                                  "WEFT_LAUNCHER_IN_USE="};
    return !variable.starts_with("PMIX_MCA_") &&
           std::ranges::any_of(prefixes, [&](const char* each) { return variable.starts_with(each); });
}

class child {
public:
    // `on_failure` hears, on another thread, if the command fails while this object lasts.
    child(const std::vector<std::string>& command, const std::string& address,
          std::function<void(std::string)> on_failure)
        : watch_(std::make_shared<watch>()) {
        if (command.empty()) raise(errc::bootstrap_failed, "the command is empty");
        watch_->on_failure = std::move(on_failure);
        watch_->process = start(command, address);
        try {
            start_quiet_thread([kept = watch_, name = command.front()] { kept->reap(name); }).detach();
        } catch (...) {
            ::kill(watch_->process, SIGKILL);
            ::waitpid(watch_->process, nullptr, 0);
            throw;
        }
    }
    child(child&&) = delete;

    // Or it might join a later admit(). A launcher passes the signal on.
    ~child() {
        const std::scoped_lock lock(watch_->mutex);
        watch_->on_failure = nullptr;
        if (!kept_ && watch_->process != 0) ::kill(watch_->process, SIGTERM);
    }

    // Lets it outlast this object.
    void keep() noexcept { kept_ = true; }

private:
    struct watch {
        // The number stays the child's until it is reaped, which happens under the lock.
        void reap(const std::string& name) {
            siginfo_t end{};
            while (::waitid(P_PID, static_cast<id_t>(process), &end, WEXITED | WNOWAIT) != 0 &&
                   errno == EINTR) {
            }
            const std::scoped_lock lock(mutex);
            ::waitpid(std::exchange(process, 0), nullptr, WNOHANG);
            if (on_failure && end.si_status != 0) {
                on_failure(text("'", name,
                                end.si_code == CLD_EXITED ? "' exited with status " : "' ended by signal ",
                                end.si_status, " before it had joined"));
            }
        }

        std::mutex mutex;
        pid_t process = 0;
        std::function<void(std::string)> on_failure;
    };

    static std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
        std::vector<char*> pointers;
        for (const std::string& each : strings) pointers.push_back(const_cast<char*>(each.c_str()));
        pointers.push_back(nullptr);
        return pointers;
    }

    // It gets the output and no other descriptor: a launcher would take the input away from this job.
    static pid_t start(const std::vector<std::string>& command, const std::string& address) {
        const std::string assignment = text(join_variable, "=");
        std::vector<std::string> variables{assignment + address};
        for (char** each = environ; each != nullptr && *each != nullptr; ++each) {
            if (!belongs_to_launcher(*each) && !std::string_view(*each).starts_with(assignment))
                variables.emplace_back(*each);
        }
        posix_spawn_file_actions_t action_storage;
        ::posix_spawn_file_actions_init(&action_storage);
        const owned<posix_spawn_file_actions_t*, ::posix_spawn_file_actions_destroy> actions(&action_storage);
        ::posix_spawn_file_actions_addopen(actions.get(), STDIN_FILENO, "/dev/null", O_RDONLY, 0);
        ::posix_spawn_file_actions_addclosefrom_np(actions.get(), STDERR_FILENO + 1);

        posix_spawnattr_t attribute_storage;
        ::posix_spawnattr_init(&attribute_storage);
        const owned<posix_spawnattr_t*, ::posix_spawnattr_destroy> attributes(&attribute_storage);
        sigset_t none;
        ::sigemptyset(&none);
        ::posix_spawnattr_setsigmask(attributes.get(), &none);
        ::posix_spawnattr_setflags(attributes.get(), POSIX_SPAWN_SETSIGMASK);

        pid_t started = 0;
        if (const int failure =
                ::posix_spawnp(&started, command.front().c_str(), actions.get(), attributes.get(),
                               pointers_to(command).data(), pointers_to(variables).data()))
            raise(errc::bootstrap_failed, "cannot run '", command.front(),
                  "': ", std::generic_category().message(failure));
        return started;
    }

    const std::shared_ptr<watch> watch_;
    bool kept_ = false;
};

}  // namespace weft::detail::membership

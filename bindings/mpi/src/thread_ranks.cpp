// Threads as ranks: each runs the main() of its own copy of the program.
#include "lifetime.hpp"
#include "program.hpp"
#include "program_copy.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csetjmp>
#include <deque>
#include <latch>

namespace weft_mpi {
namespace {

// An instance, and what its thread gives main().
struct thread_rank {
    thread_rank(instance& as, std::span<char*> given) : self(as), arguments(given.begin(), given.end()) {
        for (std::string& each : arguments) argv.push_back(each.data());
        argv.push_back(nullptr);
    }

    instance& self;
    std::vector<std::string> arguments;
    std::vector<char*> argv;
    std::atomic<bool> ended = false;
};

// Where exit() takes the thread that runs a main(). Like the real one, it unwinds nothing.
thread_local constinit std::jmp_buf* after_main = nullptr;

class thread_ranks {
public:
    thread_ranks(weft::endpoint_set& endpoints, std::span<char*> arguments)
        : endpoints_(endpoints), loaded_(endpoints.size()), running_(endpoints.size()) {
        for (weft::endpoint& each : endpoints) {
            instance& own = ranks_.empty() ? first_instance() : further_.emplace_back();
            own.endpoint = &each;
            ranks_.emplace_back(own, arguments);
        }
    }

    int run() {
        try {
            endpoints_.run([this](weft::agent& me) { run_rank(rank_at(me.endpoint())); });
        } catch (const weft::error& failure) {
            if (failure.code() != weft::errc::cancelled) throw;  // else MPI_Finalize has closed the set
        }
        endpoints_.close();
        exiting_ = true;
        return status_;
    }

    // Returns only where the process is to exit.
    void exit_rank(int status) noexcept {
        if (exiting_ || process_ != ::getpid()) return;
        // The thread that runs its main() may wait for this one for ever, and so may not be joined.
        if (after_main == nullptr) stranded_ = true;
        end_rank(status);
        if (after_main != nullptr) std::longjmp(*after_main, 1);
        for (;;) ::pause();
    }

    // No launcher need be there to tell.
    int exit_at_once(int status) const noexcept {
        const rank_state* const rank = own_instance().rank;
        if (process_ != ::getpid() || rank == nullptr || rank->finalized || rank->world.size() == 1)
            return status;
        constexpr std::string_view words = "weft: a rank has called _exit without calling MPI_Finalize\n";
        std::ignore = ::write(STDERR_FILENO, words.data(), words.size());
        return (status & 0xff) != 0 ? status : EXIT_FAILURE;
    }

private:
    // pthread_exit() ends a main() too. So does the C library's own exit(), as in argp_parse(), which then
    // runs the latest handler first.
    struct leaver {
        ~leaver() {
            ranks.end_rank(0);
            ::on_exit([](int status, void* all) { static_cast<thread_ranks*>(all)->check_exit(status); },
                      &ranks);
        }
        thread_ranks& ranks;
    };

    void check_exit(int status) noexcept {
        if (exiting_ || process_ != ::getpid()) return;
        if (running_ == 0) {
            exiting_ = true;
            // glibc goes on with the other handlers, and takes the latest status.
            if (status_ != 0) std::exit(status_);  // NOLINT(concurrency-mt-unsafe)
            return;
        }
        abort_job(status != 0 ? status : EXIT_FAILURE,
                  "a call of the C library has ended the process, and with it ranks that were still running");
    }

    thread_rank& rank_at(const weft::endpoint& at) { return ranks_[static_cast<std::size_t>(at.index())]; }

    void run_rank(thread_rank& own) {
        this_thread.part_of = &own.self;
        ::unshare(CLONE_FS);  // for a working directory of its own; some sandboxes refuse
        try {
            if (own.self.code == nullptr) load_program_copy();
            if (own.self.code == nullptr) refuse(MPI_ERR_OTHER, "/proc/self/exe is not this program");
        } catch (...) {
            abort_job(EXIT_FAILURE, "no copy of the program for rank " +
                                        std::to_string(own.self.endpoint->world().rank()) + ": " +
                                        current_error().text);
        }
        loaded_.arrive_and_wait();  // a copy inherits the standard streams, which a main() may redirect

        static thread_local const leaver at_thread_exit{*this};
        run_main(own);
        // So that the ranks that wait for it in MPI_Init get their report.
        if (!own.self.started) own.self.endpoint->set_thread_level(weft::thread_level::funneled);
    }

    static void run_main(thread_rank& own) {
        std::jmp_buf here;
        after_main = &here;
        if (setjmp(here) == 0) own.self.code->run(static_cast<int>(own.arguments.size()), own.argv.data());
        after_main = nullptr;
    }

    void end_rank(int status) noexcept {
        thread_rank& own = rank_at(*own_instance().endpoint);
        if (exiting_ || own.ended || process_ != ::getpid()) return;
        own.self.code->finish();
        if (own.ended.exchange(true)) return;
        require_finalized(own.self, status);
        int none = 0;
        status_.compare_exchange_strong(none, status & 0xff);
        if (--running_ > 0 || !stranded_) return;
        endpoints_.close();
        exiting_ = true;
        std::exit(status_);  // NOLINT(concurrency-mt-unsafe)
    }

    weft::endpoint_set& endpoints_;
    const pid_t process_ = ::getpid();
    std::deque<instance> further_;
    std::deque<thread_rank> ranks_;
    std::latch loaded_;
    std::atomic<int> running_;
    std::atomic<int> status_ = 0;  // the first that is not 0
    std::atomic<bool> stranded_ = false;
    std::atomic<bool> exiting_ = false;
};

thread_ranks* all_ranks = nullptr;  // never destroyed: the program's threads may outlast main()

// The ranks share one limit, and each has descriptors for its copy and its streams.
void raise_descriptor_limit() noexcept {
    rlimit files{};
    ::getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace
}  // namespace weft_mpi

using namespace weft_mpi;

program_role weft_mpi_enter(program& loaded) noexcept {
    instance& own = own_instance();
    if (own.code != nullptr || !ranks_are_counted()) return program_role::whole_process;
    own.code = &loaded;
    loaded.owner = &own;
    return &own == &first_instance() ? program_role::first_rank : program_role::further_rank;
}

int weft_mpi_run_ranks(int argc, char** argv) noexcept {
    if (first_instance().started) first_instance().code->run(argc, argv);  // a constructor has made it one
    try {
        raise_descriptor_limit();
        all_ranks = new thread_ranks(open_world(), {argv, static_cast<std::size_t>(argc)});
        return all_ranks->run();
    } catch (...) {
        abort_job(EXIT_FAILURE, current_error().text);
    }
}

void weft_mpi_exit(int status) noexcept {
    if (this_thread.part_of != nullptr) all_ranks->exit_rank(status);
}

int weft_mpi_exit_at_once(int status) noexcept {
    return this_thread.part_of != nullptr ? all_ranks->exit_at_once(status) : status;
}

program* weft_mpi_own_program() noexcept {
    return this_thread.part_of != nullptr ? this_thread.part_of->code : nullptr;
}

void weft_mpi_join_program(program& parent) noexcept { this_thread.part_of = parent.owner; }

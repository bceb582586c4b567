// `launched NAME [ARGUMENT]` does one thing that depends on its launcher, for tests/project/launchers to
// judge.
#include <weft/core.hpp>

#ifdef WEFT_TEST_MPI
#include <weft/mpi.hpp>
#endif

#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <memory>
#include <thread>

// NOLINTBEGIN(concurrency-mt-unsafe)
namespace {

using namespace std::chrono_literals;

std::string argument;
std::unique_ptr<weft::endpoint_set> global_set;
bool has_many_cpus = false;
std::array<cpu_set_t, 4> many_cpus;

int process() { return weft::bootstrap::detect().rank; }

void say(const std::string& line) { std::fputs((line + '\n').c_str(), stdout); }

void meet(const weft::bootstrap& job = weft::bootstrap::detect()) {
    weft::endpoint_set(job, 1).run([](weft::agent& me) {
        const int size = me.world().allreduce(1, std::plus{});
        if (me.world().rank() == 0) say("a world of " + std::to_string(size));
    });
}

// The argument is a way out and a status, as in "exit 1".
[[noreturn]] void leave() {
    const int status = argument.back() - '0';
    if (argument.starts_with("quick_exit")) std::quick_exit(status);
    if (argument.starts_with("_exit")) ::_exit(status);
    if (argument.starts_with("kill")) std::raise(SIGKILL);
    if (argument.starts_with("throw")) throw std::runtime_error("uncaught");
    std::exit(status);
}

void leave_from_a_rank(weft::endpoint_set& endpoints) {
    endpoints.run([](weft::agent& me) {
        me.world().barrier();
        if (me.world().rank() == 0) leave();
        me.world().barrier();
    });
}

int status_of_child(int (*body)()) {
    std::fflush(stdout);
    const pid_t child = ::fork();
    if (child == 0) std::exit(body());
    int status = -1;
    ::waitpid(child, &status, 0);
    return status;
}

void run_command(const weft::bootstrap& job) {
    weft::endpoint_set(job, 1).run([](weft::agent& me) {
        if (std::system(argument.c_str()) != 0) throw std::runtime_error("the command failed");
        me.world().barrier();
    });
    meet(job);
}

// Puts a socket of its own in the launcher's place, and then sees whether anything is written to it.
void with_descriptor_reused(void (*use)()) {
    std::array<int, 2> pair{};
    ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair.data());
    const int number = std::stoi(std::getenv("PMI_FD"));
    const int launcher = ::dup(number);
    ::dup2(pair[0], number);
    try {
        use();
    } catch (const weft::error& refused) {
        say(refused.what());
    }
    if (char byte = 0; ::read(pair[1], &byte, 1) < 0) say("nothing was written");
    ::dup2(launcher, number);
}

#ifdef WEFT_TEST_MPI
void in_mpi(void (*body)()) {
    MPI_Init(nullptr, nullptr);
    try {
        body();
    } catch (const weft::error& refused) {
        say(refused.what());
    }
    meet(weft::mpi_bootstrap(MPI_COMM_WORLD));
    MPI_Finalize();
}
#endif

int run(const std::string& name) {
    if (name == "meet") {
        meet();
    } else if (name == "leave_open_set") {
        weft::endpoint_set endpoints(2);
        leave_from_a_rank(endpoints);
    } else if (name == "leave_static_set") {
        static weft::endpoint_set endpoints(2);
        leave_from_a_rank(endpoints);
    } else if (name == "all_leave_open_set") {
        const weft::endpoint_set endpoints(1);
        leave();
    } else if (name == "leave_after_detect" || name == "leave_between_sets") {
        if (name == "leave_between_sets") meet();
        if (process() == 0) leave();
        meet();
    } else if (name == "leave_at_the_end") {
        meet();
        leave();
    } else if (name == "end_one_by_one") {
        std::ios::sync_with_stdio(false);
        meet();
        std::this_thread::sleep_for(process() * 200ms);
        std::cout << "process " << process() << " has finished\n";
        return argument.at(static_cast<std::size_t>(process())) - '0';
    } else if (name == "outlive_a_process") {
        try {
            weft::endpoint_set(1).run([](weft::agent& me) {
                me.world().barrier();
                if (me.world().rank() == 0) ::_exit(3);
                me.world().barrier();
            });
        } catch (const weft::error& failure) {
            say(failure.what());
        }
    } else if (name == "keep_global_set") {
        global_set = std::make_unique<weft::endpoint_set>(1);
    } else if (name == "fork") {
        weft::endpoint_set endpoints(1);
        if (status_of_child([] { return weft::bootstrap::detect().size - 1; }) != 0) return 1;
        meet();
    } else if (name == "system") {
        run_command(weft::bootstrap::detect());
    } else if (name == "reuse_before_detect") {
        with_descriptor_reused([] { meet(); });
    } else if (name == "reuse_after_detect") {
        meet();
        with_descriptor_reused([] { meet(); });
    } else if (name == "count_hosts") {
        weft::endpoint_set(1).run([](weft::agent& me) {
            const int hosts = me.world().allreduce(int{me.world().split_by_host().rank() == 0}, std::plus{});
            if (me.world().rank() == 0) say(std::to_string(hosts) + " hosts");
        });
    } else if (name == "bind_among_many_cpus") {
        has_many_cpus = true;
        std::memset(many_cpus.data(), 0xff, sizeof many_cpus);
        weft::endpoint_set endpoints(1);
        const weft::agent me(endpoints[0], {{4000, 5000}});
        for (const int cpu : me.binding().cpus) say("bound to " + std::to_string(cpu));
#ifdef WEFT_TEST_MPI
    } else if (name == "detect_in_mpi") {
        in_mpi([] { meet(); });
    } else if (name == "detect_before_mpi") {
        meet();
        in_mpi([] { meet(); });
    } else if (name == "detect_after_mpi") {
        in_mpi([] {});
        meet();
    } else if (name == "system_in_mpi") {
        in_mpi([] { run_command(weft::mpi_bootstrap(MPI_COMM_WORLD)); });
#endif
    } else {
        throw std::invalid_argument(name);
    }
    return 0;
}

}  // namespace
// NOLINTEND(concurrency-mt-unsafe)

// In place of the C library's, to play a kernel with 4,096 CPUs.
extern "C" int sched_getaffinity(pid_t thread, std::size_t bytes, cpu_set_t* mask) noexcept {
    std::memset(mask, 0, bytes);
    if (!has_many_cpus) return ::syscall(SYS_sched_getaffinity, thread, bytes, mask) < 0 ? -1 : 0;
    if (bytes < sizeof many_cpus) return errno = EINVAL, -1;
    std::memcpy(mask, many_cpus.data(), sizeof many_cpus);
    return 0;
}

extern "C" int sched_setaffinity(pid_t thread, std::size_t bytes, const cpu_set_t* mask) noexcept {
    if (!has_many_cpus) return static_cast<int>(::syscall(SYS_sched_setaffinity, thread, bytes, mask));
    many_cpus = {};
    std::memcpy(many_cpus.data(), mask, std::min(bytes, sizeof many_cpus));
    return 0;
}

int main(int count, char** arguments) {
    if (count > 2) argument = arguments[2];
    return run(count > 1 ? arguments[1] : "");
}

// A job of forked processes with an allgather of its own, for faults that a launcher would hide.
#pragma once

#include "support/harness.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <thread>

namespace test {

// The calling process must not have started UCX.
class forked_job {
public:
    struct report {
        int status = 0;  // from waitpid
        failure ended_with;
        std::chrono::steady_clock::time_point ended_at;
    };

    // Each process runs `body`, and reports the weft::error that it ends with.
    forked_job(int size, const std::function<void(const weft::bootstrap&)>& body)
        : board_(static_cast<board*>(
              ::mmap(nullptr, sizeof(board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))),
          size_(static_cast<std::size_t>(size)) {
        std::fflush(stdout);
        for (int rank = 0; rank < size; ++rank) {
            processes_.push_back(::fork());
            if (processes_.back() == 0) run(rank, body);
        }
    }
    forked_job(forked_job&&) = delete;
    ~forked_job() { ::munmap(board_, sizeof(board)); }

    void await_exchanges(std::size_t count) const {
        while (board_->passed < count * size_) std::this_thread::sleep_for(100us);
    }

    void await_endings(std::size_t count) const {
        while (board_->ended < count) std::this_thread::sleep_for(1ms);
    }

    // Reaps it too, as a launcher would.
    void kill(int rank) {
        pid_t& process = processes_[static_cast<std::size_t>(rank)];
        ::kill(process, SIGKILL);
        ::waitpid(std::exchange(process, 0), nullptr, 0);
    }

    std::vector<report> finish() {
        std::vector<report> reports(size_);
        std::vector<std::jthread> reapers;
        for (std::size_t rank = 0; rank < size_; ++rank) {
            if (processes_[rank] == 0) continue;
            reapers.emplace_back([&, rank] {
                ::waitpid(processes_[rank], &reports[rank].status, 0);
                const slot& own = board_->slots[rank];
                reports[rank].ended_with = {
                    own.code != 0 ? make_error_code(weft::errc{own.code}) : std::error_code(),
                    own.what.data()};
                reports[rank].ended_at = own.ended_at;
            });
        }
        reapers.clear();
        return reports;
    }

private:
    struct slot {
        std::size_t length;
        std::array<std::byte, 1 << 17> blob;
        int code;
        std::array<char, 4096> what;
        std::chrono::steady_clock::time_point ended_at;
    };
    struct board {
        std::atomic<std::size_t> arrived;
        std::atomic<std::size_t> passed;
        std::atomic<std::size_t> ended;
        std::array<slot, 8> slots;
    };

    [[noreturn]] void run(int rank, const std::function<void(const weft::bootstrap&)>& body) {
        for (const int fatal : {SIGALRM, SIGABRT, SIGSEGV}) ::signal(fatal, SIG_DFL);  // not doctest's
        ::alarm(30);                                                                   // a hang fails
        ::signal(SIGHUP, SIG_IGN);  // a stopped process gets it if the shell that has started the tests ends
        slot& own = board_->slots[static_cast<std::size_t>(rank)];
        const auto allgather = [&, round = std::size_t{0}](std::span<const std::byte> given) mutable {
            while (board_->passed < round * size_) std::this_thread::sleep_for(100us);
            own.length =
                static_cast<std::size_t>(std::ranges::copy(given, own.blob.data()).out - own.blob.data());
            for (++board_->arrived, ++round; board_->arrived < round * size_;)
                std::this_thread::sleep_for(100us);
            std::vector<std::vector<std::byte>> all;
            for (const slot& each : std::span(board_->slots).first(size_))
                all.emplace_back(each.blob.data(), each.blob.data() + each.length);
            ++board_->passed;
            return all;
        };
        try {
            const failure ended_with = failure_of([&] { body({rank, static_cast<int>(size_), allgather}); });
            own.code = ended_with.code.value();
            ended_with.what.copy(own.what.data(), own.what.size() - 1);
        } catch (const std::exception& other) {
            std::string(other.what()).copy(own.what.data(), own.what.size() - 1);
        }
        own.ended_at = std::chrono::steady_clock::now();
        ++board_->ended;
        ::_exit(0);
    }

    board* board_;
    std::size_t size_;
    std::vector<pid_t> processes_;
};

}  // namespace test

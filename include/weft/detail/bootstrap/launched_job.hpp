// This process's part in the job that a launcher started, from the first detect() until it exits.
//
// No launcher tells a process that another has gone, and its barrier would wait for that one for ever. So
// exiting is one more round of the allgather: it meets either the others' exits, or their next endpoint set.
#pragma once

#include <weft/bootstrap/exchange.hpp>
#include <weft/detail/bootstrap/client.hpp>
#include <weft/detail/bootstrap/exit.hpp>

#include <iostream>
#include <memory>
#include <optional>

namespace weft::detail {

class launched_job {
public:
    // Null until join(), and in a forked child.
    static launched_job* current() noexcept {
        launched_job* const job = current_;
        return job != nullptr && job->process_ == ::getpid() ? job : nullptr;
    }

    // Never destroyed: static objects may make endpoint sets as they go.
    [[gnu::cold]] static void join(std::unique_ptr<launcher_client> client) {
        current_ = new launched_job(std::move(client));
        exit_watch::at_clean_exit([](int status) { return current()->leave(status); });
        static const std::terminate_handler earlier = std::set_terminate([] {
            if (const launched_job* const job = current(); job != nullptr && job->size() > 1)
                ::dprintf(STDERR_FILENO, "weft: process %d is terminating\n", job->rank());
            earlier();
        });
    }

    int rank() const noexcept { return client_->rank(); }
    int size() const noexcept { return client_->size(); }

    [[gnu::cold]] bootstrap as_bootstrap() {
        bootstrap made{rank(), size(), allgather_call{this}};
        if (client_->keeps_channel()) made.publish = publish_call{this};
        made.program = [this] { return client_->program(); };
        made.end_job = [this](int status) {
            if (current() == this) client_->end_job(status);
        };
        made.disband = [this] {
            if (current() == this) disbanded_ = true, client_->disband();
        };
        return made;
    }

    // A program may make another job of what detect() gave it, and leave the launcher's `publish` in there.
    [[gnu::cold]] static bool has_stale_publish(const bootstrap& given) noexcept {
        const auto* const own = given.publish.target<publish_call>();
        return own != nullptr && (given.allgather.target<allgather_call>() == nullptr ||
                                  given.rank != own->job->rank() || given.size != own->job->size());
    }

private:
    struct allgather_call {
        launched_job* job;
        std::vector<byte_vector> operator()(byte_view own) const { return job->allgather(own); }
    };

    struct publish_call {
        launched_job* job;
        bootstrap::lookup operator()(std::span<const byte_vector> own) const { return job->publish(own); }
    };

    // A process's first value in a round starts with this, or with its exit status.
    static constexpr int staying = -1;

    explicit launched_job(std::unique_ptr<launcher_client> client) : client_(std::move(client)) {}

    [[gnu::cold]] std::unique_lock<std::mutex> begin_round(byte_view own) {
        if (current() != this) raise(errc::bootstrap_failed, "a forked child cannot speak for its parent");
        std::unique_lock lock(mutex_);
        if (departure_) raise(errc::bootstrap_failed, *departure_);
        client_->put(++round_, 0, wire_writer().value(staying).rest(own).view());
        return lock;
    }

    // A lookup takes no part in rounds, so it does without their lock.
    [[gnu::cold]] bootstrap::lookup publish(std::span<const byte_vector> own) {
        const auto lock = begin_round({});
        for (int index = 0; const byte_vector& each : own) client_->put(round_, ++index, each);
        client_->fence();
        return [this, round = round_](int rank, int index) { return client_->fetch(round, rank, index + 1); };
    }

    [[gnu::cold]] std::vector<byte_vector> allgather(byte_view own) {
        const auto lock = begin_round(own);
        client_->fence();
        std::vector<byte_vector> all;
        for (int rank = 0; rank < client_->size(); ++rank) {
            byte_vector& theirs = all.emplace_back(client_->fetch(round_, rank, 0));
            if (const int status = wire_reader(theirs).value<int>(); status != staying)
                raise(errc::bootstrap_failed, departure_.emplace(describe_departure(rank, status)));
            theirs.erase(theirs.begin(), theirs.begin() + sizeof staying);
        }
        exit_watch::all_have_answered();
        return all;
    }

    [[gnu::cold]] bool leave(int status) noexcept {
        try {
            const std::unique_lock lock(mutex_, std::try_to_lock);
            if (!lock) raise(errc::bootstrap_failed, "another thread is waiting for the launcher");
            const bool in_order = departure_ || disbanded_ || mpi_was_started() || all_leave(status);
            departure_ = describe_departure(client_->rank(), status);
            client_->finalize();
            return in_order;
        } catch (const std::exception& failure) {
            print_error("process ", client_->rank(), " could not leave its job: ", failure.what());
            return false;
        }
    }

    // If some processes stay and some leave, one that leaves has a neighbour that stays. It speaks for all.
    [[gnu::cold]] bool all_leave(int status) {
        // A launcher may kill the others once one has exited, so none does before all have written their
        // output. glibc's fcloseall() flushes as exit() does, with no wait for a thread that is reading.
        std::cout.flush();
        std::clog.flush();
        ::fcloseall();  // NOLINT(concurrency-mt-unsafe)
        client_->put(++round_, 0, raw(status));
        client_->fence();
        const byte_vector next = client_->fetch(round_, (client_->rank() + 1) % client_->size(), 0);
        if (wire_reader(next).value<int>() != staying) return true;
        print_error(describe_departure(client_->rank(), status));
        return false;
    }

    static std::string describe_departure(int rank, int status) {
        return text("process ", rank, " exited", status != 0 ? text(" with status ", status) : "",
                    " while others went on to make an endpoint set");
    }

    static inline std::atomic<launched_job*> current_{nullptr};

    const std::unique_ptr<launcher_client> client_;
    const pid_t process_ = ::getpid();
    std::mutex mutex_;
    unsigned round_ = 0;
    std::atomic<bool> disbanded_{false};
    std::optional<std::string> departure_;  // after which no round can complete
};

}  // namespace weft::detail

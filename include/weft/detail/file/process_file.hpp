// What the ranks of one process share of an open file: the descriptor, the workers, and the order of calls.
#pragma once

#include <weft/detail/file/process_call.hpp>
#include <weft/detail/file/replacement.hpp>

#include <deque>
#include <map>

namespace weft::detail {

class process_file {
public:
    // `leader` is the first of the process's ranks.
    process_file(int ranks, int leader, bool alone) : ranks_(ranks), leader_(leader), alone_(alone) {}

    // A rank's call with this number. Each rank numbers its calls alike.
    std::shared_ptr<process_call> join(std::uint64_t number, int index, rank_arguments given) {
        const std::scoped_lock lock(mutex_);
        if (number == first_ + calls_.size())
            calls_.push_back(
                {std::make_shared<process_call>(file, workers, ranks_, leader_, given.outcome.kind, alone_)});
        open_call& joined = calls_[number - first_];
        ++joined.arrived;
        if (given.share.bytes() != 0) joined.bytes.add({given.share.lowest(), given.share.end()});
        if (!given.blocks && !std::exchange(joined.unattended, true)) workers.rely_on_thread(true);
        const std::shared_ptr<process_call> call = joined.call;
        call->add(index, std::move(given));
        start_next();
        return call;
    }

    // All ranks of all processes have made this call. A nonblocking one does not wait for that.
    void admit(std::uint64_t number) {
        const std::scoped_lock lock(mutex_);
        if (number < first_) return;
        calls_[number - first_].admitted = true;
        start_next();
    }

    // Whether the leader is to take this call to the other processes now.
    bool awaits_leader(std::uint64_t number) {
        const std::scoped_lock lock(mutex_);
        return number == first_ && swept_ != 0;
    }

    // By the leader, for that call.
    void finish_first() {
        const std::scoped_lock lock(mutex_);
        pop_first();
        start_next();
    }

    // A failed write that the next sync() must report: a draft is spoilt, or nobody may have waited for it.
    void note_failed_write(const file_outcome& why, bool reported) {
        const std::scoped_lock lock(failure_mutex_);
        if ((is_draft || !reported) && !failed_write_.failed()) failed_write_ = why;
    }

    file_outcome take_failed_write(bool emptied) {
        const std::scoped_lock lock(failure_mutex_);
        return is_draft && !emptied ? failed_write_ : std::exchange(failed_write_, {});
    }

    system_file file;
    std::optional<directory_entry> entry;  // these two are rank 0's
    std::optional<replacement> draft;
    std::atomic<bool> is_draft = false;

private:
    struct byte_range {
        void add(const byte_range& other) noexcept {
            begin = std::min(begin, other.begin), end = std::max(end, other.end);
        }
        bool meets(const byte_range& other) const noexcept { return begin < other.end && other.begin < end; }

        std::uint64_t begin = UINT64_MAX;
        std::uint64_t end = 0;
    };

    struct open_call {
        std::shared_ptr<process_call> call;
        byte_range bytes{};
        int arrived = 0;
        bool admitted = false;
        bool unattended = false;  // some rank does not wait for it
    };

    // A call need not wait for other processes to finish earlier ones, if it cannot disturb this one's part.
    bool may_go_ahead(const open_call& next) const noexcept {
        const file_call_kind kind = next.call->kind;
        return kind == calls_.front().call->kind &&
               (kind == file_call_kind::read ||
                (kind == file_call_kind::write && !next.bytes.meets(unfinished_)));
    }

    void start_next() {
        while (!sweeping_ && swept_ != calls_.size()) {
            const open_call& next = calls_[swept_];
            if (next.arrived < ranks_ || !(next.admitted || next.unattended)) return;
            if (swept_ == 0) unfinished_ = {};
            if (swept_ != 0 && !may_go_ahead(next)) return;
            unfinished_.add(next.bytes);
            sweeping_ = true;
            // One that was refused may have no worker: the thread is not started for it, or could not be.
            next.call->failed() ? end_sweep() : next.call->start([this] { on_swept(); });
        }
    }

    void on_swept() {
        const std::scoped_lock lock(mutex_);
        end_sweep();
        start_next();
    }

    void end_sweep() {
        sweeping_ = false;
        calls_[swept_++].call->for_leader.set();
        if (alone_) pop_first();
    }

    void pop_first() {
        const open_call first = std::move(calls_.front());
        calls_.pop_front();
        ++first_, --swept_;
        if (const file_outcome outcome = first.call->outcome();
            outcome.failed() && first.call->kind == file_call_kind::write)
            note_failed_write(outcome, !first.unattended);
        if (first.unattended) workers.rely_on_thread(false);
        first.call->finished = true;
        first.call->on_finish.set();
        if (!calls_.empty()) calls_.front().call->for_leader.set();
    }

    const int ranks_;
    const int leader_;
    const bool alone_;

    std::mutex mutex_;
    std::deque<open_call> calls_;
    std::uint64_t first_ = 0;  // the number of the first of them
    std::size_t swept_ = 0;    // how many of them are
    bool sweeping_ = false;    // the one after those is under way
    byte_range unfinished_;    // around all that have started

    std::mutex failure_mutex_;
    file_outcome failed_write_;

public:
    file_workers workers;  // last, so that its thread ends first
};

// Lets the other ranks of a process find the file that their leader has made, for as long as that offers it.
// A bare address would dangle if the job failed meanwhile.
class file_offer {
public:
    explicit file_offer(const std::shared_ptr<process_file>& offered) {
        const std::scoped_lock lock(mutex_);
        all().emplace(key_ = ++keys_, offered);
    }
    file_offer(file_offer&&) = delete;
    ~file_offer() {
        const std::scoped_lock lock(mutex_);
        all().erase(key_);
    }

    std::uint64_t key() const noexcept { return key_; }

    static std::shared_ptr<process_file> take(std::uint64_t key) {
        const std::scoped_lock lock(mutex_);
        const auto found = all().find(key);
        return found != all().end() ? found->second.lock() : nullptr;
    }

private:
    static std::map<std::uint64_t, std::weak_ptr<process_file>>& all() {
        static std::map<std::uint64_t, std::weak_ptr<process_file>> offers;
        return offers;
    }

    static inline std::mutex mutex_;
    static inline std::uint64_t keys_ = 0;
    std::uint64_t key_ = 0;
};

}  // namespace weft::detail

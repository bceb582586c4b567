// One collective call as the ranks of a process carry it out together, on one another's buffers.
#pragma once

#include <weft/detail/file/parcel.hpp>
#include <weft/detail/file/workers.hpp>

#include <atomic>
#include <shared_mutex>

namespace weft::detail {

// What a rank brings to a call.
struct rank_arguments {
    file_outcome outcome;  // its rank, its call, and whether its arguments were refused
    file_share share{};
    bool accepts_less = false;  // than it has asked for, at the end of the file
    bool blocks = true;
};

// It sweeps over the blocks, and moves what it can without other processes. The rest it leaves as parcels.
class process_call : public std::enable_shared_from_this<process_call> {
public:
    process_call(const system_file& of, file_workers& workers, int ranks, int leader, file_call_kind call,
                 bool alone)
        : file(of),
          kind(call),
          way(kind == file_call_kind::read ? io_direction::read : io_direction::write),
          workers_(workers),
          leader_(leader),
          alone_(alone),
          shares_(static_cast<std::size_t>(ranks)),
          readers_(shares_.size()),
          outcome_{leader, call} {}

    // For each rank, before start().
    void add(int index, rank_arguments given) {
        if (given.outcome.failed()) return fail(given.outcome);
        // A rank's buffer must not be used the wrong way. All learn of the mismatch from their agreement.
        if (given.outcome.kind != kind) return fail(merge_outcomes()(outcome(), given.outcome));
        shares_[static_cast<std::size_t>(index)] = std::move(given.share);
        readers_[static_cast<std::size_t>(index)] = {given.outcome.rank, given.accepts_less};
    }

    // Calls `swept` at the end, on one of the workers.
    void start(std::function<void()> swept) {
        swept_ = std::move(swept);
        post_in_stage([this](block_mover& /*unused*/) { prepare(); });
    }

    // Has a worker run `work`, which fails the call by throwing, and then `after`. Neither runs once
    // withdrawn.
    void post(file_workers::job work, std::function<void()> after) {
        workers_.post([this, self = shared_from_this(), work = std::move(work),
                       after = std::move(after)](block_mover& mover) {
            const std::shared_lock using_buffers(buffers_);
            if (withdrawn_) return;
            file_outcome own{leader_, kind};
            own.attempt([&] { work(mover); });
            if (own.failed()) fail(own);
            after();
        });
    }

    // For a rank whose job has ended: returns once no worker will touch a buffer again.
    void withdraw() {
        withdrawn_ = true;
        const std::scoped_lock none_using(buffers_);
    }

    // The first failure stands.
    [[gnu::cold]] void fail(const file_outcome& why) {
        const std::scoped_lock lock(mutex_);
        if (!failed_.exchange(true)) outcome_ = why;
    }

    bool failed() const noexcept { return failed_; }

    // Every process gives the same reason.
    void adopt(const file_outcome& agreed) {
        const std::scoped_lock lock(mutex_);
        outcome_ = agreed;
    }

    file_outcome outcome() {
        const std::scoped_lock lock(mutex_);
        return outcome_;
    }

    // Once swept.
    std::size_t bytes_of(int index) const noexcept {
        return shares_[static_cast<std::size_t>(index)].bytes();
    }
    std::vector<file_parcel>& parcels() noexcept { return parcels_; }

    const system_file& file;
    const file_call_kind kind;
    const io_direction way;
    event for_leader;  // something that the process's first rank waits for has happened
    event on_finish;
    std::atomic<bool> finished = false;

private:
    struct reader {
        int rank = 0;
        bool accepts_less = false;
    };

    // The sweep begins after the last job that prepares it, and ends with its own last job.
    void post_in_stage(file_workers::job work) {
        ++jobs_;
        post(std::move(work), [this] {
            if (--jobs_ != 0) return;
            if (std::exchange(sweeping_, true)) return swept_();
            post_in_stage([this](block_mover& mover) {
                if (!failed()) sweep_ = block_sweep(shares_), take_block(mover);
            });
        });
    }

    void prepare() {
        if (failed()) return;
        if (way == io_direction::read) clip(file.size());
        for (file_share& each : shares_)
            if (each.needs_sorting()) post_in_stage([&each](block_mover& /*unused*/) { each.sort(); });
    }

    void clip(std::uint64_t size) {
        for (std::size_t index = 0; index < shares_.size(); ++index) {
            file_share& share = shares_[index];
            if (share.bytes() == 0 || share.end() <= size) continue;
            if (readers_[index].accepts_less) {
                share.clip(size);
                continue;
            }
            file_outcome refusal{readers_[index].rank, kind};
            refusal.attempt([&] {
                fail_io(ENODATA, {"the file is too short: it has ", size, " bytes, and this rank needs ",
                                  share.end()});
            });
            return fail(refusal);
        }
    }

    // It offers the next block before it works on its own, so every idle worker finds one.
    void take_block(block_mover& mover) {
        if (failed() || sweep_.finished()) return;
        file_block block = sweep_.next();
        if (!sweep_.finished()) post_in_stage([this](block_mover& other) { take_block(other); });

        const std::optional<parcel_label> label =
            alone_ ? std::nullopt : label_for(block, way, mover.coverage);
        if (!label) return mover.move(file, way, block.index, block);
        const std::scoped_lock lock(mutex_);
        parcels_.push_back({*label, std::move(block)});
    }

    file_workers& workers_;
    const int leader_;  // the rank that answers for a worker's failure
    const bool alone_;  // no other process has the file open with it
    std::vector<file_share> shares_;
    std::vector<reader> readers_;
    block_sweep sweep_;  // for the one job that has yet to take a block
    std::function<void()> swept_;
    std::atomic<int> jobs_ = 0;
    bool sweeping_ = false;

    std::mutex mutex_;
    file_outcome outcome_;
    std::vector<file_parcel> parcels_;
    std::atomic<bool> failed_ = false;

    std::shared_mutex buffers_;
    std::atomic<bool> withdrawn_ = false;
};

}  // namespace weft::detail

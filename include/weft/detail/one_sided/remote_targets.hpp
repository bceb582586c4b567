// One rank's way to the parts of a window that are in other processes.
#pragma once

#include <weft/detail/one_sided/window_server.hpp>

namespace weft::detail {

// For the holder of its endpoint. It must last until it is flushed or the job has halted.
class remote_targets final : completion {
public:
    struct target {
        int world_rank = 0;
        std::shared_ptr<remote_memory> memory;
        bool unflushed_puts = false;    // through the link
        bool unflushed_orders = false;  // through the window's server
        bool listed = false;
    };

    remote_targets(endpoint_core& at, window_server& server, std::uint64_t window) noexcept
        : server(server), window(window), at_(at) {}

    target& reach(int world_rank, byte_view key) {
        if (recent_ != nullptr && recent_->world_rank == world_rank) [[likely]]
            return *recent_;
        target& found = targets_[world_rank];
        found.world_rank = world_rank;
        if (!found.memory) found.memory = at_.link()->reach(world_rank, key);
        return *(recent_ = &found);
    }

    void mark(target& touched, bool target::*what) {
        if (!std::exchange(touched.listed, true)) unflushed_.push_back(&touched);
        touched.*what = true;
    }

    bool clean() const noexcept { return unflushed_.empty() && pending_ == 0 && answers_.empty(); }

    // Of one world rank, or with no_rank of all.
    void begin_flush(int only) {
        std::erase_if(unflushed_, [&](target* each) {
            if (only != no_rank && each->world_rank != only) return false;
            if (std::exchange(each->unflushed_puts, false) && !at_.link()->flush(each->world_rank, this))
                ++pending_;
            if (std::exchange(each->unflushed_orders, false))
                server.send(each->world_rank, window, window_server::ping,
                            {.ticket = server.expect_answer(answers_.emplace_back())});
            each->listed = false;
            return true;
        });
    }

    bool flushed() noexcept {
        while (!answers_.empty() && answers_.front().arrived) answers_.pop_front();
        return pending_ == 0 && answers_.empty();
    }

    // Once it is flushed, for good.
    void release() noexcept {
        for (auto& [rank, each] : targets_)
            if (each.memory) each.memory->release();
    }

    window_server& server;
    const std::uint64_t window;

private:
    void complete() noexcept override { --pending_; }

    endpoint_core& at_;
    std::unordered_map<int, target> targets_;
    target* recent_ = nullptr;
    std::vector<target*> unflushed_;
    int pending_ = 0;
    std::list<window_server::answer> answers_;
};

}  // namespace weft::detail

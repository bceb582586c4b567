// One rank's way to the parts of a window that are in other processes.
#pragma once

#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/one_sided/window_server.hpp>

namespace weft::detail {

// For the holder of its endpoint. It must last until it is flushed or the job has halted.
class remote_targets final : completion {
public:
    struct target {
        int world_rank = 0;
        std::shared_ptr<remote_memory> memory;  // null if the window has no keys
        bool unflushed_puts = false;            // through the link
        bool unflushed_orders = false;          // through the window's server
        bool unflushed_receipt = false;         // an order that asked for `receipt`, and so needs no ping
        bool listed = false;
        window_server::answer receipt{.arrived = true};
    };

    remote_targets(endpoint_core& at, window_server& server, std::uint64_t window, bool keyed) noexcept
        : server(server), window(window), at_(at), keyed_(keyed) {}

    target& reach(int world_rank, byte_view key) {
        if (recent_ != nullptr && recent_->world_rank == world_rank) [[likely]]
            return *recent_;
        target& found = targets_[world_rank];
        found.world_rank = world_rank;
        if (!found.memory && keyed_) found.memory = at_.link()->reach(world_rank, key);
        return *(recent_ = &found);
    }

    void mark(target& touched, bool target::*what) {
        if (!std::exchange(touched.listed, true)) unflushed_.push_back(&touched);
        touched.*what = true;
    }

    // Marks an order that is about to leave, and returns its ticket. The first since a flush asks for a
    // receipt, so that a put and its flush take one packet each way.
    std::uint64_t mark_order(target& touched) {
        if (touched.listed || !touched.receipt.arrived) return mark(touched, &target::unflushed_orders), 0;
        mark(touched, &target::unflushed_receipt);
        const std::uint64_t ticket = server.expect_answer(touched.receipt);
        touched.receipt = {};
        return ticket;
    }

    bool clean() const noexcept {
        return unflushed_.empty() && pending_ == 0 && answers_.empty() && receipts_.empty();
    }

    // Of one world rank, or with no_rank of all.
    void begin_flush(int only) {
        drop_if(unflushed_, [&](target* each) {
            if (only != no_rank && each->world_rank != only) return false;
            if (std::exchange(each->unflushed_puts, false) && !at_.link()->flush(each->world_rank, this))
                ++pending_;
            if (std::exchange(each->unflushed_orders, false))
                server.send(each->world_rank, window, window_server::ping,
                            {.ticket = server.expect_answer(answers_.emplace_back())});
            if (std::exchange(each->unflushed_receipt, false)) receipts_.push_back(&each->receipt);
            each->listed = false;
            return true;
        });
    }

    bool flushed() noexcept {
        while (!answers_.empty() && answers_.front().arrived) answers_.pop_front();
        while (!receipts_.empty() && receipts_.back()->arrived) receipts_.pop_back();
        return pending_ == 0 && answers_.empty() && receipts_.empty();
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
    const bool keyed_;
    hash_map<int, target> targets_;
    target* recent_ = nullptr;
    std::vector<target*> unflushed_;
    int pending_ = 0;
    std::list<window_server::answer> answers_;
    std::vector<const window_server::answer*> receipts_;
};

}  // namespace weft::detail

// Items that each pass through the same stages, in order and in bounded memory.
#pragma once

#include <weft/request.hpp>

#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

namespace weft::detail {

// A stage may start messages or a job. An item enters the next when those have ended, and the item before it
// has entered that stage. So messages keep the order of their items.
class file_pipeline {
public:
    struct item {
        std::size_t index = 0;
        std::byte* memory = nullptr;
        std::vector<request> messages;
        std::atomic<bool> in_job = false;
        std::size_t stage = 0;  // the next
    };
    using stage = std::function<void(item&)>;

    // Each item takes so many bytes. Together they get `window`, or what the largest needs.
    file_pipeline(std::vector<std::size_t> sizes, std::size_t window, std::vector<stage> stages)
        : sizes_(std::move(sizes)), stages_(std::move(stages)) {
        std::size_t total = 0;
        for (const std::size_t each : sizes_) total += each, window = std::max(window, each);
        capacity_ = std::min(total, window);
        memory_.reset(new std::byte[capacity_]);  // NOLINT(modernize-make-unique): no zeros
    }

    bool finished() const noexcept { return items_.empty() && admitted_ == sizes_.size(); }

    // As far as it can. Adds the messages that hold it up to `awaited`.
    void advance(std::vector<request*>& awaited) {
        for (const std::size_t before = awaited.size();; awaited.resize(before)) {
            while (admit()) {
            }
            std::size_t limit = stages_.size() + 1;
            for (item& each : items_) {
                while (each.stage < limit && is_ready(each, awaited))
                    if (each.stage++ < stages_.size()) stages_[each.stage - 1](each);
                limit = each.stage;
            }
            if (items_.empty() || items_.front().stage <= stages_.size()) return;
            while (!items_.empty() && items_.front().stage > stages_.size()) items_.pop_front();
        }
    }

private:
    // It bounds the time of one advance(), where items are tiny.
    static constexpr std::size_t most_items = 256;

    // The memory is a ring, in which no item wraps around.
    bool admit() {
        if (admitted_ == sizes_.size() || items_.size() == most_items) return false;
        const std::size_t size = sizes_[admitted_];
        std::size_t start = 0;
        if (!items_.empty()) {
            const auto oldest = static_cast<std::size_t>(items_.front().memory - memory_.get());
            const bool wrapped = end_ <= oldest;
            if (end_ + size <= (wrapped ? oldest : capacity_))
                start = end_;
            else if (wrapped || size > oldest)
                return false;
        }
        item& added = items_.emplace_back();
        added.index = admitted_++;
        added.memory = memory_.get() + start;
        end_ = start + size;
        return true;
    }

    static bool is_ready(item& at, std::vector<request*>& awaited) {
        for (; !at.messages.empty(); at.messages.pop_back()) {
            if (!at.messages.back().done()) return awaited.push_back(&at.messages.back()), false;
            at.messages.back().wait();
        }
        return !at.in_job;
    }

    std::vector<std::size_t> sizes_;
    std::vector<stage> stages_;
    std::unique_ptr<std::byte[]> memory_;  // NOLINT(modernize-avoid-c-arrays)
    std::size_t capacity_ = 0;
    std::size_t end_ = 0;  // of the newest item
    std::size_t admitted_ = 0;
    std::deque<item> items_;
};

}  // namespace weft::detail

// Runs a schedule on an endpoint.
#pragma once

#include <weft/collectives/direct.hpp>
#include <weft/collectives/schedule.hpp>
#include <weft/collectives/shape.hpp>
#include <weft/messaging/port.hpp>
#include <weft/messaging/transfer.hpp>

#include <atomic>
#include <memory>
#include <span>
#include <vector>

namespace weft::detail {

// Does a range of fused local steps.
inline void sweep(std::span<const step> steps, const call& of, std::size_t offset, std::size_t size) {
    const at_once doer(of);
    const auto each_step = [&](std::size_t at, std::size_t bytes) {
        for (const step& each : steps) {
            each.what == step::kind::copy
                ? at_once::copy(each.to + at, each.from + at, bytes)
                : doer.combine(each.to + at, each.from + at, each.second + at, bytes);
        }
    };
    steps.size() == 1 && steps[0].what == step::kind::copy ? each_step(offset, size)
                                                           : doer.for_each_tile(offset, size, each_step);
}

class sweep_task final : public range_task {
public:
    sweep_task(station& home, std::span<const step> steps, const call& of) noexcept
        : range_task(home.fate(), steps[0].bytes, tile_for(of.element)),
          home_(home),
          steps_(steps),
          call_(of) {}

    bool done() const noexcept { return done_; }

private:
    void run(std::size_t offset, std::size_t size) override { sweep(steps_, call_, offset, size); }

    void finish() noexcept override {
        done_ = true;
        home_.ring();
    }

    station& home_;
    std::span<const step> steps_;
    const call& call_;
    std::atomic<bool> done_{false};
};

// An endpoint keeps one between collectives, so that small ones allocate nothing.
class runner {
public:
    enum class state { blocked, advanced, meeting, finished };

    struct setting {
        port* at = nullptr;
        const comm_shape* shape = nullptr;
        const call* what = nullptr;
        const char* name = nullptr;
        crew* group = nullptr;
        packet_header header;          // of every message
        bool foreign_buffers = false;  // local steps touch other ranks' memory
        bool spins = false;            // its caller blocks, and may spin
    };

    detail::plan& prepare(const setting& next) noexcept {
        on_ = next;
        next_ = 0;
        plan_.reset(next.header.source, next.shape->size);
        return plan_;
    }

    // Goes as far as it can, in a bounded time. After `meeting`, call it again once the team has met.
    state run() {
        const std::span<const step> steps = plan_.steps();
        const std::size_t before = next_;
        const auto stopped = [&] { return next_ != before ? state::advanced : state::blocked; };
        if (task_) {
            if (task_->work(end::front)) return state::advanced;
            if (!task_->done()) return state::blocked;
            task_.reset();
        }
        while (next_ < steps.size()) {
            const step& now = steps[next_];
            switch (now.what) {
                case step::kind::send: send(now); break;
                case step::kind::recv: receive(now); break;
                case step::kind::wait:
                    if (!transfers_done()) return stopped();
                    break;
                case step::kind::meet: ++next_; return state::meeting;
                default:
                    if (!do_local(steps)) return state::advanced;
                    continue;
            }
            ++next_;
        }
        return transfers_done() ? state::finished : stopped();
    }

    // After `finished`, or when its transfers have been failed.
    void clear() noexcept {
        sends_.clear();
        receives_.clear();
        task_.reset();
        plan_.reset(0, 1);
    }

private:
    void send(const step& now) {
        const int to = on_.shape->world_rank(now.peer);
        if (on_.at->try_send(to, on_.header, {now.from, now.bytes})) return;
        const region memory{const_cast<std::byte*>(now.from), now.bytes};
        begin(*sends_.emplace_back(
            std::make_unique<send_op>(*on_.at, on_.name, memory, on_.header, now.peer, to)));
    }

    void receive(const step& now) {
        const envelope key{on_.header.context, now.peer, 0};
        const bool awaited = next_ + 1 == plan_.steps().size() || (&now + 1)->what == step::kind::wait;
        if (on_.spins && awaited &&
            on_.at->try_receive(on_.shape->world_rank(now.peer), key, on_.header.check, {now.to, now.bytes}))
            return;
        begin(*receives_.emplace_back(std::make_unique<receive_op>(
            *on_.at, on_.name, region{now.to, now.bytes}, key, fit{.exact = true})));
    }

    void begin(auto& op) {
        if (op.buffer.size >= range_task::unit) op.group = on_.group;
        on_.at->start(op);
    }

    // A message of another size or call means that the ranks disagree. They cannot recover, so the job ends.
    bool transfers_done() {
        for (; !receives_.empty(); receives_.pop_back()) {
            const receive_op& op = *receives_.back();
            if (!op.done()) return false;
            if (op.failure || op.check != on_.header.check) [[unlikely]]
                disagree(op);
        }
        while (!sends_.empty() && sends_.back()->done()) sends_.pop_back();
        return sends_.empty();
    }

    [[noreturn]] void disagree(const receive_op& op) const {
        const call_site site = on_.at->site(on_.name);
        if (op.check != on_.header.check) {
            refuse(site, errc::mismatch, "rank ", op.key.source,
                   " calls another collective, or names another root");
        }
        refuse(site, errc::mismatch, "rank ", op.key.source, " sends ", op.result.bytes, " bytes where ",
               op.buffer.size, " are expected: the ranks give different sizes");
    }

    // False if the steps have become a task, or the job has halted.
    bool do_local(std::span<const step> steps) {
        const std::size_t first = next_++;
        while (next_ < steps.size() && steps[next_].fused) ++next_;
        const std::span<const step> fused = steps.subspan(first, next_ - first);
        if (fused[0].bytes > 2 * range_task::unit) {
            task_ = std::make_shared<sweep_task>(*on_.at, fused, *on_.what);
            offer(on_.group, task_);
            on_.at->offer_to_lenders(task_);
            return false;
        }
        std::optional<fate::access> access;
        if (on_.foreign_buffers && !access.emplace(on_.at->fate())) return false;
        sweep(fused, *on_.what, 0, fused[0].bytes);
        return true;
    }

    setting on_;
    detail::plan plan_;
    std::size_t next_ = 0;
    std::vector<std::unique_ptr<send_op>> sends_;
    std::vector<std::unique_ptr<receive_op>> receives_;
    std::shared_ptr<sweep_task> task_;
};

}  // namespace weft::detail

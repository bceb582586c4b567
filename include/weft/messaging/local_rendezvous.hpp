// Moves an announced message within a process: one copy, from buffer to buffer.
#pragma once

#include <weft/messaging/transfer.hpp>
#include <weft/progress/task.hpp>

#include <list>
#include <memory>

namespace weft::detail {

// The copies that an endpoint has a stake in, oldest first.
class copy_queue {
public:
    bool empty() const noexcept { return copies_.empty(); }
    void add(std::shared_ptr<task> copy, end from) { copies_.emplace_back(std::move(copy), from); }
    void clear() noexcept { copies_.clear(); }

    [[gnu::noinline]] bool work() noexcept {
        for (; !copies_.empty(); copies_.pop_front()) {
            if (copies_.front().first->work(copies_.front().second)) return true;
        }
        return false;
    }

private:
    std::list<std::pair<std::shared_ptr<task>, end>> copies_;
};

// The sender, the receiver, their groups and lent threads all claim portions of it. None is needed.
class cooperative_copy final : public range_task, mail {
public:
    // From here up, two cores win back the 0.5 µs that it takes to bring the sender in.
    static constexpr std::size_t smallest = 2 * unit;

    cooperative_copy(send_op& from, receive_op& to, std::size_t bytes) noexcept
        : range_task(to.home->fate(), bytes),
          from_(from),
          to_(to),
          source_(from.buffer),
          target_(to.buffer),
          bytes_(bytes) {}

    // By the receiver, with access.
    static void begin(send_op& from, receive_op& to, std::size_t bytes, copy_queue& sender,
                      copy_queue& receiver) {
        const auto copy = std::make_shared<cooperative_copy>(from, to, bytes);
        // Once another thread can finish the copy, the send and its group may be gone at any moment.
        const std::shared_ptr<crew> senders =
            from.group != nullptr ? from.group->shared_from_this() : nullptr;
        auto& home = *static_cast<port*>(to.home);
        const bool sender_is_lower = from.home->world_rank() < home.world_rank();
        receiver.add(copy, sender_is_lower ? end::back : end::front);
        if (from.home != to.home) {
            copy->invitation_ = {copy, &sender, sender_is_lower ? end::front : end::back};
            from.home->post(*copy);
        }
        offer(senders.get(), copy);
        offer(to.group, copy);
        home.offer_to_lenders(copy);
    }

private:
    struct invitation {
        std::shared_ptr<task> copy;
        copy_queue* queue = nullptr;
        end from = end::front;
    };

    void run(std::size_t offset, std::size_t size) override {
        target_.copy_from(offset, source_, offset, size, bytes_);
    }

    void finish() noexcept override {
        to_.home->post(to_);
        from_.home->post(from_);
    }

    void open() noexcept override {
        const invitation taken = std::move(invitation_);
        try {
            taken.queue->add(taken.copy, taken.from);
        } catch (const std::bad_alloc&) {  // the receiver does it all
        }
    }

    send_op& from_;
    receive_op& to_;
    const region source_;
    const region target_;
    const std::size_t bytes_;
    invitation invitation_;
};

}  // namespace weft::detail

// An endpoint's messaging as the layers above use it, whatever the profile.
#pragma once

#include <weft/detail/list.hpp>
#include <weft/detail/region.hpp>
#include <weft/detail/wire.hpp>
#include <weft/messaging/queue_table.hpp>
#include <weft/messaging/service.hpp>
#include <weft/progress/station.hpp>
#include <weft/progress/task.hpp>
#include <weft/transport/link.hpp>
#include <weft/transport/packet.hpp>
#include <weft/transport/switchboard.hpp>

#include <functional>
#include <memory>
#include <string>

namespace weft::detail {

struct send_op;
struct receive_op;

// Work of a higher layer that advances in each round of its endpoint while it is listed there.
class activity : public list_hook<activity> {
public:
    // True if it advanced. It may take itself off the list, and no other.
    virtual bool advance() = 0;

    // The job is over, and nobody touches a buffer any more. Fails its operations and leaves the list.
    virtual void abandon(const cause& why) noexcept = 0;

protected:
    ~activity() = default;
};

// What the endpoints of one process have in common.
struct commons {
    detail::fate fate;
    roster endpoints;
    neighbourhood process;
    detail::lenders lenders;
    std::function<void(int world_rank, const std::string& why)> on_lost;  // a link to it has failed
};

// Every function here is for the holder.
class port : public station {
public:
    port(commons& process, int world_rank, thread_level level)
        : station(process.fate, process.endpoints, world_rank, level), commons_(process) {}

    commons& shared() const noexcept { return commons_; }

    // Sends a small message if that takes no operation. `header` gives its envelope.
    virtual bool try_send(int to, const packet_header& header, byte_view data) = 0;

    // A blocking receive's short cut, for a thread that may spin: while nothing else is pending or kept, it
    // takes a message of just this size straight from the sender's ring, if one comes soon.
    virtual bool try_receive(int from, const envelope& key, std::uint8_t check,
                             std::span<std::byte> into) = 0;

    // From here on the operation finishes, come what may.
    virtual void start(send_op&) noexcept = 0;
    virtual void start(receive_op&) noexcept = 0;

    virtual bool withdraw(send_op&) noexcept = 0;
    virtual bool withdraw(receive_op&) noexcept = 0;

    // For services. A notice is `lead`, then a range of `data`; it is copied, and keeps its order.
    virtual void notify(int to, const packet_header&, byte_view lead, const region& data, std::size_t offset,
                        std::size_t count) = 0;
    virtual std::size_t max_notice(int to) = 0;
    virtual bool has_sent_all(int to) = 0;  // no packet to it needs this endpoint's progress any more
    virtual service_desk& services() noexcept = 0;
    virtual link* network() noexcept = 0;  // null in a job of one process

    void enlist(activity& work) noexcept {
        if (!list<activity>::linked(work)) activities_.push_back(work);
    }

    // From any thread, at any time: mail that is opened even after the set has closed, if need be right here.
    void bequeath(mail& item) noexcept {
        std::unique_lock lock(bequests_);
        if (!closed_for_good_) return post(item);
        lock.unlock();
        item.open();
    }

    bool closed_for_good() const noexcept { return closed_for_good_; }

    // Offers a task of an operation at this endpoint to the lent threads.
    void offer_to_lenders(const std::shared_ptr<task>& work) {
        if (commons_.lenders.count > 0) commons_.lenders.board.offer(work);
    }

protected:
    // Once nothing is pending.
    void close_for_good() noexcept {
        {
            const std::scoped_lock lock(bequests_);
            closed_for_good_ = true;
        }
        open_mail();
    }

    list<activity> activities_;

private:
    commons& commons_;
    std::mutex bequests_;
    std::atomic<bool> closed_for_good_{false};
};

}  // namespace weft::detail

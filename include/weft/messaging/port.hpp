// An endpoint's messaging as the layers above use it, whatever the profile.
#pragma once

#include <weft/detail/list.hpp>
#include <weft/detail/wire.hpp>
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

    // From here on the operation finishes, come what may.
    virtual void start(send_op&) noexcept = 0;
    virtual void start(receive_op&) noexcept = 0;

    virtual bool withdraw(send_op&) noexcept = 0;
    virtual bool withdraw(receive_op&) noexcept = 0;

    void enlist(activity& work) noexcept {
        if (!list<activity>::linked(work)) activities_.push_back(work);
    }

    // Offers a task of an operation at this endpoint to the lent threads.
    void offer_to_lenders(const std::shared_ptr<task>& work) {
        if (commons_.lenders.count > 0) commons_.lenders.board.offer(work);
    }

protected:
    list<activity> activities_;

private:
    commons& commons_;
};

}  // namespace weft::detail

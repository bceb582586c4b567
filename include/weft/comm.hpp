// Communicators: making new ones, and active messages. Messages and collectives have their files in comm/.
#pragma once

#include <weft/comm/collectives.hpp>
#include <weft/comm/messages.hpp>
#include <weft/fwd.hpp>
#include <weft/subscription.hpp>

#include <initializer_list>
#include <optional>
#include <span>

namespace weft {

// One rank's handle on a communicator. It belongs to an endpoint, not to a thread, so it and its requests
// outlive a change of agents. Move-only; destroying it is local. Only an agent of the endpoint may call it.
template <profile Profile>
class basic_comm : public comm_collectives {
public:
    // For the library.
    basic_comm(basic_endpoint<Profile>& at, detail::comm_handle core) noexcept
        : comm_collectives(std::move(core)), endpoint_(&at) {}

    basic_endpoint<Profile>& endpoint() const noexcept { return *endpoint_; }

    // ---- New communicators. Each of these is collective.

    basic_comm dup() { return {*endpoint_, core_.call<&calls::dup>("dup")}; }

    // dup() without blocking. `into` is set when the request completes, and must last until then; this comm
    // need not.
    request idup(std::optional<basic_comm>& into) {
        const auto fill = [](void* place, void* at, detail::comm_handle made) noexcept {
            static_cast<std::optional<basic_comm>*>(place)->emplace(
                *static_cast<basic_endpoint<Profile>*>(at), std::move(made));
        };
        return core_.call<&calls::idup>("idup", detail::comm_slot{&into, endpoint_, fill});
    }

    // Collective among `ranks` alone, which all pass the same list; so create({rank()}) is local. Their new
    // ranks are its indexes. The tag tells apart calls that threads make at once, and meets no message's.
    basic_comm create(std::span<const int> ranks, int tag = 0) {
        return {*endpoint_, core_.call<&calls::create>("create", ranks, tag)};
    }
    basic_comm create(std::initializer_list<int> ranks, int tag = 0) {
        return create(std::span(ranks.begin(), ranks.size()), tag);
    }

    // Ties in key keep their rank order.
    basic_comm split(int color, int key = 0) {
        return {*endpoint_, core_.call<&calls::split>("split", "split", color, key)};
    }

    // A split that leaves the others out.
    std::optional<basic_comm> subset(bool member) {
        auto part =
            core_.call<&calls::split>("subset", "subset", member ? std::optional(0) : std::nullopt, 0);
        if (!member) return std::nullopt;
        return basic_comm(*endpoint_, std::move(part));
    }

    basic_comm split_by_host() { return split(core_.call<&calls::host>("split_by_host")); }

    // Into the ranks that share an address space.
    basic_comm split_by_process() {
        return split(core_.call<&calls::process_of>("split_by_process", rank()));
    }

    // ---- Active messages
    //
    // Order and room are per sender and id; messages wait for their handler. An endpoint's handlers run one
    // at a time inside its progress, and count as its agent: they may post, use local window memory and start
    // nonblocking operations, but not wait. They run only inside calls that wait, test or probe. The bytes
    // are valid during the call and aligned for any scalar. A handler that throws aborts the job.

    // An id, from 0 to INT_MAX, has one handler at a time.
    subscription on_message(int id, message_handler handler) {
        return one_sided().template call<&calls::on_message>("on_message", id, std::move(handler));
    }

    // Copies. Outside a handler, waits for room.
    template <buffer B>
    void post(const B& buffer, int to, int id) {
        one_sided().template call<&calls::post>("post", call_with("post", buffer, to, id), true);
    }

    // False where post would wait.
    template <buffer B>
    bool try_post(const B& buffer, int to, int id) {
        return one_sided().template call<&calls::post>("try_post", call_with("try_post", buffer, to, id),
                                                       false);
    }

    // Collective: every post has been handled, those made by handlers too.
    void quiesce() { one_sided().template call<&calls::quiesce>("quiesce"); }

private:
    const detail::comm_handle& one_sided() const noexcept {
        static_assert(Profile::one_sided, "active messages are left out: the profile's `one_sided` is false");
        return core_;
    }

    basic_endpoint<Profile>* endpoint_;
};

}  // namespace weft

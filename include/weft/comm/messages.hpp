// A communicator's messages, from one rank to another.
#pragma once

#include <weft/buffer.hpp>
#include <weft/comm/base.hpp>
#include <weft/message.hpp>
#include <weft/request.hpp>

#include <cstddef>
#include <optional>
#include <vector>

namespace weft {

// Messages from one rank to another on one communicator match in the order they were sent. A message goes
// to the earliest posted receive that admits it, with wildcards or without. A send may wait for its
// receive; a synchronous send always does. Tags are 0 to INT_MAX.
class comm_messages : public comm_base {
public:
    using comm_base::comm_base;

    template <buffer B>
    [[gnu::always_inline]] void send(const B& buffer, int to, int tag = 0, member who = {}) {
        if (!who && core_.try_quickly<&calls::try_send>(false, detail::region_of(buffer), to, tag)) return;
        send_in_full(buffer, to, tag, who);
    }

    template <buffer B>
    [[gnu::always_inline]] status recv(B&& buffer, int from, int tag = 0,
                                       member who = {}) requires writable<B> {
        const std::size_t bytes =
            who ? detail::declined
                : core_.try_quickly<&calls::try_recv>(detail::declined, detail::region_of(buffer), from, tag,
                                                      fit_of(buffer));
        if (bytes != detail::declined) return {from, tag, bytes};
        return recv_in_full(buffer, from, tag, who);
    }

    template <buffer B>
    [[gnu::always_inline]] request isend(B&& buffer, int to, int tag = 0,
                                         member who = {}) requires lasting<B> {
        const detail::region memory = detail::region_of(buffer);
        const bool sent = !who && core_.try_quickly<&calls::try_send>(false, memory, to, tag);
        return request(sent ? nullptr : forward<&calls::isend>(call_with("isend", buffer, to, tag, who)),
                       {rank(), tag, memory.size});
    }

    template <buffer B>
    [[gnu::always_inline]] request irecv(B&& buffer, int from, int tag = 0,
                                         member who = {}) requires writable<B> && lasting<B> {
        detail::operation_state* op = nullptr;
        if (!who)
            op = core_.try_quickly<&calls::try_irecv>(op, detail::region_of(buffer), from, tag,
                                                      fit_of(buffer));
        return request(op != nullptr ? op
                                     : forward<&calls::irecv>(call_with("irecv", buffer, from, tag, who)));
    }

    template <buffer B>
    void ssend(const B& buffer, int to, int tag = 0) {
        forward<&calls::send>(synchronous(call_with("ssend", buffer, to, tag)));
    }

    template <buffer B>
    request issend(B&& buffer, int to, int tag = 0) requires lasting<B> {
        return request(forward<&calls::isend>(synchronous(call_with("issend", buffer, to, tag))));
    }

    // `out` and `in` may be one contiguous buffer.
    template <buffer Out, buffer In>
    status sendrecv(const Out& out, int to, In&& in, int from, int send_tag,
                    int recv_tag) requires writable<In> {
        return forward<&calls::sendrecv>(call_with("sendrecv", out, to, send_tag),
                                         call_with("sendrecv", in, from, recv_tag));
    }

    template <buffer Out, buffer In>
    status sendrecv(const Out& out, int to, In&& in, int from, int tag = 0) requires writable<In> {
        return sendrecv(out, to, in, from, tag, tag);
    }

    // These take a message of any length.
    template <element T>
    status recv_resize(std::vector<T>& into, int from, int tag = 0) requires buffer<std::vector<T>> {
        return forward<&calls::recv>(resizing("recv_resize", into, from, tag));
    }

    template <element T>
    request irecv_resize(std::vector<T>& into, int from, int tag = 0) requires buffer<std::vector<T>> {
        return request(forward<&calls::irecv>(resizing("irecv_resize", into, from, tag)));
    }

    // A send that owns its data, and so needs no request. Within a process, recv_resize into a vector of the
    // same type takes the allocation itself. An endpoint may have 1 GiB, or one message, that it has given
    // and still holds; beyond that, this waits. `data` is left empty, or as it was if the call is refused.
    template <element T>
    void give(std::vector<T>&& data, int to, int tag = 0) requires buffer<std::vector<T>> {
        detail::message_call call = call_with("give", data, to, tag);
        call.vector = detail::any_vector::of(data);
        core_.call<&calls::give>(call.name, call);
    }

    // The message that a receive with these arguments would take.
    status probe(int from, int tag = 0) {
        return *look<&calls::probe, std::optional<status>>("probe", from, tag, true);
    }
    std::optional<status> try_probe(int from, int tag = 0) {
        return look<&calls::probe, std::optional<status>>("try_probe", from, tag, false);
    }

    // The same message, set aside for one of the receives below, so that no other agent can come between.
    message claim(int from, int tag = 0) { return look<&calls::claim, message>("claim", from, tag, true); }
    std::optional<message> try_claim(int from, int tag = 0) {
        message found = look<&calls::claim, message>("try_claim", from, tag, false);
        return found ? std::optional(std::move(found)) : std::nullopt;
    }

    template <buffer B>
    status recv(B&& buffer, message claimed) requires writable<B> {
        return receive(call_with("recv", buffer, no_rank, 0), claimed, true).wait();
    }

    template <buffer B>
    request irecv(B&& buffer, message claimed) requires writable<B> && lasting<B> {
        return receive(call_with("irecv", buffer, no_rank, 0), claimed, false);
    }

    template <element T>
    status recv_resize(std::vector<T>& into, message claimed) requires buffer<std::vector<T>> {
        return receive(resizing("recv_resize", into, no_rank, 0), claimed, true).wait();
    }

    template <element T>
    request irecv_resize(std::vector<T>& into, message claimed) requires buffer<std::vector<T>> {
        return receive(resizing("irecv_resize", into, no_rank, 0), claimed, false);
    }

protected:
    template <class B>
    static detail::message_call call_with(const char* name, B& buffer, int peer, int tag,
                                          member who = {}) noexcept {
        return {name,       detail::region_of(buffer), detail::datatype_of(buffer), peer, tag,
                who.core(), fit_of(buffer).exact != 0};
    }

private:
    template <auto Entry>
    [[gnu::always_inline]] auto forward(const detail::message_call& call, const auto&... more) const {
        return core_.call<Entry>(call.name, call, more...);
    }

    // Out of line, so that a call site holds no more than the short cut.

    [[gnu::noinline]] void send_in_full(const auto& buffer, int to, int tag, member who) {
        forward<&calls::send>(call_with("send", buffer, to, tag, who));
    }

    [[gnu::noinline]] status recv_in_full(auto& buffer, int from, int tag, member who) {
        return forward<&calls::recv>(call_with("recv", buffer, from, tag, who));
    }

    template <auto Entry, class Found>
    Found look(const char* name, int from, int tag, bool blocks) const {
        return core_.call<Entry>(name, detail::message_call{name, {}, {}, from, tag}, blocks);
    }

    request receive(const detail::message_call& call, const message& claimed, bool blocks) const {
        return request(core_.call<&calls::recv_claimed>(call.name, call, claimed, blocks));
    }

    template <class B>
    static detail::fit fit_of(B& buffer) noexcept {
        constexpr bool one_element = !detail::element_range<B> && !detail::buffer_view<B>;
        return {static_cast<std::uint32_t>(detail::datatype_of(buffer).size()), one_element};
    }

    static detail::message_call synchronous(detail::message_call call) noexcept {
        call.synchronous = true;
        return call;
    }

    template <class T>
    static detail::message_call resizing(const char* name, std::vector<T>& into, int from, int tag) noexcept {
        static_assert(std::is_default_constructible_v<T>,
                      "resizing needs elements with a default constructor");
        return {.name = name,
                .memory = {},
                .type = datatype::of<T>(),
                .peer = from,
                .tag = tag,
                .vector = detail::any_vector::of(into)};
    }
};

}  // namespace weft

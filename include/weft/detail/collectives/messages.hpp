// The sends and receives of one collective call, and the check of each label that arrives.
#pragma once

#include <weft/detail/collectives/label.hpp>
#include <weft/detail/collectives/rank_map.hpp>
#include <weft/detail/messaging/endpoint_core.hpp>

namespace weft::detail {

class call_messages {
public:
    struct setting {
        const char* name = nullptr;
        const rank_map* ranks = nullptr;
        int rank = 0;
        label own;
        group_call* group = nullptr;
    };

    call_messages(endpoint_core& at, const call_history& history) noexcept : at_(at), history_(history) {}

    void prepare(const setting& next) noexcept { on_ = next; }

    void send(int to, byte_view data) {
        if (data.size() <= label::most_data) [[likely]]
            return send_labelled(to, label::before_data, data);
        send_large(to, data);
    }

    // `awaited`: the caller may spin, and has nothing to do until the data is there.
    void receive(int from, std::span<std::byte> into, bool awaited) {
        if (into.size() <= label::most_data) [[likely]]
            return receive_labelled(from, label::before_data, into.size(), into, awaited);
        receive_large(from, into, awaited);
    }

    // Whether all that have started are done. Ranks that disagree cannot recover, so that ends the job.
    [[gnu::always_inline]] bool done() { return (receives_.empty() && sends_.empty()) || collect(); }

    // The ranks that it waits for.
    [[gnu::cold]] void add_late(std::vector<int>& ranks) const {
        for (const auto& each : receives_)
            if (!each->done()) ranks.push_back(each->key.source);
        for (const auto& each : sends_)
            if (!each->done()) ranks.push_back(each->rank);
    }

private:
    using staging = std::array<std::byte, sizeof(label) + label::most_data>;

    struct outgoing final : send_op {
        using send_op::send_op;

        small_buffer<48> labelled;
    };

    // It is checked as soon as it ends: the others may wait for ever, if this one shows a mismatch.
    struct incoming final : receive_op, completion {
        incoming(call_messages& of, int from, std::span<std::byte> data) noexcept
            : receive_op(of.at_, of.on_.name, {data.data(), data.size()}, of.key(from), fit{}),
              messages(of),
              into(data) {}

        void complete() noexcept override {
            if (messages.failure_) return;
            try {
                // A message that is too long has left its label all the same.
                if (failure && result.bytes <= buffer.size) std::rethrow_exception(failure);
                if (labelled.data() != nullptr)
                    messages.accept(key.source, check, {labelled.data(), result.bytes}, into);
            } catch (...) {
                messages.failure_ = std::current_exception();
            }
        }

        call_messages& messages;
        std::span<std::byte> into;
        small_buffer<48> labelled;
    };

    [[gnu::noinline]] bool collect() {
        if (failure_) std::rethrow_exception(failure_);
        while (!receives_.empty() && receives_.back()->done()) receives_.pop_back();
        if (!receives_.empty()) return false;
        while (!sends_.empty() && sends_.back()->done()) sends_.pop_back();
        return sends_.empty();
    }

    envelope key(int from) const noexcept { return {on_.ranks->context + 1, from, 0}; }
    packet_header header(label::form form) const noexcept {
        return {.check = form, .source = on_.rank, .context = on_.ranks->context + 1};
    }

    [[gnu::noinline]] void send_large(int to, byte_view data) {
        send_labelled(to, label::before_size, raw(std::uint64_t{data.size()}));
        if (!at_.try_send(on_.ranks->world_rank(to), header(label::absent), data))
            start_send(to, label::absent, data);
    }

    [[gnu::noinline]] void receive_large(int from, std::span<std::byte> into, bool awaited) {
        receive_labelled(from, label::before_size, sizeof(std::uint64_t), into, awaited);
        if (!awaited || !at_.try_receive(on_.ranks->world_rank(from), key(from), label::absent, into))
            start_receive(from, into, 0);
    }

    // `bytes` follow the label.
    [[gnu::noinline]] void receive_labelled(int from, label::form form, std::size_t bytes,
                                            std::span<std::byte> into, bool awaited) {
        staging room;
        const std::span message(room.data(), sizeof(label) + bytes);
        awaited&& at_.try_receive(on_.ranks->world_rank(from), key(from), form, message)
            ? accept(from, form, message, into)
            : start_receive(from, into, message.size());
    }

    [[gnu::noinline]] void send_labelled(int to, label::form form, byte_view data) {
        staging message;
        std::memcpy(message.data(), &on_.own, sizeof(label));
        copy_bytes(message.data() + sizeof(label), data.data(), data.size());
        const byte_view whole(message.data(), sizeof(label) + data.size());
        if (!at_.try_send(on_.ranks->world_rank(to), header(form), whole)) start_send(to, form, whole);
    }

    [[gnu::noinline]] void start_send(int to, label::form form, byte_view data) {
        outgoing& op = *sends_.emplace_back(std::make_unique<outgoing>(
            at_, on_.name, read_only(data), header(form), to, on_.ranks->world_rank(to)));
        if (form != label::absent) {
            op.buffer.data = op.labelled.allocate(data.size()).data();
            copy_bytes(op.buffer.data, data.data(), data.size());
        }
        start(op);
    }

    // `bytes` is the length of a message with a label, or else zero. Any label has room, with its size.
    [[gnu::noinline]] void start_receive(int from, std::span<std::byte> into, std::size_t bytes) {
        incoming& op = *receives_.emplace_back(std::make_unique<incoming>(*this, from, into));
        if (bytes != 0) {
            const std::span room =
                op.labelled.allocate(std::max(bytes, sizeof(label) + sizeof(std::uint64_t)));
            op.buffer = {room.data(), room.size()};
        }
        op.watcher = &op;
        start(op);
    }

    void start(auto& op) {
        if (op.buffer.size >= range_task::unit) op.group = on_.group;
        at_.start(op);
    }

    [[gnu::always_inline]] void accept(int from, std::uint8_t form, byte_view message,
                                       std::span<std::byte> into) const {
        const bool has_data = form == label::before_data && message.size() == sizeof(label) + into.size();
        if (!has_data || label::read(message.data()) != on_.own) [[unlikely]]
            examine(from, form, message, into.size());
        if (has_data) copy_bytes(into.data(), message.data() + sizeof(label), into.size());
    }

    // Throws, unless the message is for this receive.
    [[gnu::noinline]] void examine(int from, std::uint8_t form, byte_view message,
                                   std::size_t expected) const {
        expect(form != label::absent, "it is part of a collective, and has no label");
        wire_reader in(message);
        const label theirs = label::read(in.take(sizeof(label)).data());
        const std::size_t sent =
            form == label::before_size ? in.value<std::uint64_t>() : message.size() - sizeof(label);
        if (theirs.sequence != on_.own.sequence || conflict(theirs.call, on_.own.call) || sent != expected)
            disagree(from, theirs, {from, sent, on_.rank, expected});
    }

    [[noreturn, gnu::cold]] void disagree(int from, const label& theirs, const size_dispute& sizes) const {
        const label& own = on_.own;
        const auto lead = static_cast<std::int32_t>(theirs.sequence - own.sequence);
        const call_site site = at_.site(on_.name);
        if (lead > 0) {
            site.refuse(errc::mismatch,
                        {"rank ", on_.rank, " calls ", own.call.words(), " as collective ", own.sequence,
                         " of its communicator, and rank ", from,
                         ", which sent it nothing in that one, has gone on to ", theirs.call.words()});
        }
        const bool calls_differ = lead < 0 || conflict(theirs.call, own.call);
        site.refuse(errc::mismatch,
                    {calls_differ ? history_.stray(key(from), theirs) : sizes.words(own.call)});
    }

    endpoint_core& at_;
    const call_history& history_;
    setting on_;
    std::exception_ptr failure_;
    std::vector<std::unique_ptr<outgoing>> sends_;
    std::vector<std::unique_ptr<incoming>> receives_;
};

}  // namespace weft::detail

// The sends and receives of one collective call, and the check of each label that arrives.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/search.hpp>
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
        const std::uint32_t* oldest = nullptr;  // the first of this rank's calls that has not finished
    };

    call_messages(endpoint_core& at, const call_history& history) noexcept : at_(at), history_(history) {}

    void prepare(const setting& next) noexcept { on_ = next; }
    std::uint32_t sequence() const noexcept { return on_.own.sequence; }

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
    // A receive looks this many calls back for a message that none of them took. It costs a search each, and
    // only while some message is unmatched.
    static constexpr std::uint32_t calls_looked_back = 8;
    // Between two audits of a call that is blocked and does not sleep. Each visits all unmatched messages.
    static constexpr unsigned rounds_per_audit = 1 << 14;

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
                    messages.accept(key.source, check & (label::overtakes - 1),
                                    {labelled.data(), result.bytes}, into);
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
        if (!receives_.empty()) {
            if (++blocked_rounds_ % rounds_per_audit == 0 || at_.sleepers().wanted()) audit();
            return false;
        }
        while (!sends_.empty() && sends_.back()->done()) sends_.pop_back();
        return sends_.empty();
    }

    envelope key(int from) const noexcept { return key(from, sequence()); }
    envelope key(int from, std::uint32_t call) const noexcept {
        return {on_.ranks->context + 1, from, label::tag_of(call)};
    }

    packet_header header(label::form form) const noexcept {
        const bool overtakes = form != label::absent && *on_.oldest != sequence();
        return {.check = static_cast<std::uint8_t>(form | (overtakes ? label::overtakes : 0)),
                .source = on_.rank,
                .tag = label::tag_of(sequence()),
                .context = on_.ranks->context + 1};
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
        outgoing& op = *sends_.emplace_back(make_owned<outgoing>(at_, on_.name, read_only(data), header(form),
                                                                 to, on_.ranks->world_rank(to)));
        if (form != label::absent) {
            op.buffer.data = op.labelled.allocate(data.size()).data();
            copy_bytes(op.buffer.data, data.data(), data.size());
        }
        start(op);
    }

    // `bytes` is the length of a message with a label, or else zero. Any label has room, with its size.
    [[gnu::noinline]] void start_receive(int from, std::span<std::byte> into, std::size_t bytes) {
        incoming& op = *receives_.emplace_back(make_owned<incoming>(*this, from, into));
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
        if (!at_.in.idle()) look_back(from);
        const bool has_data = form == label::before_data && message.size() == sizeof(label) + into.size();
        if (!has_data || label::read(message.data()) != on_.own) [[unlikely]]
            examine(from, form, message, into.size());
        if (has_data) copy_bytes(into.data(), message.data() + sizeof(label), into.size());
    }

    [[gnu::noinline]] void look_back(int from) const {
        for (std::uint32_t back = 1; back <= calls_looked_back; ++back)
            if (at_.in.find(key(from, *on_.oldest - back)) != nullptr) return audit();
    }

    // Throws if an unmatched message is part of a call that has finished here, or shows that its sender has
    // finished this call without sending what it waits for.
    [[gnu::cold]] void audit() const {
        const auto awaits = [&](int from) {
            return any_of(receives_, [&](const auto& each) {
                return each->key.source == from && each->queue != nullptr;
            });
        };
        at_.in.for_each_unmatched([&](const early_message& kept) {
            const std::optional<label> theirs = call_history::label_of(kept);
            if (!theirs || kept.key().context != on_.ranks->context + 1) return;
            const int from = kept.key().source;
            if (lead(theirs->sequence, *on_.oldest) < 0 ||
                (lead(theirs->sequence, sequence()) > 0 && (kept.check & label::overtakes) == 0 &&
                 awaits(from)))
                disagree(from, *theirs, {});
        });
    }

    static std::int32_t lead(std::uint32_t call, std::uint32_t over) noexcept {
        return static_cast<std::int32_t>(call - over);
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
        const std::int32_t ahead = lead(theirs.sequence, own.sequence);
        const bool calls_differ = ahead < 0 || conflict(theirs.call, own.call);
        const std::string why =
            ahead > 0 ? text("rank ", on_.rank, " calls ", own.call.words(), " as collective ", own.sequence,
                             " of its communicator, and rank ", from,
                             ", which sent it nothing in that one, has gone on to ", theirs.call.words())
            : calls_differ ? history_.stray(key(from), theirs)
                           : sizes.words(own.call);
        throw at_.failure(on_.name, on_.ranks->context, errc::mismatch, why);
    }

    endpoint_core& at_;
    const call_history& history_;
    setting on_;
    std::exception_ptr failure_;
    unsigned blocked_rounds_ = 0;
    std::vector<owned<outgoing>> sends_;
    std::vector<owned<incoming>> receives_;
};

}  // namespace weft::detail

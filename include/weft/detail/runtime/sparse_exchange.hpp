// exchange(): synchronous sends, and then a barrier that does not block.
//
// A rank enters the barrier once all its sends have been matched, and takes whatever comes until the barrier
// ends. By then no message is left anywhere. This is NBX, from Hoefler, Siebert and Lumsdaine.
#pragma once

#include <weft/detail/messaging/give.hpp>
#include <weft/detail/runtime/collective_calls.hpp>
#include <weft/detail/runtime/message_calls.hpp>

namespace weft::detail {

class sparse_exchange {
public:
    static void run(comm_core& comm, const exchange_arguments& given) {
        std::size_t bytes = 0;
        for (const auto& each : given.sends) comm.require_rank(name, each.to), bytes += each.memory.size;
        comm.require_waiting_allowed(name);
        const composite_call within(name);
        comm.observe({operation_kind::collective, name, no_rank, 0, bytes}, [&] {
            sparse_exchange(comm, given).complete();
            return status{};
        });
    }

private:
    static constexpr const char* name = "exchange";

    sparse_exchange(comm_core& comm, const exchange_arguments& given) noexcept : comm_(comm), given_(given) {}

    void complete() {
        comm_.enter(name, [&] { start_sends(); });
        while (!comm_.enter(name, [&] { return advance(); })) {
            await(
                comm_.at,
                [&] { return comm_.enter<engine::query_scope>(name, [&] { return can_advance(); }); },
                [&](wait_description& into) { describe(into); });
        }
        // The barrier's error comes first, since it names both calls.
        receives_.insert(receives_.begin(), std::move(*barrier_));
        wait_all(receives_);
    }

    // The tag is the call's number, since a rank may begin its next exchange while another still receives in
    // this one. It is negative, and far from any_tag, to leave the others to create().
    void start_sends() {
        constexpr int tags = 1 << 30;
        static_assert(-tags > any_tag);
        key_ = {context_for(context_use::internal, comm_.context), any_source,
                -1 - static_cast<int>(comm_.collectives.calls_made() % tags)};
        const packet_header header{.source = comm_.rank, .tag = key_.tag, .context = key_.context};
        sends_.reserve(given_.sends.size());
        for (const auto& [to, memory, vector] : given_.sends) {
            const message_call call{.name = name,
                                    .memory = memory,
                                    .type = given_.type,
                                    .peer = to,
                                    .tag = key_.tag,
                                    .synchronous = true,
                                    .vector = vector};
            auto op =
                make_owned<give_op>(comm_.at, call, header, comm_.world_rank(to), comm_.at.process.checking);
            comm_.at.start(keep(sends_.emplace_back(), std::move(op)));
        }
    }

    // True once every message for this rank has its receive.
    bool advance() {
        while (const early_message* const kept = comm_.at.in.find(key_)) receive_from(kept->key().source);
        if (!barrier_ && all_sent()) {
            const collective_arguments call{.kind = unplanned::exchange, .type = given_.type};
            auto op = make_owned<collective_calls::comm_collective>(comm_, call);
            keep(barrier_.emplace(), std::move(op)).start(comm_);
        }
        return barrier_ && barrier_->done();
    }

    bool can_advance() {
        return comm_.at.in.find(key_) != nullptr || (barrier_ ? barrier_->done() : all_sent());
    }

    // A send fails only with its job.
    bool all_sent() noexcept {
        while (sent_ < sends_.size() && sends_[sent_].done()) ++sent_;
        return sent_ == sends_.size();
    }

    void receive_from(int source) {
        const message_call call{.name = name,
                                .memory = {},
                                .type = given_.type,
                                .peer = source,
                                .tag = key_.tag,
                                .vector = given_.add_incoming(source)};
        request& place = receives_.emplace_back();
        auto& op = keep(place, make_owned<message_calls::comm_receive>(comm_, call));
        op.key.context = key_.context;
        op.start(comm_);
    }

    // Its request sees it to an end, if an exception leaves the call.
    template <class Op>
    static Op& keep(request& into, owned<Op> op) noexcept {
        Op& kept = *op;
        into = request(hand_out(std::move(op)));
        return kept;
    }

    [[gnu::cold]] void describe(wait_description& into) const {
        if (barrier_) return operation_of(*barrier_)->describe_wait(into);
        into.set(name, comm_.at, {awaited::ranks, comm_.context});
        for (std::size_t i = sent_; i < sends_.size(); ++i)
            if (!sends_[i].done()) into.late.push_back(given_.sends[i].to);
    }

    comm_core& comm_;
    const exchange_arguments& given_;
    envelope key_{};
    std::vector<request> sends_;
    std::size_t sent_ = 0;  // those before are done
    std::vector<request> receives_;
    std::optional<request> barrier_;
};

}  // namespace weft::detail

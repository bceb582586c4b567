// Tells a profile's observer about one operation. With null_observer, nothing of this is left.
#pragma once

#include <weft/collectives/shape.hpp>
#include <weft/observer.hpp>
#include <weft/progress/operation.hpp>
#include <weft/runtime/process.hpp>

#include <memory>
#include <type_traits>

namespace weft::detail {

template <profile Profile>
inline constexpr bool is_observed = !std::is_same_v<typename Profile::observer, null_observer>;

// The peer is a rank of the communicator.
struct sighting {
    operation_kind kind;
    const char* name;
    int peer = no_rank;
    int tag = 0;
    std::size_t bytes = 0;
};

// Made and ended by the endpoint's holder.
template <profile Profile>
class observation {
public:
    observation(endpoint_state<Profile>& at, std::shared_ptr<const comm_shape> shape, const sighting& seen)
        : at_(at), shape_(std::move(shape)), op_{++at.observed,       seen.kind,
                                                 seen.name,           at.messaging.world_rank(),
                                                 seen.peer,           seen.tag,
                                                 shape_->context / 2, seen.bytes} {
        locate(seen.peer);
        at_.observer.on_start(std::as_const(op_));
    }

    void end(const status& result, const std::exception_ptr& failure) noexcept {
        if (op_.kind == operation_kind::receive) {
            op_.bytes = result.bytes;
            if (result.source != no_rank) op_.tag = result.tag, locate(result.source);
        }
        if (failure) op_.error = cause_of(failure).code;
        at_.observer.on_end(std::as_const(op_));
    }

private:
    void locate(int rank) noexcept {
        if (rank < 0) return;
        op_.peer = shape_->world_rank(rank);
        if (at_.messaging.shared().process.find(op_.peer) != nullptr)
            return void(op_.transport = transport::in_process);
        const bool mapped = at_.messaging.has_ring(op_.peer, op_.kind == operation_kind::receive);
        op_.transport = mapped ? transport::shared_memory : transport::network;
    }

    endpoint_state<Profile>& at_;
    std::shared_ptr<const comm_shape> shape_;
    observed_operation op_;
};

// Stands in for a nonblocking operation, to see its end.
template <profile Profile>
class observed_op final : public operation, completion {
public:
    observed_op(std::unique_ptr<operation> inner, observation<Profile> seen) noexcept
        : operation(inner->home), inner_(std::move(inner)), seen_(std::move(seen)) {
        inner_->watcher = this;
    }

    bool withdraw() noexcept override { return inner_->withdraw(); }

private:
    void complete() noexcept override {
        result = inner_->result;
        failure = inner_->failure;
        seen_.end(result, failure);
        finish();
    }

    std::unique_ptr<operation> inner_;
    observation<Profile> seen_;
};

}  // namespace weft::detail

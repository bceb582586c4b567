// Tells a profile's observer about one operation.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/runtime/process.hpp>

namespace weft::detail {

// The peer is a rank of the communicator.
struct observed_call {
    operation_kind kind;
    const char* name;
    int peer = no_rank;
    int tag = 0;
    std::size_t bytes = 0;
};

// Made and ended by the endpoint's holder.
class observation {
public:
    [[gnu::noinline]] observation(endpoint_state& at, std::shared_ptr<const rank_map> ranks,
                                  std::shared_ptr<const std::string> name, const observed_call& seen)
        : at_(at), ranks_(std::move(ranks)), name_(std::move(name)), op_{++at.observed,
                                                                         seen.kind,
                                                                         seen.name,
                                                                         at.core.world_rank(),
                                                                         seen.peer,
                                                                         seen.tag,
                                                                         comm_id_of(ranks_->context),
                                                                         seen.bytes} {
        if (name_) op_.communicator_name = *name_;
        locate(seen.peer);
        at_.observer.on_start(at_.observer.observer, op_);
    }

    [[gnu::noinline]] void end(const status& result, const std::exception_ptr& failure) noexcept {
        if (op_.kind == operation_kind::receive) {
            op_.bytes = result.bytes;
            if (result.source != no_rank) op_.tag = result.tag, locate(result.source);
        }
        if (failure) op_.error = cause_of(failure).code;
        at_.observer.on_end(at_.observer.observer, op_);
    }

private:
    void locate(int rank) {
        if (rank < 0) return;
        op_.peer = ranks_->world_rank(rank);
        const route& way = *at_.core.peer(op_.peer).way;
        op_.transport = op_.kind == operation_kind::receive ? way.incoming() : way.outgoing();
    }

    endpoint_state& at_;
    std::shared_ptr<const rank_map> ranks_;
    std::shared_ptr<const std::string> name_;  // of the communicator, if it has one
    observed_operation op_;
};

// Stands in for a nonblocking operation, to see its end.
class observed_op final : public operation, completion {
public:
    observed_op(owned<operation> inner, observation seen) noexcept
        : operation(inner->owner), inner_(std::move(inner)), seen_(std::move(seen)) {
        inner_->watcher = this;
    }

    bool withdraw() noexcept override { return inner_->withdraw(); }
    bool withdraw_dropped() noexcept override { return inner_->withdraw_dropped(); }
    void describe_wait(wait_description& into) const override { inner_->describe_wait(into); }

private:
    void complete() noexcept override {
        result = inner_->result;
        failure = inner_->failure;
        seen_.end(result, failure);
        finish();
    }

    owned<operation> inner_;
    observation seen_;
};

}  // namespace weft::detail

// Carries out the plan of a collective call.
#include "collective.hpp"

namespace weft_mpi {

weft::request start(weft::comm& core, const core_call& call) {
    const auto& [kind, in, out, root, op] = call;
    switch (kind) {
        case collective::barrier: return core.ibarrier();
        case collective::broadcast: return core.ibroadcast(out, root);
        case collective::reduce: return core.ireduce(in, out, *op, root);
        case collective::allreduce: return core.iallreduce(in, out, *op);
        case collective::reduce_scatter: return core.ireduce_scatter(in, out, *op);
        case collective::scan: return core.iscan(in, out, *op);
        case collective::exscan: return core.iexscan(in, out, *op);
        case collective::gather: return core.igather(in, out, root);
        case collective::scatter: return core.iscatter(in, out, root);
        case collective::allgather: return core.iallgather(in, out);
        default: return core.ialltoall(in, out);
    }
}

namespace {

core_call in_wefts_terms(const plan& whole) {
    const bool reduces = whole.op && !whole.reduced_here;
    const weft::datatype element = reduces ? whole.op->kernel().type() : weft::datatype();
    const auto elements = [&](const operand& of) {
        return weft::any_buffer(of.bytes().data(), of.bytes().size() / element.size(), element);
    };
    const bool reads_only = whole.kind == collective::broadcast && whole.out.bytes().empty();
    return {whole.kind, elements(whole.in), elements(reads_only ? whole.in : whole.out), whole.root,
            reduces ? &whole.op->kernel() : nullptr};
}

bool is_regular(const plan& whole) noexcept {
    return whole.kind < collective::gatherv && whole.counts.empty();
}

weft::request launch(const plan& whole, communicator& on) {
    whole.in.pack();
    const core_call call = in_wefts_terms(whole);
    weft::comm& core = on.core();
    if (is_regular(whole)) return start(core, call);
    if (whole.among_neighbours)
        return on.neighbours().ialltoallv(call.in, whole.in.cut(), call.out, whole.out.cut());
    switch (whole.kind) {
        case collective::reduce_scatter:
            return core.ireduce_scatter(call.in, whole.counts, call.out, *call.op);
        case collective::gatherv: return core.igatherv(call.in, call.out, whole.out.cut(), call.root);
        case collective::scatterv: return core.iscatterv(call.in, whole.in.cut(), call.out, call.root);
        case collective::allgatherv: return core.iallgatherv(call.in, call.out, whole.out.cut());
        default: return core.ialltoallv(call.in, whole.in.cut(), call.out, whole.out.cut());
    }
}

void deliver(const plan& whole) {
    whole.out.unpack();
    if (!whole.reduced_here || whole.reduced_here->result.bytes().empty()) return;
    const auto& [all, stride, first, result] = *whole.reduced_here;
    const std::span sum = result.bytes();
    std::size_t offset = all.size() - stride + first;
    std::copy_n(&all[offset], sum.size(), sum.data());
    while (offset != first) whole.op->kernel()(sum.data(), &all[offset -= stride], sum.data(), sum.size());
    result.unpack();
}

class planned_collective : public request, public recycled {
public:
    planned_collective(plan whole, const communicator& on, lifetime lasts)
        : request(on.home(), on.bits(), lasts), plan_(std::move(whole)) {}

    void start_on(communicator& on) {
        operation_ = launch(plan_, on);
        on.home().count_start_on(on.core());
        delivered_ = false;
    }

    weft::request* pending() override { return operation_.done() ? nullptr : &operation_; }

    bool delivers_in_finish() const noexcept override { return plan_.out.is_copy() || plan_.reduced_here; }

    void finish(MPI_Status* status) override {
        operation_.wait();
        if (!std::exchange(delivered_, true)) deliver(plan_);
        set_status(status);
    }

private:
    plan plan_;
    weft::request operation_;
    bool delivered_ = false;
};

// Ranks may start these in different orders, so each has a communicator of its own.
class persistent_collective final : public planned_collective {
public:
    persistent_collective(plan whole, const communicator& on)
        : planned_collective(std::move(whole), on, lifetime::persistent), own_(on.derive()) {
        own_->topology = on.topology;
        own_->adopt(on.core().dup(), on.low_group());
    }

    void start() override { start_on(*own_); }

private:
    std::shared_ptr<communicator> own_;
};

}  // namespace

void perform(const plan& whole, communicator& on) {
    if (is_regular(whole)) {
        whole.in.pack();
        run(on.core(), in_wefts_terms(whole));
    } else {
        launch(whole, on).wait();
    }
    deliver(whole);
}

void perform(plan whole, communicator& on, MPI_Request& made) {
    auto started = std::make_unique<planned_collective>(std::move(whole), on, request::lifetime::once);
    started->start_on(on);
    made = request::publish(std::move(started));
}

void perform(plan whole, communicator& on, const info* /*hints*/, MPI_Request& made) {
    made = request::publish(std::make_unique<persistent_collective>(std::move(whole), on));
}

plan plan_of(const regular_call& call, const communicator& on) {
    plan whole{.kind = call.kind, .root = call.root};
    if (call.op != nullptr) whole.op = std::make_unique<reduction>(*call.op, call.in->type());
    if (call.in) whole.in = *call.in;
    if (call.out) whole.out = *call.out;
    if (call.kind == collective::broadcast && call.root == on.rank()) std::swap(whole.in, whole.out);
    if (call.spares_out) whole.spare_out();
    return whole;
}

// The ranks beside a root know neither it nor the size of the data, so only this call fits every pattern.
plan between_groups(const communicator& on, const block_list& sent, const block_list& received) {
    const auto for_both_groups = [&](const block_list& remote) {
        block_list all(static_cast<std::size_t>(on.core().size()), plain_bytes(nullptr, 0));
        std::ranges::copy(remote, all.begin() + on.remote().first);
        return all;
    };
    return {collective::alltoallv, operand::read(for_both_groups(sent)),
            operand::written(for_both_groups(received))};
}

block_list only(int rank, const buffer& block) {
    block_list all(static_cast<std::size_t>(rank), plain_bytes(nullptr, 0));
    all.push_back(block);
    return all;
}

block_list for_each_remote_rank(const buffer& block, const communicator& on) {
    return block_list(static_cast<std::size_t>(on.remote().size), block);
}

}  // namespace weft_mpi

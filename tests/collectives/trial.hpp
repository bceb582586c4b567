// One rank's side of a problem: its buffers, the call, and the verdict.
#pragma once

#include "collectives/oracle.hpp"

#include <numeric>

namespace test {

class trial {
public:
    using kind = weft::collective;

    trial(const problem& of, int rank, bool in_place)
        : of_(of),
          input_(of.input(rank)),
          expected_(of.output(rank)),
          output_(expected_.size()),
          in_counts_(of.counts(rank, true)),
          out_counts_(of.counts(rank, false)),
          in_(input_),
          out_(output_) {
        if (of.kind == kind::broadcast) output_ = input_;
        if (!in_place || expected_.empty() || (of.kind == kind::exscan && rank == 0)) return;
        const auto before = [&](const auto& counts) {
            return std::reduce(counts.begin(), counts.begin() + rank);
        };
        switch (of.kind) {
            case kind::gather:
            case kind::gatherv:
            case kind::allgather:
            case kind::allgatherv:
                in_ = out_.subspan(before(out_counts_), input_.size());
                std::ranges::copy(input_, in_.begin());
                break;
            case kind::scatter:
            case kind::scatterv:
                if (rank == of.root) out_ = in_.subspan(before(in_counts_), out_.size());
                break;
            case kind::broadcast: break;
            default:
                if (out_.size() <= in_.size()) out_ = in_.first(out_.size());
        }
    }

    // A blocking call returns an empty request.
    template <class Comm>
    weft::request call(Comm& on, bool blocks, weft::agent_group::member who = {}) const {
        const int root = of_.root;
        const compose op;
        const auto &ins = in_counts_, &outs = out_counts_;
#define WEFT_CASE(name, ...) \
    case kind::name: return blocks ? (on.name(__VA_ARGS__), weft::request()) : on.i##name(__VA_ARGS__)
        switch (of_.kind) {
            WEFT_CASE(barrier, who);
            WEFT_CASE(broadcast, out_, root, who);
            WEFT_CASE(reduce, in_, out_, op, root, who);
            WEFT_CASE(allreduce, in_, out_, op, who);
            WEFT_CASE(reduce_scatter, in_, out_, op, who);
            WEFT_CASE(scan, in_, out_, op, who);
            WEFT_CASE(exscan, in_, out_, op, who);
            WEFT_CASE(gather, in_, out_, root, who);
            WEFT_CASE(scatter, in_, out_, root, who);
            WEFT_CASE(allgather, in_, out_, who);
            WEFT_CASE(alltoall, in_, out_, who);
            WEFT_CASE(gatherv, in_, out_, outs, root, who);
            WEFT_CASE(scatterv, in_, ins, out_, root, who);
            WEFT_CASE(allgatherv, in_, out_, outs, who);
            WEFT_CASE(alltoallv, in_, ins, out_, outs, who);
        }
#undef WEFT_CASE
        return {};
    }

    bool right() const { return std::ranges::equal(out_, expected_); }

    // For running its schedule directly.
    weft::detail::collective_arguments arguments() {
        return {of_.kind,
                {},
                std::as_bytes(of_.kind == kind::broadcast ? in_.first(0) : in_),
                std::as_writable_bytes(out_),
                weft::datatype::of<affine>(),
                of_.root,
                weft::any_reduction::of<affine>(op_),
                &in_list_,
                &out_list_};
    }

private:
    problem of_;
    elements input_;
    elements expected_;
    elements output_;
    std::vector<std::size_t> in_counts_;
    std::vector<std::size_t> out_counts_;
    weft::detail::count_list in_list_{in_counts_, weft::detail::count_list::form::exact};
    weft::detail::count_list out_list_{out_counts_, weft::detail::count_list::form::exact};
    std::span<affine> in_;
    std::span<affine> out_;
    compose op_;
};

}  // namespace test

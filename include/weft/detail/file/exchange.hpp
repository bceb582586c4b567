// Two-phase I/O: parcels go to the few processes, the aggregators, that merge them into whole blocks.
//
// Each aggregator first learns which parcels it will get, so the time follows the data and not the span. Then
// all go through their blocks in ascending order, each at its own pace. The lowest unfinished block is at the
// front of every pipeline that has it, so it can always go on.
#pragma once

#include <weft/comm.hpp>
#include <weft/detail/file/pipeline.hpp>
#include <weft/detail/file/process_call.hpp>

namespace weft::detail {

// The first ranks of a file's processes. A profile may lack tags, so replies have a communicator of their
// own.
struct file_leaders {
    comm_collectives all;
    comm_collectives replies;
    std::vector<int> aggregators;

    int aggregator_of(std::uint64_t block) const noexcept { return aggregators[block % aggregators.size()]; }
};

class parcel_exchange {
public:
    parcel_exchange(file_leaders& leaders, process_call& call, bool blocks)
        : leaders_(leaders),
          call_(call),
          parcels_(call.parcels()),
          window_(blocks ? blocking_window : nonblocking_window),
          counts_out_(static_cast<std::size_t>(leaders.all.size())),
          counts_in_(counts_out_.size()) {
        std::sort(parcels_.begin(), parcels_.end(),
                  [](const auto& a, const auto& b) { return a.label.block < b.label.block; });
        std::vector<std::vector<parcel_label>> by_leader(counts_out_.size());
        for (const file_parcel& each : parcels_)
            by_leader[static_cast<std::size_t>(leaders.aggregator_of(each.label.block))].push_back(
                each.label);
        for (std::size_t leader = 0; leader < by_leader.size(); ++leader) {
            counts_out_[leader] = by_leader[leader].size();
            labels_out_.insert(labels_out_.end(), by_leader[leader].begin(), by_leader[leader].end());
        }
        announced_ = leaders.all.ialltoall(counts_out_, counts_in_);
    }

    // True once it has ended. If not, it waits for `awaited` or for the call's event.
    bool advance(std::vector<request*>& awaited) {
        while (!sending_) {
            if (!announced_.done()) return awaited.push_back(&announced_), false;
            announced_.wait();
            std::exchange(counted_, true) ? start_pipelines() : send_labels();
        }
        sending_->advance(awaited);
        merging_->advance(awaited);
        return sending_->finished() && merging_->finished();
    }

private:
    using item = file_pipeline::item;

    // For each pipeline. The first stays in the cache. The second gets further on each call that advances it.
    static constexpr std::size_t blocking_window = 4 << 20;
    static constexpr std::size_t nonblocking_window = 16 << 20;

    bool writes() const noexcept { return call_.way == io_direction::write; }

    void send_labels() {
        std::size_t total = 0;
        for (const std::size_t each : counts_in_) total += each;
        labels_in_.resize(total);
        announced_ = leaders_.all.ialltoallv(labels_out_, counts_out_, labels_in_, counts_in_);
    }

    void start_pipelines() {
        for (std::size_t sender = 0; sender < counts_in_.size(); ++sender)
            for (std::size_t left = counts_in_[sender]; left != 0; --left)
                expected_.push_back({labels_in_[expected_.size()], static_cast<int>(sender)});
        std::sort(expected_.begin(), expected_.end(), [](const auto& a, const auto& b) {
            return std::pair(a.label.block, a.sender) < std::pair(b.label.block, b.sender);
        });
        std::vector<std::size_t> sizes;
        for (const file_parcel& each : parcels_) sizes.push_back(each.label.memory());
        sending_.emplace(std::move(sizes), window_,
                         stages<&parcel_exchange::fill, &parcel_exchange::send, &parcel_exchange::deliver>());
        merging_.emplace(
            make_batches(), window_,
            stages<&parcel_exchange::receive, &parcel_exchange::merge, &parcel_exchange::reply>());
    }

    template <auto... Stages>
    std::vector<file_pipeline::stage> stages() {
        return {[this](item& at) { (this->*Stages)(at); }...};
    }

    // A batch is all the parcels of a block, unless they overlap so much that they would not fit. Returns the
    // size of each.
    std::vector<std::size_t> make_batches() {
        std::vector<std::size_t> sizes;
        for (const expected_parcel& each : expected_) {
            if (batches_.empty() || batches_.back().front().label.block != each.label.block ||
                sizes.back() + each.label.memory() > nonblocking_window)
                batches_.emplace_back(&each, 0), sizes.push_back(0);
            batches_.back() = {batches_.back().data(), batches_.back().size() + 1};
            sizes.back() += each.label.memory();
        }
        return sizes;
    }

    void in_job(item& at, file_workers::job work) {
        at.in_job = true;
        call_.post(std::move(work), [&at, &call = call_] { at.in_job = false, call.for_leader.set(); });
    }

    std::span<std::byte> message(const parcel_label& label, std::byte* memory) const noexcept {
        return {memory, label.series_bytes() + (writes() ? label.bytes : 0)};
    }

    static std::span<std::byte> answer(const parcel_label& label, std::byte* memory) noexcept {
        return {memory + label.series_bytes(), label.bytes};
    }

    // ---- The stages of a process's own parcel

    void fill(item& at) {
        in_job(at,
               [&, way = call_.way](block_mover& /*unused*/) { pack(parcels_[at.index], way, at.memory); });
    }

    void send(item& at) {
        const parcel_label& label = parcels_[at.index].label;
        const int to = leaders_.aggregator_of(label.block);
        at.messages.reserve(2);
        if (!writes()) at.messages.push_back(leaders_.replies.irecv(answer(label, at.memory), to));
        at.messages.push_back(leaders_.all.isend(message(label, at.memory), to));
    }

    void deliver(item& at) {
        if (!writes()) in_job(at, [&](block_mover& /*unused*/) { unpack(parcels_[at.index], at.memory); });
    }

    // ---- The stages of a batch, at its aggregator

    void for_each_parcel(item& at, function_ref<request(const expected_parcel&, std::byte*)> start) {
        at.messages.reserve(batches_[at.index].size());
        std::byte* memory = at.memory;
        for (const expected_parcel& each : batches_[at.index])
            at.messages.push_back(start(each, std::exchange(memory, memory + each.label.memory())));
    }

    void receive(item& at) {
        for_each_parcel(at, [&](const expected_parcel& each, std::byte* memory) {
            return leaders_.all.irecv(message(each.label, memory), each.sender);
        });
    }

    void merge(item& at) {
        in_job(at, [&](block_mover& mover) {
            // After a failure the messages still go on, since the other processes count on them.
            if (call_.failed()) return;
            const parcel_batch batch{batches_[at.index], at.memory};
            mover.move(call_.file, call_.way, batch.parcels.front().label.block, batch);
        });
    }

    void reply(item& at) {
        if (writes()) return;
        for_each_parcel(at, [&](const expected_parcel& each, std::byte* memory) {
            const std::span<std::byte> bytes = answer(each.label, memory);
            if (call_.failed()) std::fill(bytes.begin(), bytes.end(), std::byte{});  // not stale memory
            return leaders_.replies.isend(bytes, each.sender);
        });
    }

    file_leaders& leaders_;
    process_call& call_;
    std::vector<file_parcel>& parcels_;
    const std::size_t window_;
    std::vector<std::size_t> counts_out_;
    std::vector<std::size_t> counts_in_;
    std::vector<parcel_label> labels_out_;
    std::vector<parcel_label> labels_in_;
    bool counted_ = false;
    request announced_;
    std::vector<expected_parcel> expected_;
    std::vector<std::span<const expected_parcel>> batches_;
    std::optional<file_pipeline> sending_;
    std::optional<file_pipeline> merging_;
};

}  // namespace weft::detail

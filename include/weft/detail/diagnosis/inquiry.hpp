// Collects the reports of all processes in one of them.
//
// The question floods the overlay, so it gets round processes that are stopped or cut off, and the answers go
// back the way it came. Of several inquiries at once, that of the lowest process prevails.
#pragma once

#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/diagnosis/rank_report.hpp>
#include <weft/detail/transport/overlay.hpp>

namespace weft::detail {

// For the overlay's holder.
class inquiry {
public:
    using reporter = std::function<std::vector<rank_report>()>;

    inquiry(overlay& over, reporter own_ranks) : over_(over), own_ranks_(std::move(own_ranks)) {}

    [[gnu::cold]] void begin(bool proven) {
        proven_ |= proven;
        if (asker_ == nobody) join(over_.process(), nobody);
    }

    [[gnu::cold]] void on_packet(int from, const packet_header& header, wire_reader payload) {
        const int asker = header.source;
        expect(asker >= 0 && asker < over_.processes(), "an unknown process asks");
        if (header.tag == question) {
            proven_ |= header.context != 0;
            if (asker < asker_) join(asker, from);
        } else if (asker == asker_) {
            take(header, payload.rest());
        }
    }

    // When it ends with what it has. Where another process asks, that one's failure should come sooner.
    std::optional<clock::time_point> deadline() const noexcept {
        if (asker_ == nobody) return std::nullopt;
        if (!asks()) return latest_ + 3 * patience();
        return complete_ == over_.processes() ? latest_ : latest_ + patience();
    }

    // At the deadline. A process that does not ask knows that only of the one that does.
    bool is_silent(int process) const {
        if (!asks()) return process == asker_;
        const std::uint64_t* const found = due_.find(process);
        return process != over_.process() && (found == nullptr || *found != 0);
    }

    // Whether it follows the proof of a deadlock, and not the stall limit.
    bool proven() const noexcept { return proven_; }

    std::vector<rank_report> reports;

private:
    bool asks() const noexcept { return asker_ == over_.process(); }

    // Since the latest answer. All processes have just had their part in a proof, so one that is late after
    // it only lacks a core.
    clock::duration patience() const noexcept { return proven_ ? 3s : 1s; }

    static constexpr int nobody = INT_MAX;
    // A question's context is whether a deadlock is proven.
    // An answer has its process as its tag, and as its context how many reports all its packets hold.
    static constexpr int question = -1;

    static constexpr std::size_t part_bytes = link::max_packet / 2;

    [[gnu::cold]] void join(int asker, int parent) {
        asker_ = asker, parent_ = parent;
        for (const int neighbour : over_.neighbours())
            if (neighbour != parent) send(neighbour, question, std::uint64_t{proven_}, {});
        reports = own_ranks_();

        latest_ = clock::now();
        if (asks()) return;
        wire_writer packet;
        for (const rank_report& each : reports) {
            if (packet.view().size() > part_bytes)
                send(parent_, over_.process(), reports.size(), packet.view()), packet.clear();
            each.write(packet);
        }
        send(parent_, over_.process(), reports.size(), packet.view());
    }

    [[gnu::cold]] void take(const packet_header& header, byte_view payload) {
        latest_ = clock::now();
        if (!asks()) return send(parent_, header.tag, header.context, payload);
        expect(header.tag >= 0 && header.tag < over_.processes(), "an unknown process answers");
        if (due_.find(header.tag) == nullptr) due_[header.tag] = header.context;
        std::uint64_t& due = due_[header.tag];
        for (wire_reader packet(payload); !packet.empty(); --due)
            reports.push_back(rank_report::read(packet));
        complete_ += int{due == 0};
    }

    void send(int to, int tag, std::uint64_t count, byte_view payload) {
        over_.send(to, {.kind = packet_kind::service, .source = asker_, .tag = tag, .context = count},
                   payload);
    }

    overlay& over_;
    reporter own_ranks_;
    bool proven_ = false;
    int asker_ = nobody;
    int parent_ = nobody;
    clock::time_point latest_;
    hash_map<int, std::uint64_t> due_;  // reports, of each process that has begun to answer
    int complete_ = 1;                  // answers, with its own
};

}  // namespace weft::detail

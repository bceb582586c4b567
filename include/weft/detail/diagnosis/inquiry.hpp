// Collects the reports of all processes in one of them.
//
// The question floods the overlay, so it gets round processes that are stopped or cut off, and the answers go
// back the way it came. Of several inquiries at once, that of the lowest process prevails.
#pragma once

#include <weft/detail/diagnosis/rank_report.hpp>
#include <weft/detail/transport/overlay.hpp>

namespace weft::detail {

// For the overlay's holder.
class inquiry {
public:
    using reporter = std::function<std::vector<rank_report>()>;

    inquiry(overlay& over, reporter own_ranks) : over_(over), own_ranks_(std::move(own_ranks)) {}

    [[gnu::cold]] void begin() {
        if (asker_ == nobody) join(over_.process(), nobody);
    }

    [[gnu::cold]] void on_packet(int from, const packet_header& header, wire_reader payload) {
        const int asker = header.source;
        expect(asker >= 0 && asker < over_.processes(), "an unknown process asks");
        if (header.tag == question) {
            if (asker < asker_) join(asker, from);
        } else if (asker == asker_) {
            take(header.tag, payload.rest());
        }
    }

    // When it ends with what it has. Where another process asks, that one's failure should come sooner.
    std::optional<clock::time_point> deadline() const noexcept {
        if (asker_ == nobody) return std::nullopt;
        if (!asks()) return latest_ + 3 * patience;
        return std::ssize(answered) == over_.processes() ? latest_ : latest_ + patience;
    }

    bool asks() const noexcept { return asker_ == over_.process(); }

    std::vector<rank_report> reports;
    std::set<int> answered;

private:
    static constexpr int nobody = INT_MAX;
    enum : int { question = -2, part = -1 };  // a packet's tag; else the process whose answer it ends

    static constexpr clock::duration patience = 1s;  // since the latest answer
    static constexpr std::size_t part_bytes = link::max_packet / 2;

    [[gnu::cold]] void join(int asker, int parent) {
        asker_ = asker, parent_ = parent;
        for (const int neighbour : over_.neighbours())
            if (neighbour != parent) send(neighbour, question, {});
        reports = own_ranks_();
        answered = {over_.process()};
        latest_ = clock::now();
        if (asks()) return;
        wire_writer packet;
        for (const rank_report& each : reports) {
            if (packet.view().size() > part_bytes) send(parent_, part, packet.view()), packet.clear();
            each.write(packet);
        }
        send(parent_, over_.process(), packet.view());
    }

    [[gnu::cold]] void take(int tag, byte_view payload) {
        latest_ = clock::now();
        if (!asks()) return send(parent_, tag, payload);
        expect(tag >= part && tag < over_.processes(), "an unknown process answers");
        for (wire_reader packet(payload); !packet.empty();) reports.push_back(rank_report::read(packet));
        if (tag != part) answered.insert(tag);
    }

    void send(int to, int tag, byte_view payload) {
        over_.send(to, {.kind = packet_kind::service, .source = asker_, .tag = tag}, payload);
    }

    overlay& over_;
    reporter own_ranks_;
    int asker_ = nobody;
    int parent_ = nobody;
    clock::time_point latest_;
};

}  // namespace weft::detail

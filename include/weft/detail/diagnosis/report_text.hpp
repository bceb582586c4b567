// Puts the reports of many ranks into a few lines, as a colleague would say them.
#pragma once

#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/diagnosis/rank_report.hpp>

namespace weft::detail {

// "rank 3", or "ranks 0 to 2, 5 and 7", of ascending ranks.
[[gnu::cold]] inline std::string rank_words(std::span<const int> ranks, std::string_view noun = "rank") {
    constexpr std::size_t most_runs = 6;
    std::vector<std::string> runs;
    std::size_t at = 0;
    while (at < ranks.size() && runs.size() < most_runs) {
        std::size_t length = 1;
        while (at + length < ranks.size() && ranks[at + length] == ranks[at + length - 1] + 1) ++length;
        if (length == 2) length = 1;
        runs.push_back(length == 1 ? text(ranks[at]) : text(ranks[at], " to ", ranks[at + length - 1]));
        at += length;
    }
    if (at < ranks.size()) runs.push_back(text(ranks.size() - at, " more"));
    std::string words = text(noun, ranks.size() == 1 ? " " : noun.ends_with('s') ? "es " : "s ");
    for (std::size_t i = 0; i < runs.size(); ++i)
        words += text(i == 0 ? "" : i + 1 < runs.size() ? ", " : " and ", runs[i]);
    return words;
}

class report_text {
public:
    // `process_of` describes a rank's process.
    [[gnu::cold]] report_text(const std::vector<rank_report>& reports,
                              function_ref<std::string(int)> process_of)
        : process_of_(process_of), reports_(reports) {
        for (int place = 0; const rank_report& each : reports) places_[each.rank].push_back(place++);
        for (const auto& [rank, places] : places_) ranks_.push_back(rank);
        std::sort(ranks_.begin(), ranks_.end());
        for (const rank_report& each : reports)
            for (const int rank : each.late) late_[collective_of(each)].push_back(rank);
        for (auto& [collective, ranks] : late_) {
            std::sort(ranks.begin(), ranks.end());
            ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
            drop_if(ranks, [&, &own = collective](int rank) {
                return find(rank) != nullptr && collective_of(*find(rank)) == own;
            });
        }
    }

    // Each starts with a line break. Ranks in just the same state share a line. If that makes too many, so do
    // those that differ only in their peers, tags and messages.
    [[gnu::cold]] std::string lines(std::size_t most) const {
        std::vector<group> groups = fold([&](const rank_report& each) { return predicate(each, false); });
        if (groups.size() > most) groups = fold([&](const rank_report& each) { return outline(each); });
        std::size_t spare = most;
        for (const group& each : groups) spare -= std::size_t{spare > 0 && is_telling(*each.first)};

        std::string all;
        std::vector<int> left_out;
        for (std::size_t shown = 0; const group& each : groups) {
            const bool telling = is_telling(*each.first);
            if (shown == most || (!telling && spare == 0)) {
                for (const int rank : each.ranks) left_out.push_back(rank);
                continue;
            }
            ++shown, spare -= std::size_t{!telling};
            all += "\n  " + line(each);
        }
        std::sort(left_out.begin(), left_out.end());
        return left_out.empty() ? all : text(all, "\n  not shown: ", rank_words(left_out));
    }

    // Likewise, or nothing if no ranks are known to wait for one another.
    [[gnu::cold]] std::string cycle() const {
        hash_map<int, int> reached_from;
        for (const int start : ranks_) {
            int rank = start;
            for (; rank != no_rank && reached_from.find(rank) == nullptr; rank = awaited_by(rank))
                reached_from[rank] = start;
            if (rank != no_rank && reached_from[rank] == start) return cycle_through(rank);
        }
        return {};
    }

private:
    using collective_key = std::pair<std::uint64_t, std::string_view>;

    struct group {
        const rank_report* first;
        std::vector<int> ranks{};
        bool alike = true;
    };

    static collective_key collective_of(const rank_report& of) noexcept {
        return {of.until.context, of.call};
    }

    const rank_report* find(int rank) const noexcept {
        const std::vector<int>* const found = places_.find(rank);
        return found != nullptr ? &report_at(found->front()) : nullptr;
    }

    const rank_report& report_at(int place) const noexcept {
        return reports_[static_cast<std::size_t>(place)];
    }

    std::span<const int> peers_of(const rank_report& of) const noexcept {
        if (of.until.what != awaited::ranks) return {&of.until.peer, std::size_t{of.until.peer >= 0}};
        const std::vector<int>* const found = late_.find(collective_of(of));
        return found != nullptr ? *found : std::span<const int>();
    }

    int awaited_by(int rank) const noexcept {
        const rank_report* const report = find(rank);
        return report == nullptr || peers_of(*report).empty() ? no_rank : peers_of(*report).front();
    }

    // Of its one peer, where that explains the wait.
    const char* absence(const rank_report& of) const noexcept {
        const rank_report* const peer = peers_of(of).size() == 1 ? find(peers_of(of).front()) : nullptr;
        if (peer == nullptr) return nullptr;
        if (peer->state == rank_state::returned) return "has returned";
        if (peer->state == rank_state::closing) return "has left";
        return peer->state == rank_state::silent ? "does not answer" : nullptr;
    }

    // Whether it is likely to be where the trouble starts.
    bool is_telling(const rank_report& of) const noexcept {
        return of.state != rank_state::waiting || of.near_miss || absence(of) != nullptr;
    }

    [[gnu::cold]] std::vector<group> fold(function_ref<std::string(const rank_report&)> key) const {
        std::vector<group> groups;
        hash_map<std::string, std::size_t> numbers;  // of the groups, from 1
        for (const int rank : ranks_) {
            for (const int place : *places_.find(rank)) {
                const rank_report& report = report_at(place);
                std::size_t& number = numbers[key(report)];
                if (number == 0) groups.push_back({&report}), number = groups.size();
                group& own = groups[number - 1];
                own.alike = own.alike && predicate(report, false) == predicate(*own.first, false);
                if (own.ranks.empty() || own.ranks.back() != rank) own.ranks.push_back(rank);
            }
        }
        return groups;
    }

    [[gnu::cold]] std::string outline(const rank_report& of) const {
        return text(static_cast<int>(of.state), int{of.near_miss}, int{is_telling(of)}, of.call,
                    of.comm.starts_with('"') ? of.comm : "");
    }

    // Names the process of ranks that have left or are silent.
    [[gnu::cold]] std::string processes(const group& of) const {
        const bool closing = of.first->state == rank_state::closing;
        if (!closing && of.first->state != rank_state::silent) return {};
        const std::string first = process_of_(of.ranks.front());
        if (first == process_of_(of.ranks.back()))
            return text(": ", first, closing ? " is in close()" : " does not answer");
        return text(": ", first, " and the others' processes ", closing ? "are in close()" : "do not answer");
    }

    [[gnu::cold]] std::string line(const group& of) const {
        if (of.alike || of.ranks.size() == 1)
            return text(rank_words(of.ranks), " ", predicate(*of.first, of.ranks.size() > 1), processes(of));
        return text("rank ", of.ranks[0], " ", predicate(*of.first, false), "; likewise ",
                    rank_words(std::span(of.ranks).subspan(1)));
    }

    [[gnu::cold]] std::string predicate(const rank_report& of, bool plural) const {
        const char* const is = plural ? "are" : "is";
        const char* const has = plural ? "have" : "has";
        switch (of.state) {
            case rank_state::waiting:
                return text(plural ? "wait in " : "waits in ", of.call, of.comm.empty() ? "" : " on ",
                            of.comm, object(of), messages(of, has));
            case rank_state::running: return text(is, " running", messages(of, has));
            case rank_state::busy: return text(is, " busy in a wait");
            case rank_state::unattached: return text(has, " no agent", messages(of, has));
            case rank_state::returned: return text(has, " returned", messages(of, has));
            case rank_state::closing: return text(has, " left", messages(of, has));
            default: return text(is, " silent");
        }
    }

    static std::string tag_words(int tag) { return tag == any_tag ? "any tag" : text("tag ", tag); }

    // " for tag 0 from rank 0, which sent tag 7 and has returned"
    [[gnu::cold]] std::string object(const rank_report& of) const {
        const awaited& until = of.until;
        const std::string peers = peers_of(of).empty() ? "any rank" : rank_words(peers_of(of));
        std::string words;
        if (until.what == awaited::message) words = text(" for ", tag_words(until.tag), " from ", peers);
        if (until.what == awaited::receiver)
            words = text(" for ", tag_words(until.tag), " to be received by ", peers);
        if (until.what == awaited::room) words = text(" for id ", until.tag, " to be handled by ", peers);
        if (until.what == awaited::ranks && !peers_of(of).empty()) words = text(" for ", peers);

        const unmatched_message* const near = of.near_miss ? &of.unmatched.front() : nullptr;
        const std::string sent = near != nullptr ? text("sent ", tag_words(near->tag),
                                                        near->comm != of.comm ? " on " + near->comm : "")
                                                 : "";
        const bool by_peer = near != nullptr && near->source == until.peer;
        if (by_peer) words += ", which " + sent;
        if (const char* const absent = absence(of)) words += text(by_peer ? " and " : ", which ", absent);
        if (near != nullptr && !by_peer) words += text(", while rank ", near->source, " ", sent);
        return of.more == 0
                   ? words
                   : text(words, ", and for ", of.more, of.more == 1 ? " more request" : " more requests");
    }

    [[gnu::cold]] static std::string messages(const rank_report& of, const char* has) {
        std::string words;
        for (const unmatched_message& each : std::span(of.unmatched).subspan(std::size_t{of.near_miss})) {
            words += text(words.empty() ? text("; and ", has, " not received ") : ", ", tag_words(each.tag),
                          " from rank ", each.source, " on ", each.comm, " (", each.bytes,
                          each.bytes == 1 ? " byte" : " bytes", each.claimed ? ", claimed)" : ")");
        }
        return of.unmatched_count > of.unmatched.size()
                   ? text(words, " and ", of.unmatched_count - of.unmatched.size(), " more")
                   : words;
    }

    [[gnu::cold]] std::string cycle_through(int start) const {
        constexpr std::size_t most_named = 6;
        std::vector<int> ranks{start};
        while (awaited_by(ranks.back()) != start) ranks.push_back(awaited_by(ranks.back()));
        ranks[0] = *std::min_element(ranks.begin(), ranks.end());
        for (std::size_t i = 1; i < ranks.size(); ++i) ranks[i] = awaited_by(ranks[i - 1]);
        std::string words = text("\n  the cycle: rank ", ranks[0], " waits for ");
        for (std::size_t i = 1; i < std::min(ranks.size(), most_named); ++i)
            words += text("rank ", ranks[i], ", which waits for ");
        words += ranks.size() == 1           ? "itself"
                 : ranks.size() > most_named ? text("the next, and so on through ", ranks.size(), " ranks")
                                             : text("rank ", ranks[0]);
        if (any_of(ranks, [&](int rank) { return find(rank)->until.what != awaited::receiver; }))
            return words;
        return words + "\n  a send may wait for its receive: use sendrecv, or isend";
    }

    function_ref<std::string(int)> process_of_;
    const std::vector<rank_report>& reports_;
    std::vector<int> ranks_;                           // ascending
    hash_map<int, std::vector<int>> places_;           // of each rank's reports
    hash_map<collective_key, std::vector<int>> late_;  // whom the ranks in each collective wait for
};

}  // namespace weft::detail

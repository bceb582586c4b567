// Ends a job that cannot go on, or has stalled, with a report of what each rank waits for.
#pragma once

#include <weft/detail/api/set_calls.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/diagnosis/debugger.hpp>
#include <weft/detail/diagnosis/inquiry.hpp>
#include <weft/detail/diagnosis/inspection.hpp>
#include <weft/detail/diagnosis/report_text.hpp>
#include <weft/detail/diagnosis/survey.hpp>

namespace weft::detail {

class watchdog final : wait_monitor, overlay::listener, described_set {
public:
    [[gnu::cold]] watchdog(process_state& process, const job_map& map, overlay& over,
                           std::vector<endpoint_core*> endpoints, std::optional<clock::duration> stall_limit)
        : ranks(process, endpoints),
          job_(process.job),
          map_(map),
          over_(over),
          endpoints_(std::move(endpoints)),
          stall_limit_(stall_limit),
          inquiry_(over, [this] { return inspect(false, inquiry_.proven() ? long_look : short_look); }) {
        over.listen(*this);
        job_.monitor = this;
        job_.patience = std::min(job_.patience, stall_limit.value_or(job_.patience));
        enlist([](described_set& self) { return static_cast<watchdog&>(self).describe(false); });
    }

    watchdog(watchdog&&) = delete;
    ~watchdog() { delist(); }

    // For any thread. A debugger may have stopped that anywhere, and so does not let it take messages in.
    [[gnu::cold]] std::string describe(bool takes_in) {
        const std::string lines = compose(inspect(takes_in, short_look), SIZE_MAX);
        return text(over_.name_of(map_.process), lines.empty() ? "" : ":", lines, "\n");
    }

    [[gnu::cold]] std::string compose(const std::vector<rank_report>& reports,
                                      std::size_t lines = most_lines) const {
        const auto process_of = [&](int rank) { return over_.name_of(map_.process_of(rank)); };
        const report_text words(reports, process_of);
        return words.lines(lines) + words.cycle();
    }

    // For a thread that does not hold the overlay.
    [[gnu::cold]] void report(const survey::answer& complete) noexcept {
        if (!complete) return;
        const overlay::holding held = hold_overlay();
        job_.guard([&] { over_.report(*complete); });
        if (job_.halted()) over_.poll(effort::thorough);  // spreads it
    }

    survey ranks;
    std::atomic<bool> closing{false};

private:
    // Some four waves prove a deadlock, and a rank answers each within this time.
    static constexpr clock::duration longest_pause = 500ms;
    // How long a report waits to read the ranks. In a proven deadlock, one that does not rest only lacks a
    // core. Both are shorter than the inquiry's patience.
    static constexpr clock::duration short_look = 500ms;
    static constexpr clock::duration long_look = 2s;
    static constexpr std::size_t most_lines = 20;

    struct inspector {
        explicit inspector(job_state& of) noexcept : count(of.inspectors) { ++count; }
        inspector(inspector&&) = delete;
        ~inspector() { --count; }

        std::atomic<int>& count;
    };

    // A wait rests meanwhile, since the overlay's holder may be about to read it.
    overlay::holding hold_overlay() {
        thread_state& me = thread_state::get();
        std::optional<unlocked> rests;
        if (me.lasting_wait != nullptr) rests.emplace(me.awake);
        return overlay::holding(over_);
    }

    [[gnu::cold]] clock::time_point attend(long_wait& wait, clock::time_point now) override {
        if (job_.halted()) return clock::time_point::max();
        const auto limit = stall_limit_ ? wait.since + *stall_limit_ : clock::time_point::max();
        if (now < limit) return std::min(limit, answer(wait, now));
        if (!stalled_.exchange(true)) {
            const overlay::holding held = hold_overlay();
            job_.guard([&] { inquire(false); });
            over_.notify();  // its watcher has a deadline now
        }
        return clock::time_point::max();
    }

    // The longer a rank has waited, the less often it answers.
    [[gnu::cold]] clock::time_point answer(long_wait& wait, clock::time_point now) {
        thread_state& me = thread_state::get();
        wait_description seen;
        if (wait.until.describe) wait.until.describe(seen);
        const auto elsewhere = [&](const attachment& each) { return &each.endpoint->job() != &job_; };
        if (!seen.needs_rank || &seen.endpoint->job() != &job_ || me.find(elsewhere) != nullptr)
            return clock::time_point::max();
        if (now < wait.next_answer) return wait.next_answer;
        if (wait.serial == 0) wait.serial = ranks.next_serial();
        bool answered = false;
        me.for_each_endpoint([&](engine& each) {
            if (each.level() != thread_level::funneled || !ranks.asks(each)) return;
            answered = true;
            report(ranks.add(each, wait.serial, wait.until.reached));
        });
        if (!answered) return report(ranks.retry()), clock::time_point::max();  // the next wave wakes it
        return wait.next_answer = now + std::min((now - wait.since) / 4, longest_pause);
    }

    void on_wave() override { ranks.next_wave(); }

    void on_standstill() override { inquire(true); }

    void inquire(bool proven) {
        inquiry_.begin(proven);
        advance();
    }

    void on_packet(int from, const packet_header& header, wire_reader payload) override {
        if (!job_.halted()) inquiry_.on_packet(from, header, payload);
    }

    std::optional<clock::time_point> deadline() const noexcept override {
        return job_.halted() ? std::nullopt : inquiry_.deadline();
    }

    void advance() override {
        if (const auto due = deadline(); due && clock::now() >= *due) conclude();
    }

    [[gnu::cold]] std::vector<rank_report> inspect(bool takes_in, clock::duration longest) {
        const inspection::terms how{clock::now() + longest, takes_in};
        const inspector announced(job_);
        std::vector<rank_report> all;
        for (endpoint_core* each : endpoints_) {
            const rank_state absent = closing                     ? rank_state::closing
                                      : ranks.has_returned(*each) ? rank_state::returned
                                                                  : rank_state::unattached;
            inspection::add(all, *each, absent, how);
        }
        return all;
    }

    [[gnu::cold]] void conclude() {
        std::vector<rank_report>& reports = inquiry_.reports;
        drop_if(reports,
                [&](const rank_report& each) { return each.rank < 0 || each.rank >= map_.world_size(); });
        std::vector<int> silent;
        for (int process = 0; process < map_.processes(); ++process) {
            if (!inquiry_.is_silent(process)) continue;
            silent.push_back(process);
            for (int rank = map_.start(process); rank < map_.start(process + 1); ++rank)
                reports.push_back({rank, rank_state::silent});
        }
        std::string words =
            inquiry_.proven() ? "deadlock: no rank can go on (ranks are those of the world)"
                              : "stall: a wait has outlasted the stall limit (ranks are those of the world)";
        words += compose(reports);
        if (!silent.empty())
            words += text("\n  no answer from ", rank_words(silent, "process"),
                          ": stopped, cut off, or with no thread in a wait");
        job_.fail({errc::deadlock, std::move(words)});
    }

    job_state& job_;
    const job_map& map_;
    overlay& over_;
    const std::vector<endpoint_core*> endpoints_;
    const std::optional<clock::duration> stall_limit_;
    std::atomic<bool> stalled_{false};
    inquiry inquiry_;
};

}  // namespace weft::detail

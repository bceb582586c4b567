// An observer that records a timeline, and writes it in Chrome's trace format for Perfetto.
#pragma once

#include <weft/counters.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <map>
#include <ostream>
#include <string>
#include <tuple>
#include <vector>

namespace weft {

// It grows by some 120 bytes for each operation.
class timeline {
public:
    using clock = std::chrono::system_clock;  // the only one that hosts have in common

    struct span {
        observed_operation op;
        clock::time_point start;
        clock::time_point end;  // the epoch while it is pending
    };

    struct label {
        std::string text;
        clock::time_point at;
    };

    void on_start(const observed_operation& op) {
        spans.push_back({op, clock::now(), {}});
        if (!op.communicator_name.empty()) spans.back().op.communicator_name = kept(op.communicator_name);
    }

    void on_end(const observed_operation& op) noexcept {
        span& ended = spans[op.id - spans.front().op.id];
        const std::string_view communicator_name = ended.op.communicator_name;
        ended.op = op;
        ended.op.communicator_name = communicator_name;
        ended.end = clock::now();
    }

    // Puts any text on this endpoint's track, at this moment.
    void mark(std::string text) { labels.push_back({std::move(text), clock::now()}); }

    std::string name;  // of the track; "rank 3" if it is empty
    std::vector<span> spans;
    std::vector<label> labels;

private:
    std::string_view kept(std::string_view name) {
        std::shared_ptr<const std::string>& copy = names_[std::string(name)];
        if (!copy) copy = std::make_shared<std::string>(name);
        return *copy;
    }

    std::map<std::string, std::shared_ptr<const std::string>> names_;  // a copy of the timeline shares them
};

struct tracing_profile : default_profile {
    using observer = timeline;
};

namespace detail {

struct track {
    int process;
    int rank;
};

// A JSON object with a comma after it. Bytes that are no UTF-8 become U+FFFD.
inline std::string trace_event(const track& on, nlohmann::json event) {
    event["pid"] = on.process + 1;  // viewers take 0 for the kernel's
    event["tid"] = on.rank + 1;
    return event.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + ",\n";
}

// Where the arrow of a message starts or ends.
struct arrow_end {
    track on;
    std::size_t id;
    double at;
    bool sends;
};

inline constexpr double trace_tick = 0.002;  // in microseconds; viewers round to nanoseconds

// Viewers drop an arrow that ends before it starts, as one seems to where the clocks of two hosts differ.
inline std::string arrow_events(const std::vector<arrow_end>& ends) {
    std::map<std::size_t, double> earliest;
    for (const arrow_end& each : ends)
        if (each.sends) earliest[each.id] = each.at + trace_tick;
    std::string out;
    for (const auto& [on, id, at, sends] : ends) {
        out += trace_event(on, {{"ph", sends ? "s" : "f"},
                                {"bp", "e"},
                                {"cat", "weft"},
                                {"name", "message"},
                                {"id", id},
                                {"ts", sends ? at : std::max(at, earliest[id])}});
    }
    return out;
}

// One endpoint's part of a trace.
class track_writer {
public:
    track_writer(const timeline& recorded, int process, int rank, timeline::clock::time_point origin)
        : process_(process), rank_(rank), origin_(origin) {
        add({{"ph", "M"}, {"name", "process_name"}, {"args", {{"name", text("process ", process_)}}}});
        add({{"ph", "M"},
             {"name", "thread_name"},
             {"args", {{"name", recorded.name.empty() ? text("rank ", rank_) : recorded.name}}}});
        for (const auto& [words, at] : recorded.labels)
            add({{"ph", "i"}, {"s", "t"}, {"name", words}, {"ts", microseconds(at)}});
        for (const timeline::span& each : recorded.spans)
            if (each.end >= each.start) add_span(each);
    }

    std::string events;
    std::vector<arrow_end> arrows;

private:
    double microseconds(timeline::clock::time_point at) const {
        return std::chrono::duration<double, std::micro>(at - origin_).count();
    }

    void add(nlohmann::json event) { events += trace_event({process_, rank_}, std::move(event)); }

    // The slices of a track must nest. An operation that outlasts the one around it is shown by its two ends.
    void add_span(const timeline::span& each) {
        std::erase_if(open_, [&](auto end) { return end <= each.start; });
        const bool nests = open_.empty() || each.end <= open_.back();
        if (nests) open_.push_back(each.end);
        const double start = microseconds(each.start);
        const double end = microseconds(each.end);
        add_slice(each.op, std::string(each.op.name), start, nests ? end - start : 0);
        if (!nests) add_slice(each.op, text(each.op.name, " ends"), end, 0);
        // A receive may start long before its send, so its arrow comes at the last moment within its slice.
        const double last = nests ? std::max(start, end - trace_tick) : end;
        add_arrow(each.op, each.op.kind == operation_kind::send ? start : last);
    }

    void add_slice(const observed_operation& op, const std::string& name, double start, double duration) {
        constexpr std::array transports{"none", "in process", "shared memory", "network"};
        nlohmann::json details{{"bytes", op.bytes}};
        if (op.peer >= 0)
            details.update({{"peer", op.peer},
                            {"tag", op.tag},
                            {"transport", transports[static_cast<std::size_t>(op.transport)]}});
        if (!op.communicator_name.empty()) details["communicator"] = op.communicator_name;
        if (op.error) details["error"] = op.error.message();
        add({{"ph", "X"},
             {"cat", "weft"},
             {"name", name},
             {"ts", start},
             {"dur", duration},
             {"args", details}});
    }

    // Messages with one envelope match in order, so both sides can number them alike.
    void add_arrow(const observed_operation& op, double at) {
        const bool sends = op.kind == operation_kind::send;
        if (op.peer < 0 || op.error == errc::cancelled || (!sends && op.kind != operation_kind::receive))
            return;
        const std::string envelope = text(op.communicator, ":", sends ? rank_ : op.peer, ">",
                                          sends ? op.peer : rank_, ":", op.tag, "#");
        const std::size_t id = std::hash<std::string>{}(text(envelope, numbers_[{sends, envelope}]++));
        arrows.push_back({{process_, rank_}, id >> 11, at, sends});
    }

    int process_;
    int rank_;
    timeline::clock::time_point origin_;
    std::vector<timeline::clock::time_point> open_;
    std::map<std::pair<bool, std::string>, std::size_t> numbers_;
};

}  // namespace detail

// Collective. Rank 0 writes the timelines of all to `out`, which the others leave alone: a track for each
// endpoint, and an arrow from each send to its receive.
template <profile Profile>
void write_trace(basic_comm<Profile>& comm,
                 std::ostream& out) requires std::derived_from<typename Profile::observer, timeline> {
    const timeline recorded = detail::observer_of(comm, "write_trace");
    auto first = recorded.spans.empty() ? timeline::clock::now() : recorded.spans.front().start;
    if (!recorded.labels.empty()) first = std::min(first, recorded.labels.front().at);
    const int process =
        comm.core().template call<&detail::comm_calls::process_of>("write_trace", comm.rank());
    const detail::track_writer own(recorded, process, comm.world_rank(comm.rank()),
                                   comm.allreduce(first, weft::min));
    std::string events = detail::gather_to_first(comm, own.events);
    events += detail::arrow_events(detail::gather_to_first(comm, own.arrows));
    if (comm.rank() != 0) return;
    out << "{\"traceEvents\":[\n"
        << std::string_view(events).substr(0, events.size() - 2) << "\n]}\n"
        << std::flush;
    if (!out) detail::raise(errc::invalid_argument, "write_trace: the stream cannot be written to");
}

}  // namespace weft

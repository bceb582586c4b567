// The point-to-point calls of a comm, on bytes.
#pragma once

#include <weft/buffer.hpp>
#include <weft/runtime/comm_core.hpp>

#include <memory>
#include <optional>
#include <vector>

namespace weft::detail {

// A receive's buffer, and the messages that it takes.
struct inlet {
    region memory;
    fit accepts;
    resizable target{};
};

template <buffer B>
inlet inlet_of(B& buffer) noexcept {
    return {region_of(buffer), {sizeof(element_of<B>), !element_range<B> && !layout<B>}};
}

template <element T>
inlet resizing(std::vector<T>& vector) noexcept {
    const auto resize = [](void* container, std::size_t bytes) {
        auto& sized = *static_cast<std::vector<T>*>(container);
        sized.resize(bytes / sizeof(T));
        return region_of(sized);
    };
    return {{}, {sizeof(T), false}, {&vector, resize}};
}

// A nonblocking transfer has its own copy of a layout.
template <class Transfer>
struct with_pattern final : Transfer {
    using Transfer::Transfer;
    pattern kept = *std::exchange(this->buffer.layout, &kept);
};

template <class Transfer>
[[gnu::always_inline]] inline std::unique_ptr<Transfer> make_transfer(port& at, const char* name,
                                                                      const region& memory, auto&&... rest) {
    if (memory.contiguous()) return std::make_unique<Transfer>(at, name, memory, rest...);
    return std::make_unique<with_pattern<Transfer>>(at, name, memory, rest...);
}

template <profile Profile>
class point_to_point {
public:
    using member = agent_group::member;

    explicit point_to_point(const comm_core<Profile>& of) noexcept : comm_(of), engine_(of.engine()) {}

    [[gnu::always_inline]] void send(const char* name, const region& out, int to, int tag,
                                     bool synchronous) const {
        check_send(name, to, tag);
        comm_.require_waiting_allowed(name);
        comm_.observe(
            {operation_kind::send, name, to, tag, out.size}, [&]() __attribute__((always_inline)) {
                if (synchronous || !try_send(name, out, to, tag))
                    send_and_wait(name, out, to, tag, synchronous);
                return status{};
            });
    }

    [[gnu::always_inline]] request isend(const char* name, const region& out, int to, int tag,
                                         bool synchronous) const {
        check_send(name, to, tag);
        if constexpr (!is_observed<Profile>) {
            if (!synchronous && try_send(name, out, to, tag))
                return request(status{comm_.rank, tag, out.size});
        }
        return request(launch_send(name, out, to, tag, synchronous));
    }

    [[gnu::always_inline]] status recv(const char* name, const inlet& in, int from, int tag) const {
        check_receive(name, from, tag);
        comm_.require_waiting_allowed(name);
        return comm_.observe(
            {operation_kind::receive, name, from, tag, in.memory.size}, [&]() __attribute__((always_inline)) {
                return try_receive(in, from, tag) ? status{from, tag, in.memory.size}
                                                  : receive_and_wait(name, in, from, tag);
            });
    }

    [[gnu::always_inline]] request irecv(const char* name, const inlet& in, int from, int tag) const {
        check_receive(name, from, tag);
        return request(comm_.launch(make_receive(name, in, from, tag),
                                    {operation_kind::receive, name, from, tag, in.memory.size},
                                    [this](receive_op& op) { start(op); }));
    }

    [[gnu::noinline]] std::unique_ptr<operation> send_jointly(member who, bool blocks, const char* name,
                                                              region out, int to, int tag) const {
        const auto make = [&] { return check_send(name, to, tag), make_send(name, out, to, tag); };
        return comm_.join(who, blocks, {operation_kind::send, name, to, tag, out.size},
                          {.operation = "send",
                           .in = out.data,
                           .in_bytes = out.size,
                           .peer = to,
                           .tag = tag,
                           .shape = digest(out)},
                          make, [this](send_op& op) { start(op); });
    }

    [[gnu::noinline]] std::unique_ptr<operation> recv_jointly(member who, bool blocks, const char* name,
                                                              inlet in, int from, int tag) const {
        const region& memory = in.memory;
        const auto make = [&] { return check_receive(name, from, tag), make_receive(name, in, from, tag); };
        return comm_.join(who, blocks, {operation_kind::receive, name, from, tag, memory.size},
                          {.operation = "recv",
                           .out = memory.data,
                           .out_bytes = memory.size,
                           .peer = from,
                           .tag = tag,
                           .shape = digest(memory)},
                          make, [this](receive_op& op) { start(op); });
    }

    status sendrecv(region out, int to, const inlet& in, int from, int send_tag, int recv_tag) const {
        constexpr const char* name = "sendrecv";
        check_send(name, to, send_tag);
        check_receive(name, from, recv_tag);
        comm_.require_waiting_allowed(name);
        std::vector<std::byte> copy;
        if (out.overlaps(in.memory)) out.data = (copy = {out.data, out.data + out.size}).data();
        request sending = isend(name, out, to, send_tag, false);
        const status result = [&] {
            try {
                return recv(name, in, from, recv_tag);
            } catch (const error&) {
                std::error_code ignored;
                sending.wait(ignored);  // a truncation is no reason to abort the job
                throw;
            }
        }();
        sending.wait();
        return result;
    }

    std::optional<status> probe(const char* name, int from, int tag, bool blocks) const {
        check_receive(name, from, tag);
        if (blocks) comm_.require_waiting_allowed(name);
        std::optional<status> found;
        const auto look = [&] {
            found = from == no_rank ? status{} : engine_.probe({comm_.context, from, tag});
            return found.has_value();
        };
        if (blocks) {
            comm_.await_held(name, look);
        } else if (!comm_.template enter<station::glance>(name, look)) {
            progress_once(thread_state::get());
            comm_.template enter<station::glance>(name, look);
        }
        return found;
    }

    void check_send(const char* name, int to, int tag) const {
        if (!comm_.has(to) || !is_tag(tag)) [[unlikely]]
            check_unusual(name, to, tag, false);
    }

    void check_receive(const char* name, int from, int tag) const {
        if (!comm_.has(from) || !is_tag(tag)) [[unlikely]]
            check_unusual(name, from, tag, true);
    }

private:
    static constexpr bool is_tag(int tag) noexcept { return Profile::tags ? tag >= 0 : tag == 0; }

    [[gnu::noinline]] void check_unusual(const char* name, int peer, int tag, bool receives) const {
        const call_site site = engine_.site(name);
        comm_.require_alive(name);
        const bool wild_source = peer == any_source;
        const bool wild_tag = tag == any_tag;
        if ((wild_source || wild_tag) && !receives)
            refuse(site, errc::invalid_argument, "a send takes no wildcard as its rank or tag");
        if ((wild_source || wild_tag) && !Profile::wildcards) {
            refuse(site, errc::invalid_argument,
                   "any_source and any_tag are left out: the profile's `wildcards` is false");
        }
        if (!wild_source && peer != no_rank) comm_.require_rank(name, peer);
        if (wild_tag || is_tag(tag)) return;
        refuse(site, errc::invalid_argument, "tag ", tag,
               Profile::tags ? " is negative" : " is not 0, and the profile's `tags` is false");
    }

    static std::uint64_t digest(const region& memory) noexcept {
        if (memory.contiguous()) return 0;
        const pattern& layout = *memory.layout;
        return detail::digest(std::array{layout.run, layout.runs, layout.stride},
                              layout.rows ? detail::digest(*layout.rows) : 0);
    }

    packet_header header(int tag) const noexcept {
        return {.source = comm_.rank, .tag = tag, .context = comm_.context};
    }
    int destination(int to) const noexcept { return to != no_rank ? comm_.world_rank(to) : no_rank; }

    [[gnu::always_inline]] bool try_send(const char* name, const region& out, int to, int tag) const {
        if (to == no_rank || !out.contiguous()) return false;
        return comm_.enter(
            name, [&]() __attribute__((always_inline)) {
                return engine_.try_send(comm_.world_rank(to), header(tag), {out.data, out.size});
            });
    }

    [[gnu::always_inline]] bool try_receive(const inlet& in, int from, int tag) const {
        thread_state* const me = thread_state::current();
        return from >= 0 && in.memory.contiguous() && in.target.resize == nullptr && engine_.held_by(me) &&
               may_spin(*me, engine_) && !engine_.fate().halted() &&
               engine_.try_receive(comm_.world_rank(from), {comm_.context, from, tag}, 0,
                                   {in.memory.data, in.memory.size});
    }

    std::unique_ptr<send_op> make_send(const char* name, const region& out, int to, int tag) const {
        return make_transfer<send_op>(engine_, name, out, header(tag), to, destination(to));
    }

    [[gnu::always_inline]] std::unique_ptr<receive_op> make_receive(const char* name, const inlet& in,
                                                                    int from, int tag) const {
        auto op = make_transfer<receive_op>(engine_, name, in.memory, envelope{comm_.context, from, tag},
                                            in.accepts);
        op->target = in.target;
        return op;
    }

    void start(send_op& op) const noexcept {
        if (op.rank != no_rank) return engine_.start(op);
        op.result = {};
        op.finish();
    }

    [[gnu::always_inline]] void start(receive_op& op) const noexcept {
        if (op.key.source != no_rank) [[likely]]
            return engine_.start(op);
        if (op.target.resize != nullptr) op.target.resize(op.target.container, 0);
        op.finish();
    }

    [[gnu::noinline]] std::unique_ptr<operation> launch_send(const char* name, region out, int to, int tag,
                                                             bool synchronous) const {
        auto op = make_send(name, out, to, tag);
        op->synchronous = synchronous;
        return comm_.launch(std::move(op), {operation_kind::send, name, to, tag, out.size},
                            [this](send_op& started) { start(started); });
    }

    // A message from another agent of this endpoint needs no polling, which would only fight it for the lock.
    status run(auto& op, [[maybe_unused]] bool from_self = false) const {
        comm_.enter(op.name, [&] { start(op); });
        if constexpr (Profile::shared_endpoints) {
            if (from_self && engine_.level() == thread_level::multiple && !crowding::crowded())
                glimpse([&] { return op.done(); }, 8 * glimpse_looks);
        }
        await(engine_, [&] { return op.done(); });
        return op.outcome();
    }

    [[gnu::noinline]] void send_and_wait(const char* name, region out, int to, int tag,
                                         bool synchronous) const {
        send_op op(engine_, name, out, header(tag), to, destination(to));
        op.synchronous = synchronous;
        run(op);
    }

    [[gnu::noinline]] status receive_and_wait(const char* name, inlet in, int from, int tag) const {
        receive_op op(engine_, name, in.memory, {comm_.context, from, tag}, in.accepts);
        op.target = in.target;
        return run(op, from == comm_.rank);
    }

    const comm_core<Profile>& comm_;
    engine<Profile>& engine_;
};

}  // namespace weft::detail

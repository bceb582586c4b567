// What is behind a window: one rank's accesses, in bytes, by whichever way reaches the target.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/one_sided/remote_access.hpp>
#include <weft/detail/one_sided/remote_targets.hpp>
#include <weft/detail/one_sided/window_memory.hpp>

namespace weft::detail {

class window_core final : mail, progress_hook {
public:
    // `own` is a communicator for this window alone.
    window_core(comm_handle own, std::size_t count, datatype element)
        : comm_(std::move(own)),
          element_(element.size()),
          table_(allocate_window(comm_, count, element)),
          segments_(table_->segments.data()) {
        if (!core_.ranks->in_one_process())
            core_.enter("window", [&] { remote_.emplace(at_, server_of(core_), core_.context); });
    }
    window_core(window_core&&) = delete;

    // A window that other processes may still use goes to its endpoint, until they have let go.
    void retire() noexcept {
        const auto keep = core_.keep_alive();
        remote_ ? at_.post_even_if_closed(*this) : delete this;
    }

    const comm_handle& comm() const noexcept { return comm_; }

    const window_table::segment& segment(const char* name, int rank) const {
        core_.require_rank(name, rank);
        return segments_[rank];
    }

    // Checks that `extent` bytes from this place on lie within its rank's part, and gives the first.
    [[gnu::always_inline]] std::size_t locate(window_place at, std::size_t extent) const {
        const std::size_t bytes = segment(at.name, at.rank).bytes;
        std::size_t start = 0;
        if (!__builtin_mul_overflow(at.offset, element_, &start) && start <= bytes && extent <= bytes - start)
            [[likely]]
            return start;
        refuse(core_.site(at.name), errc::out_of_bounds, extent, " bytes at offset ", at.offset,
               " do not lie within the ", bytes / element_, " elements of rank ", at.rank);
    }

    // The same for words that are updated atomically. Their size is a power of two.
    [[gnu::always_inline]] std::size_t locate_words(window_place at, std::size_t extent,
                                                    std::size_t word) const {
        const std::size_t start = locate(at, extent);
        if ((start & (word - 1)) == 0) [[likely]]
            return start;
        refuse(core_.site(at.name), errc::invalid_argument, "offset ", at.offset,
               " is misaligned for a word of ", word, " bytes");
    }

    // Null where loads and stores cannot reach.
    [[gnu::always_inline]] std::byte* direct(const char* name, int rank) {
        return core_.enter(
            name, [&]() __attribute__((always_inline)) {
                return segments_[rank].start != nullptr ? segments_[rank].start : reach(rank).memory->mapped;
            });
    }

    void transfer(const char* name, direction way, const region& local, int rank, const destination& remote) {
        observe(
            name, rank, local.size, [&]() __attribute__((always_inline)) {
                if (std::byte* const base = direct(name, rank)) [[likely]] {
                    copy(way, local, base, remote);
                    return serve(light_call);
                }
                transfer_remote(name, way, local, rank, remote);
            });
    }

    request start_transfer(const char* name, direction way, const region& local, int rank,
                           const destination& remote) {
        std::byte* const base = direct(name, rank);
        if (base == nullptr) return request(launch(name, way, local, rank, remote, true));
        observe(name, rank, local.size, [&] { copy(way, local, base, remote); });
        return request(status{.bytes = local.size});
    }

    // Returns the old value.
    template <std::unsigned_integral T>
    [[gnu::always_inline]] T atomic(window_place at, update what, T operand, T expected) {
        const std::size_t start = locate_words(at, sizeof(T), sizeof(T));
        const char* const name = at.name;
        const int rank = at.rank;
        T old{};
        observe(
            name, rank, sizeof(T), [&]() __attribute__((always_inline)) {
                std::byte* const base = direct(name, rank);
                if (base == nullptr) [[unlikely]] {
                    old = static_cast<T>(
                        ask(name, rank,
                            {start, operand, expected, 0, scalar_code<T>, static_cast<unsigned>(what)}));
                    return;
                }
                old = apply(what, *reinterpret_cast<T*>(base + start), operand, expected);
                if (what != update::load) fence_after_update(), wake(rank);
                serve(what <= update::compare_exchange ? spinning_call : light_call);
            });
        return old;
    }

    void accumulate(update what, std::uint8_t scalar, const region& data, int rank, std::size_t start) {
        constexpr const char* name = "accumulate";
        observe(
            name, rank, data.size, [&]() __attribute__((always_inline)) {
                std::byte* const base = direct(name, rank);
                if (base == nullptr) [[unlikely]] {
                    if (data.size == size_of_scalar(scalar))
                        return gather(name, rank, {0, start, scalar, static_cast<unsigned>(what)}, data);
                    return order(name, rank, window_server::accumulate,
                                 {.offset = start, .type = scalar, .what = static_cast<unsigned>(what)},
                                 data);
                }
                for_each_tile(data, [&](std::size_t at, byte_view operands) {
                    accumulate_into(scalar, what, base + start + at, operands);
                });
                wake(rank);
                serve(light_call);
            });
    }

    // Unless both can be reached directly, both go through the target's server, which keeps their order.
    void put_signal(const region& data, int rank, std::size_t start, window_core& signals,
                    std::size_t signal) {
        constexpr const char* name = "put_signal";
        if (&signals.at_ != &at_ || signals.core_.world_rank(rank) != core_.world_rank(rank))
            refuse(core_.site(name), errc::invalid_argument, "the two windows do not have the same ranks");
        observe(name, rank, data.size, [&] {
            std::byte* const base = direct(name, rank);
            std::byte* const counters = signals.direct(name, rank);
            if (base != nullptr) copy(direction::put, data, base, {start, data.size});
            if (base == nullptr) order(name, rank, window_server::write, {.offset = start}, data);
            if (base == nullptr || counters == nullptr)
                return signals.order(
                    name, rank, window_server::atomic,
                    {signal, 1, 0, 0, scalar_code<std::uint64_t>, static_cast<unsigned>(update::add)}, {});
            apply(update::add, *reinterpret_cast<std::uint64_t*>(counters + signal), std::uint64_t{1});
            fence_after_update();
            signals.wake(rank);
            serve(light_call);
        });
    }

    // Of one rank, or with no_rank of all.
    [[gnu::always_inline]] void flush(int rank) {
        const bool clean = core_.enter(
            "flush", [&]() __attribute__((always_inline)) {
                full_fence();  // for direct memory
                return !remote_ || remote_->clean();
            });
        clean ? serve(light_call) : flush_remote(rank);
    }

    // Another process that has this memory mapped changes it without a word, so then the sleeps are short.
    void wait_until(function_ref<bool()> reached) {
        constexpr const char* name = "wait_until";
        core_.enter(name, [] {});
        core_.require_waiting_allowed(name);
        if (may_spin(thread_state::get(), at_) && spin_briefly(reached)) return;
        const word_waiters::entry_scope watching(*segments_[core_.rank].waiters);
        const auto over = [&] {
            if (reached()) return true;
            at_.job().check(core_.site(name));
            return false;
        };
        const auto watch = [&](wait_set& wakeups) {
            if (remote_) wakeups.limit(short_sleep);
        };
        // Any thread may store to the word, so this wait proves no deadlock.
        wait({.reached = over, .watch = watch, .describe = [&](wait_description& into) {
                  into.operation = name;
              }});
    }

private:
    // A round of progress costs ten direct accesses. Calls that a rank may spin on earn one sooner.
    static constexpr int spinning_call = 32;
    static constexpr int light_call = 1;
    static constexpr int calls_per_round = 512;
    // How much may wait in the channel before the caller does.
    static constexpr std::size_t order_bytes = 256 << 10;

    [[gnu::always_inline]] void observe(const char* name, int rank, std::size_t bytes, auto body) const {
        core_.observe(
            {operation_kind::one_sided, name, rank, 0, bytes}, [&]() __attribute__((always_inline)) {
                return body(), status{};
            });
    }

    [[gnu::always_inline]] static void serve(int weight) {
        static thread_local constinit int calls = 0;
        if ((calls += weight) < calls_per_round) [[likely]]
            return;
        calls = 0;
        progress_once(*thread_state::current());
    }

    void wake(int rank) const noexcept {
        if (segments_[rank].waiters) segments_[rank].waiters->wake();
    }

    remote_targets::target& reach(int rank) {
        return remote_->reach(core_.world_rank(rank), segments_[rank].key);
    }

    [[gnu::always_inline]] static void copy(direction way, const region& local, std::byte* base,
                                            const destination& remote) noexcept {
        const region there{base + remote.offset, remote.bytes, remote.layout};
        way == direction::put ? copy_region(there, local) : copy_region(local, there);
    }

    [[gnu::always_inline]] static void for_each_tile(const region& data, auto visit) {
        if (data.contiguous()) return visit(0, byte_view(data.data, data.size));
        tile packed;
        for (std::size_t at = 0; at < data.size; at += tile_bytes) {
            const auto piece = std::span(packed.bytes).first(std::min(tile_bytes, data.size - at));
            pack(data, at, piece);
            visit(at, piece);
        }
    }

    [[gnu::noinline]] void transfer_remote(const char* name, direction way, region local, int rank,
                                           destination remote) {
        core_.require_waiting_allowed(name);
        const bool in_a_row = way == direction::put && remote.layout == nullptr;
        if (!in_a_row || !core_.enter(name, [&] { return try_order_put(local, rank, remote.offset); }))
            return void(request(launch(name, way, local, rank, remote, false)).wait());
        core_.await_held(name, [&] { return at_.has_sent_all(core_.world_rank(rank)); });
        serve(light_call);
    }

    // Where the link would send a packet anyway, one of weft's own spares the flush a round trip.
    bool try_order_put(const region& data, int rank, std::size_t start) {
        const int to = core_.world_rank(rank);
        if (!at_.link()->emulates_access() || !remote_->server.fits_one_packet(to, data.size)) return false;
        remote_->server.send(to, core_.context, window_server::write,
                             {.offset = start, .ticket = remote_->mark_order(reach(rank))}, data, 0,
                             data.size);
        return true;
    }

    [[gnu::noinline]] operation_state* launch(const char* name, direction way, region local, int rank,
                                              destination remote, bool observed) {
        // Under one hold, so that another agent's flush sees both the mark and the access, or neither.
        return core_.enter(name, [&] {
            remote_targets::target& there = reach(rank);
            auto op = make_owned<remote_access>(at_, name, way, local, there.memory, remote);
            if (way == direction::put) remote_->mark(there, &remote_targets::target::unflushed_puts);
            const auto start = [this](remote_access& made) { made.start(accesses_); };
            if (observed)
                return core_.launch(std::move(op), {operation_kind::one_sided, name, rank, 0, local.size},
                                    start);
            start(*op);
            return hand_out(std::move(op));
        });
    }

    [[gnu::noinline]] std::uint64_t ask(const char* name, int rank, window_server::order lead) {
        core_.require_waiting_allowed(name);
        window_server::answer reply;
        core_.enter(name, [&] {
            lead.ticket = remote_->server.expect_answer(reply);
            remote_->server.send(core_.world_rank(rank), core_.context, window_server::atomic, lead);
        });
        core_.await_held(name, [&] { return reply.arrived; });
        return reply.value;
    }

    // Returns once it has left, so it needs no further call to arrive.
    [[gnu::noinline]] void order(const char* name, int rank, window_server::verb kind,
                                 window_server::order lead, region data) {
        const int to = core_.world_rank(rank);
        std::size_t sent = 0;
        do {
            const std::size_t count = std::min(order_bytes, data.size - sent);
            core_.enter(name, [&] {
                remote_->mark(reach(rank), &remote_targets::target::unflushed_orders);
                remote_->server.send(to, core_.context, kind, lead, data, sent, count);
            });

            sent += count;
            if (!thread_state::current()->in_handler)
                core_.await_held(name, [&] { return at_.has_sent_all(to); });
        } while (sent < data.size);
        serve(light_call);
    }

    // Returns once all has left but the open batch, which bounds the memory too.
    [[gnu::noinline]] void gather(const char* name, int rank, window_server::word_update one,
                                  region operand) {
        const int to = core_.world_rank(rank);
        pack(operand, 0, std::as_writable_bytes(std::span(&one.operand, 1)).first(operand.size));
        core_.enter(name, [&] {
            remote_->mark(reach(rank), &remote_targets::target::unflushed_orders);
            remote_->server.gather(to, core_.context, one);
        });
        if (!thread_state::current()->in_handler)
            core_.await_held(name, [&] { return at_.has_sent_all(to); });
        serve(light_call);
    }

    [[gnu::noinline]] void flush_remote(int rank) {
        constexpr const char* name = "flush";
        core_.require_waiting_allowed(name);
        bool begun = false;
        core_.await_held(name, [&] {
            if (!begun && (begun = accesses_ == 0))
                remote_->begin_flush(rank == no_rank ? no_rank : core_.world_rank(rank));
            return begun && remote_->flushed();
        });
        full_fence();
    }

    // Retiring: flush, meet the other ranks at a barrier, and free the memory.
    void deliver() noexcept override {
        if (!at_.disconnected()) return at_.add_hook(*this);
        delete this;
    }

    bool advance() override {
        if (last_barrier_) return last_barrier_->done() && leave();
        if (accesses_ > 0) return false;
        remote_->begin_flush(no_rank);
        if (!remote_->flushed()) return false;
        core_.collectives.start(
            last_barrier_.emplace(at_, core_.owner->algorithms[std::size_t(collective::barrier)]));
        return true;
    }

    bool leave() noexcept {
        remote_->release();
        remote_->server.withdraw(core_.context);
        list<progress_hook>::remove(*this);
        delete this;
        return true;
    }

    // It goes to the back of the list while its barrier or its accesses, which refer to it, have yet to fail.
    void abandon(const cause& /*why*/) noexcept override {
        list<progress_hook>::remove(*this);
        if ((last_barrier_ && !last_barrier_->done()) || accesses_ > 0) return at_.add_hook(*this);
        delete this;
    }

    const comm_handle comm_;
    comm_core& core_ = comm_.core("window");
    endpoint_core& at_ = core_.at;
    const std::size_t element_;
    std::shared_ptr<const window_table> table_;
    const window_table::segment* segments_;
    std::optional<remote_targets> remote_;  // if the window spans processes
    int accesses_ = 0;                      // puts and gets that the link has not finished
    std::optional<collective_op> last_barrier_;
};

}  // namespace weft::detail

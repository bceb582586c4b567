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
    window_core(comm_handle own, const window_request& wanted)
        : comm_(std::move(own)),
          kind_(wanted.kind),
          element_(wanted.element.size()),
          table_(window_table::of(core_)),
          segments_(table_->segments.data()) {
        try {
            fill_table(comm_, wanted, *table_);
            table_->filled = true;
            if (core_.ranks->in_one_process()) return;
            core_.enter("window",
                        [&] { remote_.emplace(at_, server_of(core_), core_.context, allocated()); });
        } catch (...) {
            take_memory_back();  // a job may fail here after other ranks have begun to use it
            throw;
        }
    }
    window_core(window_core&&) = delete;

    // A window that other processes may still use goes to its endpoint, until they have let go.
    void retire() noexcept {
        take_memory_back();
        const auto keep = core_.keep_alive();
        remote_ ? at_.post_even_if_closed(*this) : delete this;
    }

    void attach(std::span<std::byte> memory) {
        require_dynamic("attach");
        if (!own_part().attach(reinterpret_cast<std::uintptr_t>(memory.data()), memory.size()))
            refuse(core_.site("attach"), errc::invalid_argument, "it overlaps memory that is attached");
    }

    void detach(const void* start) {
        require_dynamic("detach");
        if (!own_part().detach(reinterpret_cast<std::uintptr_t>(start)))
            refuse(core_.site("detach"), errc::invalid_argument, "no attached memory starts there");
        await_loans();
    }

    call_site site(const char* name) const noexcept { return core_.site(name); }
    window_kind kind() const noexcept { return kind_; }
    window_part& own_part() const noexcept { return *segments_[core_.rank].part; }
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
        if (kind_ == window_kind::dynamic)
            refuse_access(at.name, refusal::unattached, core_.world_rank(at.rank));
        refuse(core_.site(at.name), errc::out_of_bounds, extent, " bytes at offset ", at.offset,
               " do not lie within the ", bytes / element_, element_ == 1 ? " bytes" : " elements",
               " of rank ", at.rank);
    }

    // The same for an atomic. Only the caller's own memory, which may start anywhere, takes any offset.
    [[gnu::always_inline]] std::size_t locate_word(window_place at, std::size_t word) const {
        const std::size_t start = locate(at, word);
        if ((start & (word - 1)) == 0 || !allocated()) [[likely]]
            return start;
        refuse(core_.site(at.name), errc::invalid_argument, "offset ", at.offset,
               " is misaligned for a word of ", word, " bytes");
    }

    // Null unless loads and stores reach it, and need no loan.
    [[gnu::always_inline]] std::byte* direct(const char* name, int rank) {
        std::byte* const own = start_for_holder(rank);
        return own != nullptr ? own : find_direct(name, rank);
    }

    [[gnu::always_inline]] bool try_transfer(direction way, std::byte* local, std::size_t bytes, int rank,
                                             std::size_t start) {
        std::byte* there = nullptr;
        if (bytes == 0 || bytes > longest_plain_copy || !try_reach(rank, start, bytes, there)) [[unlikely]]
            return false;
        way == direction::put ? std::memmove(there, local, bytes) : std::memmove(local, there, bytes);
        return serve(light_call), true;
    }

    [[gnu::always_inline]] bool try_accumulate(accumulation how, const std::byte* operands, std::size_t bytes,
                                               int rank, std::size_t start) {
        std::byte* there = nullptr;
        const std::size_t size = size_of(how.type);
        // The accumulator has ways of its own for these.
        if (bytes > size && (size < sizeof(std::uint64_t) || how.op == accumulate_op::replace)) return false;
        if (!how.defined() || !are_words(start, bytes, size) || !try_reach(rank, start, bytes, there))
            [[unlikely]]
            return false;
        accumulate_words(how, there, bytes, operands, nullptr);
        return wake(rank), serve(light_call), true;
    }

    [[gnu::always_inline]] bool try_atomic(int rank, std::size_t start, std::size_t size, update what,
                                           std::uint64_t& operand_then_old, std::uint64_t expected) {
        std::byte* there = nullptr;
        if (!are_words(start, size, size) || !try_reach(rank, start, size, there)) [[unlikely]]
            return false;
        operand_then_old = visit_word(
            size, [&]<class T>(T /*zero*/) __attribute__((always_inline)) {
                return std::uint64_t{apply(what, *reinterpret_cast<T*>(there),
                                           static_cast<T>(operand_then_old), static_cast<T>(expected))};
            });
        return after_atomic(what, rank), true;
    }

    void transfer(const char* name, direction way, const region& local, int rank, const destination& remote) {
        observe(name, rank, local.size, [&] {
            std::byte* const base = direct(name, rank);
            if (!is_near(base, rank)) return transfer_far(name, way, local, rank, remote);
            copy_near(name, way, local, base, rank, remote);
            serve(light_call);
        });
    }

    request start_transfer(const char* name, direction way, const region& local, int rank,
                           const destination& remote) {
        std::byte* const base = direct(name, rank);
        if (!is_near(base, rank)) return launch(name, rank, access_for(way, local, remote), local, false);
        observe(name, rank, local.size, [&] { copy_near(name, way, local, base, rank, remote); });
        return request(status{.bytes = local.size});
    }

    // Returns the old value.
    std::uint64_t atomic(window_place at, const word_atomic& word) {
        const std::size_t start = locate_word(at, word.size);
        std::uint64_t old = 0;
        observe(at.name, at.rank, word.size, [&] {
            std::byte* const base = direct(at.name, at.rank);
            if (!is_near(base, at.rank))
                return void(old = ask(at.name, at.rank, {.offset = start, .word = word}));
            old = atomic_near(at.name, base, at.rank, start, word);
            after_atomic(static_cast<update>(word.what), at.rank);
        });
        return old;
    }

    void accumulate(accumulation how, const region& data, int rank, const destination& remote) {
        constexpr const char* name = "accumulate";
        const window_access access{action::accumulate, remote, data, how};
        observe(name, rank, data.size, [&] {
            std::byte* const base = direct(name, rank);
            if (!is_near(base, rank)) return accumulate_far(name, rank, access);
            accumulate_near(name, base, rank, access, {});
            serve(light_call);
        });
    }

    request fetch_accumulate(const char* name, int rank, const window_access& access, const region& old,
                             bool blocks) {
        std::byte* const base = direct(name, rank);
        if (!is_near(base, rank) && !blocks) return launch(name, rank, access, old, false);
        observe(name, rank, old.size, [&] {
            if (!is_near(base, rank)) return void(launch(name, rank, access, old, true).wait());
            accumulate_near(name, base, rank, access, old);
            fence_after_update();
            if (blocks) serve(spinning_call);
        });
        return request(status{.bytes = old.size});
    }

    // Unless both are near, the signal goes through the target's server, which keeps the order.
    void put_signal(const region& data, int rank, std::size_t start, window_core& signals,
                    std::size_t signal) {
        constexpr const char* name = "put_signal";
        if (&signals.at_ != &at_ || signals.core_.world_rank(rank) != core_.world_rank(rank))
            refuse(core_.site(name), errc::invalid_argument, "the two windows do not have the same ranks");
        observe(name, rank, data.size, [&] {
            std::byte* const base = direct(name, rank);
            const bool near = is_near(base, rank);
            if (near) copy_near(name, direction::put, data, base, rank, {start, data.size});
            if (!near) order(name, rank, {action::write, {start, data.size}, data});
            if (!near && kind_ == window_kind::dynamic) flush(rank);  // refused data gets no signal
            signals.signal(name, rank, signal, near);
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
    void wait_until(std::size_t offset, std::size_t size, function_ref<bool(std::uint64_t)> accepts) {
        constexpr const char* name = "wait_until";
        const std::size_t start = locate_word({name, core_.rank, offset}, size);
        const word_atomic load{.size = static_cast<std::uint32_t>(size)};
        std::byte* const base = direct(name, core_.rank);
        const auto reached = [&] { return accepts(atomic_near(name, base, core_.rank, start, load)); };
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
    // In which an exception that has destroyed a window has usually ended the job too.
    static constexpr clock::duration unwinding_time = 100ms;
    // A put or a get of the link's takes a microsecond or more, in which a packet carries this much.
    static constexpr std::size_t shortest_linked_run = 4096;

    bool allocated() const noexcept { return kind_ == window_kind::allocated; }

    void require_dynamic(const char* name) const {
        if (kind_ != window_kind::dynamic)
            refuse(core_.site(name), errc::invalid_argument, "the window was not made with dynamic_memory");
    }

    // A rank that throws destroys its window before it ends the job. Its exception is the cause to report.
    [[noreturn, gnu::cold, gnu::noinline]] void refuse_access(const char* name, refusal why,
                                                              int world_rank) const {
        if (why == refusal::revoked && !thread_state::get().in_handler)
            wait({.reached = [&] { return at_.job().halted(); }, .deadline = clock::now() + unwinding_time});
        at_.job().check(core_.site(name));
        refuse(core_.site(name), errc::out_of_bounds, reason_for(why, world_rank));
    }

    // Null unless the calling thread holds the endpoint, the job is on, and the part is allocated in this
    // process.
    [[gnu::always_inline]] std::byte* start_for_holder(int rank) const noexcept {
        if (at_.held_by(thread_state::current()) && !at_.job().halted()) [[likely]]
            return segments_[rank].start;
        return nullptr;
    }

    [[gnu::noinline]] std::byte* find_direct(const char* name, int rank) {
        return core_.enter(name, [&] {
            if (segments_[rank].start != nullptr) return segments_[rank].start;
            return allocated() ? reach(rank).memory->mapped : nullptr;
        });
    }

    // What every short cut asks: where these bytes are, if the call is in order and may simply touch them.
    [[gnu::always_inline]] bool try_reach(int rank, std::size_t start, std::size_t bytes, std::byte*& there) {
        if (static_cast<unsigned>(rank) >= quick_ranks_) [[unlikely]]
            return false;
        if (std::size_t end = 0; __builtin_add_overflow(start, bytes, &end) || end > segments_[rank].bytes)
            [[unlikely]]
            return false;
        there = start_for_holder(rank);
        if (there == nullptr && (there = direct_for_agent(rank)) == nullptr) [[unlikely]]
            return false;
        return there += start, true;
    }

    // It declines where direct() would refuse, since only the full call knows what to name in the error.
    [[gnu::noinline]] std::byte* direct_for_agent(int rank) {
        return at_.admits(thread_state::current()) && !at_.job().halted() ? find_direct("window", rank)
                                                                          : nullptr;
    }

    // In an allocated part, which starts on a word. `size` is a power of two.
    static constexpr bool are_words(std::size_t start, std::size_t bytes, std::size_t size) noexcept {
        return size <= sizeof(std::uint64_t) && ((start | bytes) & (size - 1)) == 0;
    }

    [[gnu::always_inline]] void observe(const char* name, int rank, std::size_t bytes, auto body) const {
        core_.observed ? observe_call(name, rank, bytes, body) : body();
    }

    [[gnu::noinline]] void observe_call(const char* name, int rank, std::size_t bytes,
                                        function_ref<void()> body) const {
        core_.observe({operation_kind::one_sided, name, rank, 0, bytes}, [&] { return body(), status{}; });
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

    [[gnu::always_inline]] void after_atomic(update what, int rank) const {
        if (what != update::load) fence_after_update(), wake(rank);
        serve(what <= update::compare_exchange ? spinning_call : light_call);
    }

    // ---- Near targets, which loads and stores reach. `base` is what direct() gave.

    bool is_near(const std::byte* base, int rank) const noexcept {
        return base != nullptr || segments_[rank].part;
    }

    update_lock& lock_of(std::byte* base, int rank) const noexcept {
        return base != nullptr ? window_part::lock_behind(base, segments_[rank].bytes)
                               : segments_[rank].part->lock;
    }

    // Calls touch(address of the offset) during a loan.
    [[gnu::noinline]] void borrow(const char* name, int rank, const destination& where,
                                  function_ref<void(std::byte*)> touch) const {
        window_part& part = *segments_[rank].part;
        refusal why{};
        {
            const window_part::loan held(own_part());
            if ((why = part.admits(where)) == refusal::none) return touch(part.at(where.offset));
        }
        refuse_access(name, why, core_.world_rank(rank));
    }

    // Until the table is filled, only this rank's server can have taken one.
    void await_loans() const noexcept {
        if (!table_->filled) return own_part().await_loans();
        for (const int rank : core_.ranks->local_ranks) segments_[rank].part->await_loans();
    }

    void take_memory_back() const noexcept {
        if (!allocated() && segments_[core_.rank].part) own_part().revoke(), await_loans();
    }

    [[gnu::always_inline]] static void copy(direction way, const region& local, std::byte* start,
                                            const destination& remote) noexcept {
        const region there{start, remote.bytes, remote.layout};
        copy_region(way == direction::put ? there : local, way == direction::put ? local : there);
    }

    [[gnu::always_inline]] void copy_near(const char* name, direction way, const region& local,
                                          std::byte* base, int rank, const destination& remote) const {
        if (base != nullptr) return copy(way, local, base + remote.offset, remote);
        borrow(name, rank, remote, [&](std::byte* start) { copy(way, local, start, remote); });
    }

    std::uint64_t atomic_near(const char* name, std::byte* base, int rank, std::size_t start,
                              const word_atomic& word) const {
        if (base != nullptr) return word.apply_at(base + start, lock_of(base, rank));
        std::uint64_t old = 0;
        borrow(name, rank, {start, word.size},
               [&](std::byte* at) { old = word.apply_at(at, lock_of(nullptr, rank)); });
        return old;
    }

    [[gnu::noinline]] void accumulate_near(const char* name, std::byte* base, int rank,
                                           const window_access& access, const region& old) const {
        const auto touch = [&](std::byte* start) {
            accumulate_tiles(access, start, lock_of(base, rank), old);
        };
        base != nullptr ? touch(base + access.where.offset) : borrow(name, rank, access.where, touch);
        wake(rank);
    }

    // The old values of a tile take the place of its operands.
    static void accumulate_tiles(const window_access& access, std::byte* start, update_lock& lock,
                                 const region& old) {
        const destination where{0, access.where.bytes, access.where.layout};
        if (where.layout == nullptr && access.operands.contiguous() && !access.fetches())
            return accumulator(access.how, lock, access.operands.data, nullptr)(start, where.bytes);
        tile packed;
        for (std::size_t at = 0; at < where.bytes; at += tile_bytes) {
            const auto piece = std::span(packed.bytes).first(std::min(tile_bytes, where.bytes - at));
            if (access.has_operands()) pack(access.operands, at, piece);
            accumulator accumulate(access.how, lock, piece.data(), access.fetches() ? piece.data() : nullptr);
            where.for_each_strip(at, piece.size(), [&](const strip& runs) {
                for (std::size_t i = 0; i < runs.times; ++i)
                    accumulate(start + runs.offset + i * runs.stride, runs.length);
                return true;
            });
            if (access.fetches()) unpack(old, at, piece);
        }
    }

    // ---- Far targets

    static window_access access_for(direction way, const region& local, const destination& remote) noexcept {
        return way == direction::put ? window_access{action::write, remote, local}
                                     : window_access{action::read, remote};
    }

    [[gnu::noinline]] void transfer_far(const char* name, direction way, const region& local, int rank,
                                        const destination& remote) {
        core_.require_waiting_allowed(name);
        const window_access access = access_for(way, local, remote);
        if (way == direction::get || !core_.enter(name, [&] { return try_order_put(access, rank); }))
            return void(launch(name, rank, access, local, true).wait());
        await_departure(name, rank);
    }

    [[gnu::noinline]] void accumulate_far(const char* name, int rank, const window_access& access) {
        const auto [offset, bytes, layout] = access.where;
        window_server::word_update one{0, offset, static_cast<std::uint8_t>(access.how.type),
                                       static_cast<std::uint8_t>(access.how.op)};
        if (bytes != size_of(access.how.type) || bytes > sizeof one.operand || layout != nullptr ||
            offset >= one.offset_limit)
            return order(name, rank, access);
        pack(access.operands, 0, std::as_writable_bytes(std::span(&one.operand, 1)).first(bytes));
        order(name, rank, [&](int to) { remote_->server.gather(to, core_.context, one); });
    }

    // A signal must not pass its data, nor an earlier one that went through the server.
    void signal(const char* name, int rank, std::size_t start, bool data_is_there) {
        const word_atomic one{1, 0, sizeof(std::uint64_t), static_cast<unsigned>(update::add)};
        if (std::byte* const base = direct(name, rank);
            base != nullptr && data_is_there &&
            (segments_[rank].part || core_.enter(name, [&] { return remote_->clean(); }))) {
            apply(update::add, *reinterpret_cast<std::uint64_t*>(base + start), one.operand);
            return after_atomic(update::add, rank);
        }
        if (is_near(nullptr, rank))
            return atomic_near(name, nullptr, rank, start, one), after_atomic(update::add, rank);
        order(name, rank, [&](int to) {
            remote_->server.send(to, core_.context, window_server::atomic, {.offset = start, .word = one});
        });
    }

    // ---- Other processes

    remote_targets::target& reach(int rank) {
        return remote_->reach(core_.world_rank(rank), segments_[rank].key);
    }

    awaited awaiting(int rank) const noexcept { return {.context = core_.context, .peer = rank}; }

    // Where the link would send a packet anyway, one of weft's own spares the flush a round trip.
    bool try_order_put(window_access put, int rank) {
        const int to = core_.world_rank(rank);
        if (put.where.layout != nullptr || (allocated() && !at_.link()->emulates_access()) ||
            !remote_->server.fits_one_packet(to, put.where.bytes))
            return false;
        put.ticket = remote_->mark_order(reach(rank));
        remote_->server.send(to, core_.context, put, 0, 0);
        return true;
    }

    // A call that `blocks` is observed as a whole.
    [[gnu::noinline]] request launch(const char* name, int rank, const window_access& access,
                                     const region& fetched, bool blocks) {
        if (blocks) core_.require_waiting_allowed(name);
        const bool fetches_old = access.what == action::fetch_accumulate;
        const pattern* const layout = access.where.layout;
        const bool linked =
            allocated() && !fetches_old && (layout == nullptr || layout->mean_run() >= shortest_linked_run);
        // Under one hold, so that another agent's flush sees both the mark and the access, or neither.
        return request(core_.enter(name, [&] {
            using target = remote_targets::target;
            target& there = reach(rank);
            owned<remote_access> op;
            if (linked)
                op = make_owned<link_access>(at_, name, awaiting(rank), access, fetched, there.memory);
            else
                op = make_owned<served_access>(at_, name, awaiting(rank), access, fetched, remote_->server,
                                               there.world_rank, blocks || !fetches_old);
            if (access.what != action::read)
                remote_->mark(there, linked ? &target::unflushed_puts : &target::unflushed_orders);
            const auto start = [this](remote_access& made) { made.start(accesses_); };
            if (!blocks)
                return core_.launch(std::move(op),
                                    {operation_kind::one_sided, name, rank, 0, access.where.bytes}, start);
            start(*op);
            return hand_out(std::move(op));
        }));
    }

    std::uint64_t ask(const char* name, int rank, window_server::order lead) {
        core_.require_waiting_allowed(name);
        window_server::answer reply;
        core_.enter(name, [&] {
            lead.ticket = remote_->server.expect_answer(reply);
            remote_->server.send(core_.world_rank(rank), core_.context, window_server::atomic, lead);
        });
        core_.await_held(
            name, [&] { return reply.arrived; }, awaiting(rank));
        if (reply.why != refusal::none) refuse_access(name, reply.why, core_.world_rank(rank));
        return reply.value;
    }

    // Then it needs no further call to arrive, unless it is in the open batch. That bounds the memory too.
    void await_departure(const char* name, int rank) {
        if (!thread_state::current()->in_handler)
            core_.await_held(
                name, [&] { return at_.has_sent_all(core_.world_rank(rank)); }, awaiting(rank));
        serve(light_call);
    }

    [[gnu::noinline]] void order(const char* name, int rank, function_ref<void(int to)> send) {
        core_.enter(name, [&] {
            remote_->mark(reach(rank), &remote_targets::target::unflushed_orders);
            send(core_.world_rank(rank));
        });
        await_departure(name, rank);
    }

    void order(const char* name, int rank, const window_access& access) {
        for (std::size_t sent = 0; sent < access.where.bytes;) {
            order(name, rank, [&](int to) {
                sent = remote_->server.send(to, core_.context, access, sent,
                                            sent + served_access::waiting_bytes);
            });
        }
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
        if (allocated()) return;
        const auto [why, from] =
            core_.enter(name, [&] { return remote_->server.take_complaint(core_.context); });
        if (why != refusal::none) refuse_access(name, why, from);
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
        if (const auto [why, from] = remote_->server.take_complaint(core_.context); why != refusal::none)
            refuse(core_.site("the destructor of a window"), errc::out_of_bounds, reason_for(why, from));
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
    const window_kind kind_;
    const std::size_t element_;
    // Zero where no access may take a short cut.
    const unsigned quick_ranks_ = allocated() && !core_.observed ? static_cast<unsigned>(core_.size) : 0;
    const std::shared_ptr<window_table> table_;
    const window_table::segment* segments_;
    std::optional<remote_targets> remote_;  // if the window spans processes
    int accesses_ = 0;                      // that take rounds, and have not ended
    std::optional<collective_op> last_barrier_;
};

}  // namespace weft::detail

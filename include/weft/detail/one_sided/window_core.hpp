// What is behind a window: its life, and one rank's accesses, in bytes, by whichever way reaches the target.
#pragma once

#include <weft/detail/one_sided/far_target.hpp>
#include <weft/detail/one_sided/near_target.hpp>

namespace weft::detail {

class window_core final : mail, progress_hook, public window_state {
public:
    window_core(comm_handle own, const window_request& wanted) : window_state(std::move(own), wanted) {
        try {
            fill_table(comm, wanted, *table);
            table->filled = true;
            if (core.ranks->in_one_process()) return;
            core.enter("window", [&] { remote.emplace(at, server_of(core), core.context, allocated()); });
        } catch (...) {
            take_memory_back();  // a job may fail here after other ranks have begun to use it
            throw;
        }
    }

    // A window that other processes may still use goes to its endpoint, until they have let go.
    void retire() noexcept {
        take_memory_back();
        const auto keep = core.keep_alive();
        remote ? at.post_even_if_closed(*this) : delete this;
    }

    void attach(std::span<std::byte> memory) {
        require_dynamic("attach");
        if (!own_part().attach(reinterpret_cast<std::uintptr_t>(memory.data()), memory.size()))
            refuse(core.site("attach"), errc::invalid_argument, "it overlaps memory that is attached");
    }

    void detach(const void* start) {
        require_dynamic("detach");
        if (!own_part().detach(reinterpret_cast<std::uintptr_t>(start)))
            refuse(core.site("detach"), errc::invalid_argument, "no attached memory starts there");
        await_loans();
    }

    void transfer(const char* name, direction way, const region& local, int rank, const destination& there) {
        observe(name, rank, local.size, [&] {
            const near_target near(*this, name, rank);
            if (!near) return far(name, rank).transfer(way, local, there);
            near.transfer(way, local, there);
            serve(light_call);
        });
    }

    request start_transfer(const char* name, direction way, const region& local, int rank,
                           const destination& there) {
        const near_target near(*this, name, rank);
        if (!near) return far(name, rank).start_transfer(way, local, there);
        observe(name, rank, local.size, [&] { near.transfer(way, local, there); });
        return request(status{.bytes = local.size});
    }

    // Returns the old value.
    std::uint64_t atomic(window_place place, const word_atomic& word) {
        const std::size_t start = locate_word(place, word.size);
        std::uint64_t old = 0;
        observe(place.name, place.rank, word.size, [&] {
            const near_target near(*this, place.name, place.rank);
            if (!near) return void(old = far(place.name, place.rank).atomic(start, word));
            old = near.atomic(start, word);
            after_atomic(static_cast<update>(word.what), place.rank);
        });
        return old;
    }

    void accumulate(accumulation how, const region& data, int rank, const destination& there) {
        constexpr const char* name = "accumulate";
        const window_access access{action::accumulate, there, data, how};
        observe(name, rank, data.size, [&] {
            const near_target near(*this, name, rank);
            if (!near) return far(name, rank).accumulate(access);
            near.accumulate(access, {});
            serve(light_call);
        });
    }

    request fetch_accumulate(const char* name, int rank, const window_access& access, const region& old,
                             bool blocks) {
        const near_target near(*this, name, rank);
        if (!near && !blocks) return far(name, rank).launch(access, old, false);
        observe(name, rank, old.size, [&] {
            if (!near) return void(far(name, rank).launch(access, old, true).wait());
            near.accumulate(access, old);
            fence_after_update();
            if (blocks) serve(spinning_call);
        });
        return request(status{.bytes = old.size});
    }

    // Unless both are near, the signal goes through the target's server, which keeps the order.
    void put_signal(const region& data, int rank, std::size_t start, window_core& signals,
                    std::size_t signal) {
        constexpr const char* name = "put_signal";
        if (&signals.at != &at || signals.core.world_rank(rank) != core.world_rank(rank))
            refuse(core.site(name), errc::invalid_argument, "the two windows do not have the same ranks");
        observe(name, rank, data.size, [&] {
            const near_target near(*this, name, rank);
            if (near) near.transfer(direction::put, data, {start, data.size});
            if (!near) far(name, rank).order({action::write, {start, data.size}, data});
            if (!near && kind == window_kind::dynamic) flush(rank);  // refused data gets no signal
            signals.signal(name, rank, signal, static_cast<bool>(near));
        });
    }

    // Of one rank, or with no_rank of all.
    [[gnu::always_inline]] void flush(int rank) {
        const bool clean = core.enter(
            "flush", [&]() __attribute__((always_inline)) {
                full_fence();  // for direct memory
                return !remote || remote->clean();
            });
        clean ? serve(light_call) : flush_remote(rank);
    }

    // Another process that has this memory mapped changes it without a word, so then the sleeps are short.
    void wait_until(std::size_t offset, std::size_t size, function_ref<bool(std::uint64_t)> accepts) {
        constexpr const char* name = "wait_until";
        const std::size_t start = locate_word({name, core.rank, offset}, size);
        const word_atomic load{.size = static_cast<std::uint32_t>(size)};
        const near_target own(*this, name, core.rank);
        const auto reached = [&] { return accepts(own.atomic(start, load)); };
        core.require_waiting_allowed(name);
        if (may_spin(thread_state::get(), at) && spin_briefly(reached)) return;
        const word_waiters::entry_scope watching(*segments[core.rank].waiters);
        const auto over = [&] {
            if (reached()) return true;
            at.job().check(core.site(name));
            return false;
        };
        const auto watch = [&](wait_set& wakeups) {
            if (remote) wakeups.limit(short_sleep);
        };
        // Any thread may store to the word, so this wait proves no deadlock.
        wait({.reached = over, .watch = watch, .describe = [&](wait_description& into) {
                  into.operation = name;
              }});
    }

private:
    far_target far(const char* name, int rank) noexcept { return {*this, name, rank}; }

    void require_dynamic(const char* name) const {
        if (kind != window_kind::dynamic)
            refuse(core.site(name), errc::invalid_argument, "the window was not made with dynamic_memory");
    }

    [[gnu::always_inline]] void observe(const char* name, int rank, std::size_t bytes, auto body) const {
        core.observed ? observe_call(name, rank, bytes, body) : body();
    }

    [[gnu::noinline]] void observe_call(const char* name, int rank, std::size_t bytes,
                                        function_ref<void()> body) const {
        core.observe({operation_kind::one_sided, name, rank, 0, bytes}, [&] { return body(), status{}; });
    }

    // A signal must not pass its data, nor an earlier one that went through the server.
    void signal(const char* name, int rank, std::size_t start, bool data_is_there) {
        const word_atomic one{1, 0, sizeof(std::uint64_t), static_cast<unsigned>(update::add)};
        const near_target near(*this, name, rank);
        if (near.base() != nullptr && data_is_there &&
            (segments[rank].part || core.enter(name, [&] { return remote->clean(); }))) {
            apply(update::add, *reinterpret_cast<std::uint64_t*>(near.base() + start), one.operand);
            return after_atomic(update::add, rank);
        }
        if (segments[rank].part) return near.atomic(start, one), after_atomic(update::add, rank);
        far(name, rank).order(start, one);
    }

    [[gnu::noinline]] void flush_remote(int rank) {
        constexpr const char* name = "flush";
        core.require_waiting_allowed(name);
        bool begun = false;
        core.await_held(name, [&] {
            if (!begun && (begun = accesses == 0))
                remote->begin_flush(rank == no_rank ? no_rank : core.world_rank(rank));
            return begun && remote->flushed();
        });
        full_fence();
        if (allocated()) return;
        const auto [why, from] =
            core.enter(name, [&] { return remote->server.take_complaint(core.context); });
        if (why != refusal::none) refuse_access(name, why, from);
    }

    // Until the table is filled, only this rank's server can have taken one.
    void await_loans() const noexcept {
        if (!table->filled) return own_part().await_loans();
        for (const int rank : core.ranks->local_ranks) segments[rank].part->await_loans();
    }

    void take_memory_back() const noexcept {
        if (!allocated() && segments[core.rank].part) own_part().revoke(), await_loans();
    }

    // Retiring: flush, meet the other ranks at a barrier, and free the memory.
    void deliver() noexcept override {
        if (!at.disconnected()) return at.add_hook(*this);
        delete this;
    }

    bool advance() override {
        if (last_barrier_) return last_barrier_->done() && leave();
        if (accesses > 0) return false;
        remote->begin_flush(no_rank);
        if (!remote->flushed()) return false;
        if (const auto [why, from] = remote->server.take_complaint(core.context); why != refusal::none)
            refuse(core.site("the destructor of a window"), errc::out_of_bounds, reason_for(why, from));
        core.collectives.start(
            last_barrier_.emplace(at, core.owner->algorithms[std::size_t(collective::barrier)]));
        return true;
    }

    bool leave() noexcept {
        remote->release();
        remote->server.withdraw(core.context);
        list<progress_hook>::remove(*this);
        delete this;
        return true;
    }

    // It goes to the back of the list while its barrier or its accesses, which refer to it, have yet to fail.
    void abandon(const cause& /*why*/) noexcept override {
        list<progress_hook>::remove(*this);
        if ((last_barrier_ && !last_barrier_->done()) || accesses > 0) return at.add_hook(*this);
        delete this;
    }

    std::optional<collective_op> last_barrier_;
};

}  // namespace weft::detail

// Atomic updates of window memory. Every path ends in these, so all are atomic against one another.
//
// An aligned element of up to 8 bytes is updated by the processor, and any other under the lock of its part
// of the window. That depends on its address and size alone, so all ranks choose alike.
#pragma once

#include <weft/detail/api/window_calls.hpp>
#include <weft/detail/base/wire.hpp>
#include <weft/detail/one_sided/combine.hpp>

#include <pthread.h>

#include <cerrno>
#include <mutex>

namespace weft::detail {

// Orders all earlier loads and stores before all later ones, plain ones too.
[[gnu::always_inline]] inline void full_fence() noexcept {
#if defined(__x86_64__)
    asm volatile("lock orq $0, (%%rsp)" : : : "memory", "cc");  // Clang's fence is the slower mfence
#else
    std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

// Makes an atomic update such a fence. Where it is a pair of instructions, a later access can pass its store.
[[gnu::always_inline]] inline void fence_after_update() noexcept {
#if !defined(__x86_64__) && !defined(__ARM_FEATURE_ATOMICS)
    full_fence();
#endif
}

// It may lie in memory that processes share, and a process that dies does not keep it.
class alignas(cache_line) update_lock {
public:
    update_lock() noexcept {
        pthread_mutexattr_t kind;
        ::pthread_mutexattr_init(&kind);
        ::pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
        for (const int robustness : {PTHREAD_MUTEX_ROBUST, PTHREAD_MUTEX_STALLED}) {  // qemu lacks the first
            ::pthread_mutexattr_setrobust(&kind, robustness);
            if (::pthread_mutex_init(&mutex_, &kind) == 0) break;
        }
        ::pthread_mutexattr_destroy(&kind);
    }
    update_lock(update_lock&&) = delete;

    // The death of a holder fails the job, so its unfinished update does not matter.
    void lock() noexcept {
        if (::pthread_mutex_lock(&mutex_) == EOWNERDEAD) ::pthread_mutex_consistent(&mutex_);
    }
    void unlock() noexcept { ::pthread_mutex_unlock(&mutex_); }

private:
    pthread_mutex_t mutex_{};
};

// Returns the old value.
template <std::unsigned_integral T>
[[gnu::always_inline]] inline T apply(update what, T& word, T operand, T expected = {}) noexcept {
    const std::atomic_ref<T> atom(word);
    if (what == update::add) return atom.fetch_add(operand);
    if (what == update::bit_and) return atom.fetch_and(operand);
    if (what == update::bit_or) return atom.fetch_or(operand);
    if (what == update::bit_xor) return atom.fetch_xor(operand);
    if (what == update::exchange) return atom.exchange(operand);
    if (what == update::compare_exchange) return atom.compare_exchange_strong(expected, operand), expected;
    return atom.load();
}

template <std::size_t Size>
using word_of_size = std::conditional_t<
    Size == 8, std::uint64_t,
    std::conditional_t<Size == 4, std::uint32_t, std::conditional_t<Size == 2, std::uint16_t, std::uint8_t>>>;

// Returns visit(T{}) for the unsigned integer of this size.
[[gnu::always_inline]] inline auto visit_word(std::size_t size, auto visit) {
    if (size == 8) return visit(std::uint64_t{});
    if (size == 4) return visit(std::uint32_t{});
    return size == 2 ? visit(std::uint16_t{}) : visit(std::uint8_t{});
}

// `size` is a power of two.
inline bool is_word(const std::byte* address, std::size_t size) noexcept {
    return size <= sizeof(std::uint64_t) && (reinterpret_cast<std::uintptr_t>(address) & (size - 1)) == 0;
}

// An atomic on a word of 1, 2, 4 or 8 bytes. It is sent as it is.
struct word_atomic {
    std::uint64_t operand = 0;
    std::uint64_t expected = 0;
    std::uint32_t size = 0;
    std::uint32_t what = 0;  // an update

    // At any address. Returns the old value.
    std::uint64_t apply_at(std::byte* address, update_lock& lock) const noexcept {
        return visit_word(size, [&]<class T>(T copy) -> std::uint64_t {
            const auto apply_to = [&](T& word) {
                return apply(static_cast<update>(what), word, static_cast<T>(operand),
                             static_cast<T>(expected));
            };
            if (is_word(address, sizeof(T))) return apply_to(*reinterpret_cast<T*>(address));
            const std::scoped_lock held(lock);
            std::memcpy(&copy, address, sizeof(T));
            const T old = apply_to(copy);
            if (copy != old) std::memcpy(address, &copy, sizeof(T));
            return old;
        });
    }
};

// The one instruction that does an accumulation, if there is one.
constexpr std::optional<update> update_for(accumulation how) noexcept {
    if (how.op == accumulate_op::no_op) return update::load;
    if (how.op == accumulate_op::replace && how.type < scalar::float_index) return update::exchange;
    if (how.op == accumulate_op::sum && how.type <= scalar::int64) return update::add;
    if (how.op == accumulate_op::bit_and) return update::bit_and;
    if (how.op == accumulate_op::bit_or) return update::bit_or;
    return how.op == accumulate_op::bit_xor ? std::optional(update::bit_xor) : std::nullopt;
}

// In what follows, the operands and the old values are packed, need not be aligned, and may be the same
// memory. `old` is null unless they are wanted.

// Calls step(word, operand), which returns the old value, for each word of a run.
template <std::unsigned_integral Word>
[[gnu::always_inline]] inline void update_each(std::byte* run, std::size_t bytes, const std::byte* operands,
                                               std::byte* old, auto step) noexcept {
    const auto update_at = [&](std::size_t at) __attribute__((always_inline)) {
        Word operand = 0;
        std::memcpy(&operand, operands + at, sizeof operand);
        return step(*reinterpret_cast<Word*>(run + at), operand);
    };
    if (old == nullptr) {  // a loop of its own, since x86 has no bitwise update that fetches
        for (std::size_t at = 0; at < bytes; at += sizeof(Word)) update_at(at);
        return;
    }
    for (std::size_t at = 0; at < bytes; at += sizeof(Word)) {
        const Word was = update_at(at);
        std::memcpy(old + at, &was, sizeof was);
    }
}

// For an operation that is no instruction: each word is combined aside, and exchanged unless it has changed.
template <class T>
void combine_words(accumulate_op op, std::byte* run, std::size_t bytes, const std::byte* operands,
                   std::byte* old) noexcept {
    using word = word_of_size<sizeof(T)>;
    const auto combine_each = [&](auto chosen) {
        update_each<word>(run, bytes, operands, old, [chosen](word& target, word operand) {
            const std::atomic_ref<word> atom(target);
            for (word was = atom.load();;) {
                word next = was;
                combine<T>(chosen, reinterpret_cast<std::byte*>(&next), raw(operand).data());
                if (next == was || atom.compare_exchange_weak(was, next)) return was;
            }
        });
    };
    if constexpr (std::floating_point<T>) {  // most of these are sums, whose loop then has no choice to make
        if (op == accumulate_op::sum)
            return combine_each(std::integral_constant<accumulate_op, accumulate_op::sum>{});
    }
    combine_each(op);
}

inline constexpr auto word_combiners = for_each_scalar([]<class T>() -> decltype(&combine_words<int>) {
    if constexpr (sizeof(T) <= sizeof(std::uint64_t))
        return &combine_words<T>;
    else
        return nullptr;
});

// Accumulates into a run of elements that are words. Where `how` is a constant, only one loop is left.
[[gnu::always_inline]] inline void accumulate_words(accumulation how, std::byte* run, std::size_t bytes,
                                                    const std::byte* operands, std::byte* old) noexcept {
    const std::optional<update> instruction = update_for(how);
    if (!instruction)
        return word_combiners[static_cast<std::size_t>(how.type)](how.op, run, bytes, operands, old);
    visit_word(
        size_of(how.type), [&]<class T>(T /*zero*/) __attribute__((always_inline)) {
            update_each<T>(
                run, bytes, operands,
                old, [what = *instruction](T & word, T operand) __attribute__((always_inline)) {
                    return apply(what, word, operand);
                });
        });
}

// How a run of elements that are words is updated.
enum class run_kind {
    plain,   // by accumulate_words()
    record,  // the same under the lock, since programs replace and fetch small structs, and want them whole
    narrow,  // several elements in each update
};

[[gnu::always_inline]] constexpr run_kind kind_of_run(accumulation how, std::size_t bytes) noexcept {
    constexpr std::size_t longest_record = 64;
    const std::size_t size = size_of(how.type);
    if (bytes <= size) return run_kind::plain;
    if (bytes <= longest_record) return how.op <= accumulate_op::replace ? run_kind::record : run_kind::plain;
    return size < sizeof(std::uint64_t) && update_for(how) ? run_kind::narrow : run_kind::plain;
}

// Accumulates into runs of any elements in turn.
class accumulator {
public:
    // no_op has no operands, and ignores what it reads in their place.
    accumulator(accumulation how, update_lock& lock, const std::byte* operands, std::byte* old) noexcept
        : how_(how), lock_(lock), operands_(how.op == accumulate_op::no_op ? old : operands), old_(old) {}

    [[gnu::noinline]] void operator()(std::byte* run, std::size_t bytes) noexcept {
        if (operands_ == nullptr) return;
        const std::byte* const operands = std::exchange(operands_, operands_ + bytes);
        std::byte* const old = old_ != nullptr ? std::exchange(old_, old_ + bytes) : nullptr;
        if (!is_word(run, size_of(how_.type))) return under_lock(run, bytes, operands, old);
        if (const run_kind kind = kind_of_run(how_, bytes); kind != run_kind::narrow) {
            const auto held =
                kind == run_kind::record ? std::unique_lock(lock_) : std::unique_lock<update_lock>();
            return one_by_one(how_, run, bytes, operands, old);
        }
        const std::size_t head = -reinterpret_cast<std::uintptr_t>(run) % sizeof(std::uint64_t);
        const std::size_t tail = bytes - (bytes - head) % sizeof(std::uint64_t);
        const auto old_at = [old](std::size_t at) { return old != nullptr ? old + at : nullptr; };
        one_by_one(how_, run, head, operands, old);
        word_by_word(run + head, tail - head, operands + head, old_at(head));
        one_by_one(how_, run + tail, bytes - tail, operands + tail, old_at(tail));
    }

private:
    [[gnu::noinline]] static void one_by_one(accumulation how, std::byte* run, std::size_t bytes,
                                             const std::byte* operands, std::byte* old) noexcept {
        accumulate_words(how, run, bytes, operands, old);
    }

    // Several narrow elements in each update. A sum keeps the carries from crossing their highest bits.
    void word_by_word(std::byte* run, std::size_t bytes, const std::byte* operands,
                      std::byte* old) const noexcept {
        if (how_.op != accumulate_op::sum)
            return one_by_one({how_.op, scalar::uint64}, run, bytes, operands, old);
        const std::size_t bits = 8 * size_of(how_.type);
        const std::uint64_t highest = UINT64_MAX / ((std::uint64_t{1} << bits) - 1) << (bits - 1);
        update_each<std::uint64_t>(
            run, bytes, operands, old, [highest](std::uint64_t& target, std::uint64_t added) {
                const std::atomic_ref<std::uint64_t> atom(target);
                std::uint64_t was = atom.load();
                while (!atom.compare_exchange_weak(
                    was, ((was & ~highest) + (added & ~highest)) ^ ((was ^ added) & highest))) {
                }
                return was;
            });
    }

    [[gnu::noinline]] void under_lock(std::byte* run, std::size_t bytes, const std::byte* operands,
                                      std::byte* old) const noexcept {
        const std::size_t size = size_of(how_.type);
        const std::scoped_lock held(lock_);
        std::array<std::byte, size_of(scalar::complex_long_double)> operand{};
        for (std::size_t at = 0; at < bytes; at += size) {
            std::memcpy(operand.data(), operands + at, size);
            if (old != nullptr) std::memcpy(old + at, run + at, size);
            if (how_.op != accumulate_op::no_op)
                combiners[static_cast<std::size_t>(how_.type)](how_.op, run + at, operand.data());
        }
    }

    const accumulation how_;
    update_lock& lock_;
    const std::byte* operands_;
    std::byte* old_;
};

}  // namespace weft::detail

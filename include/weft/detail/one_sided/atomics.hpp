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

// The short cut for one element that takes one instruction.
[[gnu::always_inline]] inline bool try_accumulate_word(accumulation how, std::byte* address,
                                                       const region& operand) noexcept {
    const std::optional<update> instruction = update_for(how);
    if (!instruction || operand.size != size_of(how.type) || !is_word(address, operand.size)) return false;
    visit_word(
        operand.size, [&]<class T>(T value) __attribute__((always_inline)) {
            std::memcpy(&value, operand.data, sizeof value);
            apply(*instruction, *reinterpret_cast<T*>(address), value);
        });
    return true;
}

// Accumulates into runs of elements in turn. The operands and the old values are packed, need not be aligned,
// and may be the same memory. no_op has no operands, and `old` is null unless they are wanted.
class accumulator {
public:
    accumulator(accumulation how, update_lock& lock, const std::byte* operands, std::byte* old) noexcept
        : how_(how), lock_(lock), operands_(how.op == accumulate_op::no_op ? nullptr : operands), old_(old) {}

    void operator()(std::byte* run, std::size_t bytes) noexcept {
        const std::size_t size = size_of(how_.type);
        if (!is_word(run, size)) return under_lock(run, bytes, size);
        visit_word(size,
                   [&]<class T>(T /*zero*/) { by_words(reinterpret_cast<T*>(run), bytes / sizeof(T)); });
    }

private:
    template <class T>
    void by_words(T* words, std::size_t count) noexcept {
        const std::optional<update> instruction = update_for(how_);
        for (T& word : std::span(words, count)) {
            T operand{};
            take(&operand, sizeof operand);
            const T old = instruction ? apply(*instruction, word, operand) : retry(word, operand);
            give(&old, sizeof old);
        }
    }

    template <class T>
    T retry(T& word, const T& operand) const noexcept {
        const std::atomic_ref<T> atom(word);
        for (T old = atom.load();;) {
            T next = old;
            combiner_of(how_.type)(how_.op, reinterpret_cast<std::byte*>(&next), raw(operand).data());
            if (next == old || atom.compare_exchange_weak(old, next)) return old;
        }
    }

    [[gnu::noinline]] void under_lock(std::byte* run, std::size_t bytes, std::size_t size) noexcept {
        const std::scoped_lock held(lock_);
        std::array<std::byte, size_of(scalar::complex_long_double)> operand{};
        for (std::byte* element = run; element < run + bytes; element += size) {
            take(operand.data(), size);
            give(element, size);
            if (operands_ != nullptr) combiner_of(how_.type)(how_.op, element, operand.data());
        }
    }

    void take(void* operand, std::size_t size) noexcept {
        if (operands_ != nullptr) std::memcpy(operand, std::exchange(operands_, operands_ + size), size);
    }
    void give(const void* old, std::size_t size) noexcept {
        if (old_ != nullptr) std::memcpy(std::exchange(old_, old_ + size), old, size);
    }

    const accumulation how_;
    update_lock& lock_;
    const std::byte* operands_;
    std::byte* old_;
};

}  // namespace weft::detail

// A thread with a stack of a chosen size, which std::jthread cannot have.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/spare_memory.hpp>

#include <pthread.h>
#include <sys/prctl.h>

#include <bit>
#include <functional>
#include <thread>

namespace weft::detail {

// From 6.17, Linux sizes a process's table of sleeping threads by its cores. With far more threads than that,
// each wake-up would walk a long chain. Older kernels refuse the call, and need none.
inline void make_room_for_sleepers(unsigned threads) noexcept {
    constexpr int futex_hash = 78, set_slots = 1;  // PR_FUTEX_HASH and PR_FUTEX_HASH_SET_SLOTS
    if (threads > 64 * std::thread::hardware_concurrency())
        ::prctl(futex_hash, set_slots, std::bit_ceil(threads), 0, 0);
}

// Destroying it joins it.
class sized_thread {
public:
    // Linux takes 15 bytes of the name.
    [[gnu::cold]] sized_thread(std::string name, std::size_t stack_bytes, std::function<void()> body)
        : name_(std::move(name)), body_(std::move(body)) {
        require_spare_memory(stack_bytes, "a thread's stack, whose size is WEFT_STACK");
        pthread_attr_t storage;
        ::pthread_attr_init(&storage);
        const owned<pthread_attr_t*, ::pthread_attr_destroy> attributes(&storage);
        int failure = ::pthread_attr_setstacksize(attributes.get(), stack_bytes);
        if (failure == 0) failure = ::pthread_create(&handle_, attributes.get(), &start, this);
        if (failure == 0) return;
        raise(errc::limit_exceeded, "no thread for ", name_, " with a stack of ", stack_bytes, " bytes (",
              std::generic_category().message(failure),
              "): raise `ulimit -u` or `ulimit -v`, or lower WEFT_STACK");
    }
    sized_thread(sized_thread&&) = delete;
    ~sized_thread() { ::pthread_join(handle_, nullptr); }

private:
    static void* start(void* address) {
        const auto& self = *static_cast<sized_thread*>(address);
        ::pthread_setname_np(::pthread_self(), self.name_.c_str());
        self.body_();
        return nullptr;
    }

    std::string name_;
    std::function<void()> body_;
    pthread_t handle_{};
};

}  // namespace weft::detail

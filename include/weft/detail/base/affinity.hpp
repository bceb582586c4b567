// Asking for and setting the CPUs of threads.
#pragma once

#include <weft/binding.hpp>
#include <weft/detail/api/entry_point.hpp>

#include <sched.h>
#include <unistd.h>

#include <thread>

namespace weft::detail {

// The CPUs that the launcher allowed: those of the main thread, when they were first asked for.
inline const cpu_set_t& allowed_cpus() noexcept {
    static const cpu_set_t allowed = [] {
        cpu_set_t set{};
        ::sched_getaffinity(::getpid(), sizeof set, &set);
        return set;
    }();
    return allowed;
}

inline bool contains(const cpu_set_t& set, int cpu) noexcept {
    return cpu >= 0 && cpu < CPU_SETSIZE && CPU_ISSET(static_cast<std::size_t>(cpu), &set);
}

inline binding binding_of(const cpu_set_t& set) {
    binding listed;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
        if (contains(set, cpu)) listed.cpus.push_back(cpu);
    return listed;
}

WEFT_ENTRY_POINT binding allowed_binding() { return binding_of(allowed_cpus()); }

// Binds the calling thread for this object's lifetime.
class affinity_scope {
public:
    explicit affinity_scope(const binding& wish) {
        cpu_set_t wanted{};
        for (const int cpu : wish.cpus)
            if (contains(allowed_cpus(), cpu)) CPU_SET(static_cast<std::size_t>(cpu), &wanted);
        if (CPU_COUNT(&wanted) == 0 || ::sched_getaffinity(0, sizeof before_, &before_) != 0) return;
        if (::sched_setaffinity(0, sizeof wanted, &wanted) != 0) return;
        ::sched_getaffinity(0, sizeof wanted, &wanted);
        granted_ = binding_of(wanted);
    }
    affinity_scope(affinity_scope&&) = delete;

    ~affinity_scope() {
        if (!granted_.cpus.empty() && thread_ == std::this_thread::get_id())
            ::sched_setaffinity(0, sizeof before_, &before_);
    }

    const binding& granted() const noexcept { return granted_; }

private:
    cpu_set_t before_{};
    binding granted_;
    std::thread::id thread_ = std::this_thread::get_id();
};

// Moves the calling thread to its nth CPU, and leaves it free to move on. Two threads that start on one core
// and take turns on it look idle enough that the kernel may leave them there for a second or more.
inline void start_on_nth_cpu(int n) noexcept {
    cpu_set_t usable{};
    if (::sched_getaffinity(0, sizeof usable, &usable) != 0) return;
    int cpu = -1;
    for (int skipped = n % CPU_COUNT(&usable); skipped >= 0;) skipped -= contains(usable, ++cpu) ? 1 : 0;
    cpu_set_t one{};
    CPU_SET(static_cast<std::size_t>(cpu), &one);
    ::sched_setaffinity(0, sizeof one, &one);
    ::sched_setaffinity(0, sizeof usable, &usable);
}

}  // namespace weft::detail

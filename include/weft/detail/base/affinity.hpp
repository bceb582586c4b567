// Asking for and setting the CPUs of threads. Each binding that is made here lists them in ascending order.
#pragma once

#include <weft/binding.hpp>
#include <weft/detail/api/entry_point.hpp>

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <thread>

namespace weft::detail {

// A mask for more than CPU_SETSIZE CPUs is an array of cpu_set_t, of which `mask` is the first.
inline binding binding_of(const cpu_set_t& mask, std::size_t bytes = sizeof(cpu_set_t)) {
    binding listed;
    for (std::size_t cpu = 0; cpu < bytes * CHAR_BIT; ++cpu)
        if (CPU_ISSET_S(cpu, bytes, &mask)) listed.cpus.push_back(static_cast<int>(cpu));
    return listed;
}

// The kernel refuses a mask that is shorter than its own, and does not say how long that is.
inline binding affinity_of(pid_t thread = 0) {
    for (std::size_t sets = 1;; sets *= 2) {
        std::vector<cpu_set_t> mask(sets);
        const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
        if (::sched_getaffinity(thread, bytes, mask.data()) == 0) return binding_of(mask.front(), bytes);
        if (errno != EINVAL) return {};
    }
}

inline bool set_affinity(const binding& to) {
    if (to.cpus.empty()) return false;
    std::vector<cpu_set_t> mask(
        static_cast<std::size_t>(*std::max_element(to.cpus.begin(), to.cpus.end())) / CPU_SETSIZE + 1);
    const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
    for (const int cpu : to.cpus) CPU_SET_S(static_cast<std::size_t>(cpu), bytes, mask.data());
    return ::sched_setaffinity(0, bytes, mask.data()) == 0;
}

// The CPUs that the launcher allowed: those of the main thread, when they were first asked for.
inline const binding& allowed_cpus() {
    static const binding& allowed = *new binding(affinity_of(::getpid()));  // threads may outlive statics
    return allowed;
}

inline bool contains(const binding& ascending, int cpu) noexcept {
    return std::binary_search(ascending.cpus.begin(), ascending.cpus.end(), cpu);
}

WEFT_ENTRY_POINT binding allowed_binding() { return allowed_cpus(); }

// Binds the calling thread for this object's lifetime.
class affinity_scope {
public:
    explicit affinity_scope(const binding& wish) {
        binding wanted;
        for (const int cpu : wish.cpus)
            if (contains(allowed_cpus(), cpu)) wanted.cpus.push_back(cpu);
        if (wanted.cpus.empty()) return;
        before_ = affinity_of();
        if (set_affinity(wanted)) granted_ = affinity_of();
    }
    affinity_scope(affinity_scope&&) = delete;

    ~affinity_scope() {
        try {
            if (thread_ == std::this_thread::get_id()) set_affinity(before_);
        } catch (const std::bad_alloc&) {  // a binding is a hint
        }
    }

    const binding& granted() const noexcept { return granted_; }

private:
    binding before_;
    binding granted_;
    std::thread::id thread_ = std::this_thread::get_id();
};

// Moves the calling thread to its nth CPU, and leaves it free to move on. Two threads that start on one core
// and take turns on it look idle enough that the kernel may leave them there for a second or more.
inline void start_on_nth_cpu(int n) noexcept {
    try {
        const binding usable = affinity_of();
        if (usable.cpus.empty()) return;
        set_affinity({{usable.cpus[static_cast<std::size_t>(n) % usable.cpus.size()]}});
        set_affinity(usable);
    } catch (const std::bad_alloc&) {  // the thread's first call reports it
    }
}

}  // namespace weft::detail

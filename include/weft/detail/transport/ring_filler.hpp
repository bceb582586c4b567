// Copies long payloads into a ring, through the cache or past it, whichever this pair of cores does faster.
//
// Between cores that share a cache, ordinary stores win. Between chiplets or sockets each has to take its
// line back from the reader, and a copy through memory is several times as fast. Threads move, and a virtual
// machine hides where its cores are, so the filler times both ways now and then.
#pragma once

#include <weft/detail/base/hardware.hpp>
#include <weft/detail/progress/sleeper.hpp>

namespace weft::detail {

class ring_filler {
public:
    void copy(std::byte* to, const std::byte* from, std::size_t size) noexcept {
        if (size < smallest_timed) return copy_bytes(to, from, size);
        switch (copies_++ % copies_per_trial) {
            case 0: cached_cost_ = cost_of(copy_long, to, from, size); break;
            case 1: vote(cached_cost_ > handicap * cost_of(copy_past_cache, to, from, size)); break;
            default: (votes_ > 0 ? copy_past_cache : copy_long)(to, from, size);
        }
    }

private:
    static constexpr std::size_t smallest_timed = 8 << 10;
    static constexpr unsigned copies_per_trial = 64;
    // The reader pays for the way through memory too.
    static constexpr double handicap = 2.5;

    static double cost_of(auto way, std::byte* to, const std::byte* from, std::size_t size) noexcept {
        const clock::time_point start = clock::now();
        way(to, from, size);
        return static_cast<double>((clock::now() - start).count()) / static_cast<double>(size);
    }

    // It takes two trials to change a settled choice, so an interrupt in one does not.
    void vote(bool past_cache) noexcept { votes_ = std::clamp(votes_ + (past_cache ? 1 : -1), -1, 2); }

    unsigned copies_ = 0;
    int votes_ = 0;
    double cached_cost_ = 0;
};

}  // namespace weft::detail

// Mattern's four-counter method: how parties that count what they send and receive learn that all has
// arrived.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

namespace weft::detail {

// Of one party, or summed over all of them in a wave.
struct traffic_count {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;

    bool operator==(const traffic_count&) const = default;
    traffic_count operator+(const traffic_count& other) const noexcept {
        return {sent + other.sent, received + other.received};
    }
};

class termination_detector {
public:
    // Two equal waves in a row show a moment at which these were the sums. Rings count modulo 2^32.
    bool terminated(const traffic_count& wave) noexcept {
        return std::exchange(last_, wave) == wave &&
               static_cast<std::uint32_t>(wave.sent - wave.received) == 0;
    }

private:
    std::optional<traffic_count> last_;
};

}  // namespace weft::detail

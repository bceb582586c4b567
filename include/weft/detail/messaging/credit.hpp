// Credit-based flow control between two endpoints.
//
// A sender spends credit on what the receiver may have to keep, and gets it back once that is gone. So a
// flood takes bounded memory there.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace weft::detail {

// Filing a message takes room however short it is.
inline constexpr std::size_t least_charge = 128;
constexpr std::size_t charge_for(std::size_t bytes) noexcept { return std::max(bytes, least_charge); }

// One endpoint's account with a peer, in both directions.
template <std::int64_t Window>
class credit_account {
public:
    // Less than nothing after an overdraft.
    std::int64_t available() const noexcept { return available_; }
    bool covers(std::size_t charge) const noexcept { return static_cast<std::int64_t>(charge) <= available_; }
    void spend(std::size_t charge) noexcept { available_ -= static_cast<std::int64_t>(charge); }

    // What the peer has returned. More than was spent counts as all of it.
    void regain(std::uint64_t returned) noexcept {
        available_ +=
            static_cast<std::int64_t>(std::min(returned, static_cast<std::uint64_t>(Window - available_)));
    }

    // A message from the peer takes no room any more. True once the debt is worth a packet.
    [[gnu::always_inline]] bool owe(std::size_t charge) noexcept { return owed_ += charge, in_debt(); }
    bool in_debt() const noexcept { return owed_ >= Window / 4; }
    std::uint64_t take_debt() noexcept { return std::exchange(owed_, 0); }

private:
    std::int64_t available_ = Window;
    std::uint64_t owed_ = 0;
};

}  // namespace weft::detail

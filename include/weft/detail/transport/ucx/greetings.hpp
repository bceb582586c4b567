// The greetings that go before all else on a tcp connection, for UCX before 1.14.
//
// UCX shakes hands when a message is long or has to wait. Before 1.14 it fails an assertion if a connection
// ends while its reply is queued, as that is whenever tcp is still connecting. So there both sides first send
// a greeting that goes at once or not at all, and all else is held until both have.
#pragma once

#include <weft/detail/api/function_ref.hpp>
#include <weft/detail/transport/ucx/arrivals.hpp>
#include <weft/detail/transport/ucx/context.hpp>

namespace weft::detail::ucx {

inline bool chokes_on_replies() noexcept { return !is_at_least(1, 14); }

class greetings {
public:
    // `pending` is the worker's count of operations that are not over. Greetings and what is held add to it.
    explicit greetings(std::size_t& pending) noexcept : pending_(pending) {}

    bool under_way() const noexcept { return !peers_.empty(); }

    [[gnu::cold]] void begin(connection& with) {
        if (with.greeted || with.greets) return;
        peers_.push_back(with.peer);
        with.greets = true;
        ++pending_;
    }

    // Any version answers, since the peer's may be older.
    [[gnu::cold]] void hear(connection& with) { with.heard = true, begin(with); }

    [[gnu::cold]] void hold(connection& with, std::function<void()> resume) {
        with.held.push_back(std::move(resume));
        ++pending_, ++with.pending;
    }

    // Returns what was held.
    [[gnu::cold]] std::vector<std::function<void()>> end(connection& with) noexcept {
        pending_ -= with.held.size() + (std::exchange(with.greets, false) ? 1 : 0);
        with.pending -= with.held.size();
        return std::exchange(with.held, {});
    }

    [[gnu::cold]] bool advance(int self, function_ref<connection&(int peer)> connect) {
        bool advanced = false;
        for (std::size_t i = 0; i < peers_.size();) {
            connection& with = connect(peers_[i]);
            if (with.opened != nullptr && !with.greeted) advanced |= greet(with, self);
            if (with.opened != nullptr && !with.broken && !(with.greeted && with.heard)) {
                ++i;
                continue;
            }
            peers_.erase(peers_.begin() + static_cast<std::ptrdiff_t>(i));
            with.handle = with.opened;
            for (const auto& resume : end(with)) resume();
            advanced = true;
        }
        return advanced;
    }

private:
    [[gnu::cold]] static bool greet(connection& with, int self) {
        ucp_request_param_t how{};
        how.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
        void* const result = ucp_am_send_nbx(with.opened, greeting_id, &self, sizeof self, nullptr, 0, &how);
        const ucs_status_t status = UCS_PTR_STATUS(result);
        if (status == UCS_ERR_NO_RESOURCE) return false;
        if (status != UCS_OK && !std::exchange(with.broken, true)) with.reports->report(&with, status);
        return with.greeted = true;
    }

    std::size_t& pending_;
    std::vector<int> peers_;  // with whom they are under way
};

}  // namespace weft::detail::ucx

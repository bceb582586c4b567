// What UCX's callbacks leave for a worker's poll. They only queue or copy, since UCX's progress must not be
// re-entered.
#pragma once

#include <weft/detail/transport/link.hpp>
#include <weft/detail/transport/ucx/connection.hpp>

namespace weft::detail::ucx {

struct bulk_header {
    fragment_label label;
    std::int64_t from = -1;
};

class arrivals {
public:
    using bulk = link::bulk;
    using sink = link::sink;

    // One round of UCX, in which eager bulk data goes straight to the sink. True if anything has happened.
    [[gnu::always_inline]] bool progress(ucp_worker_h worker, sink& into) {
        polling_ = &into;
        const bool advanced = ucp_worker_progress(worker) != 0 || std::exchange(news, false);
        polling_ = nullptr;
        return advanced;
    }

    // All but the losses. It calls check(sender) before each message, and prepare(sender) before a fetch.
    [[gnu::always_inline]] void hand_over(sink& into, auto check, auto prepare) {
        if (trouble_) std::rethrow_exception(std::exchange(trouble_, nullptr));
        for (wire_reader queued(inbox_.view()); !queued.empty();) {
            const int from = queued.value<int>();
            check(from);
            into.arrived(from, queued.sized());
        }
        inbox_.clear();
        for (; !kept_bulks_.empty(); kept_bulks_.pop_back())
            hand_over_eager(into, kept_bulks_.back().first, kept_bulks_.back().second);
        while (!bulks_.empty()) {
            const auto [from, held] = bulks_.back();
            check(from);
            prepare(static_cast<int>(from));
            into.arrived(held);
        }
    }

    // Of the bulk data that the sink has just been given: either it has come whole, or UCX must fetch it.
    bool is_at_hand(const bulk& held) const noexcept { return held.handle == at_hand_; }
    void begin_fetch() noexcept { bulks_.pop_back(); }

    bool has_losses() const noexcept { return !losses_.empty(); }
    std::vector<std::pair<int, ucs_status_t>> take_losses() noexcept { return std::exchange(losses_, {}); }

    void report(const connection* with, ucs_status_t status) noexcept {
        queue([&] { losses_.emplace_back(with != nullptr ? with->peer : -1, status); });
        news = true;
    }

    // Whatever arrives from now on is dropped.
    [[gnu::cold]] void shut(ucp_worker_h worker) noexcept {
        shut_ = true;
        for (const auto& [from, held] : std::exchange(bulks_, {})) ucp_am_data_release(worker, held.handle);
    }

    // No exception may cross UCX's frames, so hand_over() throws it.
    void queue(auto step) noexcept {
        try {
            if (!shut_) step();
        } catch (...) {
            trouble_ = std::current_exception();
        }
    }

    static ucs_status_t on_packet(void* argument, const void* header, std::size_t header_size, void* data,
                                  std::size_t size, const ucp_am_recv_param_t* how) noexcept {
        auto& self = *static_cast<arrivals*>(argument);
        self.queue([&] {
            expect((how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0, "it is not eager");
            const int from = wire_reader({static_cast<const std::byte*>(header), header_size}).value<int>();
            self.inbox_.value(from).sized({static_cast<const std::byte*>(data), size});
            self.news = true;
        });
        return UCS_OK;
    }

    static ucs_status_t on_bulk(void* argument, const void* header, std::size_t header_size, void* data,
                                std::size_t size, const ucp_am_recv_param_t* how) noexcept {
        auto& self = *static_cast<arrivals*>(argument);
        ucs_status_t outcome = UCS_OK;
        self.queue([&] {
            const auto [label, from] =
                wire_reader({static_cast<const std::byte*>(header), header_size}).value<bulk_header>();
            const std::span bytes(static_cast<std::byte*>(data), size);
            self.news = true;
            if ((how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0) {
                self.bulks_.emplace_back(from, bulk{label, size, data});
                outcome = UCS_INPROGRESS;
            } else if (self.polling_ != nullptr) {
                self.hand_over_eager(*self.polling_, label, bytes);
            } else {
                self.kept_bulks_.emplace_back(label, byte_vector(bytes.begin(), bytes.end()));
            }
        });
        return outcome;
    }

    bool news = false;  // something happened outside a poll

private:
    // Its fetch() is a copy, which does not re-enter UCX.
    void hand_over_eager(sink& into, const fragment_label& label, std::span<std::byte> data) {
        at_hand_ = data.data();
        into.arrived(bulk{label, data.size(), data.data()});
        at_hand_ = nullptr;
    }

    bool shut_ = false;
    sink* polling_ = nullptr;
    const void* at_hand_ = nullptr;
    std::vector<std::pair<fragment_label, byte_vector>> kept_bulks_;  // eager, and came outside a poll
    wire_writer inbox_;
    std::vector<std::pair<std::int64_t, bulk>> bulks_;  // with their senders
    std::vector<std::pair<int, ucs_status_t>> losses_;
    std::exception_ptr trouble_;
};

}  // namespace weft::detail::ucx

// Where an endpoint hands the packets of active messages and one-sided access.
#pragma once

#include <weft/detail/wire.hpp>
#include <weft/transport/packet.hpp>

#include <array>
#include <memory>
#include <utility>
#include <vector>

namespace weft::detail {

class service {
public:
    virtual ~service() = default;

    // Only queues or copies; users' code runs in run().
    virtual void on_packet(int world_source, const packet_header&, byte_view payload) = 0;

    // At the end of a round, while `due` is set. True if it advanced.
    virtual bool run() { return false; }

    // The job is over, and nobody touches a buffer any more.
    virtual void abandon() noexcept {}
};

// A service is installed at its first use here, so a program that uses none compiles none.
class service_desk {
public:
    // A packet's `check` is its service in the upper half, and what that makes of it in the lower.
    enum slot : std::uint8_t { active_messages, windows };

    static constexpr std::uint8_t check_of(slot to, std::uint8_t detail) noexcept {
        return static_cast<std::uint8_t>(to << 4 | detail);
    }

    template <std::derived_from<service> Service>
    Service& get(slot at, auto& endpoint) {
        if (!services_[at]) [[unlikely]] {
            services_[at] = std::make_unique<Service>(endpoint);
            for (const early_packet& each : std::exchange(early_, {}))
                deliver(each.source, each.header, each.payload);
        }
        return static_cast<Service&>(*services_[at]);
    }

    void deliver(int source, const packet_header& header, byte_view payload) {
        const std::size_t to = header.check >> 4;
        expect(to < services_.size(), "it is for no known service");
        if (services_[to]) return services_[to]->on_packet(source, header, payload);
        early_.push_back({source, header, {payload.begin(), payload.end()}});
    }

    bool run() { return services_[active_messages]->run(); }

    void abandon() noexcept {
        for (const auto& each : services_) {
            if (each) each->abandon();
        }
    }

    void clear() noexcept { *this = {}; }

    bool due = false;

private:
    struct early_packet {
        int source;
        packet_header header;
        byte_vector payload;
    };

    std::array<std::unique_ptr<service>, 2> services_;
    std::vector<early_packet> early_;
};

}  // namespace weft::detail

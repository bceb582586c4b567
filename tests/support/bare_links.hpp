// UCX's links with no endpoint above them, for moments that a whole job reaches only by chance.
#pragma once

#include "support/forked.hpp"

#include <weft/detail/transport/link.hpp>

namespace test {

// Three links in one process, which advance only when a test polls them.
struct bare_links final : weft::detail::link::sink {
    bare_links() {
        weft::detail::make_ucx_links(2, 3, all);
        all.erase(all.begin());  // the overlay's
        const auto book = std::make_shared<weft::detail::address_book>(
            3, [](int /*number*/) { return true; },
            [this](int number) { return all[static_cast<std::size_t>(number)]->address(); });
        for (int number = 0; const auto& each : all) each->introduce(book, number++);
    }

    void send(std::size_t from, int to, std::size_t size) {
        std::fill_n(all[from]->draft(size), size, std::byte{});
        all[from]->send(to, size, nullptr);
    }

    void arrived(int /*from*/, weft::detail::byte_view /*packet*/) override {}
    void arrived(const weft::detail::link::bulk& held) override { on_bulk(held); }
    void lost(int peer, const std::string& /*why*/) override { losses.push_back(peer); }

    std::vector<std::unique_ptr<weft::detail::link>> all;
    std::function<void(const weft::detail::link::bulk&)> on_bulk;
    std::vector<int> losses;
};

}  // namespace test

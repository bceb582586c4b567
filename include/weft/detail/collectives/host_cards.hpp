// A card for each process of a communicator on one host, in memory that the first exposes and the others map.
#pragma once

#include <weft/detail/collectives/rank_map.hpp>
#include <weft/detail/messaging/endpoint_core.hpp>

namespace weft::detail {

// The ranks of a process share one, which its first rank makes.
class host_cards final : mail {
public:
    // What the first process tells the others.
    struct offer {
        std::uint64_t proof = 0;
        std::size_t key_size = 0;  // zero if it has no memory
        std::array<std::byte, 496> key{};
    };

    // These two return null where they fail. `exposed` counts the endpoint's, and outlives them.
    [[gnu::cold]] static std::shared_ptr<host_cards> expose(endpoint_core& at, const rank_map& ranks,
                                                            std::atomic<int>& exposed, offer& made) {
        if (exposed >= most_exposed) return nullptr;
        auto memory = at.link()->expose(2 * card_tree::page + shape_of(ranks).bytes());
        if (!memory || memory->key.size() > made.key.size()) return nullptr;
        made.proof = static_cast<std::uint64_t>(clock::now().time_since_epoch().count());
        made.key_size = memory->key.size();
        copy_bytes(made.key.data(), memory->key.data(), made.key_size);
        auto cards = share(new host_cards(at, ranks, *new (memory->bytes.data()) heading{made.proof}, true));
        cards->own_ = std::move(memory);
        ++*(cards->exposed_ = &exposed);
        return cards;
    }

    [[gnu::cold]] static std::shared_ptr<host_cards> map(endpoint_core& at, const rank_map& ranks,
                                                         const offer& given) {
        if (given.key_size == 0) return nullptr;
        expect(given.key_size <= given.key.size(), "its key is too long");
        auto memory = at.link()->reach(ranks.first, std::span(given.key).first(given.key_size));
        auto* const start = reinterpret_cast<heading*>(memory->mapped);
        if (start == nullptr || start->proof != given.proof) return memory->release(), nullptr;
        auto cards = share(new host_cards(at, ranks, *start, false));
        cards->theirs_ = std::move(memory);
        return cards;
    }

    // Once all have tried.
    int processes_with_access() const noexcept { return heading_.processes; }

    const card_tree cards;

private:
    // At a time, by one endpoint. Each takes at most 64 KiB, or 10 KiB for each process.
    static constexpr int most_exposed = 64;

    struct heading {
        std::uint64_t proof;  // that a mapping shows this memory
        std::atomic<int> processes{0};
    };

    static card_tree::shape shape_of(const rank_map& ranks) noexcept {
        return {ranks.starts.size() - 1, static_cast<std::size_t>(ranks.size), ranks.card_capacity};
    }

    // Every mapping has the same offset within a page.
    static std::byte* page_after(heading& start) noexcept {
        auto* const end = reinterpret_cast<std::byte*>(&start + 1);
        return end + -reinterpret_cast<std::uintptr_t>(end) % card_tree::page;
    }

    // Any thread may drop the last reference, but only the endpoint's holder may use its link.
    static std::shared_ptr<host_cards> share(host_cards* made) {
        return {made, [](host_cards* last) { last->at_.post_even_if_closed(*last); }};
    }

    host_cards(endpoint_core& at, const rank_map& ranks, heading& start, bool clears) noexcept
        : cards(page_after(start), shape_of(ranks), clears), at_(at), heading_(start) {
        ++start.processes;
    }

    void deliver() noexcept override {
        if (theirs_ && !at_.disconnected()) theirs_->release();  // or else the link does, as it goes
        if (own_) --*exposed_;
        delete this;
    }

    endpoint_core& at_;
    heading& heading_;
    std::unique_ptr<exposed_memory> own_;
    std::atomic<int>* exposed_ = nullptr;
    std::shared_ptr<remote_memory> theirs_;
};

}  // namespace weft::detail

// Seeded random traffic, against the plainest statement of the matching rule: two lists, searched in order.
#include "support/harness.hpp"

#include <weft/detail/messaging/matcher.hpp>

#include <deque>
#include <list>
#include <random>

namespace test {
namespace {

struct label {
    int source;
    int tag;
    int id;

    bool admits(const label& message) const {
        return (source == weft::any_source || source == message.source) &&
               (tag == weft::any_tag || tag == message.tag);
    }
};

// The id of the first entry that `wanted` accepts, which is removed; or -1.
int take_first(std::list<label>& entries, const std::function<bool(const label&)>& wanted) {
    const auto found = std::ranges::find_if(entries, wanted);
    const int id = found != entries.end() ? found->id : -1;
    if (id >= 0) entries.erase(found);
    return id;
}

}  // namespace

TEST_CASE("the matcher agrees with the model" * doctest::test_suite("alone")) {
    using namespace weft::detail;
    struct numbered_receive : posted {
        int id = 0;
    };
    struct numbered_message : weft::detail::unexpected {
        int id = 0;
    };
    for (unsigned seed = 0; seed < 40; ++seed) {
        std::mt19937 random(seed);
        const auto below = [&](unsigned limit) { return static_cast<int>(random() % limit); };
        matcher real;
        std::list<label> receives;
        std::list<label> messages;
        std::deque<numbered_receive> posts(2000);
        std::deque<numbered_message> arrivals(2000);
        for (int id = 0; id < 2000; ++id) {
            label next{below(1 + seed % 7), below(1 + seed * 3), id};
            if (below(100) < (id / 300 % 2 == 0 ? 25 : 75)) {
                const auto* const got =
                    static_cast<numbered_receive*>(real.match({0, next.source, next.tag}));
                REQUIRE((got != nullptr ? got->id : -1) ==
                        take_first(receives, [&](const label& each) { return each.admits(next); }));
                if (got != nullptr) continue;
                arrivals[id].id = id;
                real.keep(arrivals[id], {0, next.source, next.tag});
                messages.push_back(next);
            } else if (below(10) == 0 && !receives.empty()) {
                const auto victim = std::next(receives.begin(), below(receives.size()));
                real.withdraw(posts[victim->id]);
                receives.erase(victim);
            } else {
                if (id > 100 && below(6) == 0) next.source = weft::any_source;
                if (id > 200 && below(6) == 0) next.tag = weft::any_tag;
                posts[id].key = {0, next.source, next.tag};
                auto* const got = static_cast<numbered_message*>(real.find(posts[id].key));
                REQUIRE((got != nullptr ? got->id : -1) ==
                        take_first(messages, [&](const label& each) { return next.admits(each); }));
                posts[id].id = id;
                got != nullptr ? real.remove(*got) : (real.post(posts[id]), receives.push_back(next));
            }
        }
    }
}

// Every rank knows the whole script. A receive without any_source has one right answer whatever the timing.
TEST_CASE("random traffic among all ranks is matched as the model says" * doctest::test_suite("ranks")) {
    on_every_rank([](weft::comm& world) {
        for (unsigned seed = 0; seed < 6; ++seed) {
            std::mt19937 script(seed);
            std::mt19937 own(seed * 100 + world.rank());
            std::vector<bytes> payloads;
            std::vector<label> outgoing;  // with the destination as their source
            std::list<label> incoming;
            for (int id = 0; id < 400; ++id) {
                const int from = static_cast<int>(script() % world.size());
                const int to = static_cast<int>(script() % world.size());
                const int tag = static_cast<int>(script() % 3);
                const std::size_t size =
                    script() % 4 == 0 ? sizes[script() % (sizes.size() - 1)] : script() % 200;
                payloads.push_back(from == world.rank() || to == world.rank() ? pattern(size, id) : bytes());
                if (from == world.rank()) outgoing.push_back({to, tag, id});
                if (to == world.rank()) incoming.push_back({from, tag, id});
            }

            std::vector<weft::request> requests;
            std::deque<std::pair<bytes, int>> received;
            for (auto next = outgoing.begin(); next != outgoing.end() || !incoming.empty();) {
                if (next != outgoing.end() && own() % 2 == 0) {
                    const auto [to, tag, id] = *next++;
                    requests.push_back(own() % 8 == 0 ? world.issend(payloads[id], to, tag)
                                                      : world.isend(payloads[id], to, tag));
                } else if (!incoming.empty()) {
                    label wanted = *std::next(incoming.begin(), static_cast<int>(own() % incoming.size()));
                    if (own() % 3 == 0) wanted.tag = weft::any_tag;
                    received.emplace_back(bytes(), take_first(incoming, [&](const label& each) {
                                              return wanted.admits(each);
                                          }));
                    requests.push_back(world.irecv_resize(received.back().first, wanted.source, wanted.tag));
                }
                if (own() % 4 == 0) weft::this_thread::progress();
            }
            weft::wait_all(requests);
            CHECK(std::ranges::all_of(received,
                                      [&](const auto& each) { return each.first == payloads[each.second]; }));
        }
    });
}

}  // namespace test

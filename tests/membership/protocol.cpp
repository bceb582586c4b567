// The protocol of weft::membership with no sockets: its bytes, and its agreement on a simulated network.
#include "membership/simulation.hpp"
#include "support/harness.hpp"

#include <weft/detail/membership/address.hpp>

namespace test {
namespace {

using protocol::activity;
using ids = std::vector<int>;

bool fails_saying(simulated_members& all, int number, const char* words) {
    const auto& ended = all[number].outcome;
    return ended && !ended->value && ended->failure.find(words) != std::string::npos;
}

// Every living process of the first `count` has the same result, which holds them all.
void check_survivors_agree(simulated_members& all, int count) {
    std::optional<ids> first;
    for (int number = 0; number < count; ++number) {
        if (!all[number].node) continue;
        const ids own = all.result_of(number);
        if (!first) first = own;
        REQUIRE(own == *first);
        REQUIRE(std::ranges::binary_search(own, number));
    }
}

// Makes a party, and has it apply to the first three.
ids apply_to_join(simulated_members& all, int count, std::chrono::milliseconds limit) {
    ids numbers;
    protocol::call request;
    for (int i = 0; i < count; ++i) request.party.push_back(all[numbers.emplace_back(all.add())].self);
    for (int i = 0; i < 3; ++i) request.contacts.push_back(all[i].self);
    for (const int each : numbers) all.begin(each, activity::admit, limit, request), request.party.clear();
    return numbers;
}

// No two that live hold different decisions for one epoch, and no two groups apart are made up of the living.
void check_no_rivals(simulated_members& all) {
    std::vector<const protocol::proposal*> held;
    std::vector<const protocol::proposal*> working;
    for (const auto& each : all.processes) {
        const protocol::proposal* const own = each.node ? each.node->latest() : nullptr;
        if (own == nullptr || own->epoch == 0) continue;
        for (const protocol::proposal* other : held)
            if (other->epoch == own->epoch && other->origin != own->origin) FAIL("two decisions");
        held.push_back(own);
        const auto agrees = [&](const protocol::contact& member) {
            const auto& node = all.processes[member.id].node;
            return node && node->latest() == own;
        };
        if (std::ranges::all_of(own->group.members, agrees)) working.push_back(own);
    }
    if (!working.empty() && std::ranges::count(working, working.front()) != std::ssize(working))
        FAIL("rivals");
}

// Each process keeps calling, while processes die and come, and the network splits and heals.
void run_random_history(unsigned seed) {
    CAPTURE(seed);
    simulated_members all(3 + static_cast<int>(seed % 5), seed);
    std::mt19937& random = all.random;
    all.percent_lost = seed % 3 == 0 ? 10 : 0;
    all.longest_delay = seed % 4 == 0 ? 150'000 : 20'000;
    all.on_delivery = [&] { check_no_rivals(all); };
    all.on_outcome = [&](int number) {
        if (!all[number].node || all[number].node->latest() == nullptr) return;
        if (all[number].node->latest()->epoch == 0) return all.kill(number);
        const std::uint64_t epoch = all[number].node->latest()->epoch;
        const bool grows = all[number].outcome->value && epoch % 3 != 0;
        const activity next = !grows           ? activity::shrink
                              : epoch % 3 == 1 ? activity::allgather
                                               : activity::admit;
        all.after(random() % 8 == 0 ? 1500ms : 100ms, [&, number, next] { all.begin(number, next, 1500ms); });
    };
    all.begin_all(activity::shrink, 1500ms);
    for (int event = 0; event < 12; ++event) {
        all.run_for(random() % 1200 * 1ms);
        switch (random() % 5) {
            case 0: all.kill(static_cast<int>(random() % all.processes.size())); break;
            case 1: apply_to_join(all, 1 + static_cast<int>(random() % 4), 4s); break;
            case 2:
                for (auto& each : all.processes) each.side = 0;
                break;
            default: all[static_cast<int>(random() % all.processes.size())].side ^= 1;
        }
    }
}

void shrink_thousands(int count) {
    simulated_members all(count, 1);
    for (int number = 0; number < count; ++number) {
        if (number < count / 8 || number % 7 == 0) all.kill(number);
        if (number >= count / 2 && number < count / 2 + 128) all[number].side = 1;  // a host
    }
    for (int number = 0; number < count; ++number)
        if (all[number].side == 0) all.begin(number, activity::shrink, 12s);
    all.run_for(12s);
    const auto decided = all[count - 2].outcome->value;
    REQUIRE(decided);
    int survivors = 0;
    std::size_t most_peers = 0;
    for (const auto& each : all.processes) {
        if (!each.node || each.side != 0) continue;
        REQUIRE(each.outcome->value == decided);
        ++survivors, most_peers = std::max(most_peers, each.peers.size());
    }
    CHECK(decided->group.size() == survivors);
    CHECK(most_peers < 40);
}

}  // namespace

TEST_SUITE_BEGIN("membership");

TEST_CASE("SipHash gives the value in its paper") {
    const protocol::bytes rest = protocol::encode(std::array<std::uint8_t, 7>{8, 9, 10, 11, 12, 13, 14});
    CHECK(protocol::siphash({0x0706'0504'0302'0100, 0x0f0e'0d0c'0b0a'0908}, 0x0706'0504'0302'0100, rest) ==
          0xa129'ca61'49be'45e5);
}

TEST_CASE("frames arrive in any pieces, and not with a changed bit, another secret or another receiver") {
    const protocol::secret key{1, 2};
    const std::vector<protocol::bytes> payloads{protocol::encode(7), {}, protocol::bytes(50, std::byte{3})};
    protocol::frame_writer writer(key, 5, 99);
    protocol::bytes stream = writer.opening();
    for (const protocol::bytes& each : payloads)
        std::ranges::copy(writer.frame(each), std::back_inserter(stream));
    const auto read = [&](protocol::frame_reader reader, std::size_t piece) {
        std::vector<protocol::bytes> got;
        for (std::size_t at = 0; at < stream.size(); at += piece) {
            for (auto rest = protocol::byte_span(stream).subspan(at, std::min(piece, stream.size() - at));
                 !rest.empty();)
                if (auto payload = reader.read(rest)) got.push_back(*payload);
        }
        return got;
    };
    for (const std::size_t piece : {1, 7, 16, 1000}) CHECK(read({key, 5}, piece) == payloads);
    CHECK_THROWS_AS(read({key, 6}, 1000), weft::error);
    CHECK_THROWS_AS(read({{1, 3}, 5}, 1000), weft::error);
    for (std::byte& each : stream) {
        each ^= std::byte{0x10};
        CHECK_THROWS_AS(read({key, 5}, 1000), weft::error);
        each ^= std::byte{0x10};
    }
}

TEST_CASE("an address is read in any case and with spaces around it, and no error quotes a part of one") {
    const protocol::group_address given{
        {{1, protocol::loopback, 80}, {0xabc, *protocol::parse_host("fd00::a"), 65535}},
        {0xfeed'face'dead'beef, 5}};
    const std::string line = given.to_line();
    CHECK(line ==
          "127.0.0.1:80/0000000000000001,fd00::a:65535/0000000000000abc@feedfacedeadbeef0000000000000005");
    std::string shouted = " \t" + line + "\r\n";
    for (char& each : shouted) each = static_cast<char>(std::toupper(each));
    CHECK(protocol::group_address::parse(shouted).to_line() == line);
    for (std::size_t length = 0; length < line.size(); ++length) {
        const failure got = failure_of([&] { protocol::group_address::parse(line.substr(0, length)); });
        CHECK((got == weft::errc::bootstrap_failed && !got.says("feed")));
    }
}

TEST_CASE("shrink agrees whoever dies after whichever message, and then a second") {
    for (int victim = 0; victim < 6; ++victim) {
        for (std::size_t moment = 1; moment < 70; ++moment) {
            CAPTURE(victim);
            CAPTURE(moment);
            simulated_members all(7, static_cast<unsigned>(moment));
            all.kill(6);
            all.on_delivery = [&] {
                if (all.delivered == moment) all.kill(victim);
                if (all.delivered == moment + 5 + moment % 20) all.kill(victim == 0 ? 1 : 0);
            };
            all.begin_all(activity::shrink, 3s);
            all.run_for(1s);
            check_survivors_agree(all, 7);
        }
    }
}

TEST_CASE("one survivor goes on at once, however many are dead") {
    for (const int count : {2, 3, 100}) {
        for (const int survivor : {0, count - 1}) {
            simulated_members all(count, 1);
            for (int number = 0; number < count; ++number)
                if (number != survivor) all.kill(number);
            all.begin(survivor, activity::shrink, 60s);
            all.run_for(100ms);
            CHECK(all.result_of(survivor) == ids{survivor});
        }
    }
}

TEST_CASE("in every partition of up to six, only a majority or the half with process 0 goes on") {
    for (int count = 2; count <= 6; ++count) {
        for (unsigned cut = 2; cut < 1U << count; cut += 2) {
            simulated_members all(count, cut);
            std::array<ids, 2> sides;
            for (int number = 0; number < count; ++number)
                sides.at(all[number].side = static_cast<int>(cut >> number & 1)).push_back(number);
            const std::size_t winner = sides[1].size() > sides[0].size() ? 1 : 0;
            all.begin_all(activity::shrink, 3s);
            all.run_for(3s);
            for (const int each : sides[winner]) CHECK(all.result_of(each) == sides[winner]);
            for (const int each : sides[1 - winner]) CHECK(fails_saying(all, each, "no majority"));

            for (auto& each : all.processes) each.side = 0;
            all.run_for(1s);
            for (const int each : sides[1 - winner]) CHECK(all[each].node->latest() == nullptr);
        }
    }
}

// The history is the model's, from tests/models/agreement.pml with UNRANKED.
TEST_CASE("what a dead leader has sent does not undo a decision of all the living") {
    simulated_members all(4, 1);
    const auto lost = std::make_shared<const protocol::proposal>(
        protocol::proposal{2, {0, 99, 0}, activity::shrink, {{all[0].self, all[1].self, all[3].self}, 3}});
    all.kill(0), all.kill(1);
    // It comes once process 2 has the survivors' decision, and process 3 has yet to hear of that.
    all.on_delivery = [&] {
        if (all.result_of(2).empty() || all[3].outcome) return;
        all[3].node->receive({all[0].self, 1, protocol::decision{{lost->origin, lost}}}, all.now);
    };
    all.begin_all(activity::shrink, 3s);
    all.run_for(1s);
    CHECK(all.result_of(2) == ids{2, 3});
    CHECK(all.result_of(3) == ids{2, 3});
}

TEST_CASE("the late are waited for, and then told that they are out") {
    simulated_members all(4, 1);
    all.begin(3, activity::shrink, 3s);
    all.after(1900ms, [&] { all.begin(1, activity::shrink, 3s); });
    all.run_for(3s);
    CHECK(all.result_of(1) == ids{1, 3});
    CHECK(all.result_of(3) == ids{1, 3});
    all.kill(1), all.kill(3);
    for (const int late : {0, 2}) {
        all.begin(late, activity::shrink, 3s);
        CHECK(fails_saying(all, late, "left out"));
    }
}

TEST_CASE("newcomers do not go on by themselves while one who was left out may") {
    for (const bool told : {false, true}) {
        simulated_members all(3, 1);
        all[2].side = 1;
        all.begin_all(activity::shrink, 3s);
        all.run_for(3s);
        all[2].side = told ? 0 : 1;
        all.run_for(1s);
        for (const int each : {0, 1}) all.begin(each, activity::admit, 3s);
        apply_to_join(all, 1, 3s);
        all.run_for(1s);
        REQUIRE(all.result_of(3) == ids{0, 1, 3});

        all.kill(0), all.kill(1);
        all[2].side = 0;
        all.begin_all(activity::shrink, 3s);
        all.run_for(3s);
        CHECK(all.result_of(2) == (told ? ids{} : ids{2}));
        CHECK(all.result_of(3) == (told ? ids{3} : ids{}));
    }
}

TEST_CASE("an allgather waits for the late, and fails for the dead, the long silent and a shrink") {
    const auto gather = [](int odd_one, const std::function<void(simulated_members&)>& instead) {
        auto all = std::make_unique<simulated_members>(9, 1);
        for (int number = 0; number < 9; ++number)
            if (number != odd_one)
                all->begin(number, activity::allgather, 1000s, {.data = protocol::encode(number)});
        instead(*all);
        all->run_for(3s);
        return all;
    };
    const auto late =
        gather(0, [](auto& all) { all.run_for(70s), all.begin(0, activity::allgather, 1000s); });
    CHECK((*late)[3].outcome->value->gathered.at(8).data == protocol::encode(8));
    CHECK(fails_saying(*gather(0, [](auto& all) { all.kill(0); }), 8, "process 0 has ended"));
    CHECK(fails_saying(*gather(5, [](auto& all) { all[5].side = 1, all.run_for(65s); }), 8,
                       "5 does not answer"));
    CHECK(fails_saying(*gather(5, [](auto& all) { all.begin(5, activity::shrink, 9s); }), 8,
                       "5 has called shrink"));
}

TEST_CASE("a party that has given up is not admitted, and of two that wait each call takes one") {
    simulated_members all(3, 1);
    apply_to_join(all, 2, 1s);
    all.run_for(2s);
    CHECK(fails_saying(all, 3, "has not admitted"));
    const auto admit = [&] {
        for (int number = 0; number < all.size(); ++number)
            if (all[number].node->latest()->epoch > 0) all.begin(number, activity::admit, 1s);
        all.run_for(1s);
    };
    admit();
    CHECK(fails_saying(all, 2, "nobody has come"));
    apply_to_join(all, 2, 9s), apply_to_join(all, 2, 9s);
    admit();
    CHECK(all.result_of(1).size() == 5);
    admit();
    CHECK(all.result_of(1).size() == 7);
    CHECK(all.result_of(8) == all.result_of(1));
}

TEST_CASE("a shrink that was decided after its limit had passed is returned by the next") {
    simulated_members all(4, 1);
    all.kill(3);
    all.begin_all(activity::shrink, 2s);
    // Once it has been counted as a caller.
    all.on_delivery = [&] { all[2].side = all.result_of(0).empty() ? 0 : 1; };
    all.run_for(2s);
    REQUIRE(all.result_of(0) == ids{0, 1, 2});
    REQUIRE(fails_saying(all, 2, "limit has passed"));
    all.on_delivery = [] {};
    all[2].side = 0;
    all.begin(0, activity::allgather, 9s);
    all.run_for(1s);
    all.begin(2, activity::allgather, 9s);
    CHECK(fails_saying(all, 2, "repeat it"));
    all.begin(2, activity::shrink, 2s);
    CHECK(all.result_of(2) == ids{0, 1, 2});
}

TEST_CASE("a shrink lists the same leavers to one that has missed their admission") {
    simulated_members all(3, 1);
    all.begin_all(activity::admit, 1s);
    apply_to_join(all, 1, 1s);
    all.on_delivery = [&] { all[2].side = all.result_of(0).empty() ? 0 : 1; };
    all.run_for(2s);
    REQUIRE(fails_saying(all, 2, "limit has passed"));
    all.on_delivery = [] {};
    all[2].side = 0;
    all.kill(3);
    all.begin_all(activity::shrink, 9s);
    all.run_for(9s);
    check_survivors_agree(all, 3);
    for (const int each : {0, 1, 2}) CHECK(all[each].outcome->value->left == ids{3});
}

TEST_CASE("a shrink with next to no time leaves nobody out, whatever is under way") {
    for (int moment = 0; moment < 100; ++moment) {
        simulated_members all(3, 1);
        all.begin(1, activity::allgather, 9s);
        all.after(moment * 20us, [&] { all.begin(0, activity::shrink, moment % 4 * 1ms); });
        all.run_for(1s);
        CHECK(fails_saying(all, 0, "limit has passed"));
        CHECK(all[0].node->latest()->epoch == 1);
    }
}

TEST_CASE("no history of deaths, newcomers, losses and partitions gives rival groups") {
    for (unsigned seed = 0; seed < 40; ++seed) run_random_history(seed);
}

TEST_CASE("2,048 members shrink past many deaths and a silent host, with a few peers each") {
    shrink_thousands(2048);
}

TEST_SUITE_END();

TEST_CASE("5,000 histories of a membership, and 16,384 members" * doctest::test_suite("long")) {
    for (unsigned seed = 0; seed < 5000; ++seed) run_random_history(seed);
    shrink_thousands(16384);
}

}  // namespace test

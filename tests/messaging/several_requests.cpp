#include "support/harness.hpp"

namespace test {

using indexes = std::vector<std::size_t>;

TEST_SUITE_BEGIN("ranks");

TEST_CASE("wait_some, test_some and wait_any report each request once between them") {
    on_a_pair([](comm& world, int other, bool /*first*/) {
        std::array<int, 4> in{};
        std::vector<weft::request> requests(5);
        for (std::size_t i = 0; i < in.size(); ++i)
            requests[i] = world.irecv(in[i], other, static_cast<int>(i));
        int token = 0;
        const auto meet = [&] { world.sendrecv(0, other, token, other, 9); };
        CHECK(weft::test_some(requests).empty());
        CHECK_FALSE(weft::test_all(requests));
        meet(), world.send(1, other, 3), world.send(1, other, 1), meet();
        CHECK((weft::wait_some(requests) == indexes{1, 3}));
        meet(), world.send(1, other, 2);
        indexes found;
        while (found.empty()) found = weft::test_some(requests);
        CHECK((found == indexes{2}));
        meet(), world.send(1, other, 0);
        while (!weft::test_all(requests)) {
        }
        CHECK(weft::wait_any(requests) == 0);
        CHECK(weft::wait_some(requests).empty());
        CHECK(weft::test_all({}));
    });
}

TEST_CASE("a truncated receive tells the source, the tag and the size of its message") {
    on_a_pair([](comm& world, int other, bool /*first*/) {
        for (const std::size_t size : {9, 5000, 100'000}) {
            const bytes out(size);
            bytes in(8);
            weft::request sending = world.isend(out, other, 6);
            std::error_code code;
            const weft::status got = world.irecv(in, weft::any_source, weft::any_tag).wait(code);
            CHECK(code == weft::errc::truncated);
            CHECK((got.source == other && got.tag == 6 && got.bytes == size));

            const weft::request again = world.isend(out, other, 7);
            weft::status told;
            try {
                world.recv(in, other, weft::any_tag);
            } catch (const weft::error& thrown) {
                told = thrown.status();
            }
            CHECK((told.source == other && told.tag == 7 && told.bytes == size));
        }
    });
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("alone");

TEST_CASE("wait_for_any sleeps until one of the requests that it points to is done") {
    on_threads(2, [](comm& world) {
        if (world.rank() == 1) return std::this_thread::sleep_for(100ms), world.send(1, 0, 1);
        int in = 0;
        weft::request never = world.irecv(in, 1, 0);
        weft::request late = world.irecv(in, 1, 1);
        std::array<weft::request*, 3> pointers{&never, nullptr, &late};
        const auto before = processor_time_of_this_thread();
        CHECK(weft::wait_for_any(pointers) == 2);
        CHECK(processor_time_of_this_thread() - before < 50ms);
        CHECK(weft::wait_for_any(pointers) == 2);
        pointers = {};
        CHECK(weft::wait_for_any(pointers) == 3);
    });
}

TEST_CASE("waits for several requests poll generalized ones") {
    int polls = 0;
    std::array requests{weft::make_request([&] { return ++polls == 2; })};
    CHECK(weft::test_some(requests).empty());
    CHECK(weft::test_all(requests));
    requests[0] = weft::make_request([&] { return ++polls == 5; });
    CHECK(weft::wait_for_any(std::array{requests.data()}) == 0);
}

TEST_CASE("waits for several requests take part in the proof of a deadlock") {
    const failure stuck = failure_of([] {
        on_threads(2, [](comm& world) {
            int in = 0;
            std::array requests{world.irecv(in, 1 - world.rank()), world.irecv(in, 1 - world.rank())};
            const std::size_t failed = world.rank() == 0
                                           ? weft::wait_some(requests).front()
                                           : weft::wait_for_any(std::array{requests.data(), &requests[1]});
            requests[failed].wait();
        });
    });
    CHECK(stuck == weft::errc::deadlock);
    CHECK((stuck.says("wait_some (irecv)") && stuck.says("wait_for_any (irecv)")));
}

TEST_SUITE_END();

}  // namespace test

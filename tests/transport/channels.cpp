#include "support/internals.hpp"

#include <random>
#include <thread>

namespace test {

TEST_CASE("long copies are exact at every alignment" * doctest::test_suite("alone")) {
    const bytes source = pattern(3000, 1);
    for (const auto copy :
         {weft::detail::copy_long, weft::detail::copy_by_vectors, weft::detail::copy_past_cache}) {
        for (std::size_t offset = 0; offset < 130; ++offset) {
            const std::size_t size = 2049 + 7 * offset;
            bytes expected(3200);
            bytes target(expected.size());
            std::ranges::copy(std::span(source).subspan(offset % 5, size), &expected[offset]);
            copy(reinterpret_cast<std::byte*>(&target[offset]),
                 reinterpret_cast<const std::byte*>(&source[offset % 5]), size);
            CHECK(target == expected);
        }
    }
}

TEST_CASE("a send finds the credit that came back behind other packets" * doctest::test_suite("alone")) {
    weft::endpoint_set endpoints(weft::bootstrap{}, 2);
    const weft::agent sender(endpoints[0]);
    const weft::agent receiver(endpoints[1]);
    const bytes sent = pattern(16 << 10, 0);
    bytes got(sent.size());
    int word = 0;
    receiver.world().send(word, 0), sender.world().recv(word, 1);

    // All the credit is spent, and comes back while only the receiver is driven.
    const std::size_t paid_for = weft::detail::credit_window / sent.size();
    std::vector<weft::request> requests;
    for (std::size_t i = 0; i < paid_for; ++i) requests.push_back(sender.world().isend(sent, 1));
    for (std::size_t i = 0; i < paid_for; ++i) {
        const weft::request receiving = receiver.world().irecv(got, 0);
        while (!receiving.done()) core_of(receiver.world()).poll(weft::detail::effort::light);
    }
    weft::request buffered = sender.world().isend(sent, 1);
    CHECK(buffered.wait_for(5s));
    receiver.world().recv(got, 0);
}

TEST_CASE("a ring never takes old payload for a packet" * doctest::test_suite("alone")) {
    using namespace weft::detail;
    struct alignas(apart) ring_memory {
        ring start;
        std::array<std::byte, local_ring_shape.bytes() - sizeof(ring)> lines{};
    };
    const auto memory = std::make_unique<ring_memory>();
    ring_writer writer(memory->start, local_ring_shape);
    ring_reader reader(memory->start, local_ring_shape);
    std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    for (int sent = 0; sent < 20000; ++sent) {
        const auto size = static_cast<std::uint16_t>(random() % 20 == 0 ? random() % 1024 : 8);
        std::byte* const payload = writer.reserve(size);
        for (std::uint32_t line = 1;
             line < ring_shape::lines_for(size) && line * cache_line + 4 <= size + sizeof(packet_header);
             ++line) {
            const std::uint32_t next_laps_stamp = writer.position() + line + local_ring_shape.lines + 1;
            std::memcpy(payload + line * cache_line - sizeof(packet_header), &next_laps_stamp, 4);
        }
        writer.publish({.size = size, .tag = sent});
        REQUIRE((reader.peek() != nullptr && reader.peek()->tag == sent));
        reader.skip(size);
        reader.release();
        REQUIRE(reader.peek() == nullptr);
    }
}

TEST_CASE("rings that have gone cold still deliver" * doctest::test_suite("alone")) {
    on_threads(24, [](weft::comm& world) {
        const auto& polled = core_of(world).process.endpoints.members[0]->polled();
        for (int round = 0; round < 4; ++round) {
            int value = 0;
            for (int i = 0; round == 0 && i < 20 * (world.rank() == 0 ? world.size() - 1 : 1);
                 ++i)  // makes the rings
                world.rank() == 0 ? void(world.recv(value, weft::any_source, 1)) : world.send(i, 0, 1);
            if (world.rank() != 0) {
                world.sendrecv(round, 0, value, 0);
                continue;
            }
            for (int i = 1; i < world.size(); ++i) {
                world.recv(value, weft::any_source);
                CHECK(value == round);
            }
            for (const auto end = std::chrono::steady_clock::now() + 10s;
                 polled.size() > 16 && std::chrono::steady_clock::now() < end;) {
                weft::this_thread::progress();
            }
            CHECK(polled.size() <= 16);
            for (int i = 1; i < world.size(); ++i) CHECK(core_of(world).peer(i).in.get() != nullptr);
            for (int i = 1; i < world.size(); ++i) world.send(0, i);
        }
    });
}

TEST_CASE("busy channels on one host move to shared memory, unless UCX_TLS forbids it" *
          doctest::test_suite("ranks")) {
    on_a_pair([](weft::comm& world, int other, bool /*first*/) {
        for (int i = 0, in = 0; i < 200; ++i) {
            world.sendrecv(i, other, in, other);
            CHECK(in == i);
        }
        const bool in_process = world.endpoint().process().size() == world.size();
        CHECK(core_of(world).peer(other).way->incoming() == (in_process ? weft::transport::in_process
                                                             : shares_memory()
                                                                 ? weft::transport::shared_memory
                                                                 : weft::transport::network));
    });
}

}  // namespace test

#include "support/harness.hpp"

#include <weft/cereal.hpp>

#include <cereal/types/map.hpp>
#include <cereal/types/polymorphic.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/vector.hpp>

#include <random>

namespace test {

struct any_figure {
    virtual ~any_figure() = default;
    virtual std::string label() const = 0;
};

struct named_figure : any_figure {
    std::string name;

    std::string label() const override { return name; }

    template <class Archive>
    void serialize(Archive& archive, std::uint32_t /*version*/) {
        archive(CEREAL_NVP(name));
    }
};

}  // namespace test

CEREAL_REGISTER_TYPE(test::named_figure)
CEREAL_REGISTER_POLYMORPHIC_RELATION(test::any_figure, test::named_figure)

namespace test {
namespace {

using word_lists = std::map<std::string, std::vector<bool>>;

struct unwilling {
    template <class Archive>
    void serialize(Archive& /*archive*/) {
        throw std::runtime_error("not today");
    }
};

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("objects are sent and broadcast whole, also through a pointer to their base") {
    on_every_rank([](weft::comm& world) {
        const auto made_by = [](int rank) {
            return word_lists{{std::string(70000, 'a'), {}}, {std::to_string(rank), {true, false, true}}};
        };
        const int previous = (world.rank() + world.size() - 1) % world.size();
        word_lists got{{"stale", {}}};
        weft::send_object(world, made_by(world.rank()), (world.rank() + 1) % world.size(), 5);
        CHECK(weft::recv_object(world, got, weft::any_source, 5).source == previous);
        weft::send_object(world, got, weft::no_rank);
        weft::recv_object(world, got, weft::no_rank);
        CHECK((got == made_by(previous)));
        weft::broadcast_object(world, got, 1);
        CHECK((got == made_by(0)));

        auto own = std::make_shared<named_figure>();
        own->name = std::to_string(world.rank());
        std::shared_ptr<any_figure> figure = own;
        weft::broadcast_object(world, figure, 0);
        CHECK(figure->label() == "0");
    });
}

TEST_CASE("a foreign or damaged object is an error, and the job goes on") {
    on_a_pair([](weft::comm& world, int other, bool first) {
        const word_lists sound{{"one", {true}}, {"two", {false, true}}};
        bytes whole;
        weft::send_object(world, sound, world.rank());
        world.recv_resize(whole, world.rank());
        word_lists got = sound;
        const auto outcome = [&](const bytes& message) {
            if (first) world.send(message, other);
            return first ? failure{} : failure_of([&] { weft::recv_object(world, got, other); });
        };
        const auto refused = [&](const bytes& message, weft::errc code) {
            CHECK((outcome(message) == code || first));
        };

        if (first) weft::send_object(world, std::string("text"), other);
        if (!first)
            CHECK(failure_of([&] { weft::recv_object(world, got, other); }).says("no object of this type"));
        refused(pattern(100, 1), weft::errc::mismatch);
        CHECK((got == sound));
        for (std::size_t size = 0; size < whole.size(); ++size)
            refused({whole.data(), whole.data() + size},
                    size < 8 ? weft::errc::mismatch : weft::errc::truncated);
        bytes longer = whole;
        longer.push_back(0);
        refused(longer, weft::errc::mismatch);
        for (const std::size_t place : {11, 15, 19, 23}) {  // in the lengths of the map and of its first key
            bytes huge = whole;
            huge[place] = 0x7f;
            refused(huge, weft::errc::truncated);
        }
        for (std::mt19937 random(1); random() % 100 != 0;) {
            bytes damaged = whole;
            damaged[random() % damaged.size()] ^= 1U << random() % 8;
            outcome(damaged);
        }
        CHECK((!outcome(whole).code && got == sound));
    });
}

TEST_CASE("a root that cannot serialise its object hangs nobody") {
    on_every_rank([](weft::comm& world) {
        unwilling object;
        if (world.rank() == 0) {
            CHECK_THROWS_WITH(weft::broadcast_object(world, object, 0), "not today");
        } else {
            const failure got = failure_of([&] { weft::broadcast_object(world, object, 0); });
            CHECK((got == weft::errc::invalid_argument && got.says("not today")));
        }
        CHECK(world.allreduce(1, std::plus{}) == world.size());
    });
}

TEST_SUITE_END();
}  // namespace test

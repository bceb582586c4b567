// The core's own containers, against the standard ones.
#include "support/harness.hpp"

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/base/search.hpp>

#include <random>

namespace test {

TEST_SUITE_BEGIN("alone");

TEST_CASE("a hash map keeps its entries in place, and in the order of their making") {
    using key = std::pair<int, std::uint64_t>;
    struct modelled {
        key name;
        const int* place;
        int value;
    };
    weft::detail::hash_map<key, int> map;
    std::vector<modelled> model;
    std::minstd_rand random(1);
    for (int step = 0; step < 4000; ++step) {
        const key name(static_cast<int>(random() % 16) - 8, std::uint64_t{random() % 16} << 60);
        const auto known = std::ranges::find(model, name, &modelled::name);
        REQUIRE(map.find(name) == (known != model.end() ? known->place : nullptr));
        if (step % 1000 == 999) {
            map.erase_if([](const auto& each) { return each.value % 2 == 0; });
            std::erase_if(model, [](const modelled& each) { return each.value % 2 == 0; });
        } else if (known == model.end()) {
            REQUIRE(!map.erase(name));
            model.push_back({name, &(map[name] = step), step});
        } else if (step % 3 == 0) {
            REQUIRE((step % 2 == 0 ? map.erase(name) : map.take(name) == known->value));
            model.erase(known);
        }
        REQUIRE(map.size() == model.size());
    }
    for (std::size_t at = 0; const auto& [name, value] : map) CHECK(&value == model.at(at++).place);
    map.clear();
    CHECK(map.find(model.front().name) == nullptr);
}

TEST_CASE("drop_if asks once about each item, and destroys just those that it drops") {
    const auto counted = std::make_shared<int>();
    using item = std::pair<int, std::shared_ptr<int>>;
    std::vector<weft::detail::owned<item>> items;
    for (int i = 0; i < 6; ++i) items.push_back(weft::detail::make_owned<item>(i, counted));
    int asked = 0;
    CHECK(weft::detail::drop_if(items,
                                [&](const auto& each) { return each->first == asked++ && asked % 3 != 0; }));
    REQUIRE(items.size() == 2);
    CHECK((items[0]->first == 2 && items[1]->first == 5 && counted.use_count() == 3));
    CHECK(!weft::detail::drop_if(items, [](const auto& /*each*/) { return false; }));
}

TEST_SUITE_END();

}  // namespace test

// Replacing a file: the old one or the new one, whole, whatever happens.
#include "file/shares.hpp"
#include "support/forked.hpp"

#include <random>

using namespace test;
using weft::file_mode;

namespace {

void replace_with(comm& on, const std::filesystem::path& path, int value) {
    weft::file data(on, path, file_mode::replace);
    data.append_all(value);
    data.commit();
}

int first_int_of(const std::filesystem::path& path) {
    int value = 0;
    std::memcpy(&value, &contents(path).at(0), sizeof value);
    return value;
}

// The first byte of each version is its number.
bytes file_version(std::size_t number) {
    bytes made = pattern(mebibyte + 1024 * (number % 256), number % 256);
    made[0] = static_cast<unsigned char>(number);
    return made;
}

// A job replaces a file over and over, until one or all of its processes are killed.
void kill_while_replacing(unsigned kills) {
    const folder here;
    store(here / "data", file_version(0));
    std::mt19937 random(kills);
    unsigned drafts_seen = 0;
    for (unsigned kill = 0; kill < kills; ++kill) {
        CAPTURE(kill);
        const std::size_t before = contents(here / "data")[0];
        const int processes = 1 + static_cast<int>(kill % 2);
        forked_job job(processes, [&](const weft::bootstrap& others) {
            endpoint_set(others, 2).run([&](agent& me) {
                for (std::size_t number = before + 1;; ++number) {
                    const bytes whole = file_version(number);
                    const std::size_t length = number % 2 == 0 ? 256 : 1024;
                    const weft::shape own = dealt(me.world(), whole.size() / length, length);
                    weft::file data(me.world(), here / "data", file_mode::replace);
                    data.write_all(selected(whole, own), own);
                    data.commit();
                }
            });
        });
        const auto limit = std::chrono::steady_clock::now() + 20s;
        while (contents(here / "data")[0] == before && std::chrono::steady_clock::now() < limit)
            std::this_thread::sleep_for(1ms);
        std::this_thread::sleep_for(1us * (random() % 20'000));
        const int first = static_cast<int>(random() % 2) % processes;
        job.kill(first);
        if (processes == 2) std::this_thread::sleep_for(1us * (random() % 5'000)), job.kill(1 - first);

        const bytes found = contents(here / "data");
        REQUIRE(found.at(0) != before);
        REQUIRE(same(found, file_version(found[0])));
        REQUIRE(here.entries() <=
                3);  // a job may begin a file before its last rank has closed the one before
        drafts_seen += here.entries() > 1 ? 1 : 0;
    }
    if (kills >= 100) CHECK(drafts_seen > 0);
}

}  // namespace

TEST_CASE("file: the old file stays until commit, and for good without it" * doctest::test_suite("ranks")) {
    on_every_rank([](comm& world) {
        const folder here(world);
        replace_with(world, here / "data", 1);
        weft::file reader(world, here / "data", file_mode::read);
        {
            weft::file dropped(world, here / "data", file_mode::replace);
            CHECK(dropped.size() == 0);
            dropped.append_all(2);
            dropped.sync();
            CHECK(first_int_of(here / "data") == 1);
        }
        world.barrier();
        CHECK(here.entries() == 1);

        weft::file data(world, here / "data", file_mode::replace);
        data.append_all(3);
        data.commit();
        CHECK(first_int_of(here / "data") == 3);
        data.append_all(4);
        data.commit();
        CHECK(std::ssize(contents(here / "data")) == 8 * world.size());
        int old = 0;
        CHECK((reader.read_at(0, old) == 1 && old == 1));
        world.barrier();
    });
}

TEST_SUITE("alone") {
    TEST_CASE("file: replacing keeps permissions, follows links, and takes the longest name") {
        const folder here;
        std::filesystem::create_directory(here / "below");
        std::filesystem::create_symlink("below/relative", here / "link");
        std::filesystem::create_symlink("../data", here / "below/relative");
        on_threads(1, [&](comm& world) {
            replace_with(world, here / "link", 1);  // it dangles
            CHECK(first_int_of(here / "data") == 1);
            ::chmod((here / "data").c_str(), 0751);
            const bool gave_away = ::chown((here / "data").c_str(), 1234, 5678) == 0;
            replace_with(world, here / "link", 2);
            struct stat found {};
            ::stat((here / "data").c_str(), &found);
            CHECK((found.st_mode & ALLPERMS) == 0751);
            if (gave_away) CHECK((found.st_uid == 1234 && found.st_gid == 5678));
            CHECK(first_int_of(here / "data") == 2);
            CHECK((is_symlink(here / "link") && is_symlink(here / "below/relative")));

            replace_with(world, here / std::string(255, 'n'), 3);
            CHECK(first_int_of(here / std::string(255, 'n')) == 3);
            store(here / "plain", {});
            CHECK(status(here / std::string(255, 'n')).permissions() == status(here / "plain").permissions());
            CHECK(here.entries() == 5);
        });
    }

    TEST_CASE("file: leftovers are removed, and the drafts of living runs are not") {
        const folder here;
        for (const char* const name : {".data.weft-0", ".data.weft-7", ".data.weft-mine"})
            store(here / name, {1});
        on_threads(1, [&](comm& world) {
            weft::file first(world, here / "data", file_mode::replace);
            CHECK(here.entries() == 2);
            first.write_at(0, 1);
            replace_with(world, here / "data", 2);
            CHECK(first_int_of(here / "data") == 2);
            first.commit();
            CHECK(first_int_of(here / "data") == 1);
        });
        CHECK(here.entries() == 2);
    }

    TEST_CASE("file: many that replace one file at once all succeed, and it is always whole") {
        const folder here;
        on_threads(4, [&](comm& world) {
            comm alone = world.split(world.rank());
            for (int round = 0; round < 50; ++round) {
                replace_with(alone, here / "data", 1 + world.rank());
                CHECK(first_int_of(here / "data") != 0);
            }
        });
        CHECK(here.entries() == 1);
    }

    TEST_CASE("file: one that must be new does not replace one that has appeared meanwhile") {
        const folder here;
        on_threads(1, [&](comm& world) {
            weft::file late(world, here / "data", file_mode::replace, weft::file_existence::forbidden);
            weft::file early(world, here / "data", file_mode::replace, weft::file_existence::forbidden);
            early.write_at(0, 1);
            early.commit();
            CHECK(reason_of([&] { late.commit(); }) == std::errc::file_exists);
        });
        CHECK((first_int_of(here / "data") == 1 && here.entries() == 1));
    }
}

TEST_CASE("file: a kill leaves the old file or the new one" * doctest::test_suite("faults")) {
    kill_while_replacing(6);
}

TEST_CASE("file: 200 kills leave the old file or the new one" * doctest::test_suite("long")) {
    kill_while_replacing(200);
}

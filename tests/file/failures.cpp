// What a file does when the system refuses, stops short or runs out.
#include "file/shares.hpp"
#include "file/system_calls.hpp"
#include "support/forked.hpp"

#include <sys/mount.h>

using namespace test;
using weft::file_existence;
using weft::file_mode;
using weft::shape;

namespace {

// Runs a body with two ranks in each of two processes, which may do what cannot be undone. A check that
// fails there would go unseen, so the body throws.
void on_forked_ranks(const std::function<void()>& prepare, const std::function<void(comm&)>& body) {
    forked_job job(2, [&](const weft::bootstrap& others) {
        prepare();
        endpoint_set(others, 2).run([&](agent& me) { body(me.world()); });
    });
    for (const forked_job::report& each : job.finish())
        CHECK_MESSAGE((each.status == 0 && each.ended_with.what.empty()), each.ended_with.what);
}

void require_reason(std::errc expected, const std::function<void()>& call) {
    if (const std::error_code found = reason_of(call); found != expected)
        throw std::runtime_error(make_error_code(expected).message() +
                                 " was due, and not: " + found.message());
}

}  // namespace

TEST_SUITE("ranks") {
    TEST_CASE("file: what cannot be opened fails on every rank, with its path and the system's reason") {
        on_every_rank([](comm& world) {
            const folder here(world);
            if (world.rank() == 0) {
                store(here / "there", {1, 2, 3});
                ::mkfifo((here / "pipe").c_str(), 0600);
                std::filesystem::create_symlink("loop", here / "loop");
            }
            const auto open = [&](const std::filesystem::path& path, file_mode mode,
                                  file_existence existence = {}) {
                return reason_of([&] { weft::file(world, path, mode, existence); });
            };
            CHECK(failure_of([&] {
                      weft::file(world, here / "none", file_mode::read);
                  }).says((here / "none").string() + "\" on rank 0: cannot open it: No such file"));
            CHECK(open(here / "pipe", file_mode::read) == std::errc::invalid_seek);
            CHECK(open(here / "pipe", file_mode::replace) == std::errc::invalid_argument);
            CHECK(open(here.path(), file_mode::read) == std::errc::is_a_directory);
            for (const file_mode mode : {file_mode::update, file_mode::replace}) {
                CHECK(open(here / "missing/data", mode) == std::errc::no_such_file_or_directory);
                CHECK(open("", mode) == std::errc::no_such_file_or_directory);
                CHECK(open(here.path(), mode) == std::errc::is_a_directory);
                CHECK(open(here / "", mode) == std::errc::is_a_directory);
                CHECK(open(here / "there/data", mode) == std::errc::not_a_directory);
                CHECK(open(here / "loop", mode) == std::errc::too_many_symbolic_link_levels);
                CHECK(open(here / std::string(256, 'n'), mode) == std::errc::filename_too_long);
                CHECK(open(here / std::string("a\0b", 3), mode) == std::errc::invalid_argument);
                CHECK(open(here / "none", mode, file_existence::required) ==
                      std::errc::no_such_file_or_directory);
                CHECK(open(here / "there", mode, file_existence::forbidden) == std::errc::file_exists);
            }
            CHECK(here.entries() == 3);

            weft::file data(world, here / "there", file_mode::read);
            CHECK(reason_of([&] { data.write_at(0, 1); }) == std::errc::bad_file_descriptor);
            CHECK(reason_of([&] { data.append_all(1); }) == std::errc::bad_file_descriptor);
            CHECK(reason_of([&] { data.resize(0); }) == std::errc::bad_file_descriptor);
            data.commit();
        });
    }

    TEST_CASE("file: partial and interrupted system calls lose nothing") {
        const bytes whole = pattern(mebibyte + 30'000, 4);
        std::atomic<unsigned> calls = 0;
        const intercepted unreliable([&](system_call& call) {
            const unsigned turn = ++calls;
            if (turn % 3 == 0) call.error = EINTR;
            call.bytes = std::min<std::size_t>(call.bytes, turn % 5 == 0 ? 1 : 7'001 * (turn % 7 + 1));
        });
        on_every_rank([&](comm& world) {
            const folder here(world);
            weft::file data(world, here / "data", file_mode::update);
            for (const std::size_t length : {100, 5'000, 50'000}) {
                data.resize(0);
                const shape own = dealt(world, whole.size() / length, length);
                const bytes out = selected(whole, own);
                data.write_all(out, own);
                data.sync();
                bytes in(out.size());
                data.read_all(in, own);
                CHECK(same(in, out));
                in.resize(whole.size());
                CHECK(data.read_at(0, in) == whole.size() / length * length);
                CHECK(std::memcmp(in.data(), whole.data(), whole.size() / length * length) == 0);
            }
        });
    }

    TEST_CASE("file: a failure in one block reaches every rank, and the file goes on") {
        const intercepted bad_sector([](system_call& call) {
            if (call.what != system_call::flush && call.offset / mebibyte == 1) call.error = EIO;
        });
        on_every_rank([](comm& world) {
            const folder here(world);
            weft::file data(world, here / "data", file_mode::update);
            data.resize(4 * mebibyte);
            for (const std::size_t length : {500, 100'000}) {
                const shape own = dealt(world, mebibyte / 4 / length, length).repeated(4, mebibyte);
                bytes buffer(own.size());
                CHECK(reason_of([&] { data.write_all(buffer, own); }) == std::errc::io_error);
                CHECK(reason_of([&] { data.iread_all(buffer, own).wait(); }) == std::errc::io_error);
                data.write_all(buffer, own, 2 * mebibyte);
                data.sync();

                // Nobody need have waited for a nonblocking write.
                weft::request write = data.iwrite_all(buffer, own);
                CHECK(failure_of([&] {
                          data.sync();
                      }).says("an earlier write has failed: cannot write at byte"));
                CHECK(reason_of([&] { write.wait(); }) == std::errc::io_error);
                data.sync();
            }
        });
    }

    TEST_CASE("file: a draft that has lost a write does not replace the old file") {
        const intercepted full([](system_call& call) {
            if (call.what == system_call::write && call.offset >= 1000) call.error = ENOSPC;
        });
        on_every_rank([](comm& world) {
            const folder here(world);
            if (world.rank() == 0) store(here / "data", {1, 2, 3});
            weft::file data(world, here / "data", file_mode::replace);
            if (world.rank() == world.size() - 1)
                CHECK(reason_of([&] { data.write_at(1000, 1); }) == std::errc::no_space_on_device);
            for (int tries = 0; tries < 2; ++tries)
                CHECK(reason_of([&] { data.commit(); }) == std::errc::no_space_on_device);
            CHECK(contents(here / "data").size() == 3);
            data.resize(0);
            data.append_all(1);
            data.commit();
            CHECK(std::ssize(contents(here / "data")) == 4 * world.size());
            world.barrier();
        });
    }

    TEST_CASE("file: a first nonblocking call that is refused fails on every rank, and the file goes on") {
        on_every_rank([](comm& world) {
            const folder here(world);
            if (world.rank() == 0) store(here / "data", {1, 2, 3});
            weft::file data(world, here / "data", file_mode::read);
            const shape whole = shape::strided(1, 3, 0);
            bytes buffer(3);
            std::array writes{data.iwrite_all(buffer, whole), data.iwrite_all(buffer, whole)};
            for (weft::request& each : writes)
                CHECK(reason_of([&] { each.wait(); }) == std::errc::bad_file_descriptor);
            data.iread_all(buffer, whole).wait();
            CHECK(same(buffer, {1, 2, 3}));
            world.barrier();
        });
    }

    TEST_CASE("file: after an abort no buffer is touched, and no draft is left") {
        const folder own;
        // The writes would take seconds, so they cannot end before the abort.
        const intercepted slow([](system_call& /*call*/) { std::this_thread::sleep_for(20ms); });
        const failure ending = failure_of([&] {
            on_every_rank([&](comm& world) {
                std::array<char, 256> name{};
                (own / "data").native().copy(name.data(), name.size() - 1);
                world.broadcast(name, 0);
                weft::file data(world, name.data(), file_mode::replace);
                const shape where = dealt(world, 64, 100).repeated(500, mebibyte);
                auto buffer = std::make_unique<bytes>(where.size());
                std::array writes{data.iwrite_all(*buffer, where), data.iwrite_all(*buffer, where)};
                if (world.rank() == world.size() - 1 && !writes[0].wait_for(30ms)) world.abort("enough");
                CHECK(failure_of([&] { weft::wait_all(writes); }) == weft::errc::aborted);
                buffer.reset();  // a sanitizer sees any later use
                world.barrier();
            });
        });
        CHECK(ending == weft::errc::aborted);
        CHECK(own.entries() == 0);
    }
}

TEST_CASE("file: a failed flush is not forgotten by a second commit" * doctest::test_suite("alone")) {
    const folder here;
    std::atomic<bool> failed = false;
    const intercepted once([&](system_call& call) {
        call.error = call.what == system_call::flush && !failed.exchange(true) ? EIO : 0;
    });
    on_threads(2, [&](comm& world) {
        weft::file data(world, here / "data", file_mode::replace);
        for (int tries = 0; tries < 2; ++tries)
            CHECK(reason_of([&] { data.commit(); }) == std::errc::io_error);
    });
    CHECK(here.entries() == 0);
}

TEST_SUITE("faults") {
    TEST_CASE("file: a draft that has lost a write stays refused if it cannot be emptied") {
        const folder own;
        const auto forbid_writing = [draft = own / ".data.weft-0"] {
            const weft::detail::system_file readable(AT_FDCWD, draft, O_RDONLY);
            for (const auto& each : std::filesystem::directory_iterator("/proc/self/fd"))
                if (std::error_code none; equivalent(each.path(), draft, none))
                    ::dup2(readable.number(), std::stoi(each.path().filename()));
        };
        const auto body = [&](comm& world) {
            weft::file data(world, own / "data", file_mode::replace);
            if (world.rank() == 3) failure_of([&] { data.write_at(UINT64_MAX, 1); });
            if (world.rank() == 0) forbid_writing();
            require_reason(std::errc::invalid_argument, [&] { data.resize(0); });
            if (!failure_of([&] { data.commit(); }).says("an earlier write has failed"))
                throw std::runtime_error("it was committed");
        };
        on_forked_ranks([] {}, body);
    }

    TEST_CASE("file: a full disk fails on every rank, and leaves the old file and its room") {
        const folder here;
        constexpr int not_allowed = 77;
        std::fflush(stdout);
        const pid_t mounter = ::fork();
        if (mounter == 0) {
            if (::unshare(CLONE_NEWNS) != 0 ||
                ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
                ::mount("small", here.path().c_str(), "tmpfs", 0, "size=3m") != 0)
                ::_exit(not_allowed);
            const bytes old = pattern(mebibyte, 5);
            store(here / "data", old);
            forked_job job(2, [&](const weft::bootstrap& others) {
                endpoint_set(others, 2).run([&](agent& me) {
                    for (const std::size_t length : {256, 500'000}) {
                        weft::file data(me.world(), here / "data", file_mode::replace);
                        const shape own = dealt(me.world(), 20 * mebibyte / length, length);
                        const bytes buffer(own.size());
                        require_reason(std::errc::no_space_on_device, [&] { data.write_all(buffer, own); });
                        require_reason(std::errc::no_space_on_device,
                                       [&] { data.iwrite_all(buffer, own).wait(); });
                        require_reason(std::errc::no_space_on_device, [&] { data.commit(); });
                    }
                });
            });
            bool right = true;
            for (const forked_job::report& each : job.finish())
                right &= each.status == 0 && std::fputs(each.ended_with.what.c_str(), stderr) >= 0 &&
                         each.ended_with.what.empty();
            ::_exit(right && here.entries() == 1 && same(contents(here / "data"), old) ? 0 : 1);
        }
        int status = 0;
        ::waitpid(mounter, &status, 0);
        if (WIFEXITED(status) && WEXITSTATUS(status) == not_allowed) {
            MESSAGE("skipped: it needs root");
            return;
        }
        CHECK(status == 0);
    }

    TEST_CASE("file: without permission for the file or its folder, every rank is refused") {
        const folder here;
        for (const char* const name : {"locked", "open"}) std::filesystem::create_directory(here / name);
        for (const char* const name : {"secret", "open/read only", "locked/writable"})
            store(here / name, {1});
        for (const auto& [name, permissions] : {std::pair{"", 0755},
                                                {"secret", 0},
                                                {"open/read only", 0444},
                                                {"open", 0333},
                                                {"locked/writable", 0666},
                                                {"locked", 0555}})
            ::chmod((here / name).c_str(), static_cast<mode_t>(permissions));
        const auto give_up_root = [] {
            constexpr uid_t nobody = 65534;
            if (::geteuid() == 0 && ::setuid(nobody) != 0) ::_exit(0);  // a container without other users
        };
        on_forked_ranks(give_up_root, [&](comm& world) {
            for (const auto& each : {std::pair{"secret", file_mode::read},
                                     {"open/read only", file_mode::update},
                                     {"open/read only", file_mode::replace},
                                     {"locked/new", file_mode::update},
                                     {"locked/writable", file_mode::replace}})
                require_reason(std::errc::permission_denied,
                               [&] { weft::file(world, here / each.first, each.second); });
            weft::file(world, here / "locked/writable", file_mode::update).commit();
            weft::file(world, here / "open/new", file_mode::replace)
                .commit();  // in a folder that it cannot list
        });
        for (const char* const name : {"locked", "open"}) ::chmod((here / name).c_str(), 0755);
    }

    TEST_CASE("file: a relative path means the same file in processes with other directories") {
        const folder here;
        on_forked_ranks([] {},
                        [&](comm& world) {
                            if (world.rank() == 0) std::filesystem::current_path(here.path());
                            weft::file data(world, "data", file_mode::replace);
                            if (world.rank() == 0) std::filesystem::current_path("/");
                            data.write_at(static_cast<std::uint64_t>(world.rank()), '1');
                            data.commit();
                        });
        CHECK(contents(here / "data") == bytes(4, '1'));
    }
}

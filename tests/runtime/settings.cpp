// Options, their environment variables, and the threads of run().
#include "support/forked.hpp"
#include "support/internals.hpp"

#include <sys/resource.h>

#include <cstdlib>

namespace {

using namespace test;

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs meanwhile
class scoped_variable {
public:
    scoped_variable(const char* name, const char* value) : name_(name) { ::setenv(name, value, 1); }
    scoped_variable(scoped_variable&&) = delete;
    ~scoped_variable() { ::unsetenv(name_); }

private:
    const char* name_;
};
// NOLINTEND(concurrency-mt-unsafe)

weft::detail::settings settings_with(const char* name, const char* value, const weft::options& given = {}) {
    const scoped_variable set(name, value);
    endpoint_set endpoints(weft::bootstrap{}, 1, given);
    return endpoints[0].core().owner.settings;
}

void fill_frame_of_4_mb(agent& /*me*/) {
    std::array<volatile char, 4'000'000> frame;
    for (std::size_t at = frame.size(); at > 0; at -= 1000) frame[at - 1] = 1;
    if (frame[999] != 1) std::abort();
}

}  // namespace

TEST_SUITE_BEGIN("alone");

TEST_CASE("a setting means the same in any case and spacing") {
    for (const char* value : {"90s", " 90 S ", "1.5min", "90000MS", "90", "0.025h\n"})
        CHECK(settings_with("WEFT_STALL_LIMIT", value).stall_limit == 90s);
    for (const char* value : {"", " ", "None", "off", "1e9h"})
        CHECK(!settings_with("WEFT_STALL_LIMIT", value).stall_limit);
    for (const char* value : {"on", " ON", "1", "True", "yes\r"})
        CHECK(settings_with("WEFT_CHECK", value).checking);
    for (const char* value : {"off", "0", ""}) CHECK(!settings_with("WEFT_CHECK", value).checking);
    CHECK(settings_with("WEFT_WAIT", " Spin").waiting == weft::wait_policy::spin);
    for (const char* value : {"64M", "64 m", "64MiB", "65536k", "67108864"})
        CHECK(settings_with("WEFT_STACK", value).stack_bytes == 64 << 20);
}

TEST_CASE("a setting that cannot be read is refused with its variable's name") {
    const std::map<std::string, std::vector<const char*>> wrong{
        {"WEFT_STALL_LIMIT", {"soon", "-1s", "0", "1 0s", "5 parsecs", "nan", "inf"}},
        {"WEFT_CHECK", {"maybe", "2"}},
        {"WEFT_WAIT", {"spinning"}},
        {"WEFT_STACK", {"1k", "big", "-8M", "1e30G"}},
        {"WEFT_RANKS_PER_PROCESS", {"two", "0", "-1", "1.5", "4x", "99999999999"}}};
    for (const auto& [name, values] : wrong) {
        for (const char* value : values) {
            const scoped_variable set(name.c_str(), value);
            const failure refused = failure_of([] { endpoint_set{}; });
            CHECK((refused == weft::errc::invalid_argument && refused.says(name) && refused.says(value)));
        }
    }
    CHECK(failure_of([] { endpoint_set(1, {.stall_limit = 0ms}); }).says("stall_limit"));
    CHECK(failure_of([] { endpoint_set(1, {.stack_bytes = 100}); }).says("stack_bytes"));
}

TEST_CASE("an option that the program sets overrides its variable") {
    CHECK(!settings_with("WEFT_CHECK", "rubbish", {.checking = false}).checking);
    CHECK(!settings_with("WEFT_STALL_LIMIT", "1s", {.stall_limit = std::chrono::milliseconds::max()})
               .stall_limit);
}

TEST_CASE("by default a set has WEFT_RANKS_PER_PROCESS endpoints, or one for each core") {
    const int cores = endpoint_set().size();
    CHECK((cores >= 1 && cores <= static_cast<int>(std::thread::hardware_concurrency())));
    const scoped_variable set("WEFT_RANKS_PER_PROCESS", " 5 ");
    CHECK(endpoint_set().size() == 5);
    CHECK(endpoint_set(weft::options{.checking = true}).size() == 5);
    CHECK(endpoint_set(2).size() == 2);
}

TEST_CASE("the threads of run() are named after their ranks, and have the stack that was asked for") {
    endpoint_set endpoints(weft::bootstrap{}, 3, {.stack_bytes = 40 << 20});
    endpoints.run([](agent& me) {
        std::array<char, 16> name{};
        ::pthread_getname_np(::pthread_self(), name.data(), name.size());
        CHECK(name.data() == "rank " + std::to_string(me.world().rank()));
        pthread_attr_t own;
        std::size_t stack = 0;
        ::pthread_getattr_np(::pthread_self(), &own);
        ::pthread_attr_getstacksize(&own, &stack);
        ::pthread_attr_destroy(&own);
        CHECK(stack >= 40 << 20);
    });
    const failure refused =
        failure_of([] { endpoint_set(1, {.stack_bytes = std::size_t{1} << 60}).run([](agent&) {}); });
    CHECK((refused == weft::errc::limit_exceeded && refused.says("WEFT_STACK")));
}

TEST_CASE("a waiting thread never sleeps under the policy spin, and soon under the others") {
    const auto sleeps = [](weft::wait_policy policy) {
        endpoint_set endpoints(weft::bootstrap{}, 1, {.waiting = policy});
        const agent me(endpoints[0]);
        rusage before{}, after{};
        weft::event never;
        weft::request pending = never.next();
        pending.wait_for(10ms);
        ::getrusage(RUSAGE_THREAD, &before);
        pending.wait_for(200ms);
        ::getrusage(RUSAGE_THREAD, &after);
        return after.ru_nvcsw - before.ru_nvcsw;
    };
    CHECK(sleeps(weft::wait_policy::spin) == 0);
    CHECK(sleeps(weft::wait_policy::sleep) > 0);
}

TEST_SUITE_END();

TEST_CASE("an unlimited stack is a large one in run()" * doctest::test_suite("faults")) {
    forked_job job(1, [](const weft::bootstrap& alone) {
        const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
        if (::setrlimit(RLIMIT_STACK, &unlimited) != 0) throw std::runtime_error("the hard limit is lower");
        endpoint_set endpoints(alone, 2);
        if (endpoints[0].core().owner.settings.stack_bytes != 256 << 20) std::abort();
        endpoints.run(fill_frame_of_4_mb);
    });
    CHECK(job.finish()[0].status == 0);
}

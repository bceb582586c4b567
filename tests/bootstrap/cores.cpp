#include "support/harness.hpp"

#include <weft/detail/runtime/handshake.hpp>

#include <filesystem>

namespace test {
TEST_SUITE_BEGIN("alone");

namespace {

using weft::detail::cpu_quota;
using weft::detail::process_info;

process_info process_on(const char* kernel, int first_cpu, int cpus, std::vector<cpu_quota> quotas = {}) {
    process_info made{.count = 1,
                      .host = {.name = "localhost", .kernel = kernel, .quotas = std::move(quotas)}};
    for (int cpu = first_cpu; cpu < first_cpu + cpus; ++cpu) made.host.allowed.cpus.push_back(cpu);
    return process_info::decode(made.encode(), 0);
}

// The quotas of a process that has these files, in which @ stands for their own directory.
std::vector<std::uint64_t> millicores_given(const std::map<std::string, std::string>& files) {
    const auto root = std::filesystem::temp_directory_path() / ("weft-cgroup-" + std::to_string(::getpid()));
    for (auto [name, content] : files) {
        for (std::size_t at = 0; (at = content.find('@', at)) != std::string::npos;
             at += root.native().size())
            content.replace(at, 1, root.native());
        std::filesystem::create_directories((root / name).parent_path());
        std::ofstream(root / name) << content << '\n';
    }
    std::vector<std::uint64_t> found;
    for (const cpu_quota& each : weft::detail::cpu_quotas(root)) found.push_back(each.millicores);
    std::filesystem::remove_all(root);
    return found;
}

}  // namespace

TEST_CASE("quotas are read from either version of cgroups, and from the groups above") {
    using millicores = std::vector<std::uint64_t>;
    CHECK((millicores_given({{"mountinfo", "30 1 0:26 / @/v2 rw shared:4 - cgroup2 cgroup2 rw"},
                             {"cgroup", "0::/job/step/task"},
                             {"v2/job/cpu.max", "400000 100000"},
                             {"v2/job/step/cpu.max", "max 100000"},
                             {"v2/job/step/task/cpu.max", "75000 50000"}}) == millicores{1500, 4000}));
    CHECK((millicores_given({{"mountinfo",
                              "31 1 0:27 /docker/a @/set rw - cgroup cgroup rw,cpuset\n"
                              "32 1 0:28 /docker/a @/v1 rw - cgroup cgroup rw,cpu,cpuacct\n"
                              "33 1 0:28 /docker/b @/v1 rw - cgroup cgroup rw,cpu,cpuacct"},
                             {"cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/a/inner"},
                             {"v1/cpu.cfs_quota_us", "200000"},
                             {"v1/cpu.cfs_period_us", "100000"},
                             {"v1/inner/cpu.cfs_quota_us", "-1"},
                             {"v1/inner/cpu.cfs_period_us", "100000"}}) == millicores{2000}));
    CHECK(millicores_given({}).empty());
}

TEST_CASE("processes divide the CPUs and quotas that they have in common") {
    const auto first_gets = [](const std::vector<process_info>& all) {
        return std::pair(share_of_cores(all, all.front().host), cores_left(all, all.front()));
    };
    const process_info whole = process_on("a", 0, 2048);
    CHECK((first_gets({whole, process_on("b", 0, 2048)}) == std::pair(2048, 2048)));
    CHECK((first_gets({whole, whole, whole, whole}) == std::pair(512, 2045)));
    CHECK((first_gets({process_on("a", 1024, 8), process_on("a", 0, 8)}) == std::pair(8, 8)));
    CHECK((first_gets({process_on("a", 0, 8), process_on("a", 4, 8)}) == std::pair(6, 7)));
    CHECK((first_gets(std::vector(3, process_on("a", 0, 6))) == std::pair(2, 4)));
    CHECK((first_gets(std::vector(3, process_on("a", 0, 2))) == std::pair(1, 0)));

    const process_info limited = process_on("a", 0, 64, {{1, 4500}, {9, 6000}});
    CHECK((first_gets({limited, process_on("b", 0, 64, {{1, 4500}})}) == std::pair(4, 4)));
    CHECK((first_gets({limited, limited}) == std::pair(2, 3)));
    CHECK((first_gets({limited, process_on("a", 0, 64, {{2, 4500}, {9, 6000}})}) == std::pair(3, 4)));
    CHECK((first_gets({process_on("a", 0, 64, {{1, 200}})}) == std::pair(1, 1)));
}

TEST_SUITE_END();

TEST_CASE("processes meet whether all, some or none of them give a count" * doctest::test_suite("ranks")) {
    const weft::bootstrap job = weft::bootstrap::detect();
    for (const int with_count : {0, 1, job.size}) {
        int chosen = 0;
        const auto addresses = [&](int count) {
            return std::vector<weft::detail::byte_vector>((chosen = count) + 1);
        };
        const auto met = weft::detail::meet_processes(
            job, {}, job.rank < with_count ? std::optional(100) : std::nullopt, addresses);
        REQUIRE(met.map.processes() == job.size);
        const auto all = weft::detail::exchange_info(
            job, {.count = chosen, .host = weft::detail::host_info::of_this_process()});
        for (int rank = 0; rank < job.size; ++rank) {
            CHECK(met.map.count(rank) == all[rank].count);
            CHECK(all[rank].count == (rank < with_count ? 100 : share_of_cores(all, all[rank].host)));
        }
    }
}

}  // namespace test

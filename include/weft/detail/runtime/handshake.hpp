// What the processes of a job tell each other at the start, and what they must agree on.
#pragma once

#include <weft/bootstrap/bootstrap.hpp>
#include <weft/detail/api/function_ref.hpp>
#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/bootstrap/environment.hpp>
#include <weft/detail/bootstrap/host.hpp>
#include <weft/detail/bootstrap/launched_job.hpp>
#include <weft/detail/collectives/rank_map.hpp>

namespace weft::detail {

inline constexpr int max_endpoints = 1 << 14;  // in one set
inline constexpr int max_world_size = 1 << world_rank_bits;

inline constexpr std::array switch_names{"network",          "wildcards", "tags",
                                         "shared_endpoints", "one_sided", "tuned_collectives"};
using switch_values = std::array<bool, switch_names.size()>;

struct process_info {
    static constexpr int undecided = -1;

    switch_values switches{};
    std::optional<cause> failure{};  // a process that could not start says why, so that all fail together
    int count = undecided;
    host_info host{};
    bool publishes = false;                // its addresses, which are then left out here
    std::vector<byte_vector> addresses{};  // the overlay's, then each endpoint's

    // Its first word is a byte-order mark too.
    [[gnu::cold]] byte_vector encode() const {
        wire_writer out;
        out.value(magic).value(wire_version);
        for (const bool each : switches) out.value(static_cast<std::uint8_t>(each));
        out.value(failure ? static_cast<int>(failure->code) : 0)
            .sized(as_bytes(failure ? failure->text : ""));
        host.write(out.value(count).value(static_cast<std::uint8_t>(publishes)));
        for (const byte_vector& address : addresses) out.sized(address);
        return {out.view().begin(), out.view().end()};
    }

    [[gnu::cold]] static process_info decode(byte_view bytes, int process) {
        wire_reader in(bytes);
        if (bytes.size() < 8 || in.value<std::uint32_t>() != magic) {
            raise(errc::bootstrap_failed, "process ", process,
                  " does not run weft, or has another byte order");
        }
        if (const auto version = in.value<std::uint32_t>(); version != wire_version) {
            raise(errc::bootstrap_failed, "process ", process, " has wire version ", version,
                  " and this one ", wire_version);
        }
        process_info read;
        for (bool& each : read.switches) each = in.value<std::uint8_t>() != 0;
        const int code = in.value<int>();
        if (const std::string_view why = as_text(in.sized()); code != 0)
            read.failure = {static_cast<errc>(code), std::string(why)};
        read.count = in.value<int>();
        read.publishes = in.value<std::uint8_t>() != 0;
        read.host = host_info::read(in);
        while (!in.empty()) {
            const byte_view address = in.sized();
            read.addresses.emplace_back(address.begin(), address.end());
        }
        return read;
    }

private:
    static constexpr std::uint32_t magic = 0x7466'6577;
};

inline void check_bootstrap(const bootstrap& job) {
    if (job.size < 1 || job.rank < 0 || job.rank >= job.size) {
        raise(errc::invalid_argument, "bootstrap: rank ", job.rank, " is not among its ", job.size,
              " processes");
    }
    if (job.size > 1 && !job.allgather)
        raise(errc::invalid_argument, "bootstrap: several processes need an allgather");
    if (job.verify) job.verify();
}

template <class Call>
std::invoke_result_t<Call> ask_bootstrap(const char* name, Call call) {
    try {
        return call();
    } catch (...) {
        raise(errc::bootstrap_failed, "the bootstrap's ", name,
              " failed: ", cause_of(std::current_exception()).text);
    }
}

[[gnu::cold]] inline std::vector<byte_vector> gather_all(const bootstrap& job, const byte_vector& own) {
    std::vector<byte_vector> all = ask_bootstrap("allgather", [&] { return job.allgather(own); });
    if (std::ssize(all) != job.size || all[static_cast<std::size_t>(job.rank)] != own) {
        raise(errc::bootstrap_failed,
              "the bootstrap's allgather did not return each process's bytes in rank order");
    }
    return all;
}

inline void check_agreement(const process_info& own, const process_info& other, int process) {
    for (std::size_t i = 0; i < own.switches.size(); ++i) {
        if (own.switches[i] == other.switches[i]) continue;
        raise(errc::mismatch, "the profiles differ: `", switch_names[i], "` is ",
              own.switches[i] ? "true" : "false", " in this process and not in process ", process);
    }
}

// Every process's process_info. Throws, in all of them alike, unless all have started and agree.
[[gnu::cold]] inline std::vector<process_info> exchange_info(const bootstrap& job, const process_info& own) {
    std::vector<process_info> all(static_cast<std::size_t>(job.size));
    if (job.size == 1) {
        all[0] = own;
    } else {
        for (int process = 0; const byte_vector& encoded : gather_all(job, own.encode())) {
            check_agreement(own,
                            all[static_cast<std::size_t>(process)] = process_info::decode(encoded, process),
                            process);
            ++process;
        }
    }
    if (own.failure) throw error(own.failure->code, own.failure->text);
    for (int process = 0; const process_info& each : all) {
        if (each.failure)
            raise(each.failure->code, "process ", process, " could not start: ", each.failure->text);
        ++process;
    }
    return all;
}

// Each CPU, and each quota, is divided evenly among the processes that may use it. At least 1.
[[gnu::cold]] inline int share_of_cores(const std::vector<process_info>& all, const host_info& own) {
    hash_map<int, int> users;
    for (const process_info& each : all) {
        if (each.host.kernel != own.kernel) continue;
        for (const int cpu : each.host.allowed.cpus) ++users[cpu];
    }
    double cores = 1e-6;  // three thirds must not round down
    for (const int cpu : own.allowed.cpus) cores += 1.0 / users[cpu];
    for (const cpu_quota& quota : own.quotas) {
        const auto under =
            count_of(all, [&](const process_info& each) { return each.host.is_under(quota, own); });
        cores = std::min(cores, static_cast<double>(quota.millicores) / 1000 / static_cast<double>(under));
    }
    return std::max(1, static_cast<int>(cores));
}

[[gnu::cold]] inline job_map map_job(const std::vector<process_info>& all, int own) {
    job_map job{own, {0}, {}};
    hash_map<std::string_view, int> first_on;
    for (const process_info& each : all) {
        expect(each.count >= 0, "a process has no count");
        if (each.count > max_world_size - job.starts.back())
            raise(errc::limit_exceeded, "a job can have ", max_world_size, " endpoints at most");
        if (first_on.find(each.host.kernel) == nullptr) first_on[each.host.kernel] = job.processes();
        job.hosts.push_back(first_on[each.host.kernel]);
        job.starts.push_back(job.starts.back() + each.count);
    }
    return job;
}

// The cores that are left to a process by the endpoints of the others that may run on them.
[[gnu::cold]] inline int cores_left(const std::vector<process_info>& all, const process_info& own) noexcept {
    const auto taken = [&](auto competes) {
        int endpoints = 0;
        for (const process_info& other : all)
            endpoints += &other != &own && competes(other.host) ? other.count : 0;
        return endpoints;
    };
    const auto cpus = std::ssize(own.host.allowed.cpus);
    auto cores = cpus - taken([&](const host_info& other) { return other.shares_cpus_with(own.host); });
    for (const cpu_quota& quota : own.host.quotas) {
        const auto whole = std::max<std::ptrdiff_t>(1, static_cast<std::ptrdiff_t>(quota.millicores / 1000));
        cores = std::min(
            cores, whole - taken([&](const host_info& other) { return other.is_under(quota, own.host); }));
    }
    return static_cast<int>(cores);
}

// What a process keeps of the others: 13 bytes for each, and each host's name once.
struct roster {
    [[gnu::cold]] roster(std::vector<process_info> all, int own) : map(map_job(all, own)) {
        const process_info& self = all[static_cast<std::size_t>(own)];
        cores = cores_left(all, self);
        hash_map<std::string_view, int> numbers;
        for (const process_info& each : all) {
            near_.push_back(std::byte{each.host.shares_memory_with(self.host)});
            if (numbers.find(each.host.name) == nullptr) {
                numbers[each.host.name] = static_cast<int>(names_.size());
                names_.push_back(each.host.name);
            }
            name_numbers_.push_back(numbers[each.host.name]);
        }
        if (self.addresses.empty()) return;
        const auto table = make_counted<hash_map<int, std::vector<byte_vector>>>();
        for (int process = 0; process_info & each : all) {
            expect(std::ssize(each.addresses) == each.count + 1L, "an address is missing");
            (*table)[process++] = std::move(each.addresses);
        }
        lookup = [table](int process, int index) {
            return (*table->find(process))[static_cast<std::size_t>(index)];
        };
    }

    const std::string& host_name(int process) const noexcept {
        return names_[static_cast<std::size_t>(name_numbers_[static_cast<std::size_t>(process)])];
    }

    bool shares_memory(int process) const noexcept {
        return near_[static_cast<std::size_t>(process)] != std::byte{};
    }

    // Index 0 is the overlay's, and the endpoints' follow.
    [[gnu::cold]] byte_vector address(int process, int index) const {
        byte_vector found = ask_bootstrap("lookup", [&] { return lookup(process, index); });
        if (found.empty()) raise(errc::bootstrap_failed, "the bootstrap has no address of process ", process);
        return found;
    }

    job_map map;
    int cores = 0;  // see cores_left()
    bootstrap::lookup lookup;

private:
    std::vector<std::string> names_;
    std::vector<int> name_numbers_;
    byte_vector near_;  // a flag for each process
};

// Collective. `prepare(count)` returns this process's addresses; what it throws fails every process. Without
// a count the process takes its share of the cores, which it knows only once it has heard from the others. So
// all exchange a second time if any of them had no count, or if only some of them can publish.
[[gnu::cold]] inline roster meet_processes(const bootstrap& job, const switch_values& switches,
                                           std::optional<int> count,
                                           function_ref<std::vector<byte_vector>(int)> prepare) {
    process_info own{.switches = switches};
    const auto attempt = [&](auto step) {
        try {
            step();
        } catch (...) {
            own.failure = cause_of(std::current_exception());
        }
    };
    std::vector<byte_vector> addresses;
    const auto decide = [&](int chosen) { own.count = chosen, addresses = prepare(chosen); };
    const auto exchange = [&](bool publishes) {
        own.publishes = publishes;
        if (!publishes) own.addresses = addresses;
        return exchange_info(job, own);
    };
    attempt([&] { launcher_claim::make(), own.host = host_info::of_this_process(); });
    if (count) attempt([&] { decide(*count); });
    std::vector<process_info> all = exchange(job.publish && !launched_job::has_stale_publish(job));
    const auto publishers = count_of(all, [](const process_info& each) { return each.publishes; });
    if (any_of(all, [](const process_info& each) { return each.count == process_info::undecided; }) ||
        (publishers > 0 && publishers < job.size)) {
        if (!count) attempt([&] { decide(share_of_cores(all, own.host)); });
        all = exchange(publishers == job.size);
    }
    roster met(std::move(all), job.rank);
    if (own.publishes && job.size > 1)
        met.lookup = ask_bootstrap("publish", [&] { return job.publish(addresses); });
    return met;
}

}  // namespace weft::detail

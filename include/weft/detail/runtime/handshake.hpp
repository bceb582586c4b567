// What the processes of a job tell each other at the start, and what they must agree on.
#pragma once

#include <weft/bootstrap/bootstrap.hpp>
#include <weft/detail/base/affinity.hpp>
#include <weft/detail/collectives/rank_map.hpp>

#include <sched.h>
#include <unistd.h>

namespace weft::detail {

inline constexpr int max_endpoints = 1 << 14;  // in one set
inline constexpr int max_world_size = 1 << world_rank_bits;

inline constexpr std::array switch_names{"network",          "wildcards", "tags",
                                         "shared_endpoints", "one_sided", "tuned_collectives"};
using switch_values = std::array<bool, switch_names.size()>;

struct process_info {
    switch_values switches{};
    std::optional<cause> failure{};  // a process that could not start says why, so that all fail together
    int count = 0;
    std::string host{};
    cpu_set_t cpus{};
    std::vector<byte_vector> addresses{};  // the overlay's, then each endpoint's

    // Its first word is a byte-order mark too.
    [[gnu::cold]] byte_vector encode() const {
        wire_writer out;
        out.value(magic).value(wire_version);
        for (const bool each : switches) out.value(static_cast<std::uint8_t>(each));
        out.value(failure ? static_cast<int>(failure->code) : 0)
            .sized(as_bytes(failure ? failure->text : ""));
        out.value(count).sized(as_bytes(host)).value(cpus);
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
        read.host = as_text(in.sized());
        read.cpus = in.value<cpu_set_t>();
        while (!in.empty()) {
            const byte_view address = in.sized();
            read.addresses.emplace_back(address.begin(), address.end());
        }
        return read;
    }

private:
    static constexpr std::uint32_t magic = 0x7466'6577;
};

inline std::string host_name() {
    std::array<char, HOST_NAME_MAX + 1> name{};
    ::gethostname(name.data(), name.size() - 1);
    return name.data();
}

inline void check_bootstrap(const bootstrap& job) {
    if (job.size < 1 || job.rank < 0 || job.rank >= job.size) {
        raise(errc::invalid_argument, "bootstrap: rank ", job.rank, " is not among its ", job.size,
              " processes");
    }
    if (job.size > 1 && !job.allgather)
        raise(errc::invalid_argument, "bootstrap: several processes need an allgather");
}

[[gnu::cold]] inline std::vector<byte_vector> gather_all(const bootstrap& job, const byte_vector& own) {
    std::vector<byte_vector> all;
    try {
        all = job.allgather(own);
    } catch (...) {
        raise(errc::bootstrap_failed,
              "the bootstrap's allgather failed: ", cause_of(std::current_exception()).text);
    }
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
[[gnu::cold]] inline std::vector<process_info> meet_processes(const bootstrap& job, const process_info& own) {
    std::vector<process_info> all(static_cast<std::size_t>(job.size), job.size == 1 ? own : process_info{});
    const std::vector<byte_vector> encoded =
        job.size > 1 ? gather_all(job, own.encode()) : std::vector<byte_vector>{};
    for (std::size_t i = 0; i < encoded.size(); ++i) {
        all[i] = process_info::decode(encoded[i], static_cast<int>(i));
        check_agreement(own, all[i], static_cast<int>(i));
    }
    if (own.failure) throw error(own.failure->code, own.failure->text);
    for (int process = 0; const process_info& each : all) {
        if (each.failure)
            raise(each.failure->code, "process ", process, " could not start: ", each.failure->text);
        expect(job.size == 1 || (each.count >= 0 && std::ssize(each.addresses) == each.count + 1L),
               "an address is missing");
        ++process;
    }
    return all;
}

[[gnu::cold]] inline job_map map_job(const std::vector<process_info>& all, int own) {
    job_map job{own, {0}, {}};
    std::map<std::string, int> first_on;
    for (const process_info& each : all) {
        if (each.count > max_world_size - job.starts.back())
            raise(errc::limit_exceeded, "a job can have ", max_world_size, " endpoints at most");
        job.hosts.push_back(first_on.try_emplace(each.host, job.processes()).first->second);
        job.starts.push_back(job.starts.back() + each.count);
    }
    return job;
}

// The cores that are left to a process by the endpoints of the others that may run on them.
inline int cores_left(const std::vector<process_info>& all, const process_info& own) noexcept {
    int cores = CPU_COUNT(&own.cpus);
    for (const process_info& other : all) {
        cpu_set_t both{};
        CPU_AND(&both, &own.cpus, &other.cpus);
        if (&other != &own && other.host == own.host && CPU_COUNT(&both) > 0) cores -= other.count;
    }
    return cores;
}

}  // namespace weft::detail

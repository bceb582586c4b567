// The machine that a process runs on, and the part of it that the process may use.
#pragma once

#include <weft/detail/base/affinity.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/base/wire.hpp>
#include <weft/detail/bootstrap/cgroup.hpp>

namespace weft::detail {

struct host_info {
    std::string name{};  // for people only: machines may share one, and each container has its own
    std::string kernel{};
    std::uint64_t ipc_namespace = 0;
    binding allowed{};
    std::vector<cpu_quota> quotas{};

    [[gnu::cold]] static host_info of_this_process() {
        std::array<char, HOST_NAME_MAX + 1> name{};
        ::gethostname(name.data(), name.size() - 1);
        std::string kernel = name.data();  // all there is to go by without /proc
        std::ifstream("/proc/sys/kernel/random/boot_id") >> kernel;
        struct stat ipc {};
        ::stat("/proc/self/ns/ipc", &ipc);
        return {name.data(), kernel, ipc.st_ino, allowed_cpus(), cpu_quotas()};
    }

    bool shares_memory_with(const host_info& other) const noexcept {
        return kernel == other.kernel && ipc_namespace == other.ipc_namespace;
    }

    bool shares_cpus_with(const host_info& other) const noexcept {
        return kernel == other.kernel &&
               any_of(allowed.cpus, [&](int cpu) { return contains(other.allowed, cpu); });
    }

    bool is_under(const cpu_quota& quota, const host_info& of) const noexcept {
        return kernel == of.kernel &&
               any_of(quotas, [&](const cpu_quota& each) { return each.group == quota.group; });
    }

    [[gnu::cold]] void write(wire_writer& out) const {
        byte_vector bits(allowed.cpus.empty() ? 0 : static_cast<std::size_t>(allowed.cpus.back()) / 8 + 1);
        for (const int cpu : allowed.cpus) bits[static_cast<std::size_t>(cpu) / 8] |= std::byte{1} << cpu % 8;
        out.sized(as_bytes(name)).sized(as_bytes(kernel)).value(ipc_namespace).sized(bits);
        out.sized(std::as_bytes(std::span(quotas)));
    }

    [[gnu::cold]] static host_info read(wire_reader& in) {
        host_info host{std::string(as_text(in.sized())), std::string(as_text(in.sized())),
                       in.value<std::uint64_t>()};
        const byte_view bits = in.sized();
        for (std::size_t cpu = 0; cpu < 8 * bits.size(); ++cpu) {
            if ((bits[cpu / 8] >> cpu % 8 & std::byte{1}) != std::byte{})
                host.allowed.cpus.push_back(static_cast<int>(cpu));
        }
        for (wire_reader listed(in.sized()); !listed.empty();)
            host.quotas.push_back(listed.value<cpu_quota>());
        return host;
    }
};

}  // namespace weft::detail

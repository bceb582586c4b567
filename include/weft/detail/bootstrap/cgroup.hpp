// The limits that control groups, of either version, put on this process's processor time.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace weft::detail {

struct cpu_quota {
    std::uint64_t group;       // the inode of its directory, which is the same in every container
    std::uint64_t millicores;  // for all the processes in the group together
};

inline bool lists_cpu(const std::string& names) { return (',' + names + ',').find(",cpu,") != names.npos; }

// A group without a limit has "max" in version 2, and -1 in version 1.
[[gnu::cold]] inline void add_quota(const std::string& directory, std::vector<cpu_quota>& quotas) {
    long long time = 0;
    long long period = 0;
    std::ifstream(directory + "/cpu.max") >> time >> period;
    std::ifstream(directory + "/cpu.cfs_quota_us") >> time;
    std::ifstream(directory + "/cpu.cfs_period_us") >> period;
    if (struct stat about{}; time > 0 && period > 0 && ::stat(directory.c_str(), &about) == 0)
        quotas.push_back({about.st_ino, static_cast<std::uint64_t>(time * 1000 / period)});
}

// The path of the process's group, within the hierarchy of that version.
[[gnu::cold]] inline std::string own_cgroup(const std::string& process, bool version_2) {
    std::ifstream groups(process + "/cgroup");
    for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                                std::getline(groups, controllers, ':') &&
                                                std::getline(groups, path);) {
        if (version_2 ? controllers.empty() : lists_cpu(controllers)) return path;
    }
    return {};
}

// The quotas of the process's own group, and of those above it as far as they are mounted. See proc(5).
[[gnu::cold]] inline std::vector<cpu_quota> cpu_quotas(const std::string& process = "/proc/self") {
    std::vector<cpu_quota> quotas;
    std::ifstream mounts(process + "/mountinfo");
    for (std::string line; std::getline(mounts, line);) {
        const std::size_t filesystem = line.find(" - cgroup");
        if (filesystem == line.npos) continue;
        std::string unused, root, mount_point, type, options;
        std::istringstream(line) >> unused >> unused >> unused >> root >> mount_point;
        std::istringstream(line.substr(filesystem)) >> unused >> type >> unused >> options;
        if (type != "cgroup2" && !lists_cpu(options)) continue;

        std::string path = own_cgroup(process, type == "cgroup2");
        if (root == "/") root.clear();
        if (path == "/") path.clear();
        if (!(path + '/').starts_with(root + '/')) continue;
        for (path.erase(0, root.size());; path.erase(path.rfind('/'))) {
            add_quota(mount_point + path, quotas);
            if (path.empty()) break;
        }
    }
    return quotas;
}

}  // namespace weft::detail

// Turns a wish about where a thread should run into a binding, with hwloc.
#pragma once

#include <weft/binding.hpp>
#include <weft/detail/api/owned.hpp>
#include <weft/error.hpp>

#ifndef WEFT_SEPARATE_COMPILATION
#include <weft/detail/base/affinity.hpp>
#endif

#include <hwloc.h>
#include <strings.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

// A machine, cut down to the CPUs that may be used. A wish that cannot be met there gives an empty binding,
// which leaves a thread where it is.
class topology {
public:
    // This machine, within the CPUs that the launcher allowed.
    topology() : topology([](hwloc_topology_t /*machine*/) { return 0; }, detail::allowed_binding()) {}

    // Another machine, for trying a placement out: from hwloc's synthetic notation, as in "pack:2 core:4
    // pu:2", or from what `lstopo --of xml` prints. `allowed` defaults to all its CPUs.
    static topology synthetic(const std::string& description, const binding& allowed = {}) {
        return {[&](hwloc_topology_t machine) {
                    return hwloc_topology_set_synthetic(machine, description.c_str());
                },
                allowed};
    }

    static topology from_xml(const std::string& xml, const binding& allowed = {}) {
        const int size = static_cast<int>(xml.size()) + 1;
        return {[&](hwloc_topology_t machine) {
                    return hwloc_topology_set_xmlbuffer(machine, xml.c_str(), size);
                },
                allowed};
    }

    // A core for thread `index` of `count`, with the threads as far apart as can be.
    binding spread(int index, int count) const {
        if (index < 0 || index >= count)
            detail::raise(errc::invalid_argument, "spread: index ", index, " is not among ", count,
                          " threads");
        return core(static_cast<int>(count <= cores() ? long{index} * cores() / count : index));
    }

    // A core for thread `index`, next to that of the thread before.
    binding close(int index) const {
        if (index < 0) detail::raise(errc::invalid_argument, "close: index ", index, " is negative");
        return core(index);
    }

    // The CPUs of a NUMA node, by the number that the system gives it.
    binding numa_node(int node) const {
        return cpus_of(hwloc_get_numanode_obj_by_os_index(machine_.get(), static_cast<unsigned>(node)));
    }

    // The CPUs nearest to a network device such as "eth0" or "mlx5_0". UCX's "mlx5_0:1" does too.
    binding near_device(std::string_view name) const {
        name.remove_prefix(std::min(name.size(), name.find_first_not_of(" \t")));
        const std::string wanted(name.substr(0, name.find_first_of(": \t")));
        for (hwloc_obj_t device = nullptr;
             (device = hwloc_get_next_osdev(machine_.get(), device)) != nullptr;)
            if (device->name != nullptr && ::strcasecmp(device->name, wanted.c_str()) == 0)
                return cpus_of(hwloc_get_non_io_ancestor_obj(machine_.get(), device));
        return {};
    }

private:
    topology(auto describe, const binding& allowed) {
        hwloc_topology_t made = nullptr;
        if (hwloc_topology_init(&made) != 0) throw std::bad_alloc();
        machine_.reset(made);
        hwloc_topology_set_io_types_filter(made, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
        if (describe(made) != 0 || hwloc_topology_load(made) != 0)
            detail::raise(errc::invalid_argument, "topology: hwloc cannot load this machine");
        if (allowed.cpus.empty()) return;
        const detail::owned<hwloc_bitmap_t, hwloc_bitmap_free> set(hwloc_bitmap_alloc());
        const int last = hwloc_bitmap_last(hwloc_topology_get_complete_cpuset(made));
        for (const int cpu : allowed.cpus)
            if (cpu >= 0 && cpu <= last) hwloc_bitmap_set(set.get(), static_cast<unsigned>(cpu));
        if (hwloc_topology_restrict(made, set.get(), 0) != 0)
            detail::raise(errc::invalid_argument, "topology: none of the allowed CPUs is on this machine");
    }

    static binding cpus_of(const hwloc_obj* object) {
        binding found;
        for (int cpu = -1; object != nullptr && (cpu = hwloc_bitmap_next(object->cpuset, cpu)) >= 0;)
            found.cpus.push_back(cpu);
        return found;
    }

    int core_depth() const { return hwloc_get_type_or_below_depth(machine_.get(), HWLOC_OBJ_CORE); }
    int cores() const { return static_cast<int>(hwloc_get_nbobjs_by_depth(machine_.get(), core_depth())); }

    binding core(int index) const {
        return cpus_of(
            hwloc_get_obj_by_depth(machine_.get(), core_depth(), static_cast<unsigned>(index % cores())));
    }

    detail::owned<hwloc_topology_t, hwloc_topology_destroy> machine_;
};

}  // namespace weft

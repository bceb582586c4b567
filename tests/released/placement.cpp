// weft::placement, with no other header of weft's core.
#include <weft/placement.hpp>

#include "expect.hpp"

int main() {
    const auto machine = weft::topology::synthetic("numa:2 core:2 pu:2");
    expect(machine.spread(1, 2).cpus == ints{4, 5} && machine.close(1).cpus == ints{2, 3});
    expect(machine.numa_node(1).cpus == ints{4, 5, 6, 7} && machine.near_device("mlx5_0").cpus.empty());
    expect(weft::topology::synthetic("core:4 pu:1", {{2, 3}}).close(0).cpus == ints{2});
    expect(!weft::topology().close(0).cpus.empty());
    expect(throws(weft::errc::invalid_argument, [] { weft::topology::from_xml("no machine"); }));
}

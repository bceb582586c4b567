#include "support/harness.hpp"

#include <weft/placement.hpp>

namespace test {
TEST_SUITE_BEGIN("alone");

TEST_CASE("wishes become bindings on two sockets, within the CPUs that are allowed") {
    using cpus = std::vector<int>;
    const auto whole = weft::topology::synthetic("pack:2 numa:1 core:4 pu:2");
    CHECK((whole.spread(0, 2).cpus == cpus{0, 1} && whole.spread(1, 2).cpus == cpus{8, 9}));
    CHECK((whole.spread(3, 4).cpus == cpus{12, 13} && whole.spread(9, 10).cpus == cpus{2, 3}));
    CHECK((whole.close(1).cpus == cpus{2, 3} && whole.close(8).cpus == cpus{0, 1}));
    CHECK((whole.numa_node(1).cpus == cpus{8, 9, 10, 11, 12, 13, 14, 15} && whole.numa_node(2).cpus.empty()));

    const auto part = weft::topology::synthetic("pack:2 numa:1 core:4 pu:2", {{6, 10, 11, 12}});
    CHECK((part.close(0).cpus == cpus{6} && part.spread(1, 2).cpus == cpus{10, 11} &&
           part.numa_node(1).cpus == cpus{10, 11, 12}));

    CHECK(failure_of([&] { whole.spread(2, 2); }) == weft::errc::invalid_argument);
    CHECK(failure_of([] { weft::topology::synthetic("two sockets"); }) == weft::errc::invalid_argument);
}

TEST_CASE("a network device is near the CPUs of its socket") {
    const auto object = [](const char* type, int index, const std::string& set) {
        const std::string sets =
            "cpuset=\"" + set + "\" complete_cpuset=\"" + set + "\" nodeset=\"0x1\" complete_nodeset=\"0x1\"";
        return "<object type=\"" + std::string(type) + "\" os_index=\"" + std::to_string(index) + "\" " +
               sets + ">\n";
    };
    const std::string end = "</object>\n";
    const auto machine = weft::topology::from_xml(
        "<topology version=\"2.0\">\n" + object("Machine", 0, "0x3") + object("NUMANode", 0, "0x3") + end +
        object("Package", 0, "0x1") + object("PU", 0, "0x1") + end + end + object("Package", 1, "0x2") +
        object("PU", 1, "0x2") + end + "<object type=\"OSDev\" name=\"mlx5_0\" osdev_type=\"3\"/>\n" + end +
        end + "</topology>\n");
    for (const char* name : {"mlx5_0", " MLX5_0 ", "mlx5_0:1"})
        CHECK((machine.near_device(name).cpus == std::vector{1}));
    CHECK(machine.near_device("eth9").cpus.empty());
}

TEST_CASE("an agent is granted a placement on this machine") {
    const weft::binding wish = weft::topology().spread(1, 2);
    weft::endpoint_set endpoints(weft::bootstrap{}, 1);
    CHECK((!wish.cpus.empty() && weft::agent(endpoints[0], wish).binding().cpus == wish.cpus));
}

TEST_SUITE_END();
}  // namespace test

// Each of these statements is a compile error that names its switch.
#include <weft/window.hpp>

struct lean : weft::default_profile {
    static constexpr bool network = false;
    static constexpr bool shared_endpoints = false;
    static constexpr bool one_sided = false;
};

void misuse(weft::basic_endpoint<lean>& endpoint) {
    endpoint.set_thread_level(weft::thread_level::multiple);
    endpoint.world().post(1, 0, 0);
    weft::window<int, lean> table(endpoint.world(), 1);
}

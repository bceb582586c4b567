// With sum.cpp, two translation units that must share one thread's state.
#include <weft/core.hpp>

int size_by_sum();

int main() {
    weft::endpoint_set endpoints(4);
    endpoints.run([](weft::agent& me) {
        if (size_by_sum() != me.world().size()) throw std::runtime_error("a wrong sum");
    });
}

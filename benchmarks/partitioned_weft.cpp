// Partitioned messages on weft, between two ranks in one process or two. Further arguments pick cases.
//   partitioned_weft bursts|stragglers
#include "cpus.hpp"
#include "partitioned.hpp"

#include <weft/core.hpp>
#include <weft/partitioned.hpp>

namespace {

class weft_message {
public:
    weft_message(weft::comm& world, std::vector<char>& data, std::size_t parts) : world_(world) {
        world.rank() == 0 ? void(send_.emplace(world, data, parts, 1))
                          : void(receive_.emplace(world, data, parts, 0));
    }

    void start() { round_ = send_ ? send_->start() : receive_->start(); }
    void ready(std::size_t part) { send_->ready(part); }
    void wait() { round_.wait(); }
    void acknowledge() {
        char token = 0;
        send_ ? void(world_.recv(token, 1)) : world_.send(token, 0);
    }

private:
    weft::comm& world_;
    std::optional<weft::partitioned_send> send_;
    std::optional<weft::partitioned_recv> receive_;
    weft::request round_;
};

}  // namespace

int main(int argc, char** argv) {
    if (argc < 2) return std::fputs("usage: partitioned_weft bursts|stragglers\n", stderr), 2;
    weft::endpoint_set(2 / weft::bootstrap::detect().size).run([&](weft::agent& me) {
        weft::comm& world = me.world();
        bench::bind_to(bench::nth_cpu(static_cast<std::size_t>(world.rank())));
        bench::stopwatch watch(world.rank(), {argv + 2, argv + argc},
                               [&](double value) { return world.broadcast(value, 0), value; });
        const auto make = [&](std::vector<char>& data, std::size_t parts) {
            return weft_message(world, data, parts);
        };
        std::string(argv[1]) == "bursts" ? bench::partitioned_bursts(world.rank(), watch, make)
                                         : bench::partitioned_stragglers(world.rank(), watch, make);
    });
}

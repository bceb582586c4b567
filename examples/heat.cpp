// Heat diffusing in a square plate with cold edges, on a grid of ranks whose halos travel while they compute.
//   heat [endpoints in this process] [cells along an edge] [steps]
#include <weft/cartesian.hpp>

#include <bit>
#include <cmath>
#include <cstdio>
#include <numbers>
#include <string>

namespace {

constexpr double alpha = 0.2;  // diffusivity * time step / spacing^2; stable up to 0.25

// One rank's part of one dimension. Cell 0 and cell `count + 1` are ghosts.
struct range {
    std::size_t first;
    std::size_t count;

    range(std::size_t cells, std::size_t parts, std::size_t part)
        : first(cells * part / parts), count(cells * (part + 1) / parts - first) {}
};

void simulate(weft::comm& world, std::size_t cells, int steps) {
    weft::cartesian grid(world, {0, 0});
    const range rows(cells, grid.dims()[0], grid.coordinates()[0]);
    const range columns(cells, grid.dims()[1], grid.coordinates()[1]);
    const std::size_t width = columns.count + 2;
    const auto for_each_cell = [&](auto visit) {
        for (std::size_t i = 1; i <= rows.count; ++i) {
            for (std::size_t j = 1; j <= columns.count; ++j)
                visit(i * width + j, rows.first + i, columns.first + j);
        }
    };

    // The plate starts in its lowest mode, which keeps its shape and decays as exp(-2 pi^2 t).
    const double angle = std::numbers::pi / double(cells + 1);
    const auto mode = [&](std::size_t y, std::size_t x) {
        return std::sin(angle * double(y)) * std::sin(angle * double(x));
    };
    std::vector<double> now((rows.count + 2) * width);
    std::vector<double> next(now.size());
    auto halo = grid.make_halo(now, {rows.count + 2, width});
    for_each_cell([&](std::size_t at, std::size_t y, std::size_t x) { now[at] = mode(y, x); });

    double residual = 0;
    for (int step = 0; step < steps; ++step) {
        double change = 0;
        const auto relax = [&](std::size_t i, std::size_t j) {
            const std::size_t at = i * width + j;
            next[at] = now[at] +
                       alpha * (now[at - 1] + now[at + 1] + now[at - width] + now[at + width] - 4 * now[at]);
            change = std::max(change, std::abs(next[at] - now[at]));
        };

        // The inner cells need no ghosts, so they come first, and the rim once the ghosts are here.
        weft::request ghosts = halo.start(now);
        for (std::size_t i = 2; i < rows.count; ++i)
            for (std::size_t j = 2; j < columns.count; ++j) relax(i, j);
        ghosts.wait();
        for (std::size_t j = 1; j <= columns.count; ++j) relax(1, j), relax(rows.count, j);
        for (std::size_t i = 2; i < rows.count; ++i) relax(i, 1), relax(i, columns.count);

        now.swap(next);
        residual = world.allreduce(change, weft::max);
    }

    const double decay = std::exp(-2 * angle * angle * alpha * steps);
    double error = 0;
    std::uint64_t checksum = 0;  // of every bit and its place, to compare fields between layouts
    for_each_cell([&](std::size_t at, std::size_t y, std::size_t x) {
        error = std::max(error, std::abs(now[at] - decay * mode(y, x)));
        checksum += std::bit_cast<std::uint64_t>(now[at]) * (2 * (y * cells + x) + 1);
    });
    error = world.allreduce(error, weft::max);
    checksum = world.allreduce(checksum, std::plus{});
    if (world.rank() == 0)
        std::printf("heat: residual %.3e, error %.3e, field %016lx\n", residual, error, checksum);
    if (!(error < angle * angle))
        throw std::runtime_error("the field is not the analytic one, to second order");
}

}  // namespace

int main(int argc, char** argv) {
    weft::endpoint_set endpoints(argc > 1 ? std::stoi(argv[1]) : 4);
    const std::size_t cells = argc > 2 ? std::stoul(argv[2]) : 201;
    const int steps = argc > 3 ? std::stoi(argv[3]) : 2000;
    endpoints.run([&](weft::agent& me) { simulate(me.world(), cells, steps); });
}

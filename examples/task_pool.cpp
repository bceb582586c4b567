// A pool of plain threads, which know nothing of weft's ranks, renders the rows of each rank's image. Each
// row leaves for the next rank as soon as it is done, and that rank's pool sums the bands as they arrive.
#include <weft/core.hpp>
#include <weft/partitioned.hpp>

#include <atomic>
#include <complex>
#include <cstdio>
#include <numeric>
#include <stdexcept>
#include <string>
#include <thread>

namespace {

constexpr std::size_t width = 128;
constexpr std::size_t rows = 96;
constexpr std::size_t bands = 4;  // the receiver cuts the image in its own way
constexpr std::size_t band_size = rows * width / bands;
constexpr int frames = 3;

// Rows differ a lot in cost, so they finish in no particular order.
int escape_time(std::size_t pixel, int frame) {
    const std::size_t row = pixel / width;
    const std::complex point(3.0 * double(pixel % width) / width - 2, 2.0 * double(row) / rows - 1);
    int steps = 0;
    for (std::complex<double> z; steps < 20 + 10 * frame && std::norm(z) < 4; z = z * z + point) ++steps;
    return steps;
}

// Runs task(0) to task(count - 1) on threads that are attached to no endpoint. Destroying it joins them.
class task_pool {
public:
    task_pool(std::size_t count, auto task) {
        for (std::jthread& each : threads_) {
            each = std::jthread([this, count, task] {
                for (std::size_t index = next_++; index < count; index = next_++) task(index);
            });
        }
    }

private:
    std::atomic<std::size_t> next_ = 0;
    std::array<std::jthread, 3> threads_;
};

void render(weft::comm& world) {
    const int next = (world.rank() + 1) % world.size();
    const int previous = (world.rank() + world.size() - 1) % world.size();
    std::vector<int> own(rows * width);
    std::vector<int> theirs(rows * width);
    weft::partitioned_send send(world, own, rows, next);
    weft::partitioned_recv receive(world, theirs, bands, previous);

    for (int frame = 0; frame < frames; ++frame) {
        std::array round{send.start(), receive.start()};
        std::atomic<long> sum = 0;
        {
            // The rows come first, so no task waits for a band while a row is left to take.
            const task_pool pool(rows + bands, [&](std::size_t task) {
                if (task < rows) {
                    for (std::size_t pixel = task * width; pixel < (task + 1) * width; ++pixel)
                        own[pixel] = escape_time(pixel, frame) + world.rank();
                    return send.ready(task);
                }
                while (!receive.arrived(task - rows)) {
                }
                const auto band = std::span(theirs).subspan((task - rows) * band_size, band_size);
                sum += std::accumulate(band.begin(), band.end(), 0L);
            });
            weft::wait_all(round);
        }

        const long plain = std::accumulate(own.begin(), own.end(), 0L) - long{rows * width} * world.rank();
        if (sum != plain + long{rows * width} * previous) throw std::runtime_error("a wrong image");
        if (world.rank() == 0) std::printf("task_pool: frame %d took %ld steps\n", frame, plain);
    }
}

}  // namespace

int main(int argc, char** argv) {
    weft::endpoint_set endpoints(argc > 1 ? std::stoi(argv[1]) : 4);
    endpoints.run([](weft::agent& me) { render(me.world()); });
}

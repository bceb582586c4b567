// Heat diffusion that outlives a process: it checkpoints, shrinks, reloads on fewer ranks, and grows again.
//   resilient_heat CHECKPOINT [step at which the last process kills itself]
// It starts from the checkpoint, if there is one, and ends with the same bits whatever happens.
// docs/membership.md has the flags that a launcher needs.
#include <weft/core.hpp>
#include <weft/file.hpp>
#include <weft/membership.hpp>

#include <bit>
#include <csignal>
#include <cstdio>

namespace {

using namespace std::chrono_literals;

constexpr std::size_t cells = 240;  // along an edge
constexpr int steps = 1000;
constexpr int steps_between_checkpoints = 200;
constexpr double alpha = 0.2;  // diffusivity * time step / spacing^2

// What a checkpoint holds before the cells.
struct header {
    int step = 0;
    int processes = 0;  // that the job started with
};

// One rank's rows, with a cold border. Those above and below are ghosts, where it has neighbours.
class plate {
public:
    explicit plate(weft::comm& world)
        : world_(world),
          first_(cells * world.rank() / world.size()),
          rows_(cells * (world.rank() + 1) / world.size() - first_) {}

    // A square in the middle starts hot.
    void heat() {
        const auto is_hot = [](std::size_t at) { return at > cells / 3 && at < 2 * cells / 3; };
        for_each_cell(
            [&](std::size_t at, std::size_t y, std::size_t x) { now_[at] = is_hot(y) && is_hot(x); });
    }

    void step() {
        const int above = world_.rank() > 0 ? world_.rank() - 1 : weft::no_rank;
        const int below = world_.rank() + 1 < world_.size() ? world_.rank() + 1 : weft::no_rank;
        const auto row = [&](std::size_t i) { return std::span(now_).subspan(i * width, width); };
        world_.sendrecv(row(1), above, row(rows_ + 1), below);
        world_.sendrecv(row(rows_), below, row(0), above);
        for_each_cell([&](std::size_t at, std::size_t /*y*/, std::size_t /*x*/) {
            next_[at] = now_[at] + alpha * (now_[at - 1] + now_[at + 1] + now_[at - width] +
                                            now_[at + width] - 4 * now_[at]);
        });
        now_.swap(next_);
    }

    // A death before commit() leaves the old checkpoint whole.
    void save(const char* path, const header& head) {
        weft::file checkpoint(world_, path, weft::file_mode::replace);
        if (world_.rank() == 0) checkpoint.write_at(0, head);
        checkpoint.write_all(in_memory(), in_file(), sizeof head);
        checkpoint.commit();
    }

    header load(const char* path) {
        weft::file checkpoint(world_, path, weft::file_mode::read);
        header head;
        checkpoint.read_at(0, head);
        checkpoint.read_all(in_memory(), in_file(), sizeof head);
        return head;
    }

    // Of every bit and its place.
    std::uint64_t checksum() {
        std::uint64_t sum = 0;
        for_each_cell([&](std::size_t at, std::size_t y, std::size_t x) {
            sum += std::bit_cast<std::uint64_t>(now_[at]) * (2 * (y * cells + x) + 1);
        });
        return world_.allreduce(sum, std::plus{});
    }

private:
    static constexpr std::size_t width = cells + 2;

    void for_each_cell(auto visit) {
        for (std::size_t i = 0; i < rows_; ++i)
            for (std::size_t x = 0; x < cells; ++x) visit((i + 1) * width + x + 1, first_ + i, x);
    }

    std::span<double> in_memory() { return std::span(now_).subspan(width, rows_ * width); }
    weft::shape in_file() const { return weft::shape::subarray({cells, width}, {first_, 0}, {rows_, width}); }

    weft::comm& world_;
    std::size_t first_;
    std::size_t rows_;
    std::vector<double> now_ = std::vector<double>((rows_ + 2) * width);
    std::vector<double> next_ = now_;
};

// Goes on from the checkpoint to the end; or to the next checkpoint, if the job is short of processes.
header simulate(const weft::bootstrap& processes, const char* path, int fatal_step) {
    header reached;
    weft::endpoint_set endpoints(processes, 2);
    endpoints.run([&](weft::agent& me) {
        weft::comm& world = me.world();
        plate own(world);
        if (!world.allreduce(int{std::filesystem::exists(path)}, weft::max))
            own.heat(), own.save(path, {0, processes.size});
        header head = own.load(path);
        if (world.rank() == 0) std::printf("from step %d on %d ranks\n", head.step, world.size());
        while (head.step < steps) {
            if (head.step == fatal_step && world.rank() == world.size() - 1) std::raise(SIGKILL);
            own.step();
            if (++head.step % steps_between_checkpoints != 0) continue;
            own.save(path, head);
            if (processes.size < head.processes) break;
        }
        const std::uint64_t checksum = own.checksum();
        if (world.rank() == 0 && head.step == steps) std::printf("field %016lx\n", checksum);
        if (world.rank() == endpoints.world_rank({processes.rank, 0})) reached = head;
    });
    endpoints.close();
    return reached;
}

}  // namespace

int main(int argc, char** argv) {
    if (argc < 2) return std::fputs("resilient_heat CHECKPOINT [FATAL_STEP]\n", stderr), 2;
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    weft::membership group;  // in a newcomer, this joins the job
    int fatal_step = argc > 2 ? std::stoi(argv[2]) : -1;
    for (;;) {
        try {
            const header reached = simulate(group.processes(), argv[1], std::exchange(fatal_step, -1));
            if (reached.step == steps) return 0;
            group.spawn({argv[0], argv[1]}, 30s);
            if (group.processes().rank == 0) std::puts("a newcomer has joined");
        } catch (const weft::error&) {
            const std::vector<int> left = group.shrink(30s);
            if (left.empty()) throw;  // it was no death
            if (group.processes().rank == 0) std::printf("process %d has died\n", left.front());
        }
    }
}

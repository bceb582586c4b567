// A pool of std::threads counts the ways to place eleven queens. An idle thread steals from any other, in
// whichever process.
//   work_stealing [threads in this process]
#include <weft/core.hpp>

#include <cstdio>
#include <deque>
#include <random>
#include <string>
#include <thread>

namespace {

constexpr unsigned queens = 11;
constexpr unsigned full_row = (1U << queens) - 1;

// A board with some rows filled. Its weight, its share of the whole search, is how the end is noticed.
struct task {
    unsigned columns = 0;
    unsigned left = 0;
    unsigned right = 0;
    std::uint64_t weight = std::uint64_t{1} << 62;

    void for_each_move(auto visit) const {
        for (unsigned open = full_row & ~(columns | left | right); open != 0; open &= open - 1) {
            const unsigned queen = open & (~open + 1);
            visit(task{columns | queen, (left | queen) << 1, (right | queen) >> 1, weight / 16});
        }
    }

    long solutions() const {
        long found = columns == full_row ? 1 : 0;
        for_each_move([&](const task& next) { found += next.solutions(); });
        return found;
    }
};

class worker {
public:
    explicit worker(weft::comm& world) : world_(world), random_(world.rank()) {
        if (world.rank() == 0) tasks_.emplace_back();
    }

    // Sums of the finished weight run in the background, until one shows that it is all.
    long run() {
        for (std::uint64_t finished = 0; finished != task().weight;) {
            finished = finished_;
            for (weft::request census = world_.iallreduce(finished, finished, std::plus{}); !census.test();)
                step();
        }
        world_.quiesce();
        return world_.allreduce(solutions_, std::plus{});
    }

private:
    enum id { theft, loot };

    void step() {
        if (tasks_.empty()) {
            if (!std::exchange(stealing_, true))
                world_.post(0, static_cast<int>(random_() % world_.size()), theft);
            return;
        }
        task next = tasks_.back();
        tasks_.pop_back();
        if (std::popcount(next.columns) < 3) {
            task(next).for_each_move(
                [&](const task& child) { tasks_.push_back(child), next.weight -= child.weight; });
        } else {
            solutions_ += next.solutions();
        }
        finished_ += next.weight;
    }

    weft::comm& world_;
    std::minstd_rand random_;
    std::deque<task> tasks_;
    bool stealing_ = false;
    std::uint64_t finished_ = 0;
    long solutions_ = 0;

    weft::subscription on_theft_ =
        world_.on_message(theft, [this](std::span<const std::byte> /*none*/, int thief) {
            const auto half = tasks_.begin() + std::ssize(tasks_) / 2;
            world_.post(std::vector(tasks_.begin(), half), thief, loot);
            tasks_.erase(tasks_.begin(), half);
        });
    weft::subscription on_loot_ =
        world_.on_message(loot, [this](std::span<const std::byte> bytes, int /*victim*/) {
            const auto* const stolen = reinterpret_cast<const task*>(bytes.data());
            tasks_.insert(tasks_.end(), stolen, stolen + bytes.size() / sizeof(task));
            stealing_ = false;
        });
};

}  // namespace

int main(int argc, char** argv) {
    weft::endpoint_set endpoints(argc > 1 ? std::stoi(argv[1]) : 4);
    std::atomic<long> found{0};
    std::vector<std::thread> pool;
    for (weft::endpoint& endpoint : endpoints) {
        pool.emplace_back([&] {
            const weft::agent me(endpoint);
            found = worker(me.world()).run();
        });
    }
    for (std::thread& each : pool) each.join();
    if (endpoints.process_rank() == 0) std::printf("work_stealing: %ld solutions\n", found.load());
    return found == 2680 ? 0 : 1;
}

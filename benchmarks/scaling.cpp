// How time and memory grow when there are ten times the endpoints, pending receives or unexpected messages.
#include "stopwatch.hpp"

#include <weft/core.hpp>

#include <malloc.h>
#include <sys/wait.h>

#include <vector>

namespace {

double heap_bytes() { return double(::mallinfo2().uordblks + ::mallinfo2().hblkhd); }

// Each of these returns the heap at its fullest.

double endpoints(int count) {
    double fullest = 0;
    weft::endpoint_set(weft::bootstrap{}, count).run([&](weft::agent& me) {
        weft::comm& world = me.world();
        const int left = (world.rank() + count - 1) % count;
        int got = -1;
        world.barrier();
        world.sendrecv(world.rank(), (world.rank() + 1) % count, got, left);
        bench::require(world.allreduce(int(got == left), std::plus{}) == count, "endpoints");
        if (world.rank() == 0) fullest = heap_bytes();
        world.barrier();
    });
    return fullest;
}

// Every message has its own tag, and the second side goes through them backwards.
double queued(int count, bool receives_first) {
    weft::endpoint_set pair(weft::bootstrap{}, 2);
    const weft::agent sender(pair[0]);
    const weft::agent receiver(pair[1]);
    const int sent = 7;
    std::vector<int> got(count);
    std::vector<weft::request> requests;
    requests.reserve(2 * got.size());
    const auto start = [&](bool receives, int tag) {
        requests.push_back(receives ? receiver.world().irecv(got[tag], 0, tag)
                                    : sender.world().isend(sent, 1, tag));
    };
    for (int tag = 0; tag < count; ++tag) start(receives_first, tag);
    if (!receives_first) receiver.world().probe(0, count - 1);
    const double fullest = heap_bytes();
    for (int tag = count - 1; tag >= 0; --tag) start(!receives_first, tag);
    weft::wait_all(requests);
    bench::require(std::ranges::count(got, sent) == count, "queued");
    return fullest;
}

// Each size runs in a new process, so that all pay alike for fresh memory.
void report(const char* name, int count, const std::function<double(int)>& job) {
    for (const int size : {count, 10 * count}) {
        if (::fork() == 0) {
            double bytes = -heap_bytes();
            const double seconds = bench::seconds_for([&] { bytes += job(size); });
            std::printf("%s_%d %.0f 0 0\n%s_%d_KiB %.0f 0 0\n", name, size, seconds * 1e6, name, size,
                        bytes / 1024);
            ::_exit(std::fflush(stdout));
        }
        int status = 0;
        bench::require(::wait(&status) > 0 && status == 0, name);
    }
}

}  // namespace

int main() {
    report("endpoints", 100, endpoints);
    report("receives", 10'000, [](int count) { return queued(count, true); });
    report("unexpected", 10'000, [](int count) { return queued(count, false); });
}

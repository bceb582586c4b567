// The file workloads on weft. Arguments: the ranks of each process, and a folder.
#include "file_workloads.hpp"

#include <weft/core.hpp>
#include <weft/file.hpp>

namespace {

struct shared_array {
    void write(const bench::words& from) { file.write_all(from, own); }
    void read(bench::words& into) { file.read_all(into, own); }
    void sync() { file.sync(); }

    weft::file file;
    weft::shape own;
};

struct weft_job {
    void barrier() const { world.barrier(); }

    shared_array open(const std::string& path, const bench::box& own) const {
        const auto sizes = [](const auto& three) { return weft::shape::sizes(three.begin(), three.end()); };
        return {{world, path, weft::file_mode::update},
                weft::shape::subarray(sizes(own.extents), sizes(own.origin), sizes(own.lengths))};
    }

    weft::comm& world;
    int rank = world.rank();
    int size = world.size();
};

}  // namespace

int main(int count, char** arguments) {
    if (count != 3) return std::fprintf(stderr, "usage: %s RANKS FOLDER\n", arguments[0]), 2;
    weft::endpoint_set(std::stoi(arguments[1])).run([&](weft::agent& me) {
        weft_job job{me.world()};
        bench::time_files(job, arguments[2]);
    });
}

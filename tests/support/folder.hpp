// A folder for one test, and plain ways to read and write the files in it.
#pragma once

#include "support/harness.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace test {

// It is in memory if it can be, where flushing costs nothing.
class folder {
public:
    folder() : path_(make()), owns_(true) {}

    // Collective. Rank 0 removes it, so end the test with a barrier.
    explicit folder(weft::comm_collectives& all) : owns_(all.rank() == 0) {
        std::array<char, 256> name{};
        if (owns_) make().copy(name.data(), name.size() - 1);
        all.broadcast(name, 0);
        path_ = name.data();
    }

    folder(folder&&) = delete;
    ~folder() {
        std::error_code ignored;
        if (owns_) std::filesystem::remove_all(path_, ignored);
    }

    const std::filesystem::path& path() const noexcept { return path_; }
    std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
    auto entries() const { return std::distance(std::filesystem::directory_iterator(path_), {}); }

private:
    static std::string make() {
        std::string name = std::filesystem::exists("/dev/shm") ? "/dev/shm/weft-XXXXXX" : "/tmp/weft-XXXXXX";
        if (::mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), name);
        return name;
    }

    std::filesystem::path path_;
    bool owns_;
};

inline bytes contents(const std::filesystem::path& path) {
    bytes all(std::filesystem::file_size(path));
    std::ifstream(path).read(reinterpret_cast<char*>(all.data()), std::ssize(all));
    return all;
}

inline void store(const std::filesystem::path& path, const bytes& all) {
    std::ofstream(path).write(reinterpret_cast<const char*>(all.data()), std::ssize(all));
}

}  // namespace test

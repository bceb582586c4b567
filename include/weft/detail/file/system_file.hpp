// A file's descriptor. Its calls do all that they are asked, however often the system stops short, or throw.
#pragma once

#include <weft/detail/file/outcome.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <span>
#include <utility>

namespace weft::detail {

enum class io_direction { read, write };

inline constexpr std::uint64_t largest_file = INT64_MAX;

// The result of a system call that no signal has interrupted.
auto uninterrupted(const auto& call) {
    for (;;)
        if (const auto result = call(); result >= 0 || errno != EINTR) return result;
}

class system_file {
public:
    using facts = struct stat;

    system_file() = default;

    // Where this fails, it is not open, and errno says why. It never waits for the other end of a pipe.
    system_file(int directory, const std::string& name, int flags, mode_t permissions = 0666)
        : number_(uninterrupted([&] {
              return ::openat(directory, name.c_str(), flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK,
                              permissions);
          })) {}

    system_file(system_file&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    system_file& operator=(system_file&& other) noexcept { return std::swap(number_, other.number_), *this; }
    ~system_file() {
        if (is_open()) ::close(number_);
    }

    // For what has offsets: a regular file or a device.
    static system_file open(const std::string& path, int flags) {
        system_file opened(AT_FDCWD, path, flags);
        if (!opened.is_open()) fail_io(errno, {"cannot open it"});
        const mode_t type = opened.status().st_mode;
        if (S_ISDIR(type) || S_ISFIFO(type)) fail_io(S_ISDIR(type) ? EISDIR : ESPIPE, {"cannot open it"});
        ::fcntl(opened.number_, F_SETFL, 0);  // O_NONBLOCK was for the opening alone
        return opened;
    }

    bool is_open() const noexcept { return number_ >= 0; }
    int number() const noexcept { return number_; }

    facts status() const {
        facts found{};
        if (uninterrupted([&] { return ::fstat(number_, &found); }) != 0)
            fail_io(errno, {"cannot examine it"});
        return found;
    }

    std::uint64_t size() const { return static_cast<std::uint64_t>(status().st_size); }

    void resize(std::uint64_t bytes) const {
        if (uninterrupted([&] { return ::ftruncate(number_, static_cast<off_t>(bytes)); }) != 0)
            fail_io(errno, {"cannot resize it to ", bytes, " bytes"});
    }

    // EINVAL comes from what has nothing to flush, such as /dev/null.
    void sync() const {
        if (uninterrupted([&] { return ::fsync(number_); }) != 0 && errno != EINVAL)
            fail_io(errno, {"cannot flush it to storage"});
    }

    // Between `parts`, which it uses up, and adjacent bytes of the file. Only a read stops early, at the end
    // of the file. Returns the offset that it has come to.
    std::uint64_t move_some(io_direction way, std::span<iovec> parts, std::uint64_t offset) const {
        const bool writes = way == io_direction::write;
        for (std::size_t moved = 0;; offset += moved) {
            while (!parts.empty() && parts.front().iov_len <= moved)
                moved -= parts.front().iov_len, parts = parts.subspan(1);
            if (parts.empty()) return offset;
            parts.front() = {static_cast<std::byte*>(parts.front().iov_base) + moved,
                             parts.front().iov_len - moved};
            const ssize_t result = uninterrupted([&] {
                return (writes ? ::pwritev : ::preadv)(number_, parts.data(), static_cast<int>(parts.size()),
                                                       static_cast<off_t>(offset));
            });
            if (result == 0 && !writes) return offset;
            if (result <= 0)
                fail_io(result == 0 ? ENOSPC : errno,
                        {"cannot ", writes ? "write" : "read", " at byte ", offset});
            moved = static_cast<std::size_t>(result);
        }
    }

    // The same, for bytes that were in the file a moment ago.
    void move(io_direction way, std::span<iovec> parts, std::uint64_t offset, std::size_t bytes) const {
        if (const std::uint64_t end = move_some(way, parts, offset); end != offset + bytes)
            fail_io(ENODATA, {"the file has shrunk, and ends before byte ", end});
    }

    void move(io_direction way, std::byte* memory, std::uint64_t offset, std::size_t bytes) const {
        iovec whole{memory, bytes};
        move(way, {&whole, 1}, offset, bytes);
    }

private:
    int number_ = -1;
};

}  // namespace weft::detail

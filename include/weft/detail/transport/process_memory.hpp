// The private memory of another process of this host, which the kernel copies from and to.
//
// A process id proves nothing: it may be of another namespace, or have passed to another process. So an
// endpoint shows a random word, and only memory in which that word is found counts as its own.
#pragma once

#include <weft/detail/base/wire.hpp>

#include <sys/random.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>

namespace weft::detail {

// It is sent as it is. Each call is false if the kernel refuses, or the word is not there.
struct process_memory {
    bool reachable() const noexcept { return read(0, {}); }

    // The word is read last, so the data is from before any memory_permit::revoke().
    bool read(std::uint64_t from, std::span<std::byte> into) const noexcept {
        std::uint64_t found = 0;
        const std::array<iovec, 2> own{{{into.data(), into.size()}, {&found, sizeof found}}};
        const std::array theirs{at(from, into.size()), at(word_address, sizeof found)};
        const ssize_t moved = ::process_vm_readv(static_cast<pid_t>(id), own.data(), 2, theirs.data(), 2, 0);
        return moved == static_cast<ssize_t>(into.size() + sizeof found) && found == word;
    }

    // Only just after reachable(), and under a lock that the other side takes after revoke().
    bool write(std::uint64_t to, byte_view data) const noexcept {
        const iovec own{const_cast<std::byte*>(data.data()), data.size()};
        const iovec theirs = at(to, data.size());
        return ::process_vm_writev(static_cast<pid_t>(id), &own, 1, &theirs, 1, 0) == std::ssize(data);
    }

    std::int64_t id = 0;
    std::uint64_t word_address = 0;
    std::uint64_t word = 0;

private:
    static iovec at(std::uint64_t address, std::size_t size) noexcept {
        return {reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
    }
};

// An endpoint's word.
class memory_permit {
public:
    process_memory show() const noexcept {
        return {::getpid(), reinterpret_cast<std::uint64_t>(&word_), drawn_};
    }

    void revoke() noexcept { word_ = ~drawn_; }

private:
    // Where the kernel gives none, the time tells endpoints apart.
    static std::uint64_t draw() noexcept {
        std::uint64_t word = 0;
        if (::getrandom(&word, sizeof word, GRND_NONBLOCK) == sizeof word) return word;
        return static_cast<std::uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
    }

    const std::uint64_t drawn_ = draw();
    std::atomic<std::uint64_t> word_{drawn_};
};

}  // namespace weft::detail

// Keeps the System V segment behind a remote key in being, while UCX unpacks that key.
//
// Before 1.19, UCX crashes on a key whose segment has gone, as it does with a process that dies or aborts.
#pragma once

#include <weft/detail/base/wire.hpp>

#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

namespace weft::detail::ucx {

struct segment_name {
    std::int64_t id = -1;     // negative for memory of another kind
    std::uint64_t scope = 0;  // the IPC namespace in which the id holds

    static std::uint64_t own_scope() noexcept {
        struct stat space {};
        return ::stat("/proc/self/ns/ipc", &space) == 0 ? space.st_ino : 0;
    }

    // Of this process's memory at `start`. UCP has no query for it, but its key has the id before the
    // address.
    static segment_name find(byte_view key, const void* start) {
        const byte_view wanted = raw(start);
        const auto address = std::search(key.begin(), key.end(), wanted.begin(), wanted.end());
        if (address == key.end() || address - key.begin() < int{sizeof(int)}) return {};
        const int id = wire_reader({address - sizeof(int), sizeof(int)}).value<int>();
        shmid_ds segment{};
        if (::shmctl(id, IPC_STAT, &segment) != 0 || segment.shm_cpid != ::getpid()) return {};
        return {id, own_scope()};
    }
};

class segment_pin {
public:
    // `name` is from this host.
    explicit segment_pin(const segment_name& name) noexcept {
        if (name.id >= 0 && name.scope == segment_name::own_scope())
            start_ = ::shmat(static_cast<int>(name.id), nullptr, SHM_RDONLY);
    }
    segment_pin(segment_pin&&) = delete;
    ~segment_pin() {
        if (start_ != nullptr && !gone()) ::shmdt(start_);
    }

    bool gone() const noexcept { return reinterpret_cast<std::intptr_t>(start_) == -1; }

private:
    void* start_ = nullptr;
};

}  // namespace weft::detail::ucx

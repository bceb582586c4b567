// The key to memory that another process has exposed.
#pragma once

#include <weft/detail/transport/ucx/connection.hpp>
#include <weft/detail/transport/ucx/context.hpp>

namespace weft::detail::ucx {

// Its user may let go on any thread, but only the worker's may destroy the handle.
template <class Unused>
struct remote_key final : remote_memory, list_hook<remote_key<Unused>> {
    void release() noexcept override {
        if (!keep) return;
        list<remote_key>::remove(*this);
        handle.reset();
        const auto last = std::move(keep);
    }

    // Takes what an allocation has packed, and unpacks it if the connection is ready.
    [[gnu::cold]] ucs_status_t open(byte_view described, bool same_host) {
        wire_reader reader(described);
        base = reader.value<std::uint64_t>();
        const auto segment = reader.value<segment_name>();
        const byte_view rest = reader.rest();
        packed.assign(rest.begin(), rest.end());
        if (owner->handle == nullptr) return UCS_OK;
        const segment_pin pin(same_host ? segment : segment_name{});
        const ucs_status_t status = pin.gone() ? UCS_ERR_SHMEM_SEGMENT : unpack();
        void* start = nullptr;
        if (status == UCS_OK && same_host && ucp_rkey_ptr(handle.get(), base, &start) == UCS_OK)
            mapped = static_cast<std::byte*>(start);
        return status;
    }

    // Unpacking may start UCX's handshake, so it waits for the greetings too.
    ucs_status_t unpack() noexcept {
        ucp_rkey_h made = nullptr;
        const ucs_status_t status = ucp_ep_rkey_unpack(owner->handle, packed.data(), &made);
        if (status == UCS_OK) handle.reset(made);
        return status;
    }

    connection* owner = nullptr;
    std::uint64_t base = 0;
    byte_vector packed;
    owned<ucp_rkey_h, ucp_rkey_destroy> handle;
    std::shared_ptr<remote_key> keep;
};

}  // namespace weft::detail::ucx

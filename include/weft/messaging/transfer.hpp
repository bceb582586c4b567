// A send or a receive, from its start to its end.
#pragma once

#include <weft/detail/list.hpp>
#include <weft/detail/region.hpp>
#include <weft/messaging/matcher.hpp>
#include <weft/messaging/port.hpp>
#include <weft/progress/crew.hpp>
#include <weft/progress/operation.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

namespace weft::detail {

// While pending it is on a list of its endpoint, or in the matcher. It ends on its endpoint's side:
// another thread posts it as mail, and the link completes a send.
struct transfer : operation, list_hook<transfer>, mail {
    transfer(port& at, const char* called, region memory) noexcept
        : operation(&at), name(called), buffer(memory) {}

    void settle() noexcept {
        list<transfer>::remove(*this);
        finish();
    }
    void open() noexcept final { settle(); }

    // "from rank 3", and the like.
    virtual std::string counterpart() const = 0;

    [[gnu::cold]] error describe(errc code, const std::string& why) const {
        return home->site(name).failure(code, text(counterpart(), ": ", why));
    }

    const char* name;
    region buffer;
    crew* group = nullptr;
};

struct send_op : transfer, completion {
    // `to` is a rank of the communicator, and `world` the same in the world.
    send_op(port& at, const char* called, region memory, const packet_header& label, int to,
            int world) noexcept
        : transfer(at, called, memory), header(label), rank(to), destination(world) {
        result = {label.source, label.tag, memory.size};
    }

    bool withdraw() noexcept final { return static_cast<port*>(home)->withdraw(*this); }
    std::string counterpart() const final { return text("to rank ", rank); }

    void complete() noexcept final {
        for (send_op* next = this; next != nullptr;) std::exchange(next, next->follower)->settle();
    }

    // A neighbour that read such a buffer would fetch a cache line for each few bytes, and take it from a
    // core that is about to write there: ten times the cost of packing. Long messages go without, to spare
    // memory.
    void pack_if_sparse() {
        if (buffer.contiguous() || buffer.layout->run >= cache_line || buffer.size > most_packed) return;
        packed = std::make_unique_for_overwrite<std::byte[]>(buffer.size);
        buffer.read(0, {packed.get(), buffer.size});
        buffer = {packed.get(), buffer.size};
    }

    static constexpr std::size_t most_packed = 1 << 20;

    std::unique_ptr<std::byte[]> packed;
    send_op* follower = nullptr;  // in the same bundle
    packet_header header;
    int rank;
    int destination;
    bool synchronous = false;
    bool queued = false;  // the receiver has not heard of it yet
};

// A container that takes the size of the message.
struct resizable {
    void* container = nullptr;
    region (*resize)(void* container, std::size_t bytes) = nullptr;
};

// The sizes of message that a buffer takes, below its own.
struct fit {
    std::uint32_t element = 1;  // any multiple of this
    bool exact = false;         // none
};

struct receive_op : transfer, posted {
    receive_op(port& at, const char* called, region memory, const envelope& wanted, fit sizes) noexcept
        : transfer(at, called, memory), accepts(sizes) {
        key = wanted;
    }

    bool withdraw() noexcept final { return static_cast<port*>(home)->withdraw(*this); }

    std::string counterpart() const final {
        const int source = result.source != no_rank ? result.source : key.source;
        return source == any_source ? "from any rank" : text("from rank ", source);
    }

    // Takes the message with this envelope, and says how many of its bytes go into the buffer.
    [[gnu::always_inline]] std::size_t admit(const envelope& from, std::size_t bytes,
                                             std::uint8_t digest) noexcept {
        result = {from.source, from.tag, bytes};
        check = digest;
        return bytes == buffer.size && target.resize == nullptr ? bytes : admit_other(bytes);
    }

    fit accepts;
    resizable target;
    std::uint8_t check = 0;
    bool unmatched = false;

private:
    [[gnu::noinline]] std::size_t admit_other(std::size_t bytes) noexcept {
        const bool whole = bytes % accepts.element == 0;
        if (target.resize != nullptr && whole) {
            try {
                buffer = target.resize(target.container, bytes);
            } catch (const std::exception&) {
                spoil(describe(errc::limit_exceeded, text("no memory for a message of ", bytes, " bytes")));
                return 0;
            }
        }
        if (bytes > buffer.size && target.resize == nullptr) {
            spoil(describe(
                errc::truncated,
                text("a message of ", bytes, " bytes is truncated by a buffer of ", buffer.size, " bytes")));
        } else if (!whole || (accepts.exact && bytes != buffer.size)) {
            spoil(describe(errc::mismatch, text("a message of ", bytes, " bytes does not fill elements of ",
                                                accepts.element, " bytes")));
            return 0;
        }
        return std::min(bytes, buffer.size);
    }
};

// The payload of packet_kind::announce.
struct announcement {
    std::uint64_t bytes = 0;
    std::uint64_t ticket = 0;  // the sender's name for it: in one process, the address of its send_op
    std::uint64_t start = 0;   // in one process, the address of its data if that is contiguous
    std::uint64_t charge = 0;  // credit that was paid, so that the receiver may buffer it

    // NOLINTBEGIN(performance-no-int-to-ptr)
    send_op& local_send() const noexcept { return *reinterpret_cast<send_op*>(ticket); }

    region local_data() const noexcept {
        return start != 0 ? region{reinterpret_cast<std::byte*>(start), bytes} : local_send().buffer;
    }
    // NOLINTEND(performance-no-int-to-ptr)
};

}  // namespace weft::detail

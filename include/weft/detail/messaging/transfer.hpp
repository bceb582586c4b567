// A send or a receive, from its start to its end.
#pragma once

#include <weft/detail/api/comm_calls.hpp>
#include <weft/detail/base/copy.hpp>
#include <weft/detail/messaging/element_types.hpp>
#include <weft/detail/messaging/matcher.hpp>

#include <weft/detail/progress/group_call.hpp>

#include <weft/detail/transport/packet.hpp>

namespace weft::detail {

struct peer;
struct transfer;

// Where a transfer waits while no other endpoint knows of it.
class transfer_queue {
public:
    // False if it has left meanwhile.
    virtual bool withdraw(transfer&) noexcept = 0;

protected:
    ~transfer_queue() = default;
};

// While pending it is on a list of its endpoint, or in the matcher. It ends on its endpoint's side:
// another thread posts it as mail, and the link completes a send.
struct transfer : operation, list_hook<transfer>, mail {
    transfer(engine& at, const char* called, region memory) noexcept
        : operation(&at), name(called), buffer(memory) {}

    void unlink_and_finish() noexcept {
        list<transfer>::remove(*this);
        finish();
    }
    void deliver() noexcept override { unlink_and_finish(); }

    bool withdraw() noexcept final {
        if (queue == nullptr || !queue->withdraw(*this)) return false;
        fail(describe(errc::cancelled, "cancelled"));
        return true;
    }

    // "from rank 3", and the like.
    virtual std::string counterpart() const = 0;
    virtual std::uint64_t context() const noexcept = 0;

    [[gnu::cold]] error describe(errc code, const std::string& why) const {
        return owner->failure(name, context(), code, text(counterpart(), ": ", why));
    }

    const char* name;
    region buffer;
    group_call* group = nullptr;
    transfer_queue* queue = nullptr;
};

struct send_op : transfer, completion {
    // `to` is a rank of the communicator, and `world` the same in the world.
    send_op(engine& at, const char* called, region memory, const packet_header& label, int to,
            int world) noexcept
        : transfer(at, called, memory), header(label), rank(to), destination(world) {
        result = {label.source, label.tag, memory.size};
    }

    [[gnu::cold]] std::string counterpart() const final { return text("to rank ", rank); }
    std::uint64_t context() const noexcept final { return header.context; }

    // Only cancel() withdraws a send, or a program that drops its requests would lose messages.
    bool withdraw_dropped() noexcept final { return false; }

    [[gnu::cold]] void describe_wait(wait_description& into) const final {
        into.set(name, *owner, {awaited::receiver, header.context, rank, header.tag});
    }

    void complete() noexcept final {
        for (send_op* next = this; next != nullptr;) std::exchange(next, next->follower)->deliver();
    }

    envelope key() const noexcept { return {header.context, header.source, header.tag}; }

    // As it is announced. Returns the type that its receive is to check.
    virtual datatype on_announce() noexcept { return {}; }

    // The vector that `buffer` refers to, if the send owns it and a receive may take it.
    virtual any_vector given() const noexcept { return {}; }

    std::unique_ptr<std::byte[]> packed;  // what `buffer` refers to, if the sender has packed it
    peer* to = nullptr;
    copy_queue* copies = nullptr;  // its endpoint's, once it is announced within the process
    send_op* follower = nullptr;   // in the same bundle
    std::uint64_t ticket = 0;      // once it is announced
    packet_header header;
    int rank;
    int destination;
    bool synchronous = false;
};

struct receive_op : transfer, posted {
    receive_op(engine& at, const char* called, region memory, const envelope& wanted, fit sizes) noexcept
        : transfer(at, called, memory), accepts(sizes) {
        key = wanted;
    }

    [[gnu::cold]] std::string counterpart() const final {
        const int source = result.source != no_rank ? result.source : key.source;
        return source == any_source ? "from any rank" : text("from rank ", source);
    }
    std::uint64_t context() const noexcept final { return key.context; }

    [[gnu::cold]] void describe_wait(wait_description& into) const final {
        into.set(name, *owner, {awaited::message, key.context, key.source, key.tag});
    }

    // Takes the message with this envelope, and says how many of its bytes go into the buffer.
    [[gnu::always_inline]] std::size_t admit(const envelope& from, std::size_t bytes,
                                             std::uint8_t digest) noexcept {
        result = {from.source, from.tag, bytes};
        check = digest;
        return bytes == buffer.size && !target ? bytes : admit_other(bytes);
    }

    // The same for a message that may say what its elements are.
    std::size_t admit(const envelope& from, std::size_t bytes, std::uint8_t digest, datatype sent) noexcept {
        if (sent.digest() == datatype::bytes || bytes == 0 || !conflict(sent, checked_type()))
            return admit(from, bytes, digest);
        result = {from.source, from.tag, bytes};
        set_error(describe(errc::mismatch, conflict_words(sent, checked_type())));
        return 0;
    }

    virtual datatype checked_type() const noexcept { return {}; }

    fit accepts;
    any_vector target;  // takes the size of the message
    std::uint8_t check = 0;

private:
    [[gnu::noinline]] std::size_t admit_other(std::size_t bytes) noexcept {
        const bool whole = bytes % accepts.element == 0;
        if (target && whole) {
            try {
                buffer = target.resize(bytes);
            } catch (const std::exception&) {
                set_error(
                    describe(errc::limit_exceeded, text("no memory for a message of ", bytes, " bytes")));
                return 0;
            }
        }
        if (bytes > buffer.size && !target) {
            set_error(
                describe(errc::truncated, text("a message of ", bytes, " bytes is truncated by a buffer of ",
                                               buffer.size, " bytes"))
                    .about(result));
        } else if (!whole || (accepts.exact && bytes != buffer.size)) {
            set_error(
                describe(errc::mismatch, text("a message of ", bytes, " bytes does not fill elements of ",
                                              accepts.element, " bytes")));
            return 0;
        }
        return std::min(bytes, buffer.size);
    }
};

}  // namespace weft::detail

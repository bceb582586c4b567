// What weft asks of a network. UCX implements it.
#pragma once

#include <weft/detail/base/wire.hpp>
#include <weft/detail/progress/operation.hpp>
#include <weft/detail/transport/address_book.hpp>

namespace weft::detail {

// Says where a piece of a long message belongs.
struct fragment_label {
    std::uint64_t ticket = 0;  // the receiver's name for the transfer
    std::uint64_t offset = 0;
};

// Memory that other processes can reach: by loads and stores on this host, by put and get elsewhere.
class exposed_memory {
public:
    virtual ~exposed_memory() = default;
    std::span<std::byte> bytes;
    byte_vector key;
};

// Another process's exposed memory. It is of no more use once its link has shut.
class remote_memory {
public:
    virtual ~remote_memory() = default;

    // For the thread that uses the link, once no access is under way. Without it, the link may keep the
    // memory mapped for as long as it lasts itself.
    virtual void release() noexcept {}

    std::byte* mapped = nullptr;  // null where loads and stores cannot reach it
};

// One endpoint's way to the endpoints of other processes, which it knows by number. It is reliable and
// keeps no order. One thread uses it at a time. Whatever fails is reported through sink::lost().
class link {
public:
    static constexpr std::size_t max_packet = (32 << 10) + 64;
    // Where access is emulated, bulk data up to this size needs no handshake.
    static constexpr std::size_t eager_bulk = 256 << 10;

    // A bulk transfer that has arrived, and waits to be fetched.
    struct bulk {
        fragment_label label;
        std::size_t size;
        void* handle;
    };

    // Called only from poll(), and from inside the network's own code only with bulk data.
    class sink {
    public:
        virtual void arrived(int from, byte_view packet) = 0;
        virtual void arrived(const bulk&) = 0;  // must call fetch(), or throw
        virtual void lost(int peer, const std::string& why) = 0;

    protected:
        ~sink() = default;
    };

    virtual ~link() = default;

    virtual byte_vector address() const = 0;

    // Before any traffic.
    virtual void introduce(std::shared_ptr<const address_book>, int self) noexcept = 0;

    // Room for the next packet, of up to max_packet bytes.
    virtual std::byte* draft(std::size_t size) = 0;

    // Each of these returns true if it is over at once, and otherwise completes `done`, if given, once
    // it is. One that fails never completes, and holds its buffer until shut() returns.
    virtual bool send(int to, std::size_t size, completion* done) = 0;
    virtual bool send_bulk(int to, const fragment_label&, byte_view, completion* done) = 0;
    virtual bool fetch(const bulk&, std::byte* into, completion* done) = 0;
    virtual bool put(remote_memory&, std::size_t offset, byte_view, completion* done) = 0;
    virtual bool get(remote_memory&, std::size_t offset, std::span<std::byte>, completion* done) = 0;
    virtual bool flush(int to, completion* done) = 0;  // over once earlier puts are visible

    // Whether puts and gets are packets in disguise, which their target's processor must serve.
    virtual bool emulates_access() const noexcept { return false; }

    // Operations that are not over: all, or the sends to one peer.
    virtual std::size_t pending() const noexcept = 0;
    virtual std::size_t pending(int to) const noexcept = 0;

    virtual bool poll(sink&) = 0;
    virtual void arm(wait_set&) = 0;

    // After this, the link touches no buffer and completes nothing. The first call decides `why`.
    virtual void shut(errc why) noexcept = 0;
    // After shut(): a round that drops whatever arrives. True if anything advanced.
    virtual bool drain() noexcept = 0;

    virtual bool same_host(int peer) const noexcept = 0;
    virtual std::unique_ptr<exposed_memory> expose(std::size_t bytes) = 0;  // null if there is no memory
    virtual std::shared_ptr<remote_memory> reach(int owner, byte_view key) = 0;
};

}  // namespace weft::detail

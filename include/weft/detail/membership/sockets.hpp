// Carries a member's messages over tcp, and notices deaths. A connection runs one way, and closes when idle.
//
// Only a refused connection proves a death. One that breaks is made again, to find out.
#pragma once

#include <weft/detail/membership/messages.hpp>
#include <weft/detail/membership/system.hpp>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>

#include <deque>
#include <map>

namespace weft::detail::membership {

using boost::asio::ip::tcp;

inline tcp::endpoint endpoint_of(const ip_address& host, std::uint16_t port) {
    const boost::asio::ip::address_v6 mapped(host);
    if (!is_ipv4(host)) return {mapped, port};
    return {make_address_v4(boost::asio::ip::v4_mapped, mapped), port};
}

// Asio's own sockets pass to the programs that this one runs, which would hide its death.
inline constexpr int socket_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;

// Takes the result of the call that opened it. False, with errno set, if there is none.
inline bool assign_descriptor(auto& socket, const tcp& family, int number) noexcept {
    boost::system::error_code failure;
    if (number >= 0) socket.assign(family, number, failure);
    if (failure) ::close(number), errno = failure.value();
    return number >= 0 && !failure;
}

inline bool open_socket(auto& socket, const tcp& family, int type = SOCK_STREAM) noexcept {
    return assign_descriptor(socket, family, ::socket(family.family(), type | socket_flags, 0));
}

// The address from which this host would send to that one. Nothing is sent.
inline ip_address host_facing(const contact& other) {
    const tcp::endpoint target = endpoint_of(other.host, other.port);
    tcp::endpoint own;
    auto size = static_cast<socklen_t>(own.capacity());
    const int probe = ::socket(target.protocol().family(), SOCK_DGRAM | socket_flags, 0);
    const bool routed = ::connect(probe, target.data(), static_cast<socklen_t>(target.size())) == 0 &&
                        ::getsockname(probe, own.data(), &size) == 0;
    const int failure = errno;
    ::close(probe);
    if (const auto host = routed ? host_of(own.data()) : std::nullopt) return *host;
    raise(errc::bootstrap_failed, "no way to ", to_text(other.host), ": ",
          std::generic_category().message(failure));
}

class sockets {
public:
    class listener {
    public:
        virtual void received(const message&) = 0;
        virtual void refused(member_id) = 0;
        virtual void rejected(member_id) = 0;  // it closes one connection after another

    protected:
        ~listener() = default;
    };

    // Connections wait in the kernel until start().
    sockets(boost::asio::io_context& loop, const ip_address& host, listener& owner)
        : loop_(loop), owner_(owner), acceptor_(loop), sweeper_(loop) {
        const tcp::endpoint wanted = endpoint_of(host, 0);
        if (!open_socket(acceptor_, wanted.protocol()) ||
            ::bind(acceptor_.native_handle(), wanted.data(), static_cast<socklen_t>(wanted.size())) != 0 ||
            ::listen(acceptor_.native_handle(), SOMAXCONN) != 0) {
            const int failure = errno;
            raise(errc::bootstrap_failed, "cannot listen on ", to_text(host), ": ",
                  std::generic_category().message(failure));
        }
        self_ = {random_word(), host, acceptor_.local_endpoint().port()};
    }

    const contact& self() const noexcept { return self_; }

    void start(const secret& key) {
        key_ = key;
        await_connections();
    }

    // It is lost if the peer cannot be reached, or has long stopped reading.
    void send(const contact& to, const message& inside) {
        const auto found = outgoing_.find(to.id);
        const std::shared_ptr<sender> line = found != outgoing_.end() ? found->second : connect(to, 0);
        if (!line || line->queue.size() >= longest_queue) return;
        line->queue.push_back(line->frames.frame(encode(inside)));
        line->idle_sweeps = 0;
        if (line->connected && line->queue.size() == 1) write(line);
    }

    bool flushed() const noexcept {
        return std::ranges::all_of(outgoing_, [](const auto& each) { return each.second->queue.empty(); });
    }

private:
    static constexpr std::chrono::seconds between_sweeps{1};
    // A sender closes well before its receiver would, so nothing is lost to that.
    static constexpr int sender_sweeps = 3;
    static constexpr int receiver_sweeps = 10;
    // Connections that have yet to show the secret. The oldest makes way, since a member shows it at once.
    static constexpr std::size_t most_strangers = 32;
    static constexpr std::size_t longest_queue = 64;
    // A dying process may take one more connection before its port closes.
    static constexpr int most_breaks = 3;
    static constexpr int accepts_in_a_turn = 16;

    struct sender {
        tcp::socket socket;
        contact to;
        frame_writer frames;
        int breaks;
        std::deque<bytes> queue{};
        std::size_t written = 0;  // of the first in the queue
        bool connected = false;
        int idle_sweeps = 0;
    };

    struct receiver {
        tcp::socket socket;
        frame_reader frames;
        int idle_sweeps = 0;
    };

    // Waits are all that is asynchronous, so no buffer is ever lent, and closing needs no care.
    template <class Line>
    void when(const std::shared_ptr<Line>& line, tcp::socket::wait_type ready,
              void (sockets::*next)(const std::shared_ptr<Line>&)) {
        line->socket.async_wait(ready, [this, line, next](const boost::system::error_code& /*none*/) {
            if (line->socket.is_open()) (this->*next)(line);
        });
    }

    static void close(tcp::socket& socket) noexcept {
        boost::system::error_code ignored;
        socket.close(ignored);
    }

    // ---- Sending

    std::shared_ptr<sender> connect(const contact& to, int breaks) {
        const tcp::endpoint target = endpoint_of(to.host, to.port);
        auto line =
            std::make_shared<sender>(sender{tcp::socket(loop_), to, {key_, to.id, random_word()}, breaks});
        if (!open_socket(line->socket, target.protocol())) return nullptr;
        line->queue.push_back(line->frames.opening());
        line->socket.async_connect(target, [this, line](const boost::system::error_code& failure) {
            if (line->socket.is_open()) on_connect(line, failure);
        });
        schedule_sweep();
        return outgoing_[to.id] = line;
    }

    void on_connect(const std::shared_ptr<sender>& line, boost::system::error_code failure) {
        if (failure == boost::asio::error::connection_reset) return on_break(line);
        if (failure) {
            forget(*line);
            if (failure != boost::asio::error::connection_refused) return;
            // Its last words come first: they may be that this process is out.
            accept(SOMAXCONN);
            for (const auto& each : std::vector(incoming_)) read(each);
            return owner_.refused(line->to.id);
        }
        line->connected = true;
        line->socket.set_option(tcp::no_delay(true), failure);
        when(line, tcp::socket::wait_read, &sockets::on_readable);
        write(line);
    }

    void write(const std::shared_ptr<sender>& line) {
        while (!line->queue.empty()) {
            const byte_span rest = byte_span(line->queue.front()).subspan(line->written);
            const ssize_t sent = ::send(line->socket.native_handle(), rest.data(), rest.size(), MSG_NOSIGNAL);
            if (sent < 0)
                return errno == EAGAIN ? when(line, tcp::socket::wait_write, &sockets::write)
                                       : on_break(line);
            line->idle_sweeps = 0;
            line->written += static_cast<std::size_t>(sent);
            if (line->written == line->queue.front().size()) line->queue.pop_front(), line->written = 0;
        }
    }

    // A member never writes back.
    void on_readable(const std::shared_ptr<sender>& line) {
        char any = 0;
        if (::recv(line->socket.native_handle(), &any, 1, 0) >= 0 || errno != EAGAIN) return on_break(line);
        when(line, tcp::socket::wait_read, &sockets::on_readable);
    }

    void on_break(const std::shared_ptr<sender>& line) {
        forget(*line);
        if (line->breaks + 1 == most_breaks) return owner_.rejected(line->to.id);
        connect(line->to, line->breaks + 1);
    }

    void forget(sender& line) noexcept {
        close(line.socket);
        outgoing_.erase(line.to.id);
    }

    // ---- Receiving

    void await_connections() {
        accepting_ = true;
        acceptor_.async_wait(tcp::acceptor::wait_read, [this](const boost::system::error_code& failure) {
            accepting_ = false;
            if (!failure && accept(accepts_in_a_turn)) return await_connections();
            schedule_sweep();
        });
    }

    // False if it has run out of descriptors, and must pause.
    bool accept(int most) {
        const tcp family = endpoint_of(self_.host, 0).protocol();
        for (; most > 0; --most) {
            const auto line = std::make_shared<receiver>(receiver{tcp::socket(loop_), {key_, self_.id}});
            if (!assign_descriptor(line->socket, family,
                                   ::accept4(acceptor_.native_handle(), nullptr, nullptr, socket_flags)))
                return errno == EAGAIN || errno == ECONNABORTED;
            incoming_.push_back(line);
            schedule_sweep();
            keep_reading(line);
            const auto is_stranger = [](const auto& each) { return !each->frames.trusted(); };
            if (std::ranges::count_if(incoming_, is_stranger) > std::ptrdiff_t{most_strangers})
                forget(std::shared_ptr(*std::ranges::find_if(incoming_, is_stranger)));
        }
        return true;
    }

    void keep_reading(const std::shared_ptr<receiver>& line) {
        read(line);
        if (line->socket.is_open()) when(line, tcp::socket::wait_read, &sockets::keep_reading);
    }

    void read(const std::shared_ptr<receiver>& line) {
        while (line->socket.is_open()) {
            const ssize_t got = ::recv(line->socket.native_handle(), chunk_.data(), chunk_.size(), 0);
            if (got < 0 && errno == EAGAIN) return;
            if (got <= 0) return forget(line);
            try {
                for (byte_span rest(chunk_.data(), static_cast<std::size_t>(got)); !rest.empty();)
                    if (const auto payload = line->frames.read(rest))
                        owner_.received(decode<message>(*payload));
            } catch (const std::exception&) {
                return forget(line);
            }
            if (line->frames.trusted()) line->idle_sweeps = 0;
        }
    }

    void forget(const std::shared_ptr<receiver>& line) noexcept {
        close(line->socket);
        std::erase(incoming_, line);
    }

    // ---- Idleness, which is counted in sweeps so that none passes while the process is stopped

    void schedule_sweep() {
        if (std::exchange(sweeping_, true)) return;
        sweeper_.expires_after(between_sweeps);
        sweeper_.async_wait(
            [this](const boost::system::error_code& /*none*/) { sweeping_ = false, sweep(); });
    }

    void sweep() {
        for (const auto& [id, each] : std::map(outgoing_))
            if (++each->idle_sweeps > sender_sweeps) forget(*each);
        for (const auto& each : std::vector(incoming_))
            if (++each->idle_sweeps > receiver_sweeps) forget(each);
        if (!accepting_) await_connections();
        if (!outgoing_.empty() || !incoming_.empty()) schedule_sweep();
    }

    boost::asio::io_context& loop_;
    listener& owner_;
    tcp::acceptor acceptor_;
    boost::asio::steady_timer sweeper_;
    contact self_;
    secret key_{};
    std::map<member_id, std::shared_ptr<sender>> outgoing_;
    std::vector<std::shared_ptr<receiver>> incoming_;  // oldest first
    bytes chunk_ = bytes(64 << 10);
    bool accepting_ = false;
    bool sweeping_ = false;
};

}  // namespace weft::detail::membership

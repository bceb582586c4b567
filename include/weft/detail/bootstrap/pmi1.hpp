// A client of PMI-1, the line protocol of MPICH's Hydra and of Slurm's pmi2 plugin.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/bootstrap/client.hpp>
#include <weft/detail/bootstrap/environment.hpp>
#include <weft/detail/bootstrap/exit_monitor.hpp>

#include <fcntl.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <cstdio>
#include <mutex>
#include <thread>

namespace weft::detail {

// There is one socket, which MPI takes for its own and closes when it is finalised.
inline void refuse_mpi_program() {
    if (!mpi_was_started()) return;
    raise(errc::bootstrap_failed, "this program has started MPI, which owns the channel to the launcher: ",
          "give the endpoint set weft::mpi_bootstrap(MPI_COMM_WORLD), from <weft/mpi.hpp>");
}

[[noreturn]] inline void refuse_lost_socket() {
    raise(errc::bootstrap_failed, "PMI_FD=", launcher_variable("PMI_FD"), " is not the launcher's socket: ",
          "this program or one that started it has closed it. If that was MPI, use weft::mpi_bootstrap");
}

// One line of `name=value` fields. Their order, and which are present, differ among servers.
class pmi1_reply {
public:
    pmi1_reply(std::string line, std::string_view expected) : line_(std::move(line)) {
        if (find("cmd") != expected || !(find("rc").empty() || find("rc") == "0")) refuse();
    }

    std::string_view operator[](std::string_view name) const {
        const std::string_view value = find(name);
        if (value.empty()) refuse();
        return value;
    }

    // Appends the bytes that the field `value` spells in hexadecimal.
    void decode_value(byte_vector& into) const {
        const std::string_view digits = (*this)["value"];
        if (digits.size() % 2 != 0) refuse();
        for (std::size_t i = 0; i < digits.size(); i += 2)
            into.push_back(std::byte{parse_number<unsigned char>(digits.substr(i, 2), "a PMI value", 16)});
    }

private:
    [[noreturn]] void refuse() const {
        raise(errc::bootstrap_failed, "the launcher's PMI server answered '", std::string_view(line_), "'");
    }

    std::string_view find(std::string_view name) const noexcept {
        for (std::string_view rest = line_; !rest.empty();) {
            const std::string_view field = rest.substr(0, rest.find(' '));
            if (field.starts_with(name) && field.substr(name.size()).starts_with('='))
                return field.substr(name.size() + 1);
            rest.remove_prefix(std::min(rest.size(), field.size() + 1));
        }
        return {};
    }

    std::string line_;
};

class pmi1_client final : public launcher_client {
public:
    pmi1_client(const pmi1_socket& socket, int rank, int size) : socket_(socket), rank_(rank), size_(size) {
        ask("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init");
        store_ = ask("cmd=get_my_kvsname", "my_kvsname")["kvsname"];
        const bool under_slurm = store_ == launcher_variable("PMI_JOBID");  // both name its step
        monitor_ = under_slurm ? exit_monitor::for_slurm(rank_, socket_.number, "")
                               : exit_monitor::for_hydra(rank_, socket_.number);
        ::fcntl(socket_.number, F_SETFD, FD_CLOEXEC);  // or a child would hide this process's death
    }

    int rank() const noexcept override { return rank_; }
    int size() const noexcept override { return size_; }

    // A value takes several keys, and under the first it starts with its length.
    [[gnu::cold]] void put(unsigned round, int index, byte_view value) override {
        wire_writer framed;
        const byte_view whole = framed.sized(value).view();
        for (std::size_t at = 0; at < whole.size(); at += piece)
            put_piece(key(round, rank_, index, at), whole.subspan(at, std::min(piece, whole.size() - at)));
    }

    // It leaves the socket to other threads while it waits. One of them may read the reply for it.
    [[gnu::cold]] void fence() override {
        std::unique_lock lock(mutex_);
        send("cmd=barrier_in");
        for (in_barrier_ = true; in_barrier_;) {
            if (!unread_.empty() || readable(0)) {
                in_barrier_ = false;
                const pmi1_reply checked(receive(), "barrier_out");
            } else {
                lock.unlock();
                readable(barrier_poll_milliseconds);
                lock.lock();
            }
        }
    }

    [[gnu::cold]] byte_vector fetch(unsigned round, int rank, int index) override {
        byte_vector bytes;
        const auto more = [&] {
            ask("cmd=get" + key(round, rank, index, bytes.size()), "get_result").decode_value(bytes);
        };
        more();
        const auto length = wire_reader(bytes).value<std::uint64_t>();
        while (bytes.size() - sizeof length < length) more();
        bytes.erase(bytes.begin(), bytes.begin() + sizeof length);
        return bytes;
    }

    bool keeps_channel() const noexcept override { return mpi_initialized() == nullptr; }

    int program() override {
        return parse_number<int>(ask("cmd=get_appnum", "appnum")["appnum"], "the number of the program");
    }

    // It takes no lock, and there is no reply. Hydra takes a socket that closes first for a crash.
    [[gnu::cold]] void end_job(int status) noexcept override {
        if (monitor_) monitor_->dismiss();
        try {
            send(text("cmd=abort exitcode=", status));
            readable(abort_milliseconds);
        } catch (const std::exception&) {  // the launcher has gone, or sees this process exit
        }
    }

    void disband() noexcept override {
        if (monitor_) monitor_->dismiss();
    }

    void finalize() override {
        disband();
        if (!mpi_was_started()) ask("cmd=finalize", "finalize_ack");
    }

private:
    // Slurm reads a request of 1,024 bytes at most, and Hydra cuts longer values without a word.
    static constexpr std::size_t piece = 256;
    static constexpr std::size_t longest_reply = 4096;
    static constexpr int abort_milliseconds = 1000;        // for the launcher to kill this process too
    static constexpr int barrier_poll_milliseconds = 100;  // until it sees that another has read its reply

    std::string key(unsigned round, int rank, int index, std::size_t offset) const {
        return text(" kvsname=", store_, " key=weft-", round, "-", rank, "-", index, "-", offset / piece);
    }

    [[gnu::cold]] void put_piece(const std::string& where, byte_view bytes) {
        std::string request = "cmd=put" + where + " value=";
        for (const std::byte each : bytes) {
            std::array<char, 3> digits{};
            std::snprintf(digits.data(), digits.size(), "%02x", static_cast<unsigned>(each));
            request += digits.data();
        }
        ask(request, "put_result");
    }

    [[gnu::cold]] pmi1_reply ask(const std::string& request, std::string_view expected) {
        const std::scoped_lock lock(mutex_);
        // Slurm takes each read for one request, so this one must not join the barrier's.
        for (int queued = 0; in_barrier_ && ::ioctl(socket_.number, SIOCOUTQ, &queued) == 0 && queued > 0;)
            std::this_thread::yield();
        send(request);
        std::string reply = receive();
        if (in_barrier_ && reply.find("cmd=barrier_out") != reply.npos) {
            const pmi1_reply checked(std::exchange(reply, receive()), "barrier_out");
            in_barrier_ = false;
        }
        return {std::move(reply), expected};
    }

    [[gnu::cold]] void send(const std::string& request) const {
        refuse_mpi_program();
        if (pmi1_socket::at(socket_.number) != socket_) refuse_lost_socket();
        const std::string line = request + '\n';
        for (std::size_t sent = 0; sent < line.size();)
            sent += transferred(::send(socket_.number, line.data() + sent, line.size() - sent, MSG_NOSIGNAL));
    }

    [[gnu::cold]] std::string receive() {
        while (unread_.find('\n') == unread_.npos) {
            if (unread_.size() > longest_reply) raise(errc::bootstrap_failed, "a PMI reply does not end");
            std::array<char, 1024> chunk{};
            unread_.append(chunk.data(), transferred(::recv(socket_.number, chunk.data(), chunk.size(), 0)));
        }
        std::string line = unread_.substr(0, unread_.find('\n'));
        unread_.erase(0, line.size() + 1);
        return line;
    }

    bool readable(int milliseconds) const noexcept {
        pollfd watched{socket_.number, POLLIN, 0};
        return ::poll(&watched, 1, milliseconds) > 0;
    }

    static std::size_t transferred(ssize_t result) {
        if (result > 0) return static_cast<std::size_t>(result);
        if (result < 0 && errno == EINTR) return 0;
        raise(errc::bootstrap_failed, "the launcher's PMI_FD is unusable: ",
              result == 0 ? "it was closed" : std::generic_category().message(errno));
    }

    const pmi1_socket socket_;
    const int rank_;
    const int size_;
    std::string store_;
    owned<exit_monitor> monitor_;

    std::mutex mutex_;  // for the socket, and what follows
    std::string unread_;
    bool in_barrier_ = false;
};

}  // namespace weft::detail

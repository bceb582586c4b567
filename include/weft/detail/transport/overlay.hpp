// What holds the processes of a job together: it notices a death, spreads a failure, and agrees on the end.
//
// Each process keeps connections to those 1, 2, 4, ... places before and after it, on a link of their own.
// Any waiting thread drives it.
#pragma once

#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/base/termination.hpp>
#include <weft/detail/transport/failure_relay.hpp>
#include <weft/detail/transport/link.hpp>
#include <weft/detail/transport/packet.hpp>

namespace weft::detail {

// What the processes add up in a wave.
struct wave_sum {
    traffic_count counts{};
    std::uint64_t waiting = 0;  // processes that are not in close()
    std::uint64_t doubts = 0;   // that they are idle

    wave_sum operator+(const wave_sum& other) const noexcept {
        return {counts + other.counts, waiting + other.waiting, doubts + other.doubts};
    }
};

class overlay final : public engine, link::sink {
public:
    // It is called by the holder.
    class listener {
    public:
        virtual void on_wave() = 0;        // report() is due again
        virtual void on_standstill() = 0;  // in process 0: all are idle for good, and some are waiting

        // For a protocol of its own.
        virtual void on_packet(int from, const packet_header&, wire_reader payload) = 0;
        virtual std::optional<clock::time_point> deadline() const noexcept = 0;
        virtual void advance() = 0;

    protected:
        ~listener() = default;
    };

    class holding {
    public:
        explicit holding(overlay& held) : held_(held) { held.hold(&thread_state::get()); }
        holding(holding&&) = delete;
        ~holding() { held_.release(); }

    private:
        overlay& held_;
    };

    // `name` describes a process to the user. A job of one process has no network.
    [[gnu::cold]] overlay(job_state& job, engine_list& listed, std::unique_ptr<link> network, int rank,
                          int size, std::function<std::string(int)> name)
        : engine(job, listed, no_rank, thread_level::multiple),
          link_(std::move(network)),
          rank_(rank),
          size_(size),
          name_(std::move(name)),
          relay_(rank, size) {
        for (long distance = 1; distance < size; distance *= 2) {
            add_neighbour(static_cast<int>((rank + distance) % size));
            add_neighbour(static_cast<int>((rank - distance + size) % size));
            if (rank % (2 * distance) == 0 && rank + distance < size)
                children_.push_back(static_cast<int>(rank + distance));
        }
    }

    void listen(listener& to) noexcept { listener_ = &to; }

    int process() const noexcept { return rank_; }
    int processes() const noexcept { return size_; }
    const std::vector<int>& neighbours() const noexcept { return neighbours_; }
    std::string name_of(int process) const { return name_(process); }

    // From any thread: a link to this process has failed. That becomes the failure unless a better one comes
    // soon, since a process that aborts or closes drops its links too, and its word may come by a detour.
    [[gnu::cold]] void suspect(int process, const std::string& why, clock::duration grace = long_grace) {
        const std::scoped_lock lock(mutex_);
        if (suspicion_ && suspicion_->deadline <= clock::now() + grace) return;
        suspicion_ = {clock::now() + grace, text(name_(process), " died or cannot be reached: ", why)};
        notify();
    }

    // The rest is for the holder.

    [[gnu::cold]] void greet() {
        for (const int neighbour : neighbours_) send(neighbour, {.kind = packet_kind::hello});
    }

    bool connected() const noexcept { return greetings_ == neighbours_.size() && flushed(); }
    bool flushed() const noexcept { return !link_ || link_->pending() == 0; }

    // Waves go up and down a binomial tree, until they show that nothing is in flight. If all processes are
    // in close() by then, the job ends. Each reports once in each wave, when it is idle.
    [[gnu::cold]] void report(const wave_sum& own) {
        closing_ = own.waiting == 0;
        add_to_wave(own);
    }

    [[gnu::cold, gnu::noinline]] void send(int to, const packet_header& header, byte_view payload = {}) {
        if (gone_.find(to) != nullptr) return;
        std::byte* const packet = link_->draft(sizeof header + payload.size());
        std::memcpy(packet, &header, sizeof header);
        copy_bytes(packet + sizeof header, payload.data(), payload.size());
        link_->send(to, sizeof header + payload.size(), nullptr);
    }

    bool finished() const noexcept { return leaving_ && awaited_.empty() && flushed(); }

    [[gnu::cold]] void disconnect() noexcept {
        if (const cause* const failure = link_ ? job().failure() : nullptr) link_->shut(failure->code);
        link_.reset();
    }

    bool poll(effort /*how*/) noexcept override {
        if (!link_) return false;
        bool advanced = false;
        job().guard([&] {
            advanced = link_->poll(*this);
            listener_->advance();
        });
        if (const auto due = suspicion(); due && clock::now() >= due->deadline)
            job().fail({errc::peer_failed, due->text});
        if (const cause* failure = job().reason() != nullptr ? job().failure() : nullptr;
            failure != nullptr && !leaving_ && std::exchange(must_spread_, false)) {
            job().guard([&] { spread(*failure); });
            advanced = true;
        }
        return advanced;
    }

private:
    struct pending_loss {
        clock::time_point deadline;
        std::string text;
    };

    static constexpr clock::duration long_grace = job_state::unwinding_time + 300ms;
    // A neighbour's last word comes over the very connection that failed.
    static constexpr clock::duration short_grace = 100ms;
    static constexpr std::size_t longest_failure = 24 << 10;

    [[gnu::cold]] void add_neighbour(int process) {
        if (std::exchange(awaited_[process], true)) return;
        neighbours_.push_back(process);
        relay_.add_neighbour(process);
    }

    std::optional<pending_loss> suspicion() {
        const std::scoped_lock lock(mutex_);
        return leaving_ || job().failure() != nullptr ? std::nullopt : suspicion_;
    }

    bool arm(wait_set& wakeups) noexcept override {
        if (!link_) return false;
        job().guard([&] { link_->arm(wakeups); });
        const bool advanced = poll(effort::thorough);
        if (const auto due = suspicion()) wakeups.limit(due->deadline - clock::now());
        if (const auto due = listener_->deadline()) wakeups.limit(*due - clock::now());
        if (advanced) wakeups.limit({});
        return advanced;
    }

    // It stays until others have taken over, since this process may compute or exit once it has the failure.
    [[gnu::cold]] void spread(const cause& failure) {
        const byte_view words = as_bytes(std::string_view(failure.text).substr(0, longest_failure));
        const auto tell = [&](int process, failure_relay::notice stretches) {
            try {
                send(process, {.kind = packet_kind::failure, .tag = static_cast<int>(failure.code)},
                     wire_writer().value(stretches).rest(words).view());
            } catch (const error&) {  // no connection is to be had, so it counts as silent
                gone_[process] = true;
            }
        };
        while (relay_.advance(clock::now(), tell)) {
            if (!link_->poll(*this)) std::this_thread::sleep_for(100us);
        }
    }

    [[gnu::cold]] void add_to_wave(const wave_sum& part) {
        subtree_ = subtree_ + part;
        if (++reports_ <= children_.size()) return;
        reports_ = 0;
        const wave_sum sum = std::exchange(subtree_, {});
        if (rank_ != 0) return send(rank_ & (rank_ - 1), {.kind = packet_kind::wave}, raw(sum));
        if (sum.doubts != 0) termination_ = {};
        if (sum.doubts != 0 || !termination_.terminated(sum.counts)) return next_wave();
        sum.waiting == 0 ? say_goodbye() : listener_->on_standstill();
    }

    void next_wave() {
        for (const int child : children_) send(child, {.kind = packet_kind::wave});
        listener_->on_wave();
    }

    [[gnu::cold]] void say_goodbye() {
        if (std::exchange(leaving_, true)) return;
        for (const int neighbour : neighbours_) send(neighbour, {.kind = packet_kind::goodbye});
    }

    [[gnu::cold]] void arrived(int from, byte_view bytes) override {
        wire_reader packet(bytes);
        const auto header = packet.value<packet_header>();
        switch (header.kind) {
            case packet_kind::hello: ++greetings_; break;
            case packet_kind::failure:
                expect(header.tag >= 1 && header.tag <= static_cast<int>(errc::io_failed),
                       "it has no known code");
                relay_.heard(from, packet.value<failure_relay::notice>());
                must_spread_ = true;
                job().fail({static_cast<errc>(header.tag), std::string(as_text(packet.rest()))});
                break;
            case packet_kind::wave: return from < rank_ ? next_wave() : add_to_wave(packet.value<wave_sum>());
            case packet_kind::service: return listener_->on_packet(from, header, packet);
            case packet_kind::goodbye:
                awaited_.erase(from);
                say_goodbye();
                break;
            default: expect(false, "it is of no known kind");
        }
    }

    void arrived(const link::bulk& /*held*/) override { expect(false, "bulk data came over the overlay"); }

    [[gnu::cold]] void lost(int process, const std::string& why) override {
        gone_[process] = true;
        awaited_.erase(process);
        suspect(process, why, closing_ ? long_grace : short_grace);
    }

    std::unique_ptr<link> link_;
    const int rank_;
    const int size_;
    std::function<std::string(int)> name_;
    std::vector<int> neighbours_;
    std::size_t greetings_ = 0;
    listener* listener_ = nullptr;

    std::mutex mutex_;
    std::optional<pending_loss> suspicion_;
    hash_map<int, bool> gone_;  // need no more word from us
    failure_relay relay_;
    bool must_spread_ = true;  // once there is a failure

    std::vector<int> children_;
    std::size_t reports_ = 0;  // of the children, and its own
    wave_sum subtree_;
    termination_detector termination_;

    bool closing_ = false;
    bool leaving_ = false;
    hash_map<int, bool> awaited_;  // have yet to say goodbye
};

}  // namespace weft::detail

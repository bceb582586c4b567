// Runs a node on its sockets, on a thread of its own, so that a member answers while its program computes.
#pragma once

#include <weft/detail/membership/node.hpp>
#include <weft/detail/membership/sockets.hpp>

#include <boost/asio/post.hpp>

#include <condition_variable>
#include <functional>
#include <mutex>

namespace weft::detail::membership {

// To the other members, destroying it is a death.
class server final : sockets::listener {
public:
    explicit server(const ip_address& host) : sockets_(loop_, host, *this) {}
    server(server&&) = delete;

    // What it has yet to send may be the decision that others wait for.
    ~server() {
        if (!thread_.joinable()) return;
        post([this] { closing_time_ = now() + longest_flush; });
        thread_.join();
    }

    const contact& self() const noexcept { return sockets_.self(); }

    void start(const secret& key, std::shared_ptr<const proposal> founding) {
        node_.emplace(self(), std::move(founding));
        sockets_.start(key);
        thread_ = start_quiet_thread([this] { serve(); });
    }

    // `meanwhile` runs once the call has begun, unless that has ended it. It must not throw.
    outcome run(call next, function_ref<void()> meanwhile = {}) {
        post([this, next = std::move(next)]() mutable {
            node_->begin(std::move(next), now());
            report(node_->take_outcome());
        });
        std::unique_lock lock(mutex_);
        reported_.wait(lock, [&] { return begun_; });
        if (meanwhile && !outcome_) lock.unlock(), meanwhile(), lock.lock();
        reported_.wait(lock, [&] { return outcome_.has_value(); });
        begun_ = false;
        return *std::exchange(outcome_, std::nullopt);
    }

    // From any thread.
    void object(std::string why) {
        post([this, why = std::move(why)] { node_->object(why); });
    }

    static instant now() noexcept { return std::chrono::steady_clock::now(); }

private:
    static constexpr milliseconds longest_flush{500};

    void post(std::function<void()> work) { boost::asio::post(loop_, std::move(work)); }

    void received(const message& got) override { node_->receive(got, now()); }
    void refused(member_id id) override { node_->died(id); }
    void rejected(member_id id) override { node_->rejected_by(id); }

    void serve() {
        ::pthread_setname_np(::pthread_self(), "weft-membership");
        const auto busy =
            boost::asio::require(loop_.get_executor(), boost::asio::execution::outstanding_work.tracked);
        while (closing_time_ == never || (now() < closing_time_ && !sockets_.flushed())) {
            try {
                loop_.run_one_until(
                    std::min({node_->next_time(), closing_time_, now() + std::chrono::hours(1)}));
                // A process that was stopped finds its deadlines past, and the answers waiting.
                for (int turn = 0; turn < most_events && loop_.poll_one() > 0;) ++turn;
                if (closing_time_ != never) continue;
                node_->advance(now());
                for (const auto& [to, inside] : node_->take_outgoing()) sockets_.send(to, inside);
                if (auto ended = node_->take_outcome()) report(std::move(ended));
            } catch (const std::exception& failure) {  // for lack of memory
                node_->fail(failure.what());
                if (auto ended = node_->take_outcome()) report(std::move(ended));
            }
        }
    }

    void report(std::optional<outcome> ended) {
        const std::scoped_lock lock(mutex_);
        begun_ = true, outcome_ = std::move(ended);
        reported_.notify_one();
    }

    static constexpr int most_events = 64;  // between two looks at the time

    boost::asio::io_context loop_{1};
    sockets sockets_;
    std::optional<node> node_;
    instant closing_time_ = never;

    std::mutex mutex_;
    std::condition_variable reported_;
    bool begun_ = false;
    std::optional<outcome> outcome_;
    std::thread thread_;
};

}  // namespace weft::detail::membership

// What weft knows about a thread: above all, the endpoints that it is attached to.
#pragma once

#include <weft/detail/base/recycler.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/progress/cores.hpp>
#include <weft/detail/progress/sleeper.hpp>

#include <pthread.h>

namespace weft::detail {

class engine;
class thread_state;
struct long_wait;

// Shared by an agent and its thread, since close() or another thread may end it.
struct attachment {
    std::shared_ptr<engine> endpoint;
    const thread_state* thread = nullptr;
    void* agent = nullptr;
    const void* agent_type = nullptr;
    std::atomic<bool> ended{false};
};

class thread_state {
public:
    // Null until the thread first needs one.
    static thread_state* current() noexcept { return current_; }

    static thread_state& get() { return current_ != nullptr ? *current_ : create(); }

    // An agent keeps this, so that no later thread takes the identity under which it holds an endpoint.
    std::shared_ptr<thread_state> share() const noexcept { return self_; }

    void add(std::shared_ptr<attachment> entry) {
        attachments_.push_back(std::move(entry));
        if (attachments_.size() == 1) cores::add_threads(1);
        prune();
        if (on_change != nullptr) on_change(nullptr);
    }

    void prune() noexcept {
        const bool removed = drop_if(attachments_, [](const auto& entry) { return entry->ended.load(); });
        if (removed && attachments_.empty()) cores::add_threads(-1);
        const auto elsewhere = [&](const auto& entry) {
            return entry->endpoint != attachments_[0]->endpoint;
        };
        single_ = !attachments_.empty() && !any_of(attachments_, elsewhere);
    }

    // Calls `on_change` if this is the thread's last attachment to its endpoint.
    void announce_detach(const attachment& leaving) {
        const auto another = [&](const attachment& each) {
            return &each != &leaving && each.endpoint == leaving.endpoint;
        };
        if (on_change != nullptr && find(another) == nullptr) on_change(leaving.endpoint.get());
    }

    // The newest attachment that `wanted` accepts, or null.
    const attachment* find(auto wanted) const noexcept {
        for (std::size_t i = attachments_.size(); i-- > 0;)
            if (!attachments_[i]->ended && wanted(*attachments_[i])) return attachments_[i].get();
        return nullptr;
    }

    bool attached_to(const engine& endpoint) const noexcept {
        return find([&](const attachment& entry) { return entry.endpoint.get() == &endpoint; }) != nullptr;
    }

    void for_each_endpoint(auto visit) {
        // NOLINTNEXTLINE(modernize-loop-convert): a handler may attach meanwhile
        for (std::size_t i = 0; i < attachments_.size(); ++i)
            if (!attachments_[i]->ended) visit(*attachments_[i]->endpoint);
    }

    const std::vector<std::shared_ptr<attachment>>& attachments() const noexcept { return attachments_; }
    bool has_one_endpoint() const noexcept { return single_; }  // through however many agents

    detail::sleeper sleeper;
    // Tells the thread's executor of an endpoint that it is about to leave; with null, of a new one.
    void (*on_change)(engine* leaving) = nullptr;
    bool in_handler = false;  // inside an active-message handler, where nothing may wait
    int rounds_to_visit = 1;  // until this thread next looks after the unattended endpoints
    int eager_visits = 0;     // it does so in each of this many rounds, having just found work there
    const unsigned number = created_++;

    // In a long wait the thread keeps this locked, except while it rests. Whoever else locks it then may read
    // that wait, and the endpoints that the thread holds.
    mutable std::mutex awake;
    const long_wait* lasting_wait = nullptr;
    const char* composite = nullptr;  // the user's call, where that is made of others

private:
    // A pthread key's destructor runs after those of all thread_local objects, which may be agents.
    [[gnu::noinline]] static thread_state& create() {
        static const pthread_key_t key = [] {
            pthread_key_t made{};
            if (::pthread_key_create(&made, &retire) != 0)
                raise(errc::limit_exceeded, "no pthread key is left");
            return made;
        }();
        auto state = std::make_shared<thread_state>();
        state->self_ = state;
        ::pthread_setspecific(key, state.get());
        recycler::open();
        return *(current_ = state.get());
    }

    static void retire(void* address) noexcept {
        const auto state = std::move(static_cast<thread_state*>(address)->self_);
        if (!state->attachments_.empty()) cores::add_threads(-1);
        state->attachments_.clear();
        current_ = nullptr;
        recycler::close();
    }

    static inline thread_local constinit thread_state* current_ = nullptr;
    static inline std::atomic<unsigned> created_{0};

    bool single_ = false;
    std::vector<std::shared_ptr<attachment>> attachments_;
    std::shared_ptr<thread_state> self_;
};

// While it lasts, reports name this call and not the collectives that it is made of.
class composite_call {
public:
    explicit composite_call(const char* name) : outer_(me_.composite) {
        if (outer_ == nullptr) me_.composite = name;
    }
    composite_call(composite_call&&) = delete;
    ~composite_call() { me_.composite = outer_; }

private:
    thread_state& me_ = thread_state::get();
    const char* outer_;
};

}  // namespace weft::detail

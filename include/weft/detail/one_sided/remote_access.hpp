// Accesses that take several rounds, to memory that loads and stores cannot reach.
#pragma once

#include <weft/detail/one_sided/window_server.hpp>

namespace weft::detail {

// It has its own copies of the layouts.
class remote_access : public operation, protected progress_hook {
public:
    // `count` is the window's, of its accesses that have not ended.
    void start(int& count) noexcept {
        ++*(count_ = &count);
        at_.add_hook(*this);
        at_.job().guard([&] { advance(); });
    }

    void describe_wait(wait_description& into) const final { into.set(name_, at_, target_); }

protected:
    // `fetched` takes the bytes of an access that fetches.
    remote_access(endpoint_core& at, const char* name, const awaited& target, const window_access& access,
                  const region& fetched)
        : operation(&at), at_(at), name_(name), target_(target), access_(access), fetched_(fetched) {
        const std::array layouts{&access_.where.layout, &access_.operands.layout, &fetched_.layout};
        for (std::size_t i = 0; i < layouts.size(); ++i)
            if (*layouts[i] != nullptr) *layouts[i] = &(kept_[i] = **layouts[i]);
        result.bytes = access.where.bytes;
    }

    virtual void release() noexcept = 0;

    void end(const cause* failure = nullptr) noexcept {
        list<progress_hook>::remove(*this);
        release();
        --*count_;
        failure != nullptr ? fail(at_.site(name_).failure(failure->code, failure->text)) : finish();
    }

    void abandon(const cause& why) noexcept final { end(&why); }

    endpoint_core& at_;
    const char* name_;
    awaited target_;
    window_access access_;
    region fetched_;
    std::size_t issued_ = 0;

private:
    std::array<pattern, 3> kept_;
    int* count_ = nullptr;
};

// By the link's put and get, one for each run. It goes in batches, which bound both what the link holds and
// what a layout needs for staging.
class link_access final : public remote_access, completion {
public:
    link_access(endpoint_core& at, const char* name, const awaited& target, const window_access& access,
                const region& fetched, std::shared_ptr<remote_memory> memory)
        : remote_access(at, name, target, access, fetched), memory_(std::move(memory)) {}

private:
    static constexpr std::size_t staged_bytes = 1 << 20;
    static constexpr int runs_per_batch = 256;

    bool advance() override {
        if (pending_ > 0) return false;
        if (issued_ < local_.size || !staging_.empty()) next_batch();
        if (pending_ == 0 && issued_ == local_.size && staging_.empty()) end();
        return true;
    }

    void next_batch() {
        if (!puts_ && !staging_.empty()) unpack(local_, batch_, std::span(staging_).first(issued_ - batch_));
        batch_ = issued_;
        const std::size_t left = local_.size - batch_;
        if (!local_.contiguous()) staging_.resize(std::min(left, staged_bytes));
        int runs_left = runs_per_batch;
        access_.where.for_each_strip(
            batch_, local_.contiguous() ? left : staging_.size(), [&](const strip& runs) {
                for (std::size_t i = 0; i < runs.times && runs_left > 0; ++i, --runs_left)
                    issue(runs.offset + i * runs.stride, runs.length);
                return runs_left > 0;
            });
    }

    void issue(std::size_t offset, std::size_t length) {
        const std::span<std::byte> own(
            local_.contiguous() ? local_.data + issued_ : &staging_[issued_ - batch_], length);
        if (puts_ && !local_.contiguous()) pack(local_, issued_, own);
        link& network = *at_.link();
        const bool over =
            puts_ ? network.put(*memory_, offset, own, this) : network.get(*memory_, offset, own, this);
        pending_ += over ? 0 : 1;
        issued_ += length;
    }

    void release() noexcept override { memory_.reset(); }
    void complete() noexcept override { --pending_; }

    const bool puts_ = access_.what == action::write;
    const region& local_ = puts_ ? access_.operands : fetched_;
    std::shared_ptr<remote_memory> memory_;
    std::size_t batch_ = 0;
    int pending_ = 0;
    byte_vector staging_;
};

// By the target's server.
class served_access final : public remote_access {
public:
    // How much may wait in the channel, and how much may be asked for that has not arrived.
    static constexpr std::size_t waiting_bytes = 256 << 10;
    static constexpr std::size_t asked_bytes = 4 * access_lead::most_bytes;

    // Unless it is `paced`, all of it enters the channel at once, so that nothing later can pass it.
    served_access(endpoint_core& at, const char* name, const awaited& target, const window_access& access,
                  const region& fetched, window_server& server, int to, bool paced)
        : remote_access(at, name, target, access, fetched), server_(server), to_(to), paced_(paced) {
        if (access.fetches()) access_.ticket = server.expect_delivery(delivery_);
    }

private:
    bool advance() override {
        const std::size_t bytes = access_.where.bytes;
        const std::size_t asked = access_.fetches() ? issued_ - delivery_.answered : 0;
        if (issued_ < bytes) {
            if (paced_ && (asked >= asked_bytes || !at_.has_sent_all(to_))) return false;
            issued_ = server_.send(to_, target_.context, access_, issued_,
                                   paced_ ? issued_ + waiting_bytes : bytes);
        } else if (access_.fetches() ? asked > 0 : !at_.has_sent_all(to_)) {
            return false;
        } else if (delivery_.why == refusal::none) {
            end();
        } else {
            const cause why{errc::out_of_bounds, reason_for(delivery_.why, to_)};
            end(&why);
        }
        return true;
    }

    void release() noexcept override { server_.end_delivery(access_.ticket); }

    window_server& server_;
    const int to_;
    const bool paced_;
    window_server::delivery delivery_{fetched_};
};

}  // namespace weft::detail

// A put or a get through the link, for memory that loads and stores cannot reach.
#pragma once

#include <weft/detail/api/window_calls.hpp>
#include <weft/detail/messaging/endpoint_core.hpp>

namespace weft::detail {

// Where in a window an access goes: `bytes` from `offset` on, in a pattern or else in a row.
struct destination {
    std::size_t offset = 0;
    std::size_t bytes = 0;
    const pattern* layout = nullptr;

    // The offset and length of the run that holds this byte of the message, from there on.
    std::pair<std::size_t, std::size_t> run_at(std::size_t position) const noexcept {
        if (layout == nullptr) return {offset + position, bytes - position};
        strip found{};
        for_each_strip(*layout, position, bytes - position,
                       [&](const strip& runs) { return found = runs, false; });
        return {offset + found.offset, found.length};
    }
};

// It goes in batches, which bound both what the link holds and what a layout needs for staging.
class remote_access final : public operation, progress_hook, completion {
public:
    remote_access(endpoint_core& at, const char* name, direction way, const region& local,
                  std::shared_ptr<remote_memory> memory, const destination& remote)
        : operation(&at),
          at_(at),
          name_(name),
          way_(way),
          local_(local),
          memory_(std::move(memory)),
          remote_(remote) {
        if (local.layout != nullptr) local_.layout = &(local_pattern_ = *local.layout);
        if (remote.layout != nullptr) remote_.layout = &(remote_pattern_ = *remote.layout);
        result.bytes = local.size;
    }

    // `count` is the window's, of its accesses that have not ended.
    void start(int& count) noexcept {
        ++*(count_ = &count);
        at_.add_hook(*this);
        at_.job().guard([&] { advance(); });
    }

private:
    static constexpr std::size_t staged_bytes = 1 << 20;
    static constexpr int runs_per_batch = 256;

    bool advance() override {
        if (pending_ > 0) return false;
        if (issued_ < local_.size || !staging_.empty()) next_batch();
        if (pending_ > 0 || issued_ < local_.size || !staging_.empty()) return true;
        leave();
        finish();
        return true;
    }

    void next_batch() {
        if (way_ == direction::get && !staging_.empty())
            unpack(local_, batch_, std::span(staging_).first(issued_ - batch_));
        batch_ = issued_;
        const std::size_t end =
            local_.contiguous() ? local_.size : std::min(local_.size, batch_ + staged_bytes);
        if (!local_.contiguous()) staging_.resize(end - batch_);
        for (int runs = 0; runs < runs_per_batch && issued_ < end; ++runs) {
            const auto [offset, length] = remote_.run_at(issued_);
            const std::span<std::byte> own(
                local_.contiguous() ? local_.data + issued_ : &staging_[issued_ - batch_],
                std::min(length, end - issued_));
            if (way_ == direction::put && !local_.contiguous()) pack(local_, issued_, own);
            link& network = *at_.link();
            const bool over = way_ == direction::put ? network.put(*memory_, offset, own, this)
                                                     : network.get(*memory_, offset, own, this);
            pending_ += over ? 0 : 1;
            issued_ += own.size();
        }
    }

    void leave() noexcept {
        list<progress_hook>::remove(*this);
        memory_.reset();
        --*count_;
    }

    void complete() noexcept override { --pending_; }

    void abandon(const cause& why) noexcept override {
        leave();
        fail(at_.site(name_).failure(why.code, why.text));
    }

    endpoint_core& at_;
    const char* name_;
    direction way_;
    region local_;
    std::shared_ptr<remote_memory> memory_;
    destination remote_;
    pattern local_pattern_;
    pattern remote_pattern_;
    std::size_t batch_ = 0;
    std::size_t issued_ = 0;
    int pending_ = 0;
    int* count_ = nullptr;
    byte_vector staging_;
};

}  // namespace weft::detail

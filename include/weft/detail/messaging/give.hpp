// A send that owns its data. Within a process, a receive into a vector of the same type takes that over.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/messaging/transfer.hpp>

namespace weft::detail {

// Only a synchronous one is sure to be announced, and so to change hands. Destroying it frees what is left.
class give_op final : public send_op {
public:
    // `call.vector` is left empty, unless this throws. `label` may have any context.
    give_op(engine& at, const message_call& call, const packet_header& label, int world, bool checked)
        : send_op(at, call.name, call.memory, label, call.peer, world),
          own_{call.vector.calls->take(call.vector.address), call.vector.calls},
          type_(checked ? call.type : datatype{}) {
        synchronous = call.synchronous || checked;
    }

    ~give_op() override { own_.calls->destroy(own_.address); }

private:
    datatype on_announce() noexcept override { return type_; }
    any_vector given() const noexcept override { return own_; }

    const any_vector own_;
    const datatype type_;
};

// The sends that an endpoint has been given, which no request stands for. For the holder.
class given_sends {
public:
    bool has_room_for(std::size_t bytes) const noexcept {
        return charged_ == 0 || charged_ + charge_of(bytes) <= most_bytes;
    }

    // Destroys the operation that `start` returns once that has ended, however it does.
    void keep(std::size_t bytes, function_ref<operation*()> start) {
        auto kept = make_owned<entry>(*this, charge_of(bytes));
        kept->op.reset(start());
        if (operation& op = *kept->op; !op.done()) op.watcher = kept.release();
    }

    // The send that has waited longest; there is one whenever room is lacking.
    const operation& oldest() noexcept { return *entries_.front().op; }

private:
    struct entry final : completion, list_hook<entry> {
        entry(given_sends& of, std::size_t bytes) noexcept : owner(of), charge(bytes) {
            owner.entries_.push_back(*this);
            owner.charged_ += charge;
        }
        ~entry() {
            list<entry>::remove(*this);
            owner.charged_ -= charge;
        }

        void complete() noexcept override { delete this; }

        given_sends& owner;
        const std::size_t charge;
        owned<operation> op;
    };

    static constexpr std::size_t most_bytes = std::size_t{1} << 30;
    // What keeping a send and filing its announcement take, however short it is.
    static constexpr std::size_t least_bytes = 1 << 10;

    static std::size_t charge_of(std::size_t bytes) noexcept { return std::max(bytes, least_bytes); }

    list<entry> entries_;
    std::size_t charged_ = 0;
};

}  // namespace weft::detail

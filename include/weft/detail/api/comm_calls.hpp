// Where a comm's types stop: its calls on bytes, and the table that leads to them.
#pragma once

#include <weft/detail/api/any_vector.hpp>
#include <weft/detail/api/collective_arguments.hpp>
#include <weft/detail/api/function_ref.hpp>
#include <weft/detail/api/region.hpp>
#include <weft/message.hpp>
#include <weft/request.hpp>
#include <weft/subscription.hpp>

#include <optional>

namespace weft::detail {

class comm_core;
class comm_handle;
class engine;

// The sizes of message that a buffer takes, below its own.
struct fit {
    std::uint32_t element = 1;  // any multiple of this
    std::uint32_t exact = 0;    // none. As a bool it would leave padding, which costs instructions to pass

    bool admits(std::size_t bytes, std::size_t room) const noexcept {
        return bytes == room || (bytes < room && !exact && static_cast<std::uint32_t>(bytes) % element == 0);
    }
};

// In place of a message's size, from a short cut that has done nothing.
inline constexpr std::size_t declined = SIZE_MAX;

// A send, a receive, a probe or a post.
struct message_call {
    const char* name;
    region memory;
    datatype type;
    int peer;
    int tag;
    group_member who{};
    bool exact = false;  // a receive into one element, which no shorter message may leave unwritten
    bool synchronous = false;
    any_vector vector{};  // that a receive resizes, or a send is given
};

// Where a comm goes that is made after its call has returned.
struct comm_slot {
    void* place;
    void* endpoint;
    void (*fill)(void* place, void* endpoint, comm_handle made) noexcept;
};

// Only the file that makes an endpoint set fills it in, so header-only no other emits the core. Virtual
// functions would not do: compilers optimise each override that they can see, in case they can inline it.
struct comm_calls {
    // Short cuts, for a contiguous buffer and a rank that exists. Unless all is as usual they do nothing, and
    // return false, `declined` and null.
    bool (*try_send)(comm_core&, const std::byte* data, std::size_t bytes, int to, int tag);
    std::size_t (*try_recv)(comm_core&, std::byte* data, std::size_t bytes, int from, int tag, fit);
    operation_state* (*try_irecv)(comm_core&, std::byte* data, std::size_t bytes, int from, int tag, fit);

    void (*send)(comm_core&, const message_call&);
    status (*recv)(comm_core&, const message_call&);
    operation_state* (*isend)(comm_core&, const message_call&);  // null if it has ended at once
    operation_state* (*irecv)(comm_core&, const message_call&);
    status (*sendrecv)(comm_core&, message_call out, const message_call& in);
    void (*give)(comm_core&, message_call);
    std::optional<status> (*probe)(comm_core&, const message_call&, bool blocks);
    message (*claim)(comm_core&, const message_call&, bool blocks);  // empty if there is none
    operation_state* (*recv_claimed)(comm_core&, message_call, const message&, bool blocks);
    engine& (*check_message)(comm_core&, const message_call&, bool receives);  // and says whose it is

    void (*run)(comm_core&, const collective_arguments&);
    request (*start)(comm_core&, const collective_arguments&, kept_callable);
    request (*compose)(comm_core&, const char* name, std::shared_ptr<composite>, group_member, std::uint64_t);
    std::vector<std::size_t> (*run_resizing)(comm_core&, const char* name, collective_arguments,
                                             any_vector out);
    void (*exchange)(comm_core&, const exchange_arguments&);
    neighbourhood& (*neighbours)(comm_core&);
    comm_handle (*dup)(comm_core&);
    request (*idup)(comm_core&, comm_slot);
    comm_handle (*create)(comm_core&, std::span<const int> ranks, int tag);
    comm_handle (*split)(comm_core&, const char* name, std::optional<int> color, int key);

    int (*world_rank)(comm_core&, int rank);
    int (*process_of)(comm_core&, int rank);
    int (*host)(comm_core&);
    void (*enter)(comm_core&, const char* name, function_ref<void()> while_held);
    void (*abort)(comm_core&, std::string_view why);
    void (*fail)(comm_core&, std::string_view why);
    void (*set_name)(comm_core&, std::string_view name);
    void (*release)(comm_core*) noexcept;

    // Filled in where the profile has `one_sided`.
    subscription (*on_message)(comm_core&, int id, message_handler) = nullptr;
    bool (*post)(comm_core&, const message_call&, bool blocks) = nullptr;
    void (*quiesce)(comm_core&) = nullptr;
};

// Owns a comm's core. What was moved from has no ranks, and refuses every call.
class comm_handle {
public:
    comm_handle() = default;
    comm_handle(const comm_calls& calls, comm_core& core, int rank, int size, int world_rank) noexcept
        : calls_(&calls), core_(&core), rank_(rank), size_(size), world_rank_(world_rank) {}

    comm_handle(comm_handle&& other) noexcept { *this = std::move(other); }

    comm_handle& operator=(comm_handle&& other) noexcept {
        if (this == &other) return *this;
        release();
        calls_ = other.calls_;
        core_ = other.core_;
        rank_ = other.rank_;
        size_ = std::exchange(other.size_, 0);
        world_rank_ = other.world_rank_;
        return *this;
    }

    ~comm_handle() { release(); }

    int rank() const noexcept { return rank_; }
    int size() const noexcept { return size_; }
    bool has(int rank) const noexcept { return static_cast<unsigned>(rank) < static_cast<unsigned>(size_); }

    comm_core& core(const char* name) const {
        if (size_ == 0) [[unlikely]]
            refuse({name, world_rank_}, errc::invalid_argument, "this comm was moved from");
        return *core_;
    }

    template <auto Entry, class... Arguments>
    [[gnu::always_inline]] decltype(auto) call(const char* name, Arguments&&... arguments) const {
        comm_core& own = core(name);
        return (calls_->*Entry)(own, std::forward<Arguments>(arguments)...);
    }

    // Returns `otherwise` where the short cut does not apply.
    template <auto Entry, class Result>
    [[gnu::always_inline]] Result try_quickly(Result otherwise, const region& memory, int peer, int tag,
                                              auto... more) const {
        if (!memory.contiguous() || !has(peer)) return otherwise;
        return (calls_->*Entry)(*core_, memory.data, memory.size, peer, tag, more...);
    }

private:
    void release() noexcept {
        if (size_ != 0) calls_->release(core_);
    }

    const comm_calls* calls_ = nullptr;
    comm_core* core_ = nullptr;
    int rank_ = 0;
    int size_ = 0;
    int world_rank_ = 0;
};

}  // namespace weft::detail

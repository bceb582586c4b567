// What a thread waits for: how it knows that it is there, and how it is described to the user.
#pragma once

#include <weft/detail/api/call_name.hpp>
#include <weft/detail/api/function_ref.hpp>
#include <weft/detail/progress/sleeper.hpp>
#include <weft/status.hpp>

#include <string>

namespace weft::detail {

class engine;
class job_state;

struct awaited {
    enum kind : std::uint8_t {
        other,
        message,   // from the peer, with the tag
        receiver,  // the peer, of a message with the tag
        room,      // at the peer, for active messages whose id is the tag
        ranks,     // of a collective
    };

    kind what = other;
    std::uint64_t context = 0;
    int peer = no_rank;  // in the communicator
    int tag = 0;
};

// It may be filled in on another thread, so only from what cannot change while the waiting one rests.
struct wait_description {
    // For a wait that only another rank of this endpoint's job can end.
    void set(const char* name, const engine& at, const awaited& wanted) noexcept {
        operation = name, endpoint = &at, until = wanted, needs_rank = true;
    }

    const engine* held = nullptr;  // given: the endpoint whose state may be read too, if any

    const char* call = nullptr;  // that waits, unless it is the operation itself
    const char* operation = "wait";
    const engine* endpoint = nullptr;
    bool needs_rank = false;
    awaited until{};
    std::size_t more = 0;  // other operations that it waits for

    // Of a collective, where its endpoint is held.
    std::string arguments{};
    std::vector<int> late{};  // ranks that it is known to wait for
};

using wait_describer = function_ref<void(wait_description&)>;

struct goal {
    function_ref<bool()> reached;
    function_ref<bool()> assist{};          // further work for each round; true if it advanced
    function_ref<void(wait_set&)> watch{};  // further wake-ups
    clock::time_point deadline = clock::time_point::max();
    wait_describer describe{};
    job_state* job = nullptr;  // that it is part of, for a thread that need not be attached
    bool idles = false;        // it awaits nothing, so it cannot stall

    bool timed() const noexcept { return deadline != clock::time_point::max(); }
};

// A wait that has not ended while its thread spun and yielded.
struct long_wait {
    const goal& until;
    clock::time_point since;
    const char* call = call_name;

    // The monitor's.
    std::uint64_t serial = 0;
    clock::time_point next_answer{};
};

// Looks into the untimed waits of one job that last.
class wait_monitor {
public:
    // By the waiting thread, once it listens to its endpoints. Returns when it is to call again, at the
    // latest.
    virtual clock::time_point attend(long_wait&, clock::time_point now) = 0;

protected:
    ~wait_monitor() = default;
};

}  // namespace weft::detail

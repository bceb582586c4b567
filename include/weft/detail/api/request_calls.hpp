// What a request sees of its operation.
#pragma once

#include <weft/fwd.hpp>
#include <weft/status.hpp>

#include <atomic>
#include <chrono>
#include <exception>
#include <span>

namespace weft::detail {

struct request_calls;

class operation_state {
public:
    // Pairs with the store in operation::finish().
    bool done() const noexcept { return done_.load(std::memory_order_acquire); }

    const request_calls* calls;  // set when a request takes it
    status result;
    std::exception_ptr failure;

protected:
    ~operation_state() = default;

    std::atomic<bool> done_{false};

public:
    bool heard = false;  // the user has been told of its failure
};

// A table, and no virtual functions, for the reason that comm_calls gives.
struct request_calls {
    void (*wait)(operation_state&);  // and throws its failure
    bool (*wait_for)(operation_state&, std::chrono::nanoseconds);
    bool (*test)(operation_state&);
    bool (*cancel)(operation_state&);
    void (*destroy)(operation_state*) noexcept;
    void (*wait_all)(std::span<request>);
    void (*wait_any)(std::span<request>, const char* name);  // until one is reportable
    void (*wait_for_any)(std::span<request* const>);         // until one is done
    void (*test_each)(std::span<request>, const char* name);
};

}  // namespace weft::detail

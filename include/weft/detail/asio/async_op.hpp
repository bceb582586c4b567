// A request, and the completion handler that waits for it.
#pragma once

#include <weft/detail/progress/requests.hpp>

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/associated_allocator.hpp>
#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/bind_allocator.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/recycling_allocator.hpp>
#include <boost/system/error_code.hpp>

namespace weft::detail {

namespace asio = boost::asio;

class driver;

class async_op : public list_hook<async_op>, public completion, public mail {
public:
    // Each of these destroys it.
    virtual void invoke() = 0;
    virtual void discard() noexcept = 0;

    void complete() noexcept final;
    void deliver() noexcept final;

    request pending;
    driver* owner = nullptr;
    std::uint64_t serial = 0;

protected:
    ~async_op() = default;

    boost::system::error_code outcome(status& result) noexcept {
        const operation* const op = operation_of(pending);
        if (op != nullptr && !op->done()) return asio::error::operation_aborted;
        std::error_code code;
        result = pending.wait(code);
        if (!code) return {};
        return code == errc::cancelled ? boost::system::error_code(asio::error::operation_aborted)
                                       : boost::system::error_code(code);
    }
};

// Whether a handler's executor is that of this io_context, as `Own` or as its base, type-erased or not.
template <class Own, class Executor>
bool runs_on(const Executor& executor, const Own& own) noexcept {
    using plain = asio::io_context::executor_type;
    if constexpr (std::derived_from<Executor, plain>) {
        return static_cast<const plain&>(executor) == static_cast<const plain&>(own);
    } else if constexpr (std::same_as<Executor, asio::any_io_executor>) {
        if (executor.target_type() == typeid(Own)) return runs_on(*executor.template target<Own>(), own);
        return executor.target_type() == typeid(plain) && runs_on(*executor.template target<plain>(), own);
    } else {
        return false;
    }
}

// The handler takes an error code and, `WithStatus`, a status.
template <class Handler, class Own, bool WithStatus>
class handler_op final : public async_op {
    using executor_type = asio::associated_executor_t<Handler, Own>;
    using allocator_type = typename std::allocator_traits<asio::associated_allocator_t<
        Handler, asio::recycling_allocator<void>>>::template rebind_alloc<handler_op>;

public:
    static handler_op& make(Handler handler, const Own& own) {
        allocator_type allocator = allocator_of(handler);
        handler_op* const memory = allocator.allocate(1);
        try {
            return *new (static_cast<void*>(memory)) handler_op(std::move(handler), own);
        } catch (...) {
            allocator.deallocate(memory, 1);
            throw;
        }
    }

    static void* operator new(std::size_t /*bytes*/, void* place) noexcept { return place; }

    bool runs_elsewhere() const noexcept { return elsewhere_.has_value(); }
    auto slot() const noexcept { return asio::get_associated_cancellation_slot(handler_); }

    // The memory is freed first, so that the handler can start the next operation in it.
    void invoke() override {
        status result;
        const boost::system::error_code code = outcome(result);
        const allocator_type allocator = allocator_of(handler_);
        auto call = [=, handler = std::move(handler_)]() mutable {
            if (auto slot = asio::get_associated_cancellation_slot(handler); slot.is_connected())
                slot.clear();
            if constexpr (WithStatus)
                std::move(handler)(code, result);
            else
                std::move(handler)(code);
        };
        if (!elsewhere_) [[likely]]
            return destroy(allocator), call();
        const auto elsewhere = std::move(*elsewhere_);
        destroy(allocator);
        asio::dispatch(elsewhere.get_executor(), asio::bind_allocator(allocator, std::move(call)));
    }

    // The handler may own the memory, so it goes last.
    void discard() noexcept override {
        const allocator_type allocator = allocator_of(handler_);
        [[maybe_unused]] const Handler last = std::move(handler_);
        destroy(allocator);
    }

private:
    handler_op(Handler handler, const Own& own) : handler_(std::move(handler)) {
        const auto& executor = asio::get_associated_executor(handler_, own);
        if (!runs_on(executor, own)) elsewhere_.emplace(executor);
    }
    ~handler_op() = default;

    static allocator_type allocator_of(const Handler& handler) noexcept {
        const asio::recycling_allocator<void> fallback;
        return allocator_type(asio::get_associated_allocator(handler, fallback));
    }

    void destroy(allocator_type allocator) noexcept {
        this->~handler_op();
        allocator.deallocate(this, 1);
    }

    Handler handler_;
    std::optional<asio::executor_work_guard<executor_type>> elsewhere_;
};

}  // namespace weft::detail

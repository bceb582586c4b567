// A callable that is borrowed for the length of a call.
#pragma once

#include <utility>

namespace weft::detail {

template <class Signature>
class function_ref;

template <class Result, class... Arguments>
class function_ref<Result(Arguments...)> {
public:
    function_ref() = default;

    // std::invocable would take longer to compile than all the rest.
    template <class F>
    requires requires(const F& callable, Arguments... arguments) {
        callable(static_cast<Arguments&&>(arguments)...);
    }
    function_ref(const F& callable) noexcept  // NOLINT(google-explicit-constructor)
        : callable_(&callable), call_(&call<F>) {}

    explicit operator bool() const noexcept { return call_ != nullptr; }
    Result operator()(Arguments... arguments) const {
        return call_(callable_, std::forward<Arguments>(arguments)...);
    }

private:
    template <class F>
    static Result call(const void* self, Arguments... arguments) {
        return (*static_cast<const F*>(self))(std::forward<Arguments>(arguments)...);
    }

    const void* callable_ = nullptr;
    Result (*call_)(const void*, Arguments...) = nullptr;
};

}  // namespace weft::detail

// The owner of a C handle.
#pragma once

#include <memory>
#include <type_traits>

namespace weft::detail {

template <auto Release>
struct releaser {
    void operator()(auto* handle) const noexcept { Release(handle); }
};

template <class Handle, auto Release>
using owned = std::unique_ptr<std::remove_pointer_t<Handle>, releaser<Release>>;

}  // namespace weft::detail

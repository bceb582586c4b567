// A nonblocking operation that a library makes of others.
#pragma once

#include <weft/request.hpp>

#include <vector>

namespace weft {

// comm::compose() runs one. Its steps are taken wherever its endpoint advances, whatever that is waiting for.
// Like handlers, they count as the endpoint's agent, and may start nonblocking operations but not wait,
// other than by destroying a request.
//
// If the job fails, no further step is taken. It is let go once its own requests have failed.
class composite {
public:
    virtual ~composite() = default;

    // Called at the start, and again whenever one of the requests that it has last added to `awaited` is
    // done. They are its endpoint's own, an event's or generalized ones. If it adds none, it has ended. If it
    // throws, the job is aborted.
    virtual void advance(std::vector<request*>& awaited) = 0;

    // Called at the end, for what the request's wait() returns or throws.
    virtual status result() = 0;

    // If so, it takes no second step until the earlier ones of its comm that say the same have ended. It then
    // costs nothing meanwhile, where otherwise each round looks at its requests.
    virtual bool ends_in_order() const noexcept { return false; }
};

}  // namespace weft

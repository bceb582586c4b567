// The name that a library on top of weft has given to the call that a thread is in.
#pragma once

namespace weft::detail {

// Apart from the thread's other state, so that setting it needs no more than a store.
inline thread_local constinit const char* call_name = nullptr;

}  // namespace weft::detail

// A shared library that is handed a comm. It has to find the calling thread's state, and to link alone.
#include <weft/core.hpp>

weft::agent* agent_in_library() { return weft::agent::current(); }

int ranks_counted_in_library(weft::comm& comm, int to) {
    int one = 0;
    comm.sendrecv(1, to, one, weft::any_source);
    return comm.dup().allreduce(one, std::plus{});
}

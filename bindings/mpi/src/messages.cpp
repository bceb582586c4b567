// Sends and receives: blocking, nonblocking and persistent.
#include "buffer.hpp"
#include "rank_state.hpp"
#include "transfer.hpp"

namespace weft_mpi {
namespace {

// A ready send is a standard one.
enum class mode { standard, synchronous, buffered, receive };

template <mode Mode>
[[gnu::always_inline]] inline weft::request start_on(weft::comm& core, auto&& memory, int peer, int tag) {
    if constexpr (Mode == mode::standard) return core.isend(memory, peer, tag);
    if constexpr (Mode == mode::synchronous) return core.issend(memory, peer, tag);
    if constexpr (Mode == mode::receive) return core.irecv(memory, peer, tag);
}

// One side of a message, checked, and in weft's terms.
template <mode Mode>
struct side {
    side(const void* address, in::count count, const datatype& type, int rank, int given_tag,
         communicator& comm)
        : data(address, count, type),
          peer(Mode == mode::receive ? comm.source(rank) : comm.destination(rank)),
          tag(Mode == mode::receive ? receive_tag(given_tag) : send_tag(given_tag)),
          on(comm) {}

    weft::request start() const {
        if constexpr (Mode == mode::buffered) {
            send_buffer::serving(on).send(data, on, peer, tag);
            return {};
        } else {
            return data.visit([&](auto&& memory) { return start_on<Mode>(on.core(), memory, peer, tag); });
        }
    }

    std::optional<int> first_peer() const noexcept {
        return Mode == mode::receive ? std::optional(on.remote().first) : std::nullopt;
    }

    buffer data;
    int peer, tag;
    communicator& on;
};

using outgoing = side<mode::standard>;
using incoming = side<mode::receive>;

template <mode Mode>
[[gnu::noinline]] void with_any_side(const void* address, in::count count, MPI_Datatype type, int rank,
                                     int tag, MPI_Comm comm, auto use) {
    auto& on = require<communicator>(comm);
    const side<Mode> own(address, count, require<datatype>(type), rank, tag, on);
    own.data.visit([&](auto&& memory) { use(on, memory, own.peer, own.tag); });
}

// Calls use(on, memory, peer, tag), in weft's terms. The usual arguments need no `side`.
template <mode Mode>
[[gnu::always_inline]] inline void with_side(const void* address, in::count count, MPI_Datatype type,
                                             int rank, int tag, MPI_Comm comm, auto use) {
    communicator* const on = communicator::ready_for(comm, rank);
    const datatype* const element = datatype::predefined(bits_of(type));
    if (on == nullptr || !is_ordinary(address, count, element) || tag < 0) [[unlikely]]
        return with_any_side<Mode>(address, count, type, rank, tag, comm, use);
    const std::span bytes(static_cast<std::byte*>(const_cast<void*>(address)), count * element->size);
    use(*on, bytes, on->remote().first + rank, tag);
}

template <mode Mode>
[[gnu::always_inline]] inline void send(const void* address, in::count count, MPI_Datatype type, int to,
                                        int tag, MPI_Comm comm) {
    if constexpr (Mode == mode::buffered) {
        side<Mode>(address, count, require<datatype>(type), to, tag, require<communicator>(comm))
            .start()
            .wait();
    } else {
        const auto use =
            [](communicator & on, const auto& memory, int peer, int tag) __attribute__((always_inline)) {
            Mode == mode::synchronous ? on.core().ssend(memory, peer, tag)
                                      : on.core().send(memory, peer, tag);
        };
        with_side<Mode>(address, count, type, to, tag, comm, use);
    }
}

// A receive that is truncated has a status too.
[[gnu::always_inline]] inline void receive_status(MPI_Status* status, const communicator& on, auto receive) {
    try {
        set_status(status, receive(), on.remote().first);
    } catch (const weft::error& failure) {
        if (failure.code() == weft::errc::truncated) set_status(status, failure.status(), on.remote().first);
        throw;
    }
}

[[gnu::always_inline]] inline void receive(void* address, in::count count, MPI_Datatype type, int from,
                                           int tag, MPI_Comm comm, MPI_Status* status) {
    const auto use = [status](communicator & on, const auto& memory, int peer, int tag)
        __attribute__((always_inline)) {
        receive_status(
            status, on, [&]() __attribute__((always_inline)) { return on.core().recv(memory, peer, tag); });
    };
    with_side<mode::receive>(address, count, type, from, tag, comm, use);
}

template <mode Mode>
[[gnu::always_inline]] inline void start(const void* address, in::count count, MPI_Datatype type, int rank,
                                         int tag, MPI_Comm comm, MPI_Request& made) {
    if constexpr (Mode == mode::buffered) {
        send<Mode>(address, count, type, rank, tag, comm);
        made = completed_request;
    } else {
        const auto use = [&made](communicator & on, const auto& memory, int peer, int tag)
            __attribute__((always_inline)) {
            weft::request operation = start_on<Mode>(on.core(), memory, peer, tag);
            made = Mode == mode::receive
                       ? transfer::publish(on.home(), on.bits(), std::move(operation), on.remote().first)
                       : publish_operation(on.home(), on.bits(), std::move(operation));
        };
        with_side<Mode>(address, count, type, rank, tag, comm, use);
    }
}

template <mode Mode>
class persistent_transfer final : public request {
public:
    explicit persistent_transfer(const side<Mode>& own)
        : request(own.on.home(), own.on.bits(), lifetime::persistent),
          on_(share(own.on)),
          type_(share(own.data.type())),
          side_(own) {}

    void start() override { operation_ = side_.start(); }
    weft::request* pending() override { return if_pending(operation_); }
    void finish(MPI_Status* status) override { finish_transfer(operation_, side_.first_peer(), status); }
    void cancel() override { operation_.cancel(); }

private:
    std::shared_ptr<communicator> on_;
    std::shared_ptr<const datatype> type_;
    side<Mode> side_;
    weft::request operation_;
};

template <mode Mode>
void prepare(const void* address, in::count count, const datatype& type, int peer, int tag, communicator& on,
             MPI_Request& made) {
    made = request::publish(
        std::make_unique<persistent_transfer<Mode>>(side<Mode>(address, count, type, peer, tag, on)));
}

// ---- Both at once

class two_transfers final : public request {
public:
    // With `replaces`, the two have one buffer.
    two_transfers(const outgoing& out, const incoming& in, bool replaces)
        : request(in.on.home(), in.on.bits()),
          first_peer_(in.first_peer()),
          copy_(replaces ? out.data.packed() : std::vector<std::byte>()) {
        parts_[0] = in.start();
        parts_[1] = replaces ? out.on.core().isend(copy_, out.peer, out.tag) : out.start();
    }

    weft::request* pending() override { return first_pending(parts_); }

    void finish(MPI_Status* status) override {
        parts_[1].wait();
        finish_transfer(parts_[0], first_peer_, status);
    }

private:
    std::optional<int> first_peer_;
    std::vector<std::byte> copy_;
    std::array<weft::request, 2> parts_;
};

void exchange(const outgoing& out, const incoming& in, bool replaces, MPI_Request& made) {
    made = request::publish(std::make_unique<two_transfers>(out, in, replaces));
}

// weft's own takes one contiguous buffer for both.
void exchange(const outgoing& out, const incoming& in, bool replaces, MPI_Status* status) {
    const auto with = [&](const auto& sent) {
        return in.data.visit([&](auto&& memory) {
            return in.on.core().sendrecv(sent, out.peer, memory, in.peer, out.tag, in.tag);
        });
    };
    receive_status(status, in.on, [&] {
        return replaces && !out.data.contiguous() ? with(out.data.packed()) : out.data.visit(with);
    });
}

template <class Outcome>
void send_receive(const void* out, in::count out_count, const datatype& out_type, int to, int out_tag,
                  void* in, in::count in_count, const datatype& in_type, int from, int in_tag,
                  communicator& on, Outcome outcome) {
    exchange({out, out_count, out_type, to, out_tag, on}, {in, in_count, in_type, from, in_tag, on}, false,
             outcome);
}

template <class Outcome>
void replace(void* address, in::count count, const datatype& type, int to, int out_tag, int from, int in_tag,
             communicator& on, Outcome outcome) {
    exchange({address, count, type, to, out_tag, on}, {address, count, type, from, in_tag, on}, true,
             outcome);
}

}  // namespace

#define WEFT_MPI_SEND(blocking, nonblocking, how)       \
    WEFT_MPI_COUNTED_ENTRY(blocking, 6, send<how>);     \
    WEFT_MPI_COUNTED_ENTRY(nonblocking, 7, start<how>); \
    WEFT_MPI_COUNTED_ENTRY(blocking##_init, 7, prepare<how>)

WEFT_MPI_SEND(Send, Isend, mode::standard);
WEFT_MPI_SEND(Rsend, Irsend, mode::standard);
WEFT_MPI_SEND(Ssend, Issend, mode::synchronous);
WEFT_MPI_SEND(Bsend, Ibsend, mode::buffered);
WEFT_MPI_COUNTED_ENTRY(Recv, 7, receive);
WEFT_MPI_COUNTED_ENTRY(Irecv, 7, start<mode::receive>);
WEFT_MPI_COUNTED_ENTRY(Recv_init, 7, prepare<mode::receive>);
WEFT_MPI_COUNTED_ENTRY(Sendrecv, 12, send_receive<MPI_Status*>);
WEFT_MPI_COUNTED_ENTRY(Isendrecv, 12, send_receive<MPI_Request&>);
WEFT_MPI_COUNTED_ENTRY(Sendrecv_replace, 9, replace<MPI_Status*>);
WEFT_MPI_COUNTED_ENTRY(Isendrecv_replace, 9, replace<MPI_Request&>);

}  // namespace weft_mpi

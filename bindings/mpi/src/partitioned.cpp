// Partitioned messages.
#include "buffer.hpp"
#include "communicator.hpp"
#include "request.hpp"

#include <weft/partitioned.hpp>

namespace weft_mpi {
namespace {

template <class Side>
class partitioned final : public request {
public:
    static constexpr bool sends = std::is_same_v<Side, weft::partitioned_send>;

    // With no parts, the message is one empty part that nobody needs to mark.
    partitioned(const buffer& data, int count, int peer, int tag, const communicator& on)
        : request(on.home(), on.bits(), lifetime::persistent),
          parts(count),
          side(data.visit(
              [&](auto&& memory) { return Side(on.core(), memory, std::max(count, 1), peer, tag); })),
          first_peer_(on.remote().first) {}

    void start() override {
        round_ = side.start();
        if constexpr (sends)
            if (parts == 0) side.ready(0);
    }

    weft::request* pending() override { return first_pending({&round_, 1}); }
    void finish(MPI_Status* status) override { set_status(status, round_.wait(), first_peer_); }

    std::size_t checked(int part) const {
        if (part < 0 || part >= parts) refuse(MPI_ERR_ARG, "partition ", part, " is not among the ", parts);
        return static_cast<std::size_t>(part);
    }

    const int parts;
    Side side;

private:
    int first_peer_;
    weft::request round_;
};

using sender = partitioned<weft::partitioned_send>;
using receiver = partitioned<weft::partitioned_recv>;

template <class Request>
void prepare(const void* address, int parts, in::count count, const datatype& type, int peer, int tag,
             const communicator& on, const info* /*hints*/, MPI_Request& made) {
    if (parts < 0) refuse(MPI_ERR_ARG, "the number of partitions is negative: ", parts);
    const buffer data(address, checked_product(parts, count), type);
    made = request::publish(std::make_unique<Request>(data, parts, on.destination(peer), send_tag(tag), on));
}

// These need no agent, so any thread may call them at any thread level.
template <class Request>
void on_parts(request& named, auto action) {
    blaming(named.parent(), [&] {
        auto* const found = dynamic_cast<Request*>(&named);
        if (found == nullptr)
            refuse(MPI_ERR_REQUEST, "the request is no partitioned ", Request::sends ? "send" : "receive");
        action(*found);
    });
}

void ready_list(int count, const int* parts, request& named) {
    on_parts<sender>(named, [&](sender& found) {
        for (const int part : array_of(parts, count, "partitions")) found.side.ready(found.checked(part));
    });
}

void ready_range(int first, int last, request& named) {
    on_parts<sender>(named, [&](sender& found) {
        for (std::size_t part = found.checked(first), end = found.checked(last) + 1; part < end; ++part)
            found.side.ready(part);
    });
}

void ready(int part, request& named) { ready_range(part, part, named); }

void arrived(request* named, int part, int& flag) {
    flag = 1;
    if (named != nullptr)
        on_parts<receiver>(*named, [&](receiver& found) {
            flag = !found.active || found.side.arrived(found.checked(part));
        });
}

}  // namespace

WEFT_MPI_ENTRY(Psend_init, 9, prepare<sender>);
WEFT_MPI_ENTRY(Precv_init, 9, prepare<receiver>);
WEFT_MPI_ENTRY(Pready, 2, ready);
WEFT_MPI_ENTRY(Pready_range, 3, ready_range);
WEFT_MPI_ENTRY(Pready_list, 3, ready_list);
WEFT_MPI_ENTRY(Parrived, 3, arrived);

}  // namespace weft_mpi

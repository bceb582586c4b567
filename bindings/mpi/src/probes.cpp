// Probes, and messages that one has matched.
#include "buffer.hpp"
#include "rank_state.hpp"
#include "transfer.hpp"

namespace weft_mpi {
namespace {

class matched_message final : public shared_object {
public:
    using handle_type = MPI_Message;
    static constexpr handle_traits traits{handle_kind::message, "message", MPI_ERR_REQUEST};
    static matched_message* predefined(handle_bits /*bits*/) noexcept { return nullptr; }

    matched_message(const communicator& comm, weft::message found)
        : on(share(comm)), claimed(std::move(found)) {}

    const std::shared_ptr<const communicator> on;
    weft::message claimed;
};

void probe(int from, int tag, const communicator& on, MPI_Status* status) {
    set_status(status, on.core().probe(on.source(from), receive_tag(tag)), on.remote().first);
}

void try_probe(int from, int tag, const communicator& on, int& flag, MPI_Status* status) {
    const std::optional found = on.core().try_probe(on.source(from), receive_tag(tag));
    flag = found.has_value();
    if (found) set_status(status, *found, on.remote().first);
}

MPI_Message publish_message(const communicator& on, weft::message found, MPI_Status* status) {
    set_status(status, found.status(), on.remote().first);
    if (found.status().source == weft::no_rank) return MPI_MESSAGE_NO_PROC;
    return publish(std::make_shared<matched_message>(on, std::move(found)));
}

void claim(int from, int tag, const communicator& on, MPI_Message& made, MPI_Status* status) {
    made = publish_message(on, on.core().claim(on.source(from), receive_tag(tag)), status);
}

void try_claim(int from, int tag, const communicator& on, int& flag, MPI_Message& made, MPI_Status* status) {
    std::optional found = on.core().try_claim(on.source(from), receive_tag(tag));
    flag = found.has_value();
    made = found ? publish_message(on, std::move(*found), status) : MPI_MESSAGE_NULL;
}

// Calls use(on, operation).
void receive_matched(const buffer& data, MPI_Message& handle, auto use) {
    if (handle == MPI_MESSAGE_NO_PROC) {
        handle = MPI_MESSAGE_NULL;
        return use(own_rank().self, weft::request());
    }
    auto& message = require<matched_message>(handle);
    const std::shared_ptr on = message.on;
    weft::request operation =
        data.visit([&](auto&& memory) { return on->core().irecv(memory, std::move(message.claimed)); });
    free_handle<matched_message>(handle);
    use(*on, std::move(operation));
}

void start(void* address, in::count count, const datatype& type, MPI_Message& handle, MPI_Request& made) {
    receive_matched({address, count, type}, handle, [&](const communicator& on, weft::request operation) {
        made = transfer::publish(on.home(), on.bits(), std::move(operation), on.remote().first);
    });
}

void receive(void* address, in::count count, const datatype& type, MPI_Message& handle, MPI_Status* status) {
    receive_matched({address, count, type}, handle, [&](const communicator& on, weft::request operation) {
        blaming(on.bits(), [&] { finish_transfer(operation, on.remote().first, status); });
    });
}

}  // namespace

WEFT_MPI_ENTRY(Probe, 4, probe);
WEFT_MPI_ENTRY(Iprobe, 5, try_probe);
WEFT_MPI_ENTRY(Mprobe, 5, claim);
WEFT_MPI_ENTRY(Improbe, 6, try_claim);
WEFT_MPI_COUNTED_ENTRY(Mrecv, 5, receive);
WEFT_MPI_COUNTED_ENTRY(Imrecv, 5, start);

}  // namespace weft_mpi

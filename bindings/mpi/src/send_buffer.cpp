// Buffered sends.
#include "send_buffer.hpp"

#include "buffer.hpp"
#include "rank_state.hpp"

namespace weft_mpi {

weft::request& send_buffer::message::awaited() {
    if (!sent.done()) act_for(home);
    return sent;
}

send_buffer& send_buffer::serving(communicator& on) {
    if (on.buffer.attached()) return on.buffer;
    rank_state* const own = running_rank();
    return own == nullptr || on.home().buffer.attached() ? on.home().buffer : own->buffer;
}

bool send_buffer::attached() const {
    const std::scoped_lock lock(mutex_);
    return room_.has_value();
}

void send_buffer::attach(grant room) {
    const std::scoped_lock lock(mutex_);
    if (room_) refuse(MPI_ERR_BUFFER, "a buffer is attached already");
    room_ = room;
}

void send_buffer::flush() const {
    for (const auto& each : messages()) each->awaited().wait();
}

send_buffer::grant send_buffer::detach() {
    flush();
    const std::scoped_lock lock(mutex_);
    sweep();
    return std::exchange(room_, {}).value_or(grant{nullptr, 0});
}

std::vector<std::shared_ptr<send_buffer::message>> send_buffer::messages() const {
    const std::scoped_lock lock(mutex_);
    return messages_;
}

void send_buffer::sweep() {
    std::erase_if(messages_, [&](const auto& each) {
        const bool gone = each->sent.done();
        if (gone) used_ -= each->bytes.size();
        return gone;
    });
    next_sweep_ = 2 * messages_.size() + 1;  // so that sweeping costs a constant for each
}

void send_buffer::send(const buffer& data, const communicator& on, int to, int tag) {
    if (to == weft::no_rank) return;
    weft::comm& core = on.core();
    const std::scoped_lock lock(mutex_);
    if (!room_) refuse(MPI_ERR_BUFFER, "no buffer is attached");
    const auto fits = [&] {
        return room_->address == MPI_BUFFER_AUTOMATIC ||
               used_ + data.bytes() <= static_cast<std::size_t>(room_->bytes);
    };
    if (!fits()) weft::this_thread::progress();
    if (!fits() || messages_.size() >= next_sweep_) sweep();
    if (!fits())
        refuse(MPI_ERR_BUFFER, data.bytes(), " bytes do not fit: ", used_, " of the ", room_->bytes,
               " attached are in use");
    message& kept = *messages_.emplace_back(std::make_shared<message>(message{data.packed(), on.home()}));
    used_ += data.bytes();
    kept.sent = core.isend(kept.bytes, to, tag);
}

namespace {

class flushing final : public request {
public:
    flushing(rank_state& home, handle_bits parent, const send_buffer& room)
        : request(home, parent), left_(room.messages()) {}

    weft::request* pending() override {
        while (!left_.empty() && left_.back()->sent.done()) left_.pop_back();
        return left_.empty() ? nullptr : &left_.back()->awaited();
    }

    void finish(MPI_Status* status) override { set_status(status); }

private:
    std::vector<std::shared_ptr<send_buffer::message>> left_;
};

// Each call is there for a communicator, and with none for the whole rank.

rank_state& home_of() { return own_rank(); }
rank_state& home_of(communicator& on) { return on.home(); }

send_buffer& buffer_of(communicator& on) {
    act_for(on.home());
    return on.buffer;
}

send_buffer& buffer_of() {
    act_for(own_rank());
    return own_rank().buffer;
}

template <class... On>
struct calls {
    static void attach(On&... on, void* address, MPI_Count bytes) {
        if (address == MPI_BUFFER_AUTOMATIC) bytes = 0;
        if (bytes < 0) refuse(MPI_ERR_ARG, "the size ", bytes, " is negative");
        if (address == nullptr && bytes != 0) refuse(MPI_ERR_BUFFER, "the buffer is a null pointer");
        buffer_of(on...).attach({address, bytes});
    }

    static void detach(On&... on, out::pointer address, out::count bytes) {
        const send_buffer::grant room = buffer_of(on...).detach();
        address.set(room.address);
        bytes.set(room.bytes);
    }

    static void flush(On&... on) { buffer_of(on...).flush(); }

    static void start_flush(On&... on, MPI_Request& made) {
        made = request::publish(
            std::make_unique<flushing>(home_of(on...), (0 + ... + on.bits()), buffer_of(on...)));
    }
};

}  // namespace

WEFT_MPI_COUNTED_ENTRY(Buffer_attach, 2, calls<>::attach);
WEFT_MPI_COUNTED_ENTRY(Buffer_detach, 2, calls<>::detach);
WEFT_MPI_ENTRY(Buffer_flush, 0, calls<>::flush);
WEFT_MPI_ENTRY(Buffer_iflush, 1, calls<>::start_flush);
WEFT_MPI_COUNTED_ENTRY(Comm_attach_buffer, 3, calls<communicator>::attach);
WEFT_MPI_COUNTED_ENTRY(Comm_detach_buffer, 3, calls<communicator>::detach);
WEFT_MPI_ENTRY(Comm_flush_buffer, 1, calls<communicator>::flush);
WEFT_MPI_ENTRY(Comm_iflush_buffer, 2, calls<communicator>::start_flush);

}  // namespace weft_mpi

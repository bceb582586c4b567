// A link on one UCP worker. Packets are eager active messages, and bulk data uses UCX's rendezvous.
// Over tcp that would only add a second handshake, so there bulk data that fits a segment is eager too.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/api/set_calls.hpp>
#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/transport/ucx/context.hpp>
#include <weft/detail/transport/ucx/pool_watch.hpp>
#include <weft/detail/transport/ucx/signals.hpp>

#include <ucp/api/ucp.h>

namespace weft::detail::ucx {

// A template, like all that overrides a function with calls of UCX, so that only a profile with `network`
// brings it into being. Compilers inline whichever override they see, in case it is the one, and a program
// would link UCX.
template <class Unused>
class worker final : public link {
public:
    [[gnu::cold]] explicit worker(std::shared_ptr<const context> owner) : context_(std::move(owner)) {
        context_->require_spare_resources();
        ucp_worker_params_t parameters{};
        parameters.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
        parameters.thread_mode = UCS_THREAD_MODE_SERIALIZED;  // no lock, and any thread may be the one
        ucp_worker_h made = nullptr;
        check(ucp_worker_create(context_->get(), &parameters, &made), "ucp_worker_create");
        worker_.reset(made);
        check(ucp_worker_get_efd(made, &descriptor_), "ucp_worker_get_efd");
        set_handler(packet_id, on_packet);
        set_handler(bulk_id, on_bulk);
    }
    worker(worker&&) = delete;

    [[gnu::cold]] ~worker() override {
        shut(errc::cancelled);
        keys_.for_each([](key& each) { each.release(); });
        if (abandoned_) {
            context_->abandon();
            std::ignore = worker_.release();
        } else {
            disconnect();
            worker_.reset();
        }
        while (!calls_.empty()) delete &calls_.pop_front();
    }

    [[gnu::cold]] byte_vector address() const override {
        ucp_worker_attr_t own{};
        own.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
        check(ucp_worker_query(worker_.get(), &own), "ucp_worker_query");
        const auto release = [this](ucp_address_t* held) { ucp_worker_release_address(worker_.get(), held); };
        const std::unique_ptr<ucp_address_t, decltype(release)> held(own.address, release);
        const auto* const start = reinterpret_cast<const std::byte*>(own.address);
        return {start, start + own.address_length};
    }

    void introduce(std::shared_ptr<const address_book> book, int self) noexcept override {
        book_ = std::move(book);
        self_ = self;
    }

    std::byte* draft(std::size_t size) override {
        if (!draft_ || draft_->capacity < size) draft_ = make_owned<pending_call>(*this, size);
        return draft_->bytes;
    }

    bool send(int to, std::size_t size, completion* done) override {
        return start(
            draft_, &connect(to), done, [&](ucp_ep_h endpoint, ucp_request_param_t& how, pending_call& own) {
                how.flags = UCP_AM_SEND_FLAG_EAGER;
                return ucp_am_send_nbx(endpoint, packet_id, &self_, sizeof self_, own.bytes, size, &how);
            });
    }

    bool send_bulk(int to, const fragment_label& label, byte_view data, completion* done) override {
        return start(&connect(to), done, [&](ucp_ep_h endpoint, ucp_request_param_t& how, pending_call& own) {
            own.header = {label, self_};  // UCX reads it until the send is over
            const bool eager = data.size() <= eager_bulk && context_->only_tcp(same_host(to));
            how.flags = eager ? UCP_AM_SEND_FLAG_EAGER : UCP_AM_SEND_FLAG_RNDV;
            return ucp_am_send_nbx(endpoint, bulk_id, &own.header, sizeof own.header, data.data(),
                                   data.size(), &how);
        });
    }

    bool fetch(const bulk& held, std::byte* into, completion* done) override {
        if (held.handle == at_hand_) return copy_bytes(into, held.handle, held.size), true;
        return start(nullptr, done, [&](ucp_ep_h /*none*/, ucp_request_param_t& how, pending_call& /*own*/) {
            bulks_.pop_back();
            how.cb.recv_am = [](void* request, ucs_status_t status, std::size_t /*length*/, void* own) {
                on_end(request, status, own);
            };
            return ucp_am_recv_data_nbx(worker_.get(), held.handle, into, held.size, &how);
        });
    }

    bool put(remote_memory& memory, std::size_t offset, byte_view data, completion* done) override {
        const key& target = static_cast<key&>(memory);
        if (!target.handle) return false;
        return start(target.owner, done,
                     [&](ucp_ep_h endpoint, ucp_request_param_t& how, pending_call& /*own*/) {
                         return ucp_put_nbx(endpoint, data.data(), data.size(), target.base + offset,
                                            target.handle.get(), &how);
                     });
    }

    bool get(remote_memory& memory, std::size_t offset, std::span<std::byte> data,
             completion* done) override {
        const key& target = static_cast<key&>(memory);
        if (!target.handle) return false;
        return start(target.owner, done,
                     [&](ucp_ep_h endpoint, ucp_request_param_t& how, pending_call& /*own*/) {
                         return ucp_get_nbx(endpoint, data.data(), data.size(), target.base + offset,
                                            target.handle.get(), &how);
                     });
    }

    bool flush(int to, completion* done) override {
        return start(&connect(to), done,
                     [](ucp_ep_h endpoint, ucp_request_param_t& how, pending_call& /*own*/) {
                         return ucp_ep_flush_nbx(endpoint, &how);
                     });
    }

    bool emulates_access() const noexcept override { return !context_->offloads(); }

    std::size_t pending() const noexcept override { return pending_; }

    std::size_t pending(int to) const noexcept override {
        if (pending_ == 0) return 0;
        const connection* const found = connections_.find(to);
        return found != nullptr ? found->pending : 0;
    }

    // UCX's callbacks only queue or copy what arrives, since its progress must not be re-entered.
    bool poll(sink& into) override {
        if (shut_) return false;
        pools_.check();
        polling_ = &into;
        const bool advanced = ucp_worker_progress(worker_.get()) != 0 || std::exchange(news_, false);
        polling_ = nullptr;
        if (trouble_) std::rethrow_exception(std::exchange(trouble_, nullptr));
        for (wire_reader queued(inbox_.view()); !queued.empty();) {
            const int from = queued.value<int>();
            expect_peer(from);
            into.arrived(from, queued.sized());
        }
        inbox_.clear();
        for (; !kept_bulks_.empty(); kept_bulks_.pop_back())
            hand_over(into, kept_bulks_.back().first, kept_bulks_.back().second);
        while (!bulks_.empty()) {
            const auto [from, held] = bulks_.back();
            expect_peer(from);
            connect(static_cast<int>(from));  // only closing a connection of its own cancels a fetch
            into.arrived(held);
        }
        if (!losses_.empty()) hand_over_losses(into);
        return advanced;
    }

    void arm(wait_set& wakeups) override {
        if (shut_) return;
        wakeups.limit(longest_sleep);
        const int rounds = context_->probes == keepalive::on ? keepalive_rounds : 1;
        for (int i = 0; i < rounds; ++i) news_ |= ucp_worker_progress(worker_.get()) != 0;
        // It refuses once for each stale event, and for as long as sends wait on a full queue. Its descriptor
        // stays readable then, and while a tcp connection waits for its peer. So only time ends those sleeps.
        for (int tries = 0; tries < 3; ++tries) {
            pollfd events{descriptor_, POLLIN, 0};
            if (ucp_worker_arm(worker_.get()) == UCS_OK && (pending_ == 0 || ::poll(&events, 1, 0) == 0)) {
                refusals_ = 0;
                return wakeups.watch(descriptor_);
            }
            news_ |= ucp_worker_progress(worker_.get()) != 0;
        }
        refusals_ = news_ ? 0 : std::min(refusals_ + 1, most_refusals);
        wakeups.limit(short_sleep * (1 + refusals_ / 8));
    }

    // UCX wants keys destroyed before their connections, but other threads may still use the memory that they
    // map. So connections close this early only if nothing else will make UCX give a buffer back.
    //
    // UCX fails assertions of its own when it takes down connections to a dead peer. So after a death the
    // worker is abandoned: it is drained, but only the process's exit frees it. It also fails them
    // when it advances without memory, so then the worker is not even drained.
    [[gnu::cold]] void shut(errc why) noexcept override {
        if (std::exchange(shut_, true)) return;
        abandoned_ = why == errc::peer_failed || pools_.starved();
        for (const auto& [from, held] : std::exchange(bulks_, {}))
            ucp_am_data_release(worker_.get(), held.handle);
        frozen_ = borrowing() || pools_.starved();
        if (!borrowing() || (abandoned_ && !context_->offloads())) return;
        disconnect();
        abandoned_ |= borrowing();  // only progress could advance them, and destruction fails an assertion
    }

    bool drain() noexcept override { return !frozen_ && ucp_worker_progress(worker_.get()) != 0; }

    bool same_host(int peer) const noexcept override { return book_->same_host(peer); }

    std::unique_ptr<exposed_memory> expose(std::size_t bytes) override {
        return allocation<Unused>::make(context_, bytes);
    }

    // The key to a lost peer's memory is empty. Accesses with it stay pending, for the job's failure to end.
    [[gnu::cold]] std::shared_ptr<remote_memory> reach(int owner, byte_view packed) override {
        wire_reader reader(packed);
        auto made = make_counted<key>();
        made->owner = &connect(owner);
        if (made->owner->handle == nullptr) return made;
        made->base = reader.value<std::uint64_t>();
        const auto segment = reader.value<segment_name>();
        const segment_pin pin(same_host(owner) ? segment : segment_name{});
        ucp_rkey_h handle = nullptr;
        const ucs_status_t status =
            pin.gone() ? UCS_ERR_SHMEM_SEGMENT
                       : ucp_ep_rkey_unpack(made->owner->handle, reader.rest().data(), &handle);
        if (status != UCS_OK) {
            report(made->owner, status);
            return made;
        }
        made->handle.reset(handle);
        void* mapped = nullptr;
        if (same_host(owner) && ucp_rkey_ptr(handle, made->base, &mapped) == UCS_OK)
            made->mapped = static_cast<std::byte*>(mapped);
        keys_.push_back(*made);
        return made->keep = made;
    }

private:
    enum : unsigned { packet_id, bulk_id };

    // UCX's keepalive looks at the clock once in 32 rounds, and must do so about once a second.
    static constexpr int keepalive_rounds = 32;
    static constexpr clock::duration longest_sleep = 250ms;
    static constexpr int most_refusals = 64;  // which makes a timed sleep 9 ms
    static constexpr clock::duration closing_time = 500ms;

    struct connection {
        worker* owner = nullptr;
        int peer = -1;
        ucp_ep_h handle = nullptr;
        std::size_t pending = 0;
    };

    struct bulk_header {
        fragment_label label;
        std::int64_t from = -1;
    };

    // An operation that UCX is busy with, and the bytes that it needs meanwhile.
    struct pending_call : list_hook<pending_call>, recycled {
        pending_call(worker& of, std::size_t size)
            : owner(of),
              capacity(std::max<std::size_t>(size, 256)),
              bytes(memory.allocate(capacity).data()) {}

        small_buffer<0> memory;
        worker& owner;
        std::size_t capacity;
        std::byte* bytes;
        connection* to = nullptr;
        completion* done = nullptr;
        bool borrows = false;  // it works on memory of its caller
        bulk_header header;
    };

    // Its user may let go on any thread, but only the worker's may destroy the handle.
    struct key final : remote_memory, list_hook<key> {
        void release() noexcept override {
            if (!keep) return;
            list<key>::remove(*this);
            handle.reset();
            const auto last = std::move(keep);
        }

        connection* owner = nullptr;
        std::uint64_t base = 0;
        owned<ucp_rkey_h, ucp_rkey_destroy> handle;
        std::shared_ptr<key> keep;
    };

    bool borrowing() noexcept {
        bool found = false;
        calls_.for_each([&](const pending_call& each) { found |= each.borrows; });
        return found;
    }

    void expect_peer(std::int64_t from) const {
        expect(from >= 0 && from < book_->size && from != self_, "its sender does not exist");
    }

    [[gnu::cold]] void set_handler(unsigned id, ucp_am_recv_callback_t callback) {
        ucp_am_handler_param_t parameters{};
        parameters.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                                UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
        parameters.id = id;
        parameters.flags = UCP_AM_FLAG_WHOLE_MSG;
        parameters.cb = callback;
        parameters.arg = this;
        check(ucp_worker_set_am_recv_handler(worker_.get(), &parameters), "ucp_worker_set_am_recv_handler");
    }

    [[gnu::noinline]] connection& connect(int peer) {
        connection& to = connections_[peer];
        if (to.handle != nullptr || shut_) return to;
        context_->require_spare_resources();
        to = {.owner = this, .peer = peer};
        ucp_ep_params_t parameters{};
        parameters.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                UCP_EP_PARAM_FIELD_ERR_HANDLER;
        parameters.address = reinterpret_cast<const ucp_address_t*>(book_->address(peer).data());
        parameters.err_mode = UCP_ERR_HANDLING_MODE_PEER;  // else a send to a dead peer hangs
        parameters.err_handler.arg = &to;
        parameters.err_handler.cb = [](void* argument, ucp_ep_h /*endpoint*/, ucs_status_t status) {
            const auto* broken = static_cast<connection*>(argument);
            broken->owner->report(broken, status);
        };
        ucp_ep_h made = nullptr;
        if (const ucs_status_t status = ucp_ep_create(worker_.get(), &parameters, &made); status != UCS_OK)
            report(&to, status);
        else
            to.handle = made;
        return to;
    }

    [[gnu::cold]] void disconnect() noexcept {
        if (std::exchange(disconnected_, true)) return;
        std::vector<void*> closing;
        for (auto& [peer, each] : connections_) {
            ucp_request_param_t how{};
            how.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
            how.flags = UCP_EP_CLOSE_FLAG_FORCE;
            void* const request = each.handle != nullptr ? ucp_ep_close_nbx(each.handle, &how) : nullptr;
            if (UCS_PTR_IS_PTR(request)) closing.push_back(request);
        }
        const auto open = [](void* request) { return ucp_request_check_status(request) == UCS_INPROGRESS; };
        const auto busy = [&] { return pending_ > 0 || any_of(closing, open); };
        const auto deadline = clock::now() + closing_time;
        // A device goes on by itself, so there is no deadline for UCX to cancel its transfers.
        while (busy() && (clock::now() < deadline || (context_->offloads() && borrowing())))
            if (ucp_worker_progress(worker_.get()) == 0) std::this_thread::yield();
        for (void* const each : closing) ucp_request_free(each);
    }

    void report(const connection* with, ucs_status_t status) noexcept {
        queue([&] { losses_.emplace_back(with != nullptr ? with->peer : -1, status); });
        news_ = true;
    }

    // A lack of memory here looks like a peer that cannot be reached.
    [[gnu::cold]] void hand_over_losses(sink& into) {
        for (const auto& [peer, status] : std::exchange(losses_, {})) {
            if (status == UCS_ERR_NO_MEMORY || status == UCS_ERR_SHMEM_SEGMENT)
                context_->require_spare_resources();
            into.lost(peer, ucs_status_string(status));
        }
    }

    // Eager bulk data. Its fetch() is a copy, which does not re-enter UCX.
    void hand_over(sink& into, const fragment_label& label, std::span<std::byte> data) {
        at_hand_ = data.data();
        into.arrived(bulk{label, data.size(), data.data()});
        at_hand_ = nullptr;
    }

    // No exception may cross UCX's frames, so poll() throws it.
    void queue(auto step) noexcept {
        try {
            if (!shut_) step();
        } catch (...) {
            trouble_ = std::current_exception();
        }
    }

    bool start(connection* to, completion* done, auto call) {
        if (!blank_) blank_ = make_owned<pending_call>(*this, 0);
        blank_->borrows = true;
        return start(blank_, to, done, call);
    }

    bool start(owned<pending_call>& own, connection* to, completion* done, auto call) {
        if (shut_ || (to != nullptr && to->handle == nullptr)) return false;
        ucp_request_param_t how{};
        how.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_FLAGS;
        how.cb.send = on_end;
        how.user_data = own.get();
        own->to = to;
        own->done = done;
        void* const request = call(to != nullptr ? to->handle : nullptr, how, *own);
        if (request == nullptr) return true;
        if (const ucs_status_t status = take_outcome(request); status != UCS_INPROGRESS) {
            if (status != UCS_OK) report(to, status);
            return status == UCS_OK;
        }
        ++pending_;
        if (to != nullptr) ++to->pending;
        calls_.push_back(*own.release());
        return false;
    }

    // Of a call that has just returned. UCX may hand out a request that has ended already.
    static ucs_status_t take_outcome(void* request) noexcept {
        if (UCS_PTR_IS_ERR(request)) return UCS_PTR_STATUS(request);
        const ucs_status_t status = ucp_request_check_status(request);
        if (status != UCS_INPROGRESS) ucp_request_free(request);
        return status;
    }

    static void on_end(void* request, ucs_status_t status, void* argument) noexcept {
        if (!list<pending_call>::linked(*static_cast<pending_call*>(argument))) return;  // start() takes it
        const owned<pending_call> own(static_cast<pending_call*>(argument));
        worker& self = own->owner;
        ucp_request_free(request);
        list<pending_call>::remove(*own);
        --self.pending_;
        if (own->to != nullptr) --own->to->pending;
        self.news_ = true;
        if (status != UCS_OK) return self.report(own->to, status);
        if (own->done != nullptr && !self.shut_) own->done->complete();
    }

    static ucs_status_t on_packet(void* argument, const void* header, std::size_t header_size, void* data,
                                  std::size_t size, const ucp_am_recv_param_t* how) noexcept {
        auto& self = *static_cast<worker*>(argument);
        self.queue([&] {
            expect((how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0, "it is not eager");
            const int from = wire_reader({static_cast<const std::byte*>(header), header_size}).value<int>();
            self.inbox_.value(from).sized({static_cast<const std::byte*>(data), size});
            self.news_ = true;
        });
        return UCS_OK;
    }

    static ucs_status_t on_bulk(void* argument, const void* header, std::size_t header_size, void* data,
                                std::size_t size, const ucp_am_recv_param_t* how) noexcept {
        auto& self = *static_cast<worker*>(argument);
        ucs_status_t outcome = UCS_OK;
        self.queue([&] {
            const auto [label, from] =
                wire_reader({static_cast<const std::byte*>(header), header_size}).value<bulk_header>();
            const std::span bytes(static_cast<std::byte*>(data), size);
            self.news_ = true;
            if ((how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0) {
                self.bulks_.emplace_back(from, bulk{label, size, data});
                outcome = UCS_INPROGRESS;
            } else if (self.polling_ != nullptr) {
                self.hand_over(*self.polling_, label, bytes);
            } else {
                self.kept_bulks_.emplace_back(label, byte_vector(bytes.begin(), bytes.end()));
            }
        });
        return outcome;
    }

    std::shared_ptr<const context> context_;
    pool_watch pools_;
    owned<ucp_worker_h, ucp_worker_destroy> worker_;
    int descriptor_ = -1;
    std::shared_ptr<const address_book> book_;
    int self_ = -1;
    bool shut_ = false;
    bool abandoned_ = false;
    bool frozen_ = false;  // it must never advance: buffers have been given back, or it has no memory
    bool disconnected_ = false;
    int refusals_ = 0;   // to arm, in a row
    bool news_ = false;  // something happened outside poll()

    hash_map<int, connection> connections_;
    list<key> keys_;
    owned<pending_call> draft_;
    owned<pending_call> blank_;
    list<pending_call> calls_;
    std::size_t pending_ = 0;

    sink* polling_ = nullptr;
    const void* at_hand_ = nullptr;
    std::vector<std::pair<fragment_label, byte_vector>> kept_bulks_;  // eager, and came outside poll()
    wire_writer inbox_;
    std::vector<std::pair<std::int64_t, bulk>> bulks_;  // with their senders
    std::vector<std::pair<int, ucs_status_t>> losses_;
    std::exception_ptr trouble_;
};

}  // namespace weft::detail::ucx

namespace weft::detail {

// Only the overlay probes its peers, which is enough to notice any death. UCX's probe crashes on a connection
// whose peer died while it was being set up, and endpoints set theirs up throughout the job.
template <class Unused>
[[gnu::cold]] void make_ucx_links(int processes, int endpoints, std::vector<std::unique_ptr<link>>& links) {
    share_heap_if_short(static_cast<std::size_t>(endpoints) + 1);  // UCX has a thread too
    // The other processes have yet to say how many endpoints they have.
    const auto others = static_cast<std::size_t>(processes - 1);
    const std::size_t neighbours = 2 * static_cast<std::size_t>(std::bit_width(others));
    const std::size_t ranks = others * static_cast<std::size_t>(std::max(endpoints, 1));
    for (const auto& [probes, count, peers] :
         {std::tuple(ucx::keepalive::on, 1, neighbours), std::tuple(ucx::keepalive::off, endpoints, ranks)}) {
        const auto shared = make_counted<const ucx::context>(probes, count, peers);
        for (int i = 0; i < count; ++i) links.push_back(std::make_unique<ucx::worker<Unused>>(shared));
    }
}

}  // namespace weft::detail

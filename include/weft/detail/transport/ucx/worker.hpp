// A link on one UCP worker. Packets are eager active messages, and bulk data uses UCX's rendezvous.
// Over tcp that would only add a second handshake, so there bulk data that fits a segment is eager too.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/transport/ucx/context.hpp>
#include <weft/detail/transport/ucx/greetings.hpp>
#include <weft/detail/transport/ucx/pool_watch.hpp>
#include <weft/detail/transport/ucx/remote_key.hpp>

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
        set_handler(packet_id, arrivals::on_packet, &arrivals_);
        set_handler(bulk_id, arrivals::on_bulk, &arrivals_);
        set_handler(greeting_id, on_greeting, this);
    }
    worker(worker&&) = delete;

    [[gnu::cold]] ~worker() override {
        shut(errc::cancelled);
        keys_.for_each([](key& each) { each.release(); });
        if (!abandoned_) disconnect();
        if (abandoned_) context_->abandon(), std::ignore = worker_.release();
        worker_.reset();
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
        return start(draft_, &connect(to), done,
                     [this, size](ucp_ep_h endpoint, ucp_request_param_t& how, pending_call& own) {
                         how.flags = UCP_AM_SEND_FLAG_EAGER;
                         return ucp_am_send_nbx(endpoint, packet_id, &self_, sizeof self_, own.bytes, size,
                                                &how);
                     });
    }

    bool send_bulk(int to, const fragment_label& label, byte_view data, completion* done) override {
        return start(&connect(to), done,
                     [=, this](ucp_ep_h endpoint, ucp_request_param_t& how, pending_call& own) {
                         own.header = {label, self_};  // UCX reads it until the send is over
                         const bool eager = data.size() <= eager_bulk && context_->only_tcp(same_host(to));
                         how.flags = eager ? UCP_AM_SEND_FLAG_EAGER : UCP_AM_SEND_FLAG_RNDV;
                         return ucp_am_send_nbx(endpoint, bulk_id, &own.header, sizeof own.header,
                                                data.data(), data.size(), &how);
                     });
    }

    bool fetch(const bulk& held, std::byte* into, completion* done) override {
        if (arrivals_.is_at_hand(held)) return copy_bytes(into, held.handle, held.size), true;
        return start(nullptr, done,
                     [=, this](ucp_ep_h /*none*/, ucp_request_param_t& how, pending_call& /*own*/) {
                         arrivals_.begin_fetch();
                         how.cb.recv_am = [](void* request, ucs_status_t status, std::size_t /*length*/,
                                             void* own) { on_end(request, status, own); };
                         return ucp_am_recv_data_nbx(worker_.get(), held.handle, into, held.size, &how);
                     });
    }

    bool put(remote_memory& memory, std::size_t offset, byte_view data, completion* done) override {
        return access<ucp_put_nbx>(static_cast<key&>(memory), offset, data, done);
    }

    bool get(remote_memory& memory, std::size_t offset, std::span<std::byte> data,
             completion* done) override {
        return access<ucp_get_nbx>(static_cast<key&>(memory), offset, data, done);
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

    bool poll(sink& into) override {
        if (shut_) return false;
        pools_.check();
        bool advanced = arrivals_.progress(worker_.get(), into);
        if (greetings_.under_way()) [[unlikely]]
            advanced |= advance_greetings();
        // Only closing a connection of its own cancels a fetch.
        arrivals_.hand_over(
            into, [this](std::int64_t from) { expect_peer(from); }, [this](int from) { connect(from); });
        if (arrivals_.has_losses()) hand_over_losses(into);
        return advanced;
    }

    void arm(wait_set& wakeups) override {
        if (shut_) return;
        wakeups.limit(longest_sleep);
        const int rounds = context_->probes == keepalive::on ? keepalive_rounds : 1;
        for (int i = 0; i < rounds; ++i) arrivals_.news |= ucp_worker_progress(worker_.get()) != 0;
        // It refuses once for each stale event, and for as long as sends wait on a full queue. Its descriptor
        // stays readable then, and while a tcp connection waits for its peer. So only time ends those sleeps.
        for (int tries = 0; tries < 3; ++tries) {
            pollfd events{descriptor_, POLLIN, 0};
            if (ucp_worker_arm(worker_.get()) == UCS_OK && (pending_ == 0 || ::poll(&events, 1, 0) == 0)) {
                refusals_ = 0;
                return wakeups.watch(descriptor_);
            }
            arrivals_.news |= ucp_worker_progress(worker_.get()) != 0;
        }
        refusals_ = arrivals_.news ? 0 : std::min(refusals_ + 1, most_refusals);
        wakeups.limit(short_sleep * (1 + refusals_ / 8));
    }

    // UCX wants keys destroyed before their connections, but other threads may still use the memory that they
    // map. So connections close this early only if nothing else will make UCX give a buffer back.
    //
    // UCX fails assertions of its own when it advances without memory. Such a worker is abandoned: only the
    // process's exit frees it.
    [[gnu::cold]] void shut(errc why) noexcept override {
        if (std::exchange(shut_, true)) return;
        after_death_ = why == errc::peer_failed;
        abandoned_ = pools_.starved();
        arrivals_.shut(worker_.get());
        for (auto& [peer, each] : connections_) greetings_.end(each);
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
        auto made = make_counted<key>();
        made->owner = &connect(owner);
        if (made->owner->opened == nullptr) return made;
        if (const ucs_status_t status = made->open(packed, same_host(owner)); status != UCS_OK)
            return arrivals_.report(made->owner, status), made;
        keys_.push_back(*made);
        return made->keep = made;
    }

private:
    using key = remote_key<Unused>;

    // UCX's keepalive looks at the clock once in 32 rounds, and must do so about once a second.
    static constexpr int keepalive_rounds = 32;
    static constexpr clock::duration longest_sleep = 250ms;
    static constexpr int most_refusals = 64;  // which makes a timed sleep 9 ms
    static constexpr clock::duration closing_time = 500ms;
    static constexpr clock::duration settling_time = 50ms;  // in which a living peer empties its queue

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

    bool borrowing() noexcept {
        bool found = false;
        calls_.for_each([&](const pending_call& each) { found |= each.borrows; });
        return found;
    }

    void expect_peer(std::int64_t from) const {
        expect(from >= 0 && from < book_->size && from != self_, "its sender does not exist");
    }

    [[gnu::cold]] void set_handler(message_id id, ucp_am_recv_callback_t callback, void* argument) {
        ucp_am_handler_param_t parameters{};
        parameters.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                                UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
        parameters.id = id;
        parameters.flags = UCP_AM_FLAG_WHOLE_MSG;
        parameters.cb = callback;
        parameters.arg = argument;
        check(ucp_worker_set_am_recv_handler(worker_.get(), &parameters), "ucp_worker_set_am_recv_handler");
    }

    [[gnu::noinline]] connection& connect(int peer) {
        connection& to = connections_[peer];
        if (to.opened != nullptr || shut_) return to;
        context_->require_spare_resources();
        to.reports = &arrivals_, to.peer = peer;
        ucp_ep_params_t parameters{};
        parameters.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                UCP_EP_PARAM_FIELD_ERR_HANDLER;
        parameters.address = reinterpret_cast<const ucp_address_t*>(book_->address(peer).data());
        parameters.err_mode = UCP_ERR_HANDLING_MODE_PEER;  // else a send to a dead peer hangs
        parameters.err_handler.arg = &to;
        parameters.err_handler.cb = [](void* argument, ucp_ep_h /*endpoint*/, ucs_status_t status) {
            auto* const with = static_cast<connection*>(argument);
            with->broken = true;
            with->reports->report(with, status);
        };
        ucp_ep_h made = nullptr;
        if (const ucs_status_t status = ucp_ep_create(worker_.get(), &parameters, &made); status != UCS_OK)
            return arrivals_.report(&to, status), to;
        to.opened = made;
        if (chokes_on_replies() && context_->only_tcp(same_host(peer)))
            greetings_.begin(to);
        else
            to.handle = made;
        return to;
    }

    [[gnu::cold]] bool advance_greetings() {
        return greetings_.advance(
            self_, [this](int peer) -> connection& { return expect_peer(peer), connect(peer); });
    }

    // Whether sends wait for room in a peer's shared memory, which a dead peer will never make. A reply may
    // be among them.
    [[gnu::cold]] bool stuck() noexcept {
        for (const auto deadline = clock::now() + settling_time; clock::now() < deadline;) {
            if (ucp_worker_arm(worker_.get()) != UCS_ERR_BUSY) return false;
            if (ucp_worker_progress(worker_.get()) == 0) std::this_thread::sleep_for(short_sleep);
        }
        return true;
    }

    [[gnu::cold]] void disconnect() noexcept {
        if (std::exchange(disconnected_, true)) return;
        if (after_death_ && chokes_on_replies() && !context_->offloads() && stuck()) {
            abandoned_ = true;
            return;
        }
        std::vector<void*> closing;
        for (auto& [peer, each] : connections_) {
            ucp_request_param_t how{};
            how.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
            how.flags = UCP_EP_CLOSE_FLAG_FORCE;
            void* const request = each.opened != nullptr ? ucp_ep_close_nbx(each.opened, &how) : nullptr;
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

    // A lack of memory here looks like a peer that cannot be reached.
    [[gnu::cold]] void hand_over_losses(sink& into) {
        for (const auto& [peer, status] : arrivals_.take_losses()) {
            if (status == UCS_ERR_NO_MEMORY || status == UCS_ERR_SHMEM_SEGMENT)
                context_->require_spare_resources();
            into.lost(peer, ucs_status_string(status));
        }
    }

    template <auto Call>
    bool access(key& target, std::size_t offset, auto data, completion* done) {
        if (!target.keep) return false;
        return start(
            target.owner, done,
            [&target, offset, data](ucp_ep_h endpoint, ucp_request_param_t& how, pending_call& /*own*/) {
                const ucs_status_t status = target.handle ? UCS_OK : target.unpack();
                if (status != UCS_OK) return UCS_STATUS_PTR(status);  // NOLINT(performance-no-int-to-ptr)
                return Call(endpoint, data.data(), data.size(), target.base + offset, target.handle.get(),
                            &how);
            });
    }

    // `call` may be kept for later.
    bool start(connection* to, completion* done, auto call) {
        if (!blank_) blank_ = make_owned<pending_call>(*this, 0);
        blank_->borrows = true;
        return start(blank_, to, done, call);
    }

    bool start(owned<pending_call>& own, connection* to, completion* done, auto call) {
        if (shut_) return false;
        if (to != nullptr && to->handle == nullptr) [[unlikely]]
            return hold(own, *to, done, call), false;
        ucp_request_param_t how{};
        how.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_FLAGS;
        how.cb.send = on_end;
        how.user_data = own.get();
        own->to = to;
        own->done = done;
        void* const request = call(to != nullptr ? to->handle : nullptr, how, *own);
        if (request == nullptr) return true;
        if (const ucs_status_t status = take_outcome(request); status != UCS_INPROGRESS) {
            if (status != UCS_OK) arrivals_.report(to, status);
            return status == UCS_OK;
        }
        ++pending_;
        if (to != nullptr) ++to->pending;
        calls_.push_back(*own.release());
        return false;
    }

    [[gnu::cold]] void hold(owned<pending_call>& own, connection& to, completion* done, auto call) {
        if (to.opened == nullptr) return;
        const auto kept = make_counted<owned<pending_call>>(std::move(own));
        greetings_.hold(to, [=, this, &to] {
            if (start(*kept, &to, done, call) && done != nullptr) done->complete();
        });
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
        self.arrivals_.news = true;
        if (status != UCS_OK) return self.arrivals_.report(own->to, status);
        if (own->done != nullptr && !self.shut_) own->done->complete();
    }

    static ucs_status_t on_greeting(void* argument, const void* header, std::size_t header_size,
                                    void* /*data*/, std::size_t /*size*/,
                                    const ucp_am_recv_param_t* /*how*/) noexcept {
        auto& self = *static_cast<worker*>(argument);
        self.arrivals_.queue([&] {
            const int from = wire_reader({static_cast<const std::byte*>(header), header_size}).value<int>();
            connection& with = self.connections_[from];
            with.peer = from;
            self.greetings_.hear(with);
            self.arrivals_.news = true;
        });
        return UCS_OK;
    }

    std::shared_ptr<const context> context_;
    pool_watch pools_;
    owned<ucp_worker_h, ucp_worker_destroy> worker_;
    int descriptor_ = -1;
    std::shared_ptr<const address_book> book_;
    int self_ = -1;
    bool shut_ = false;
    bool after_death_ = false;
    bool abandoned_ = false;
    bool frozen_ = false;  // it must never advance: buffers have been given back, or it has no memory
    bool disconnected_ = false;
    int refusals_ = 0;  // to arm, in a row

    hash_map<int, connection> connections_;
    list<key> keys_;
    owned<pending_call> draft_;
    owned<pending_call> blank_;
    list<pending_call> calls_;
    std::size_t pending_ = 0;
    greetings greetings_{pending_};
    arrivals arrivals_;
};

}  // namespace weft::detail::ucx

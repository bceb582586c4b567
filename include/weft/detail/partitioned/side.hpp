// What both sides of a partitioned message have: a buffer in parts, a handshake, and rounds.
//
// The sender offers its terms in a message that is matched by source and tag, and the receiver answers with
// its own, on a context that the sender has made for the pair. After that no round needs an answer.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/runtime/message_calls.hpp>

namespace weft::detail {

// The payload of an offer, and of its answer.
struct partitioned_terms {
    std::uint64_t bytes = 0;
    std::uint64_t parts = 0;
    std::uint64_t context = 0;  // of the pair
    std::uint64_t sender = 0;   // its address, for a receiver in its process
    datatype type{};            // of the elements, if this side checks
};

inline constexpr int answer_tag = 0;

// Every function here is for the holder, unless it says otherwise.
class partitioned_side : public progress_hook,
                         public completion,
                         public std::enable_shared_from_this<partitioned_side> {
public:
    // By an agent. The caller owns the result until release().
    template <std::derived_from<partitioned_side> Side>
    static Side* make(comm_core& on, const message_call& call, std::size_t parts) {
        message_calls::check(on, call, Side::kind == operation_kind::receive);
        check_parts(on.site(call.name), call.memory.size / call.type.size(), parts);
        const auto made = std::make_shared<Side>(on, call, parts);
        on.enter(call.name, [&] {
            made->for_handle_ = made;
            made->connected_ = call.peer == no_rank;
            if (call.peer == no_rank) return;
            made->while_busy_ = made;
            static_cast<partitioned_side&>(*made).begin_handshake();
        });
        return made.get();
    }

    partitioned_side(partitioned_side&&) = delete;
    virtual ~partitioned_side() = default;

    // From any thread. A handshake goes on without its handle, so that later ones still match in order.
    void release() noexcept {
        on_destruction("it");
        const std::shared_ptr<partitioned_side> last = std::move(for_handle_);
    }

    // By an agent.
    request start() {
        at.require_agent("start");
        if (delegates_) at.begin_delegation();
        try {
            return request(comm.enter("start", [&] { return launch(); }));
        } catch (...) {
            if (delegates_) at.end_delegation();
            throw;
        }
    }

    // From any thread: how many have been started.
    std::uint64_t rounds() const noexcept { return rounds_; }

    comm_core& comm;
    endpoint_core& at;
    const region buffer;
    const std::size_t parts;
    const std::size_t part_bytes;

protected:
    // With `delegates`, other threads can drive a funneled endpoint for as long as a round lasts.
    partitioned_side(comm_core& on, const message_call& call, std::size_t count, operation_kind kind,
                     bool delegates)
        : comm(on),
          at(on.at),
          buffer{call.memory.data, call.memory.size, call.memory.contiguous() ? nullptr : &layout_},
          parts(count),
          part_bytes(count == 0 ? 0 : buffer.size / count),
          seen_(message_calls::seen(kind, call)),
          own_{.bytes = buffer.size, .parts = count, .type = at.process.checking ? call.type : datatype{}},
          layout_(call.memory.contiguous() ? pattern{} : *call.memory.layout),
          alive_(on.keep_alive()),
          delegates_(delegates) {}

    virtual void begin_handshake() = 0;
    virtual void on_terms() {}  // `theirs_` has come, whether or not it fits
    virtual void begin_round() noexcept = 0;
    virtual bool advance_round() = 0;  // once connected
    virtual void on_round_end() noexcept {}
    virtual void on_destruction(const char* /*what*/) noexcept {}  // of the handle, or of a pending request
    virtual void describe_wait(wait_description&) const = 0;       // from any thread

    // From any thread.
    void require_part(const char* name, std::size_t part) const {
        if (part >= parts) [[unlikely]]
            refuse(comm.site(name), errc::invalid_argument, "part ", part, " is not among the ", parts);
    }

    void throw_if_failed() const {
        if (failed_) throw_failure(failure_, &at);
    }

    void send_terms(std::uint64_t context, int to, int tag) {
        const packet_header label{.source = comm.rank, .tag = tag, .context = context};
        sending_terms_.emplace(at, seen_.name, read_only(raw(own_)), label, to, comm.world_rank(to));
        sending_terms_->watcher = this;
        at.start(*sending_terms_);
        hurry(to);
    }

    void receive_terms(const envelope& key) {
        const region into{reinterpret_cast<std::byte*>(&theirs_), sizeof theirs_};
        receiving_terms_.emplace(at, seen_.name, into, key, fit{.exact = true});
        receiving_terms_->watcher = this;
        at.start(*receiving_terms_);
    }

    // Of the message that brought `theirs_`.
    const status& terms_status() const noexcept { return receiving_terms_->result; }

    bool agreed() const noexcept { return !failed_; }

    void hurry(int to) noexcept {
        at.job().guard([&] { at.out.hurry(at.peer(comm.world_rank(to))); });
    }

    void end_round(const status& result) noexcept {
        on_round_end();
        if (delegates_) at.end_delegation();
        operation& op = *std::exchange(round_, nullptr);
        op.result = result;
        failed_ ? op.fail(failure_) : op.finish();
    }

    bool advance() override { return advance_for_helper(); }

    bool advance_for_helper() final {
        bool advanced = false;
        if (!connected_ && receiving_terms_->done()) connect(), advanced = true;
        if (round_ != nullptr && failed_) end_round({}), advanced = true;
        if (round_ != nullptr && connected_) advanced |= advance_round();
        if (round_ == nullptr) rest();
        return advanced;
    }

    const observed_call seen_;  // its name, peer and tag, as the user gave them
    partitioned_terms own_;
    partitioned_terms theirs_;

private:
    class round final : public operation {
    public:
        explicit round(partitioned_side& of) : operation(&of.at), side_(of.shared_from_this()) {}
        void describe_wait(wait_description& into) const override { side_->describe_wait(into); }
        bool withdraw_dropped() noexcept override { return side_->on_destruction("its request"), false; }

    private:
        std::shared_ptr<partitioned_side> side_;
    };

    // A piece's tag is its first part, and each round of progress scans one word for 4,096 short parts.
    static constexpr std::size_t most_parts = std::size_t{1} << 24;

    static void check_parts(const call_site& site, std::size_t elements, std::size_t parts) {
        if (parts > most_parts)
            refuse(site, errc::limit_exceeded, parts, " parts, and the most is ", most_parts);
        if (parts == 0 ? elements != 0 : elements % parts != 0)
            refuse(site, errc::invalid_argument, elements, " elements do not make ", parts, " equal parts");
    }

    operation_state* launch() {
        if (round_ != nullptr)
            refuse(comm.site("start"), errc::invalid_argument, "the last round of this ", seen_.name,
                   " is not complete");
        return comm.launch(make_owned<round>(*this), seen_, [&](round& op) {
            begin_round();
            ++rounds_;
            round_ = &op;
            while_busy_ = shared_from_this();
            at.add_hook(*this);
        });
    }

    [[gnu::cold]] void connect() {
        expect(!receiving_terms_->failure, "it gives no terms for a partitioned message");
        connected_ = true;
        const bool sends = seen_.kind == operation_kind::send;
        const partitioned_terms& sent = sends ? own_ : theirs_;
        const partitioned_terms& wanted = sends ? theirs_ : own_;
        if (sent.bytes != wanted.bytes) {
            fail({errc::mismatch,
                  text("a send of ", sent.bytes, " bytes has met a receive of ", wanted.bytes, " bytes")});
        } else if (sent.bytes != 0 && conflict(sent.type, wanted.type)) {
            fail({errc::mismatch, conflict_words(sent.type, wanted.type)});
        }
        on_terms();
    }

    // This round and all later ones.
    [[gnu::cold]] void fail(const cause& why) noexcept {
        if (failed_) return;
        const int peer = connected_ && receiving_terms_ ? terms_status().source : seen_.peer;
        const char* const direction = seen_.kind == operation_kind::send ? "to" : "from";
        const std::string words = peer < 0 ? why.text : text(direction, " rank ", peer, ": ", why.text);
        failure_ = std::make_exception_ptr(at.failure(seen_.name, comm.context, why.code, words));
        failed_ = true;
    }

    // Of a message of the handshake. The rest waits for a round of progress, since this may be amid matching.
    void complete() noexcept final { at.add_hook(*this); }

    void abandon(const cause& why) noexcept final {
        if (round_ != nullptr) fail(why), end_round({});
        rest();
    }

    // It may destroy this object.
    void rest() noexcept {
        const auto pending = [](const auto& op) { return op && !op->done(); };
        list<progress_hook>::remove(*this);
        if (pending(sending_terms_) || pending(receiving_terms_)) return;
        const std::shared_ptr<partitioned_side> last = std::move(while_busy_);
    }

    const pattern layout_;
    const std::shared_ptr<void> alive_;  // the comm
    const bool delegates_;
    std::shared_ptr<partitioned_side> for_handle_;
    std::shared_ptr<partitioned_side> while_busy_;
    std::optional<send_op> sending_terms_;
    std::optional<receive_op> receiving_terms_;
    bool connected_ = false;
    operation* round_ = nullptr;
    std::exception_ptr failure_;
    std::atomic<bool> failed_{false};  // publishes `failure_`
    std::atomic<std::uint64_t> rounds_{0};
};

}  // namespace weft::detail

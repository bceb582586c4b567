// Serves the window accesses that UCX's put and get cannot do, or do slowly: atomics, accumulates, ordered
// writes, short runs, and all access to the caller's own memory.
//
// UCX's own atomics fail in the error mode that weft needs, and would not be atomic against a processor's.
#pragma once

#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/messaging/endpoint_core.hpp>
#include <weft/detail/one_sided/access_packet.hpp>

namespace weft::detail {

class window_server final : public service, progress_hook {
public:
    enum verb : std::uint8_t { access, batch, atomic, ping, reply, fetched, refused };

    // Leads each packet but an access. The window is the packet's context.
    struct order {
        std::uint64_t offset = 0;  // of fetched bytes, their position in the access
        std::uint64_t ticket = 0;  // nonzero asks for a reply
        word_atomic word{};        // the operand is a reply's old value, or the bytes that were not fetched
        std::uint64_t why = 0;     // a refusal
    };

    // An accumulate of one word. A batch is a run of them.
    struct word_update {
        static constexpr std::uint64_t offset_limit = std::uint64_t{1} << 48;

        std::uint64_t operand;
        std::uint64_t offset : 48;
        std::uint64_t type : 8;
        std::uint64_t op : 8;
    };

    struct answer {
        bool arrived = false;
        refusal why = refusal::none;
        std::uint64_t value = 0;
    };

    // Where fetched bytes go.
    struct delivery {
        region into{};
        std::size_t answered = 0;  // bytes that have arrived, or were refused
        refusal why = refusal::none;
    };

    // The first refusal of an access that had no answer to carry it.
    struct complaint {
        refusal why = refusal::none;
        int world_rank = no_rank;
    };

    explicit window_server(endpoint_core& at) noexcept : at_(at) {}

    // The part is kept until withdraw(), or the end of the job.
    void serve(std::uint64_t window, std::shared_ptr<window_part> part) {
        windows_[window] = {std::move(part)};
    }
    void withdraw(std::uint64_t window) noexcept { windows_.erase(window); }

    complaint take_complaint(std::uint64_t window) { return std::exchange(served_as(window).complained, {}); }

    // The reply goes to `into`, which lasts until it has or the job has halted.
    std::uint64_t expect_answer(answer& into) {
        answers_[++tickets_] = &into;
        return tickets_;
    }

    std::uint64_t expect_delivery(delivery& into) {
        deliveries_[++tickets_] = &into;
        return tickets_;
    }
    void end_delivery(std::uint64_t ticket) noexcept { deliveries_.erase(ticket); }

    // A write with a ticket must, since each packet would be answered.
    bool fits_one_packet(int to, std::size_t bytes) {
        return bytes <= fragment::capacity(at_.peer(to).way->safe_payload(), raw(access_lead{}));
    }

    // One endpoint's orders and accesses to another are carried out in turn.
    void send(int to, std::uint64_t window, verb kind, const order& lead) {
        send_batches();
        transmit(to, window, kind, raw(lead));
    }

    // From `position` on, until it has passed `goal` or is at the end. Returns where it stopped.
    std::size_t send(int to, std::uint64_t window, const window_access& whole, std::size_t position,
                     std::size_t goal) {
        send_batches();
        do {
            const std::size_t bytes =
                encode_access(whole, position, at_.peer(to).way->safe_payload(), scratch_);
            if (whole.has_operands())
                transmit(to, window, access, scratch_, whole.operands, position, bytes);
            else
                transmit(to, window, access, scratch_);
            position += bytes;
        } while (position < std::min(goal, whole.where.bytes));
        return position;
    }

    // It leaves at once, up to a rate. Beyond that it leaves with others, in the next round, since a packet
    // for each word costs fifty times as much.
    void gather(int to, std::uint64_t window, const word_update& one) {
        batches_[{to, window}].push_back(one);
        if (list<progress_hook>::linked(*this)) return;
        take_token() ? send_batches() : at_.add_hook(*this);
    }

    void on_packet(int from, const packet_header& header, byte_view payload) override {
        const std::uint64_t window = header.context;
        if (verb_of(header) == access) return carry_out(from, window, wire_reader(payload));
        const fragment::parsed<order> part{wire_reader(payload)};
        const order& lead = part.lead;
        expect(lead.why <= static_cast<unsigned>(refusal::revoked), "it names no known refusal");
        const auto why = static_cast<refusal>(lead.why);
        switch (verb_of(header)) {
            case batch: return accumulate_words(from, window, wire_reader(part.bytes));
            case atomic: return update_word(from, window, lead);
            case ping: return send(from, window, reply, {.ticket = lead.ticket});
            case reply: return take_reply(lead.ticket, {true, why, lead.word.operand});
            case fetched: return take_fetched(part, why);
            case refused: return note(served_as(window).complained, {why, from});
            default: expect(false, "it is no known window access");
        }
    }

private:
    // A token bucket for words that leave alone. Their packets, of some 5 µs, add 3% to a stream.
    static constexpr int most_tokens = 256;
    static constexpr clock::duration token_interval = 200us;

    struct served {
        std::shared_ptr<window_part> part;
        complaint complained{};
    };

    bool take_token() noexcept {
        const clock::time_point now = clock::now();
        if (now - empty_at_ < token_interval) return false;
        empty_at_ = std::max(empty_at_, now - most_tokens * token_interval) + token_interval;
        return true;
    }

    bool advance() override {
        list<progress_hook>::remove(*this);
        send_batches();
        return true;
    }

    void abandon(const cause& /*why*/) noexcept override {
        list<progress_hook>::remove(*this);
        batches_.clear();
    }

    // Their calls have returned, so a failure here ends the job.
    void send_batches() noexcept {
        if (batches_.empty()) return;
        at_.job().guard([&] {
            for (auto& [address, words] : batches_) {
                const region data = read_only(std::as_bytes(std::span(words)));
                transmit(address.first, address.second, batch, raw(order{}), data, 0, data.size);
            }
        });
        batches_.clear();
    }

    void transmit(int to, std::uint64_t window, verb kind, byte_view lead, const region& data = {},
                  std::size_t first = 0, std::size_t count = 0) {
        static_assert(cache_line % sizeof(word_update) == 0);
        at_.out.send_fragments(at_.peer(to), header(windows, kind, window), lead, data, first, count);
    }

    // ---- At the target

    served& served_as(std::uint64_t window) {
        served* const found = windows_.find(window);
        expect(found != nullptr, "it is for an unknown window");
        return *found;
    }

    // An origin that waits for an answer hears it there, and any other at its next flush.
    void conclude(int to, std::uint64_t window, std::uint64_t ticket, refusal why) {
        if (why != refusal::none) send(to, window, refused, {.why = static_cast<unsigned>(why)});
        if (ticket != 0) send(to, window, reply, {.ticket = ticket});
    }

    void carry_out(int from, std::uint64_t window, wire_reader payload) {
        window_part& part = *served_as(window).part;
        const decoded_access got(payload, part);
        const window_part::loan held(part);
        const refusal why = got.admitted_by(part);
        if (!got.access.fetches()) {
            if (why == refusal::none) touch(part, got, nullptr);
            return conclude(from, window, got.lead.ticket, why);
        }
        order lead{.offset = got.lead.position, .ticket = got.lead.ticket, .why = static_cast<unsigned>(why)};
        region old;
        if (why != refusal::none) {
            lead.word.operand = got.lead.bytes;
        } else if (got.access.what == action::read && got.lead.strips == 0) {
            old = {part.at(got.lead.start + got.lead.position), got.lead.bytes};
        } else {
            if (staging_.size() < got.lead.bytes) staging_.resize(got.lead.bytes);
            old = {staging_.data(), got.lead.bytes};
            touch(part, got, old.data);
        }
        transmit(from, window, fetched, raw(lead), old, 0, old.size);
    }

    static void touch(window_part& part, const decoded_access& got, std::byte* old) {
        const std::byte* operands = got.operands.data();
        accumulator accumulate(got.access.how, part.lock, operands, old);
        got.for_each_strip([&](const strip& runs) {
            const auto [offset, length, times, stride] = runs;
            if (got.access.what == action::write)
                copy_runs(part.at(offset), stride, std::exchange(operands, operands + times * length), length,
                          length, times);
            else if (got.access.what == action::read)
                copy_runs(std::exchange(old, old + times * length), length, part.at(offset), stride, length,
                          times);
            else
                for (std::size_t i = 0; i < times; ++i) accumulate(part.at(offset + i * stride), length);
        });
    }

    void accumulate_words(int from, std::uint64_t window, wire_reader words) {
        window_part& part = *served_as(window).part;
        const window_part::loan held(part);
        refusal worst = refusal::none;
        while (!words.empty()) {
            const auto one = words.value<word_update>();
            const accumulation how = decode_accumulation(one.op, one.type);
            const byte_view operand = wire_reader(raw(one.operand)).take(size_of(how.type));
            const strip word{one.offset, operand.size()};
            expect_within(part, word);
            const refusal why = part.admits(word);
            if (why == refusal::none)
                accumulator(how, part.lock, operand.data(), nullptr)(part.at(word.offset), word.length);
            worst = std::max(worst, why);
        }
        conclude(from, window, 0, worst);
    }

    void update_word(int from, std::uint64_t window, const order& lead) {
        window_part& part = *served_as(window).part;
        const strip word{lead.offset, lead.word.size};
        expect(std::has_single_bit(word.length) && word.length <= sizeof lead.word.operand &&
                   lead.word.what <= static_cast<unsigned>(update::bit_xor),
               "it names no known update");
        expect_within(part, word);
        const window_part::loan held(part);
        const refusal why = part.admits(word);
        const std::uint64_t old =
            why == refusal::none ? lead.word.apply_at(part.at(word.offset), part.lock) : 0;
        if (lead.ticket == 0) return conclude(from, window, 0, why);
        send(from, window, reply, {.ticket = lead.ticket, .word = {old}, .why = static_cast<unsigned>(why)});
    }

    // ---- At the origin

    static void note(complaint& first, const complaint& next) noexcept {
        if (first.why == refusal::none) first = next;
    }

    void take_reply(std::uint64_t ticket, const answer& got) {
        expect(answers_.find(ticket) != nullptr, "it answers nothing that was asked");
        *answers_.take(ticket) = got;
    }

    void take_fetched(const fragment::parsed<order>& part, refusal why) {
        delivery** const waiting = deliveries_.find(part.lead.ticket);
        expect(waiting != nullptr, "it answers nothing that was asked");
        delivery& to = **waiting;
        const std::size_t position = part.lead.offset + part.offset;
        expect(position <= to.into.size && part.bytes.size() <= to.into.size - position,
               "it brings more than was asked");
        unpack(to.into, position, part.bytes);
        to.answered += why == refusal::none ? part.bytes.size() : part.lead.word.operand;
        to.why = std::max(to.why, why);
    }

    endpoint_core& at_;
    hash_map<std::uint64_t, served> windows_;
    hash_map<std::uint64_t, answer*> answers_;
    hash_map<std::uint64_t, delivery*> deliveries_;
    hash_map<std::pair<int, std::uint64_t>, std::vector<word_update>> batches_;  // by world rank and window
    byte_vector scratch_;                                                        // leads an access
    byte_vector staging_;                                                        // answers one
    clock::time_point empty_at_;  // the bucket has filled since
    std::uint64_t tickets_ = 0;
};

}  // namespace weft::detail

// Serves the window accesses that UCX's put and get cannot do: atomics, accumulates and ordered writes.
//
// UCX's own atomics fail in the error mode that weft needs, and would not be atomic against a processor's.
#pragma once

#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/messaging/endpoint_core.hpp>
#include <weft/detail/one_sided/atomics.hpp>

namespace weft::detail {

class window_server final : public service, progress_hook {
public:
    enum verb : std::uint8_t { write, accumulate, batch, atomic, ping, reply };

    // Leads each packet. The window is the packet's context.
    struct order {
        std::uint64_t offset = 0;
        std::uint64_t operand = 0;  // in a reply, the old value
        std::uint64_t expected = 0;
        std::uint64_t ticket = 0;  // nonzero asks for a reply
        std::uint32_t type = 0;
        std::uint32_t what = 0;
    };

    // An accumulate of one word. A batch is a run of them.
    struct word_update {
        std::uint64_t operand;
        std::uint64_t offset : 48;
        std::uint64_t type : 8;
        std::uint64_t what : 8;
    };

    struct answer {
        bool arrived = false;
        std::uint64_t value = 0;
    };

    explicit window_server(endpoint_core& at) noexcept : at_(at) {}

    // The memory is kept until withdraw(), or the end of the job.
    void serve(std::uint64_t window, std::shared_ptr<exposed_memory> memory, std::size_t bytes) {
        windows_[window] = {std::move(memory), bytes};
    }
    void withdraw(std::uint64_t window) noexcept { windows_.erase(window); }

    // The reply goes to `into`, which lasts until it has or the job has halted.
    std::uint64_t expect_answer(answer& into) {
        answers_[++tickets_] = &into;
        return tickets_;
    }

    // An order with a ticket must, since each packet would be answered.
    bool fits_one_packet(int to, std::size_t bytes) {
        return bytes <= fragment::capacity(at_.peer(to).way->safe_payload(), raw(order{}));
    }

    // One endpoint's orders to another are carried out in turn. `data` may take several packets.
    void send(int to, std::uint64_t window, verb kind, order lead, const region& data = {},
              std::size_t first = 0, std::size_t count = 0) {
        send_batches();
        transmit(to, window, kind, lead, data, first, count);
    }

    // It leaves at once, up to a rate. Beyond that it leaves with others, in the next round, since a packet
    // for each word costs fifty times as much.
    void gather(int to, std::uint64_t window, const word_update& one) {
        batches_[{to, window}].push_back(one);
        if (list<progress_hook>::linked(*this)) return;
        take_token() ? send_batches() : at_.add_hook(*this);
    }

    void on_packet(int from, const packet_header& header, byte_view payload) override {
        fragment::parsed<order> part{wire_reader(payload)};
        order& lead = part.lead;
        lead.offset += part.offset;
        const byte_view data = part.bytes;
        std::uint64_t old = 0;
        switch (verb_of(header)) {
            case write:
                copy_bytes(target(header, lead.offset, data.size(), 1), data.data(), data.size());
                break;
            case accumulate: accumulate_run(header, lead.type, lead.what, lead.offset, data); break;
            case batch: accumulate_words(header, wire_reader(data)); break;
            case atomic: old = update_word(header, lead); break;
            case ping: break;
            case reply: return take_reply(lead);
            default: expect(false, "it is no known window access");
        }
        if (lead.ticket != 0) send(from, header.context, reply, {.operand = old, .ticket = lead.ticket});
    }

private:
    // A token bucket for words that leave alone. Their packets, of some 5 µs, add 3% to a stream.
    static constexpr int most_tokens = 256;
    static constexpr clock::duration token_interval = 200us;

    struct served {
        std::shared_ptr<exposed_memory> memory;
        std::size_t bytes = 0;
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
        at_.job().guard([&] {
            for (auto& [address, words] : batches_) {
                const region data{reinterpret_cast<std::byte*>(words.data()),
                                  words.size() * sizeof(word_update)};
                transmit(address.first, address.second, batch, {}, data, 0, data.size);
            }
        });
        batches_.clear();
    }

    void transmit(int to, std::uint64_t window, verb kind, order lead, const region& data, std::size_t first,
                  std::size_t count) {
        static_assert(cache_line % sizeof(word_update) == 0);
        at_.out.send_fragments(at_.peer(to), header(windows, kind, window), raw(lead), data, first, count);
    }

    std::byte* target(const packet_header& header, std::size_t offset, std::size_t size,
                      std::size_t alignment) {
        const served* const found = windows_.find(header.context);
        expect(found != nullptr, "it is for an unknown window");
        const std::size_t bytes = found->bytes;
        expect(offset <= bytes && size <= bytes - offset && offset % alignment == 0 && size % alignment == 0,
               "it reaches outside its window");
        return found->memory->bytes.data() + offset;
    }

    static update known_update(std::uint64_t what) {
        expect(what <= static_cast<unsigned>(update::max), "it names no known update");
        return static_cast<update>(what);
    }

    void accumulate_run(const packet_header& header, std::uint64_t type, std::uint64_t what,
                        std::size_t offset, byte_view data) {
        const auto scalar = static_cast<std::uint8_t>(type);
        expect(size_of_scalar(scalar) != 0, "it names no known type");
        accumulate_into(scalar, known_update(what),
                        target(header, offset, data.size(), size_of_scalar(scalar)), data);
    }

    void accumulate_words(const packet_header& header, wire_reader words) {
        while (!words.empty()) {
            const auto one = words.value<word_update>();
            const byte_view operand =
                wire_reader(raw(one.operand)).take(size_of_scalar(static_cast<std::uint8_t>(one.type)));
            accumulate_run(header, one.type, one.what, one.offset, operand);
        }
    }

    std::uint64_t update_word(const packet_header& header, const order& lead) {
        std::uint64_t old = 0;
        visit_scalar(static_cast<std::uint8_t>(lead.type), [&]<class T>(T /*zero*/) {
            if constexpr (std::unsigned_integral<T>) {
                T& word = *reinterpret_cast<T*>(target(header, lead.offset, sizeof(T), sizeof(T)));
                old = apply(known_update(lead.what), word, static_cast<T>(lead.operand),
                            static_cast<T>(lead.expected));
            }
        });
        return old;
    }

    void take_reply(const order& lead) {
        answer** const waiting = answers_.find(lead.ticket);
        expect(waiting != nullptr, "it answers nothing that was asked");
        **waiting = {true, lead.operand};
        answers_.erase(lead.ticket);
    }

    endpoint_core& at_;
    hash_map<std::uint64_t, served> windows_;
    hash_map<std::uint64_t, answer*> answers_;
    hash_map<std::pair<int, std::uint64_t>, std::vector<word_update>> batches_;  // by world rank and window
    clock::time_point empty_at_;  // the bucket has filled since
    std::uint64_t tickets_ = 0;
};

}  // namespace weft::detail

// How a put, a get or an accumulate travels to a window's server.
//
// It is cut into packets that each stand alone. A shape goes as the strips that the packet's bytes need, so
// the target keeps nothing between packets, and decodes nothing that nests.
#pragma once

#include <weft/detail/messaging/fragment.hpp>
#include <weft/detail/one_sided/window_part.hpp>

namespace weft::detail {

enum class action : std::uint8_t { write, read, accumulate, fetch_accumulate };

// An access as its origin has it.
struct window_access {
    action what;
    destination where;
    region operands{};
    accumulation how{accumulate_op::replace, scalar::uint8};
    std::uint64_t ticket = 0;  // of the answer, if one is wanted

    bool fetches() const noexcept { return what == action::read || what == action::fetch_accumulate; }
    bool has_operands() const noexcept { return what != action::read && how.op != accumulate_op::no_op; }
};

// Then come its strips, and as in any fragment an offset and the operands.
struct access_lead {
    // The most that one packet may ask for. It bounds what a target holds for an origin.
    static constexpr std::size_t most_bytes = 128 << 10;

    std::uint64_t start;  // without strips, the whole access is `whole` bytes from here on
    std::uint64_t whole;
    std::uint64_t position;  // of this packet's bytes within the access
    std::uint64_t ticket;
    std::uint32_t bytes;
    std::uint8_t what;
    std::uint8_t op;
    std::uint8_t type;
    std::uint8_t unused = 0;
    std::uint64_t strips = 0;
};

// Writes what leads the packet that starts at `position`, and returns the bytes that it stands for.
inline std::size_t encode_access(const window_access& access, std::size_t position, std::size_t max_payload,
                                 byte_vector& encoded) {
    const destination& where = access.where;
    access_lead lead{where.offset,
                     where.bytes,
                     position,
                     access.ticket,
                     0,
                     static_cast<std::uint8_t>(access.what),
                     static_cast<std::uint8_t>(access.how.op),
                     static_cast<std::uint8_t>(access.how.type)};
    // Room is counted in whole lines, so that no element is cut in two. Strips may cost one more.
    std::size_t room = fragment::capacity(max_payload, raw(lead));
    std::size_t bytes = std::min(where.bytes - position, access.has_operands() ? room : lead.most_bytes);
    encoded.resize(sizeof lead);
    if (where.layout != nullptr) {
        room -= cache_line;
        where.for_each_strip(position, std::exchange(bytes, 0), [&](strip runs) {
            room -= sizeof runs;
            const bool cut = access.has_operands() && runs.length * runs.times > room;
            if (cut && runs.length > room)
                runs = {runs.offset, room / cache_line * cache_line};
            else if (cut)
                runs.times = room / runs.length;
            encoded.resize(encoded.size() + sizeof runs);
            std::memcpy(&encoded[sizeof lead + lead.strips++ * sizeof runs], &runs, sizeof runs);
            bytes += runs.length * runs.times;
            if (access.has_operands()) room -= runs.length * runs.times;
            return !cut && room >= sizeof runs + cache_line;
        });
    }
    lead.bytes = static_cast<std::uint32_t>(bytes);
    std::memcpy(encoded.data(), &lead, sizeof lead);
    return bytes;
}

inline accumulation decode_accumulation(std::uint8_t op, std::uint8_t type) {
    const accumulation how{static_cast<accumulate_op>(op), static_cast<scalar>(type)};
    expect(how.defined(), "it names no known accumulation");
    return how;
}

inline void expect_within(const window_part& part, const strip& runs) {
    std::size_t last = 0;
    expect(runs.times > 0 && !__builtin_mul_overflow(runs.times - 1, runs.stride, &last) &&
               !__builtin_add_overflow(last, runs.offset, &last) && last <= part.limit() &&
               runs.length <= part.limit() - last,
           "it reaches outside its window");
}

// A packet that has been checked: its runs lie within the part, hold whole elements, and add up to its bytes.
class decoded_access {
public:
    decoded_access(wire_reader payload, const window_part& part)
        : lead(payload.value<access_lead>()),
          access{.what = static_cast<action>(lead.what),
                 .where = {},
                 .how = decode_accumulation(lead.op, lead.type)} {
        expect(access.what <= action::fetch_accumulate, "it is no known window access");
        expect(lead.bytes <= lead.most_bytes && lead.strips <= lead.bytes, "it asks for too much");
        strips_ = payload.take(lead.strips * sizeof(strip));
        payload.value<std::uint64_t>();
        operands = payload.rest();
        expect(access.what != action::write || access.has_operands(), "it writes nothing");
        expect(operands.size() == (access.has_operands() ? lead.bytes : 0),
               "it has other operands than it says");
        if (lead.strips == 0) {
            expect_within(part, {lead.start, lead.whole});
            expect(lead.position <= lead.whole && lead.bytes <= lead.whole - lead.position,
                   "it leaves its access");
        }
        std::size_t left = lead.bytes;
        for_each_strip([&](const strip& runs) {
            expect_within(part, runs);
            expect(runs.length > 0 && runs.length % size_of(access.how.type) == 0 &&
                       runs.times <= left / runs.length,
                   "its runs are not those of its elements");
            left -= runs.times * runs.length;
        });
        expect(left == 0, "its runs end early");
    }

    // All packets of a contiguous access get the same answer.
    refusal admitted_by(window_part& part) const {
        if (lead.strips == 0) return part.admits(strip{lead.start, lead.whole});
        refusal why = refusal::none;
        for_each_strip([&](const strip& runs) { why = std::max(why, part.admits(runs)); });
        return why;
    }

    void for_each_strip(function_ref<void(const strip&)> visit) const {
        if (lead.strips == 0 && lead.bytes > 0) visit({lead.start + lead.position, lead.bytes});
        for (wire_reader each(strips_); !each.empty();) visit(each.value<strip>());
    }

    const access_lead lead;
    const window_access access;  // only what it does
    byte_view operands;

private:
    byte_view strips_;
};

}  // namespace weft::detail

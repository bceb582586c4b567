// A stream of messages that only one who knows the group's secret can have written. It does no I/O.
//
// A stream runs one way and needs no reply, so a process that is stopped finds it waiting when it goes on. It
// starts with a version, a random number and an empty frame. Its key comes from the secret, that number and
// the receiver's id. A frame's length has a tag of its own, so nothing is buffered on a stranger's word.
#pragma once

#include <weft/detail/membership/codec.hpp>

#include <bit>
#include <optional>

namespace weft::detail::membership {

using secret = std::array<std::uint64_t, 2>;

// SipHash-2-4, by Aumasson and Bernstein, of the eight bytes of `first` and then the rest.
inline std::uint64_t siphash(const secret& key, std::uint64_t first, byte_span rest = {}) noexcept {
    std::uint64_t a = key[0] ^ 0x736f'6d65'7073'6575, b = key[1] ^ 0x646f'7261'6e64'6f6d;
    std::uint64_t c = key[0] ^ 0x6c79'6765'6e65'7261, d = key[1] ^ 0x7465'6462'7974'6573;
    const auto mix = [&](int rounds) {
        while (rounds-- > 0) {
            a += b, b = std::rotl(b, 13) ^ a, a = std::rotl(a, 32);
            c += d, d = std::rotl(d, 16) ^ c;
            a += d, d = std::rotl(d, 21) ^ a;
            c += b, b = std::rotl(b, 17) ^ c, c = std::rotl(c, 32);
        }
    };
    const auto absorb = [&](std::uint64_t word) { d ^= word, mix(2), a ^= word; };
    const std::uint64_t length = sizeof first + rest.size();
    for (absorb(first); rest.size() >= 8; rest = rest.subspan(8)) absorb(load_word(rest.first(8)));
    absorb(load_word(rest) | length << 56);
    c ^= 0xff;
    mix(4);
    return a ^ b ^ c ^ d;
}

// The tags of one stream. Each depends on its place, so frames cannot be left out, repeated or reordered.
class stream_tags {
public:
    static constexpr std::uint64_t version = 0x3120'6d20'7466'6577;  // "weft m 1"

    stream_tags(const secret& shared, std::uint64_t receiver, std::uint64_t nonce)
        : key_{siphash(shared, 1, encode(receiver, nonce)), siphash(shared, 2, encode(receiver, nonce))} {}

    std::uint64_t next(byte_span data) noexcept { return siphash(key_, count_++, data); }

private:
    secret key_;
    std::uint64_t count_ = 0;
};

class frame_writer {
public:
    frame_writer(const secret& shared, std::uint64_t receiver, std::uint64_t nonce)
        : tags_(shared, receiver, nonce), nonce_(nonce) {}

    // Before any frame.
    bytes opening() { return with_frame(encode(stream_tags::version, nonce_), {}); }
    bytes frame(byte_span payload) { return with_frame({}, payload); }

private:
    bytes with_frame(bytes out, byte_span payload) {
        const bytes length = encode(std::uint64_t{payload.size()});
        for (const byte_span part : {byte_span(length), payload}) {
            const bytes tag = encode(tags_.next(part));
            out.reserve(out.size() + part.size() + tag.size());
            out.insert(out.end(), part.begin(), part.end());
            out.insert(out.end(), tag.begin(), tag.end());
        }
        return out;
    }

    stream_tags tags_;
    std::uint64_t nonce_;
};

class frame_reader {
public:
    frame_reader(const secret& shared, std::uint64_t receiver) noexcept
        : shared_(shared), receiver_(receiver) {}

    // Whether the opening was sound.
    bool trusted() const noexcept { return trusted_; }

    // Takes bytes from the front of `input` until it has a payload. If it throws, the stream is of no more
    // use.
    std::optional<bytes> read(byte_span& input) {
        while (!input.empty()) {
            const std::size_t taken = std::min(input.size(), size_ + word - part_.size());
            part_.insert(part_.end(), input.begin(), input.begin() + static_cast<std::ptrdiff_t>(taken));
            input = input.subspan(taken);
            if (part_.size() < size_ + word) break;
            const std::uint64_t last_word = load_word(byte_span(part_).last(word));
            part_.resize(size_);
            if (auto payload = finish(std::exchange(part_, {}), last_word)) return payload;
        }
        return std::nullopt;
    }

private:
    static constexpr std::size_t word = 8;
    static constexpr std::size_t longest_payload = std::size_t{1} << 40;  // sums of sizes cannot overflow

    std::optional<bytes> finish(bytes part, std::uint64_t last_word) {
        if (!tags_) {
            require_sound(load_word(part) == stream_tags::version);
            tags_.emplace(shared_, receiver_, last_word);
            return std::nullopt;
        }
        require_sound(tags_->next(part) == last_word);
        in_payload_ = !in_payload_;
        size_ = in_payload_ ? load_word(part) : word;
        require_sound(size_ <= longest_payload);
        if (in_payload_ || !std::exchange(trusted_, true)) return std::nullopt;
        return part;
    }

    secret shared_;
    std::uint64_t receiver_;
    std::optional<stream_tags> tags_;
    bytes part_;               // a version, a length or a payload, and then one word
    std::size_t size_ = word;  // of that part, without the word
    bool in_payload_ = false;
    bool trusted_ = false;
};

}  // namespace weft::detail::membership

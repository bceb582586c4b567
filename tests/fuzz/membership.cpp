// For libFuzzer: no bytes crash a member, whether they come as an address, from a stranger or with the
// secret. The first byte chooses which.
#include <weft/detail/membership/address.hpp>
#include <weft/detail/membership/node.hpp>

namespace {

using namespace weft::detail::membership;

void feed_stranger(byte_span input) {
    frame_reader reader({1, 2}, 3);
    if (reader.read(input) || reader.trusted()) std::abort();
}

// Each message follows its length. The node is in a call, as one of five or as a newcomer.
void feed_node(std::uint8_t choice, byte_span script) {
    const contact self{choice % 6U};
    node own(self, self.id < 5 ? node::found({{0}, {1}, {2}, {3}, {4}}) : nullptr);
    instant now = instant{} + std::chrono::hours(1);
    const std::array calls{activity::shrink, activity::admit, activity::allgather};
    own.begin({calls[choice / 6 % calls.size()], now + std::chrono::seconds(2), {}, {{0}}, {self}}, now);
    for (own.advance(now); !script.empty(); own.advance(now += milliseconds(30))) {
        const byte_span next =
            script.subspan(1, std::min(std::to_integer<std::size_t>(script[0]), script.size() - 1));
        script = script.subspan(1 + next.size());
        if (next.size() == 1) own.died(load_word(next));
        if (next.size() <= 1) continue;
        decoder in(next);
        message got;
        in(got);
        if (!std::ranges::equal(encode(got), next.first(encode(got).size()))) std::abort();
        own.receive(got, now);
    }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    if (size == 0) return 0;
    const byte_span input = std::as_bytes(std::span(data + 1, size - 1));
    try {
        switch (data[0]) {
            case 0: group_address::parse({reinterpret_cast<const char*>(input.data()), input.size()}); break;
            case 1: feed_stranger(input); break;
            default: feed_node(data[0], input);
        }
    } catch (const weft::error&) {
    }
    return 0;
}

// For libFuzzer: bytes from another process or from a launcher give an error, and never a crash.
// The first byte chooses the decoder.
#include <weft/detail/bootstrap/pmi1.hpp>
#include <weft/detail/diagnosis/watchdog.hpp>
#include <weft/detail/one_sided/active_messages.hpp>
#include <weft/detail/one_sided/window_server.hpp>
#include <weft/detail/runtime/handshake.hpp>
#include <weft/layout.hpp>

#include <sys/mman.h>

namespace {

using namespace weft::detail;

// Hands over one packet of its script in each round: a length, then that many bytes. It drops what is sent.
class scripted_link final : public weft::detail::link {
public:
    explicit scripted_link(byte_view script) : script_(script) {}

    bool poll(sink& into) override {
        if (script_.empty()) return false;
        const std::size_t size = std::min(std::to_integer<std::size_t>(script_[0]), script_.size() - 1);
        const byte_vector packet(script_.begin() + 1, script_.begin() + 1 + static_cast<long>(size));
        script_ = script_.subspan(1 + size);
        into.arrived(1, packet);
        return true;
    }

    byte_vector address() const override { return {}; }
    void introduce(std::shared_ptr<const address_book> /*book*/, int /*self*/) noexcept override {}
    std::byte* draft(std::size_t size) override { return (draft_ = byte_vector(size)).data(); }
    bool send(int /*to*/, std::size_t /*size*/, completion* /*done*/) override { return true; }
    bool send_bulk(int /*to*/, const fragment_label& /*label*/, byte_view /*data*/,
                   completion* /*done*/) override {
        return true;
    }
    bool fetch(const bulk& /*held*/, std::byte* /*into*/, completion* /*done*/) override { return true; }
    bool put(remote_memory& /*memory*/, std::size_t /*offset*/, byte_view /*data*/,
             completion* /*done*/) override {
        return true;
    }
    bool get(remote_memory& /*memory*/, std::size_t /*offset*/, std::span<std::byte> /*data*/,
             completion* /*done*/) override {
        return true;
    }
    bool flush(int /*to*/, completion* /*done*/) override { return true; }
    std::size_t pending() const noexcept override { return 0; }
    std::size_t pending(int /*to*/) const noexcept override { return 0; }
    void arm(wait_set& /*wakeups*/) override {}
    void shut(weft::errc /*why*/) noexcept override {}
    bool drain() noexcept override { return false; }
    bool same_host(int /*peer*/) const noexcept override { return script_.size() % 2 == 0; }
    std::unique_ptr<exposed_memory> expose(std::size_t /*bytes*/) override { return nullptr; }
    std::shared_ptr<remote_memory> reach(int /*owner*/, byte_view /*key*/) override {
        return std::make_shared<remote_memory>();
    }

private:
    byte_view script_;
    byte_vector draft_;
};

// An endpoint with a receive posted, a send announced, a handler and a window.
void feed_endpoint(byte_view script) {
    const auto process = std::make_unique<process_state>();
    process->endpoints.world_size = 3;
    const auto own = std::make_unique<endpoint_core>(*process, 0, weft::thread_level::funneled);
    own->connect(std::make_unique<scripted_link>(script));
    own->hold(&thread_state::get());

    byte_vector in(100);
    byte_vector out(70000);
    receive_op receiving(*own, "recv", {in.data(), in.size()}, {0, weft::any_source, weft::any_tag}, {});
    send_op sending(*own, "send", {out.data(), out.size()}, {}, 1, 1);
    own->start(receiving);
    own->start(sending);
    auto posts = std::make_unique<active_messages>(*own);
    posts->subscribe(
        0, 0, [&](byte_view got, int /*source*/) { in.assign(100, got.empty() ? std::byte{} : got.back()); });
    byte_vector window(64);
    auto server = std::make_unique<window_server>(*own);
    server->serve(0, std::make_shared<window_part>(window_kind::lent, window));
    window_server::delivery fetching{{in.data(), in.size()}};
    server->expect_delivery(fetching);
    own->services = {std::move(posts), std::move(server)};

    while (own->poll(effort::thorough)) {
    }
    process->job.fail({});
    if (!own->fail_pending() || !receiving.done() || !sending.done()) std::abort();
}

// A sound access with a shape, with bytes changed as the script says: a place, then a value. The window lies
// between pages that cannot be touched, so a check that lets too much through ends in a crash.
void feed_window(byte_view script) {
    static const std::span<std::byte> page = [] {
        const auto size = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
        auto* const three =
            static_cast<std::byte*>(::mmap(nullptr, 3 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        ::mprotect(three + size, size, PROT_READ | PROT_WRITE);
        return std::span(three + size, size);
    }();
    wire_reader changes(script);
    const auto choice = changes.value<std::uint8_t>();
    const auto part = (choice & 4) != 0
                          ? std::make_shared<window_part>(window_kind::lent, page)
                          : std::make_shared<window_part>(window_kind::dynamic, std::span<std::byte>());
    const auto start = reinterpret_cast<std::uintptr_t>(page.data());
    part->attach(start, page.size());

    const pattern runs = weft::shape::runs({64, 0}, {32, 32}).repeated(2, page.size() - 96).in_bytes(1);
    byte_vector operands(runs.size());
    const window_access access{
        static_cast<action>(choice & 3),
        {(choice & 4) != 0 ? 0 : start, runs.size(), (choice & 8) != 0 ? &runs : nullptr},
        {operands.data(), operands.size()}};
    byte_vector packet;
    const std::size_t bytes = encode_access(access, 0, link::max_packet, packet);
    packet.resize(fragment::payload_size(packet, access.has_operands() ? bytes : 0));
    while (!changes.empty()) {
        const auto [place, value] = changes.value<std::array<std::uint8_t, 2>>();
        packet[place % packet.size()] = std::byte{value};
    }

    const auto process = std::make_unique<process_state>();
    process->endpoints.world_size = 2;
    const auto own = std::make_unique<endpoint_core>(*process, 0, weft::thread_level::funneled);
    own->connect(std::make_unique<scripted_link>(byte_view{}));
    window_server server(*own);
    server.serve(0, part);
    server.on_packet(1, service::header(service::windows, window_server::access, 0), packet);
}

void feed_overlay(byte_view script) {
    const auto process = std::make_unique<process_state>();
    const job_map map{0, {0, 0, 2, 5}, {0, 0, 0}};
    engine_list listed;
    overlay own(process->job, listed, std::make_unique<scripted_link>(script), 0, 3,
                [](int /*process*/) { return "a process"; });
    const watchdog listener(*process, map, own, {}, std::nullopt);
    while (own.poll(effort::thorough)) {
    }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    if (size == 0) return 0;
    const byte_view bytes = std::as_bytes(std::span(data + 1, size - 1));
    try {
        byte_vector decoded;
        switch (data[0]) {
            case 0: pmi1_reply(std::string(as_text(bytes)), "get_result").decode_value(decoded); break;
            case 1: process_info::decode(bytes, 1); break;
            case 2: feed_overlay(bytes); break;
            case 3: feed_window(bytes); break;
            default: feed_endpoint(bytes);
        }
    } catch (const weft::error&) {
    }
    return 0;
}

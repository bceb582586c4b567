#include "support/simulated_job.hpp"

#include <weft/detail/base/thread.hpp>
#include <weft/detail/transport/link.hpp>

#include <barrier>
#include <cstring>
#include <random>
#include <thread>

namespace test {
namespace {

using namespace weft::detail;

// As UCX may, it lets packets overtake one another, and ends some calls only later.
class memory_link final : public weft::detail::link {
public:
    explicit memory_link(hosts placed) : placed_(placed) {}
    ~memory_link() override { shut(weft::errc::cancelled); }

    // The address of a reference to its queue, which others copy while they are being introduced.
    byte_vector address() const override {
        const auto* const handle = handle_;
        return {raw(handle).begin(), raw(handle).end()};
    }

    void introduce(std::shared_ptr<const address_book> book, int self) noexcept override {
        book_ = std::move(book);
        self_ = self;
        random_.seed(static_cast<unsigned>(self) + 1);
    }

    std::byte* draft(std::size_t size) override { return (draft_ = byte_vector(size)).data(); }

    bool send(int to, std::size_t size, completion* done) override {
        draft_.resize(size);
        return push(to, {self_, std::nullopt, std::move(draft_)}, done);
    }

    bool send_bulk(int to, const fragment_label& label, byte_view data, completion* done) override {
        return push(to, {self_, label, {data.begin(), data.end()}}, done);
    }

    bool fetch(const bulk& held, std::byte* into, completion* done) override {
        std::memcpy(into, held.handle, held.size);
        return end(done);
    }

    bool put(remote_memory& memory, std::size_t offset, byte_view data, completion* done) override {
        std::memcpy(static_cast<key&>(memory).bytes.get() + offset, data.data(), data.size());
        return end(done);
    }

    bool get(remote_memory& memory, std::size_t offset, std::span<std::byte> data,
             completion* done) override {
        std::memcpy(data.data(), static_cast<key&>(memory).bytes.get() + offset, data.size());
        return end(done);
    }

    bool flush(int /*to*/, completion* done) override { return end(done); }
    bool emulates_access() const noexcept override { return self_ % 2 == 0; }  // so that both ways run
    std::size_t pending() const noexcept override { return late_.size(); }
    std::size_t pending(int /*to*/) const noexcept override { return late_.size(); }

    bool poll(sink& into) override {
        if (shut_) return false;
        const std::vector<completion*> ended = std::exchange(late_, {});
        for (completion* each : ended) each->complete();
        std::vector<packet> arrived;
        if (const std::scoped_lock lock(own().mutex); !own().packets.empty()) arrived.swap(own().packets);
        if (reorders_) std::shuffle(arrived.begin(), arrived.end(), random_);
        for (packet& each : arrived)
            each.label ? into.arrived({*each.label, each.bytes.size(), each.bytes.data()})
                       : into.arrived(each.from, each.bytes);
        return !ended.empty() || !arrived.empty();
    }

    void arm(wait_set& wakeups) override {
        wakeups.keep(*handle_);
        wakeups.listen(own().sleepers);
    }

    void shut(weft::errc /*why*/) noexcept override { shut_ = true, late_.clear(); }
    bool drain() noexcept override { return false; }
    bool same_host(int /*peer*/) const noexcept override { return placed_ == hosts::one; }

    std::unique_ptr<exposed_memory> expose(std::size_t bytes) override {
        return std::make_unique<memory>(bytes);
    }

    std::shared_ptr<remote_memory> reach(int owner, byte_view packed) override {
        auto made = std::make_shared<key>();
        const std::scoped_lock lock(memory::mutex);
        made->bytes = memory::all[wire_reader(packed).value<std::size_t>()].lock();
        if (same_host(owner)) made->mapped = made->bytes.get();
        return made;
    }

    // UCX keeps the order of the few packets that the overlay sends.
    void reorder() noexcept { reorders_ = true; }

    struct packet {
        int from;
        std::optional<fragment_label> label;  // of bulk data
        byte_vector bytes;
    };

    struct queue {
        std::mutex mutex;
        std::vector<packet> packets;
        wait_queue sleepers;
    };

    // A queue outlives its link, since others may go on sending to it.
    void use(const std::shared_ptr<queue>& kept) noexcept { handle_ = &kept; }

private:
    struct key final : remote_memory {
        std::shared_ptr<std::byte> bytes;
    };

    struct memory final : exposed_memory {
        explicit memory(std::size_t size)
            : own(static_cast<std::byte*>(::operator new(size, page)),
                  [](std::byte* start) { ::operator delete(start, page); }) {
            bytes = {own.get(), size};
            const std::scoped_lock lock(mutex);
            const std::size_t index = all.size();
            key.assign(raw(index).begin(), raw(index).end());
            all.push_back(own);
        }

        static constexpr std::align_val_t page{4096};
        static inline std::mutex mutex;
        static inline std::vector<std::weak_ptr<std::byte>> all;
        std::shared_ptr<std::byte> own;
    };

    queue& own() const noexcept { return **handle_; }

    bool push(int to, packet sent, completion* done) {
        if (shut_) return false;
        queue& target = **wire_reader(book_->address(to)).value<const std::shared_ptr<queue>*>();
        {
            const std::scoped_lock lock(target.mutex);
            target.packets.push_back(std::move(sent));
        }
        target.sleepers.notify();
        return end(done);
    }

    bool end(completion* done) {
        if (done == nullptr || random_() % 4 != 0) return true;
        late_.push_back(done);
        return false;
    }

    const hosts placed_;
    const std::shared_ptr<queue>* handle_ = nullptr;
    std::shared_ptr<const address_book> book_;
    int self_ = -1;
    bool shut_ = false;
    bool reorders_ = false;
    byte_vector draft_;
    std::vector<completion*> late_;
    std::minstd_rand random_;
};

// Of the simulated process that this thread is starting.
struct fabric {
    hosts placed;
    std::deque<std::shared_ptr<memory_link::queue>> queues{};
};
thread_local fabric* own_fabric = nullptr;

void make_memory_links(int /*processes*/, int endpoints,
                       std::vector<std::unique_ptr<weft::detail::link>>& links) {
    for (int i = 0; i <= endpoints; ++i) {
        auto made = std::make_unique<memory_link>(own_fabric->placed);
        made->use(own_fabric->queues.emplace_back(std::make_shared<memory_link::queue>()));
        if (i > 0) made->reorder();
        links.push_back(std::move(made));
    }
}

}  // namespace

void simulate_job(const std::vector<int>& counts, hosts placed,
                  const std::function<void(const simulated_process&)>& body) {
    const int size = static_cast<int>(counts.size());
    std::vector<fabric> fabrics(counts.size(), {placed});
    std::barrier all(size);
    using directory = std::vector<std::vector<byte_vector>>;
    std::shared_ptr<directory> published;
    std::vector<std::exception_ptr> failures(counts.size());
    // Each copies what it needs after the last barrier, or all the copies would exist at once.
    const auto gather = [&](std::size_t rank, std::span<const byte_vector> own) {
        if (rank == 0) published = std::make_shared<directory>(counts.size());
        all.arrive_and_wait();
        std::shared_ptr<directory> values = published;
        (*values)[rank].assign(own.begin(), own.end());
        all.arrive_and_wait();
        return values;
    };
    const auto process = [&](std::size_t rank) {
        const auto allgather = [&, rank](byte_view own) {
            const auto values = gather(rank, std::array{byte_vector(own.begin(), own.end())});
            std::vector<byte_vector> gathered;
            gathered.reserve(counts.size());
            for (const auto& each : *values) gathered.push_back(each.front());
            return gathered;
        };
        const auto publish = [&, rank](std::span<const byte_vector> own) -> weft::bootstrap::lookup {
            return [values = gather(rank, own)](int process, int index) {
                return values->at(static_cast<std::size_t>(process)).at(static_cast<std::size_t>(index));
            };
        };
        own_fabric = &fabrics[rank];
        try {
            body({{static_cast<int>(rank), size, allgather, publish}, make_memory_links, counts[rank]});
        } catch (...) {
            failures[rank] = std::current_exception();
        }
    };
    {
        make_room_for_sleepers(static_cast<unsigned>(size));
        std::vector<std::jthread> threads;
        for (std::size_t rank = 0; rank < counts.size(); ++rank) threads.emplace_back(process, rank);
    }
    for (const std::exception_ptr& each : failures) {
        if (each) std::rethrow_exception(each);
    }
}

}  // namespace test

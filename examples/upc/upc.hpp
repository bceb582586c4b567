// A small UPC-style runtime on weft's public interface. A UPC thread is a rank, so a program cannot tell
// whether it runs on threads, on processes or on both.
#pragma once

#include <weft/window.hpp>

#include <functional>
#include <vector>

namespace upc {

class runtime;

// A place in a block-cyclic shared array. Arithmetic follows the array's order, from thread to thread.
template <class T>
class global_ptr {
public:
    global_ptr(weft::window<T>& memory, std::size_t block, std::size_t threads, std::size_t index)
        : memory_(&memory), block_(block), threads_(threads), index_(index) {}

    global_ptr operator+(std::ptrdiff_t distance) const {
        return {*memory_, block_, threads_, index_ + distance};
    }
    std::ptrdiff_t operator-(const global_ptr& other) const {
        return static_cast<std::ptrdiff_t>(index_ - other.index_);
    }
    bool operator==(const global_ptr&) const = default;

    int thread() const { return static_cast<int>(index_ / block_ % threads_); }

    // A plain pointer, good to the end of the block; null where loads and stores cannot reach.
    T* privatize() const {
        const std::span<T> reachable = memory_->direct(thread());
        return reachable.empty() ? nullptr : &reachable[offset()];
    }

    T read() const {
        T value{};
        copy_to({&value, 1});
        return value;
    }

    // Relaxed: others see it after the next fence, barrier or unlock.
    void write(const T& value) const { copy_from({&value, 1}); }

    // Bulk copies, over as many blocks as they take.
    void copy_to(std::span<T> into) const {
        for_each_block(
            into, [&](std::span<T> part, global_ptr at) { memory_->get(part, at.thread(), at.offset()); });
    }

    void copy_from(std::span<const T> from) const {
        for_each_block(from, [&](std::span<const T> part, global_ptr at) {
            memory_->put(part, at.thread(), at.offset());
        });
    }

private:
    std::size_t offset() const { return index_ / block_ / threads_ * block_ + index_ % block_; }

    void for_each_block(auto elements, auto copy) const {
        for (std::size_t done = 0; done < elements.size();) {
            const global_ptr at = *this + static_cast<std::ptrdiff_t>(done);
            const std::size_t count = std::min(elements.size() - done, block_ - at.index_ % block_);
            copy(elements.subspan(std::exchange(done, done + count), count), at);
        }
    }

    weft::window<T>* memory_;
    std::size_t block_;
    std::size_t threads_;
    std::size_t index_;
};

// One UPC thread's runtime. Constructing it, and whatever takes it as an argument, is collective.
class runtime {
public:
    explicit runtime(weft::comm& world) : THREADS(world.size()), MYTHREAD(world.rank()), comm(world.dup()) {}

    // A split-phase barrier: what was written before notify() is seen by all after their wait().
    void notify() {
        fence();
        arrival_ = comm.ibarrier();
    }
    void wait() { arrival_.wait(); }
    void barrier() { notify(), wait(); }

    void fence() {
        for (const auto& [array, flush] : flushes_) flush();
    }

    const int THREADS;   // NOLINT(readability-identifier-naming): UPC's names
    const int MYTHREAD;  // NOLINT(readability-identifier-naming)
    weft::comm comm;

private:
    template <class T>
    friend class shared_array;
    template <class Signature>
    friend class remote_function;

    std::vector<std::pair<const void*, std::function<void()>>> flushes_;
    weft::request arrival_;
    int next_message_id_ = 0;
};

// UPC's `shared [block] T name[size]`.
template <class T>
class shared_array {
public:
    shared_array(runtime& upc, std::size_t size, std::size_t block = 1)
        : upc_(upc),
          size_(size),
          block_(block),
          memory_(upc.comm, (size / (block * upc.THREADS) + 1) * block) {
        upc.flushes_.emplace_back(this, [this] { memory_.flush(); });
    }
    shared_array(shared_array&&) = delete;
    ~shared_array() {
        std::erase_if(upc_.flushes_, [this](const auto& each) { return each.first == this; });
    }

    std::size_t size() const { return size_; }
    global_ptr<T> operator[](std::size_t index) {
        return {memory_, block_, static_cast<std::size_t>(upc_.THREADS), index};
    }

    // upc_forall by affinity: calls body(index, element) for the elements of this thread.
    void forall(auto body) {
        T* element = memory_.local().data();
        for (std::size_t first = block_ * upc_.MYTHREAD; first < size_; first += block_ * upc_.THREADS) {
            for (std::size_t index = first; index < std::min(first + block_, size_); ++index)
                body(index, *element++);
        }
    }

private:
    runtime& upc_;
    std::size_t size_;
    std::size_t block_;
    weft::window<T> memory_;
};

// A fair lock, for std::scoped_lock: threads draw tickets and are served in turn.
class shared_lock {
public:
    explicit shared_lock(runtime& upc) : upc_(upc), counters_(upc.comm, upc.MYTHREAD == home ? 2 : 0) {}

    void lock() {
        for (const auto ticket = counters_.fetch_add(1, home, drawn);
             counters_.load(home, served) != ticket;) {
        }
    }

    void unlock() {
        upc_.fence();
        counters_.fetch_add(1, home, served);
    }

private:
    static constexpr int home = 0;
    enum : std::size_t { drawn, served };

    runtime& upc_;
    weft::window<std::uint64_t> counters_;
};

// A function that runs on the thread that the caller names, and returns its value. Keep it until a barrier
// after the last call.
template <class Signature>
class remote_function;

template <weft::element Result, weft::element Argument>
class remote_function<Result(Argument)> {
public:
    remote_function(runtime& upc, std::function<Result(Argument)> body)
        : upc_(upc), call_id_(upc.next_message_id_++), return_id_(upc.next_message_id_++) {
        on_call_ = upc.comm.on_message(call_id_, [this, body](std::span<const std::byte> bytes, int caller) {
            upc_.comm.post(body(*reinterpret_cast<const Argument*>(bytes.data())), caller, return_id_);
        });
        on_return_ =
            upc.comm.on_message(return_id_, [this](std::span<const std::byte> bytes, int /*callee*/) {
                result_ = *reinterpret_cast<const Result*>(bytes.data());
                returned_.set();
            });
    }
    remote_function(remote_function&&) = delete;

    Result operator()(int thread, const Argument& argument) {
        upc_.comm.post(argument, thread, call_id_);
        returned_.next().wait();
        return result_;
    }

private:
    runtime& upc_;
    int call_id_;
    int return_id_;
    Result result_{};
    weft::event returned_;
    weft::subscription on_call_;
    weft::subscription on_return_;
};

// Runs `program` on this many UPC threads in each process of the job.
inline void run(int threads, const std::function<void(runtime&)>& program) {
    weft::endpoint_set endpoints(threads);
    endpoints.run([&](weft::agent& me) {
        runtime upc(me.world());
        program(upc);
    });
}

}  // namespace upc

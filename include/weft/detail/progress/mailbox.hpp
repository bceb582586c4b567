// Hands work to whichever thread drives an object, from any thread, without allocating or blocking.
#pragma once

#include <atomic>
#include <utility>

namespace weft::detail {

class mail {
public:
    // Runs on the recipient's side. The mailbox is done with this object by then.
    virtual void deliver() noexcept = 0;

protected:
    ~mail() = default;

private:
    friend class mailbox;
    mail* next_ = nullptr;
};

class mailbox {
public:
    void push(mail& item) noexcept {
        item.next_ = newest_.load(std::memory_order_relaxed);  // a guess, which the exchange checks
        while (!newest_.compare_exchange_weak(item.next_, &item)) {
        }
    }

    // Relaxed: deliver_all()'s exchange is what pairs with push().
    bool empty() const noexcept { return newest_.load(std::memory_order_relaxed) == nullptr; }

    // Delivers what has arrived, oldest first.
    [[gnu::noinline]] void deliver_all() noexcept {
        mail* oldest = nullptr;
        for (mail* item = newest_.exchange(nullptr); item != nullptr;) {
            mail* const older = std::exchange(item->next_, oldest);
            oldest = std::exchange(item, older);
        }
        while (oldest != nullptr) std::exchange(oldest, oldest->next_)->deliver();
    }

private:
    std::atomic<mail*> newest_{nullptr};
};

}  // namespace weft::detail

// The links that talk to one another, by number. An address is fetched when it is first needed.
#pragma once

#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/base/wire.hpp>

#include <functional>
#include <mutex>

namespace weft::detail {

// The links of a process share one, from any thread.
class address_book {
public:
    address_book(int size, std::function<bool(int)> same_host, std::function<byte_vector(int)> fetch)
        : size(size), same_host(std::move(same_host)), fetch_(std::move(fetch)) {}

    // It lasts as long as the book.
    [[gnu::cold]] byte_view address(int number) const {
        const std::scoped_lock lock(mutex_);
        byte_vector& known = fetched_[number];
        if (known.empty()) known = fetch_(number);
        return known;
    }

    const int size;
    const std::function<bool(int)> same_host;

private:
    const std::function<byte_vector(int)> fetch_;
    mutable std::mutex mutex_;
    mutable hash_map<int, byte_vector> fetched_;
};

}  // namespace weft::detail

// weft_describe(), which a debugger can call from any frame, with or without debug information.
#pragma once

#include <weft/detail/base/list.hpp>

#include <mutex>
#include <string>

namespace weft::detail {

class described_set : public list_hook<described_set> {
public:
    static std::string describe_all() {
        const std::unique_lock lock(mutex_, std::try_to_lock);  // its holder may be stopped
        if (!lock) return "an endpoint set is starting or ending\n";
        std::string words;
        all().for_each([&](described_set& each) { words += each.describe_(each); });
        return words;
    }

protected:
    ~described_set() = default;

    // No virtual function, which every file that has this header would compile.
    void enlist(std::string (*describe)(described_set&)) {
        describe_ = describe;
        const std::scoped_lock lock(mutex_);
        all().push_back(*this);
    }

    void delist() {
        const std::scoped_lock lock(mutex_);
        list<described_set>::remove(*this);
    }

private:
    static list<described_set>& all() {
        static list<described_set> sets;
        return sets;
    }

    static inline std::mutex mutex_;
    std::string (*describe_)(described_set&) = nullptr;
};

}  // namespace weft::detail

// The text lasts until the next call.
extern "C" [[gnu::used, gnu::cold]] inline const char* weft_describe() {
    static std::string words;
    return (words = weft::detail::described_set::describe_all()).c_str();
}

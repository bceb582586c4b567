// A hash map whose entries never move, and are visited in the order in which they were made.
//
// All of them share one table that is no template. Each std::map or std::unordered_map would be compiled
// anew, in every file that includes the core. An empty one holds no memory.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace weft::detail {

constexpr std::uint64_t hash_of(std::uint64_t number) noexcept { return number * 0x9e37'79b9'7f4a'7c15; }
inline std::uint64_t hash_of(std::string_view words) noexcept {
    return hash_of(std::hash<std::string_view>{}(words));
}

template <class First, class Second>
std::uint64_t hash_of(const std::pair<First, Second>& both) noexcept {
    return hash_of(both.first) * 0xd6e8'feb8'6659'fd93 + hash_of(both.second);
}

class hash_table {
public:
    hash_table() = default;
    hash_table(hash_table&&) = delete;

    bool empty() const noexcept { return size_ == 0; }
    std::size_t size() const noexcept { return size_; }

protected:
    struct node {
        std::uint64_t hash;
        node* chain = nullptr;  // the next in its bucket
        node* earlier = nullptr;
        node* later = nullptr;
    };

    node* first() const noexcept { return first_; }
    node* chain_of(std::uint64_t hash) const noexcept { return empty() ? nullptr : buckets_[hash >> shift_]; }

    // After it, link() has room for one more.
    [[gnu::noinline]] void reserve() {
        if (size_ < buckets_.size()) return;
        buckets_ = std::vector<node*>(std::size_t{1} << (65 - shift_));
        --shift_;
        for (node* each = first_; each != nullptr; each = each->later) file(*each);
    }

    [[gnu::noinline]] void link(node& added) noexcept {
        file(added);
        added.earlier = last_;
        last_ = (last_ != nullptr ? last_->later : first_) = &added;
        ++size_;
    }

    [[gnu::noinline]] void unlink(node& gone) noexcept {
        node** place = &buckets_[gone.hash >> shift_];
        while (*place != &gone) place = &(*place)->chain;
        *place = gone.chain;
        (gone.earlier != nullptr ? gone.earlier->later : first_) = gone.later;
        (gone.later != nullptr ? gone.later->earlier : last_) = gone.earlier;
        --size_;
    }

private:
    void file(node& added) noexcept { added.chain = std::exchange(buckets_[added.hash >> shift_], &added); }

    std::vector<node*> buckets_;
    node* first_ = nullptr;
    node* last_ = nullptr;
    std::size_t size_ = 0;
    unsigned shift_ = 64 - 2;  // the first table has 8 buckets
};

template <class Key, class Value>
class hash_map : public hash_table {
public:
    struct entry {
        const Key key;
        Value value;
    };

    struct iterator {
        entry& operator*() const noexcept { return static_cast<slot*>(at)->held; }
        void operator++() noexcept { at = at->later; }
        bool operator!=(const iterator& other) const noexcept { return at != other.at; }

        node* at;
    };

    hash_map() = default;
    ~hash_map() { clear(); }

    iterator begin() const noexcept { return {first()}; }
    iterator end() const noexcept { return {nullptr}; }

    // Null if there is none.
    Value* find(const Key& key) const noexcept {
        slot* const found = slot_of(key);
        return found != nullptr ? &found->held.value : nullptr;
    }

    // Makes one if there is none.
    Value& operator[](const Key& key) {
        if (Value* const found = find(key)) return *found;
        reserve();
        auto* const made = new slot{{hash_of(key)}, {key, Value()}};
        link(*made);
        return made->held.value;
    }

    // Of one that is there.
    Value take(const Key& key) noexcept {
        slot& found = *slot_of(key);
        Value taken = std::move(found.held.value);
        destroy(found);
        return taken;
    }

    // False if there was none.
    bool erase(const Key& key) noexcept {
        slot* const found = slot_of(key);
        if (found != nullptr) destroy(*found);
        return found != nullptr;
    }

    void erase_if(auto accepts) {
        for (node* next = first(); next != nullptr;) {
            auto& each = static_cast<slot&>(*std::exchange(next, next->later));
            if (accepts(each.held)) destroy(each);
        }
    }

    [[gnu::noinline]] void clear() noexcept {
        while (!empty()) destroy(*first());
    }

private:
    struct slot : node {
        entry held;
    };

    slot* slot_of(const Key& key) const noexcept {
        const std::uint64_t hash = hash_of(key);
        node* each = chain_of(hash);
        while (each != nullptr && (each->hash != hash || !(static_cast<slot*>(each)->held.key == key)))
            each = each->chain;
        return static_cast<slot*>(each);
    }

    [[gnu::noinline]] void destroy(node& gone) noexcept {
        unlink(gone);
        delete static_cast<slot*>(&gone);
    }
};

}  // namespace weft::detail

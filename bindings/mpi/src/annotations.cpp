// Names and attributes.
#include "annotations.hpp"

namespace weft_mpi {

keyval& keyval::of(int key, const handle_traits& owner) {
    keyval* const found = find<keyval>(widened(key));
    if (found == nullptr) refuse(MPI_ERR_KEYVAL, key, " is no keyval that the program has made");
    if (found->owner_ != owner.kind) refuse(MPI_ERR_KEYVAL, "the keyval was not made for a ", owner.noun);
    return *found;
}

std::optional<void*> keyval::copy(handle_bits owner, void* value) const {
    if (copier_ == nullptr) return {};
    if (copier_ == MPI_COMM_DUP_FN) return value;
    void* copy = nullptr;
    int wanted = 0;
    check_callback(
        copier_(handle_from<MPI_Comm>(owner), static_cast<int>(bits()), state_, value, &copy, &wanted),
        "function that copies an attribute");
    return wanted != 0 ? std::optional(copy) : std::nullopt;
}

void keyval::destroy(handle_bits owner, void* value) const {
    if (deleter_ == nullptr) return;
    check_callback(deleter_(handle_from<MPI_Comm>(owner), static_cast<int>(bits()), value, state_),
                   "function that deletes an attribute");
}

std::string annotations::name() const {
    const std::scoped_lock lock(mutex_);
    return name_;
}

void annotations::set_name(std::string_view name) {
    name = name.substr(0, MPI_MAX_OBJECT_NAME - 1);
    const std::scoped_lock lock(mutex_);
    name_ = name.substr(0, name.find_last_not_of(' ') + 1);
}

std::vector<annotations::attribute> annotations::attributes() const {
    std::vector<attribute> staying;
    const std::scoped_lock lock(mutex_);
    std::ranges::remove_copy_if(attributes_, std::back_inserter(staying), &attribute::leaving);
    return staying;
}

std::optional<void*> annotations::get(const keyval& key) const {
    std::optional<void*> newest;
    const std::scoped_lock lock(mutex_);
    for (const attribute& each : attributes_)
        if (each.key.get() == &key) newest = each.value;
    return newest;
}

void annotations::set(handle_bits owner, const keyval& key, void* value) {
    auto kept = share(key);
    std::unique_lock lock(mutex_);
    while (erase_one(owner, key, lock)) {
    }
    attributes_.push_back({std::move(kept), value});
}

void annotations::erase(handle_bits owner, const keyval& key) {
    const auto kept = share(key);  // the callback may free it
    std::unique_lock lock(mutex_);
    erase_one(owner, key, lock);
}

// False if there is none. While the callback runs, another thread may set the next value.
bool annotations::erase_one(handle_bits owner, const keyval& key, std::unique_lock<std::mutex>& lock) {
    const auto found = std::ranges::find_if(
        attributes_, [&](const attribute& each) { return each.key.get() == &key && !each.leaving; });
    if (found == attributes_.end()) return false;
    found->leaving = true;
    lock.unlock();
    try {
        key.destroy(owner, found->value);
    } catch (...) {
        lock.lock();
        found->leaving = false;
        throw;
    }
    lock.lock();
    attributes_.erase(found);
    return true;
}

// A callback may set others, or delete them.
void annotations::clear(handle_bits owner) {
    for (std::vector left = attributes(); !left.empty(); left = attributes())
        // NOLINTNEXTLINE(modernize-loop-convert): Clang 14 has no views
        for (auto each = left.rbegin(); each != left.rend(); ++each) erase(owner, *each->key);
}

void annotations::copy(handle_bits owner, annotations& to, handle_bits new_owner) const {
    try {
        for (const attribute& each : attributes())
            if (const std::optional value = each.key->copy(owner, each.value))
                to.set(new_owner, *each.key, *value);
    } catch (const error&) {
        to.clear(new_owner);
        throw;
    }
}

}  // namespace weft_mpi

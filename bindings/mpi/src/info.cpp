// Info objects.
#include "info.hpp"

#include "entry.hpp"

namespace weft_mpi {

std::vector<info::entry> info::entries() const {
    const std::scoped_lock lock(mutex_);
    return entries_;
}

std::optional<std::string> info::get(std::string_view key) const {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(entries_, key, &entry::key);
    return found != entries_.end() ? std::optional(found->value) : std::nullopt;
}

void info::set(std::string_view key, std::string_view value) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(entries_, key, &entry::key);
    if (found != entries_.end())
        found->value = value;
    else
        entries_.push_back({std::string(key), std::string(value)});
}

bool info::erase(std::string_view key) {
    const std::scoped_lock lock(mutex_);
    return std::erase_if(entries_, [&](const entry& each) { return each.key == key; }) != 0;
}

void info::merge(const info* other) {
    if (other == nullptr) return;
    for (const entry& each : other->entries()) set(each.key, each.value);
}

MPI_Info info::publish_copy() const {
    const auto made = std::make_shared<info>();
    made->entries_ = entries();
    return publish(made);
}

namespace {

std::string_view checked_key(const char* key) {
    if (key == nullptr || *key == 0) refuse(MPI_ERR_INFO_KEY, "the key is empty");
    if (std::strlen(key) >= MPI_MAX_INFO_KEY)
        refuse(MPI_ERR_INFO_KEY, "the key is longer than MPI_MAX_INFO_KEY allows");
    return key;
}

info& changeable(info& hints) {
    if (hints.is_predefined()) refuse(MPI_ERR_INFO, "MPI_INFO_ENV cannot be changed");
    return hints;
}

void create(MPI_Info& made) { made = publish(std::make_shared<info>()); }
void duplicate(const info& hints, MPI_Info& made) { made = hints.publish_copy(); }

void free_info(MPI_Info& handle) {
    changeable(require<info>(handle));
    free_handle<info>(handle);
}

void set(info& hints, const char* key, const char* value) {
    if (value == nullptr) refuse(MPI_ERR_INFO_VALUE, "the value is a null pointer");
    if (std::strlen(value) > MPI_MAX_INFO_VAL)
        refuse(MPI_ERR_INFO_VALUE, "the value is longer than MPI_MAX_INFO_VAL allows");
    changeable(hints).set(checked_key(key), value);
}

void erase(info& hints, const char* key) {
    if (!changeable(hints).erase(checked_key(key)))
        refuse(MPI_ERR_INFO_NOKEY, "there is no key \"", key, "\"");
}

void get_string(const info& hints, const char* key, int& room, char* value, int& flag) {
    const std::span place = array_of(value, room, "characters");
    const auto found = hints.get(checked_key(key));
    flag = found.has_value();
    if (!found) return;
    if (!place.empty()) out::text(value).set(*found, place.size());
    room = static_cast<int>(found->size()) + 1;
}

void get(const info& hints, const char* key, int longest, char* value, int& flag) {
    if (longest < 0) refuse(MPI_ERR_ARG, "the length ", longest, " is negative");
    int room = std::min(longest, MPI_MAX_INFO_VAL) + 1;
    get_string(hints, key, room, value, flag);
}

void get_length(const info& hints, const char* key, int& length, int& flag) {
    int room = 0;
    get_string(hints, key, room, nullptr, flag);
    if (flag != 0) length = room - 1;
}

void count_keys(const info& hints, int& count) { count = static_cast<int>(hints.entries().size()); }

void get_key(const info& hints, int index, out::text key) {
    const std::vector all = hints.entries();
    if (index < 0 || index >= std::ssize(all))
        refuse(MPI_ERR_ARG, "there is no key ", index, " among ", all.size());
    key.set(all[static_cast<std::size_t>(index)].key, MPI_MAX_INFO_KEY);
}

}  // namespace

WEFT_MPI_ENTRY(Info_create, 1, create);
WEFT_MPI_ENTRY(Info_dup, 2, duplicate);
WEFT_MPI_ENTRY(Info_free, 1, free_info);
WEFT_MPI_ENTRY(Info_set, 3, set);
WEFT_MPI_ENTRY(Info_delete, 2, erase);
WEFT_MPI_ENTRY(Info_get_string, 5, get_string);
WEFT_MPI_ENTRY(Info_get, 5, get);
WEFT_MPI_ENTRY(Info_get_valuelen, 4, get_length);
WEFT_MPI_ENTRY(Info_get_nkeys, 2, count_keys);
WEFT_MPI_ENTRY(Info_get_nthkey, 3, get_key);

}  // namespace weft_mpi

// What a program may attach to a communicator, a datatype or a window: a name, and attributes.
#pragma once

#include "entry.hpp"

#include <list>
#include <optional>
#include <vector>

namespace weft_mpi {

// Its handle is an `int`.
class keyval final : public shared_object {
public:
    static constexpr handle_traits traits{handle_kind::keyval, "keyval", MPI_ERR_KEYVAL};
    static keyval* predefined(handle_bits /*bits*/) noexcept { return nullptr; }

    // All kinds of handle are passed alike, so those of communicators stand for the others.
    keyval(handle_kind owner, MPI_Comm_copy_attr_function* copier, MPI_Comm_delete_attr_function* deleter,
           void* state) noexcept
        : owner_(owner), copier_(copier), deleter_(deleter), state_(state) {}

    static keyval& of(int key, const handle_traits& owner);

    // Each runs the program's callback.
    std::optional<void*> copy(handle_bits owner, void* value) const;
    void destroy(handle_bits owner, void* value) const;

private:
    handle_kind owner_;
    MPI_Comm_copy_attr_function* copier_;
    MPI_Comm_delete_attr_function* deleter_;
    void* state_;
};

// `owner` is the handle that the callbacks get. No lock is held while one runs.
class annotations {
public:
    std::string name() const;
    void set_name(std::string_view name);

    std::optional<void*> get(const keyval& key) const;
    void set(handle_bits owner, const keyval& key, void* value);
    void erase(handle_bits owner, const keyval& key);

    // Deletes the attributes, the newest first.
    void clear(handle_bits owner);

    // If a callback fails, `to` is left with none.
    void copy(handle_bits owner, annotations& to, handle_bits new_owner) const;

private:
    struct attribute {
        std::shared_ptr<const keyval> key;
        void* value;
        bool leaving = false;  // some thread runs its callback
    };

    std::vector<attribute> attributes() const;
    bool erase_one(handle_bits owner, const keyval& key, std::unique_lock<std::mutex>& lock);

    mutable std::mutex mutex_;
    std::string name_;
    std::list<attribute> attributes_;
};

// `annotated()` is its own, and `predefined_attribute(key)` has a value for the standard's keys.
template <class T>
concept annotated_object = handled<T> && requires(T& owner) {
    { owner.annotated() } -> std::same_as<annotations&>;
    { owner.predefined_attribute(0) } -> std::same_as<std::optional<const void*>>;
};

// ---- The calls, for each kind of owner

template <annotated_object Owner, class Handle = typename Owner::handle_type>
void create_keyval(int (*copier)(Handle, int, void*, void*, void*, int*),
                   int (*deleter)(Handle, int, void*, void*), int& key, void* state) {
    const auto made =
        std::make_shared<keyval>(Owner::traits.kind, reinterpret_cast<MPI_Comm_copy_attr_function*>(copier),
                                 reinterpret_cast<MPI_Comm_delete_attr_function*>(deleter), state);
    key = static_cast<int>(made->add_handle(handle_kind::keyval));
}

template <annotated_object Owner>
void free_keyval(int& key) {
    keyval::of(key, Owner::traits).drop_handle();  // callbacks free it again, while an attribute keeps it
    key = MPI_KEYVAL_INVALID;
}

template <annotated_object Owner>
void set_attribute(Owner& owner, int key, void* value) {
    owner.annotated().set(owner.bits(), keyval::of(key, Owner::traits), value);
}

// The standard's keys are constants, and so below all others. An owner may lack a value for one.
template <annotated_object Owner>
void get_attribute(Owner& owner, int key, out::pointer value, int& flag) {
    const bool standard =
        (key >= MPI_TAG_UB && key <= MPI_UNIVERSE_SIZE) || (key >= MPI_WIN_BASE && key <= MPI_WIN_MODEL);
    std::optional<const void*> found;
    if (standard)
        found = owner.predefined_attribute(key);
    else
        found = owner.annotated().get(keyval::of(key, Owner::traits));
    flag = found.has_value();
    if (found) value.set(*found);
}

template <annotated_object Owner>
void delete_attribute(Owner& owner, int key) {
    owner.annotated().erase(owner.bits(), keyval::of(key, Owner::traits));
}

template <annotated_object Owner>
void set_name(Owner& owner, std::string_view name) {
    owner.annotated().set_name(name);
    if constexpr (requires { owner.renamed(); }) owner.renamed();
}

template <annotated_object Owner>
void get_name(Owner* owner, out::text name, int& length) {
    using handle = typename Owner::handle_type;
    constexpr const char* null = one_of<handle, MPI_Comm>  ? "MPI_COMM_NULL"
                                 : one_of<handle, MPI_Win> ? "MPI_WIN_NULL"
                                                           : "MPI_DATATYPE_NULL";
    length = name.set(owner != nullptr ? owner->annotated().name() : null, MPI_MAX_OBJECT_NAME);
}

}  // namespace weft_mpi

#define WEFT_MPI_ANNOTATION_ENTRIES(prefix, owner)                    \
    WEFT_MPI_ENTRY(prefix##_create_keyval, 4, create_keyval<owner>);  \
    WEFT_MPI_ENTRY(prefix##_free_keyval, 1, free_keyval<owner>);      \
    WEFT_MPI_ENTRY(prefix##_set_attr, 3, set_attribute<owner>);       \
    WEFT_MPI_ENTRY(prefix##_get_attr, 4, get_attribute<owner>);       \
    WEFT_MPI_ENTRY(prefix##_delete_attr, 2, delete_attribute<owner>); \
    WEFT_MPI_ENTRY(prefix##_set_name, 2, set_name<owner>);            \
    WEFT_MPI_ENTRY(prefix##_get_name, 3, get_name<owner>)

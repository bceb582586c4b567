// Messages that are objects: strings, maps, and whatever else cereal can serialise. Its target is
// weft::cereal.
//
// weft brings archives of its own, so a type's serialisation functions must be templates, as is usual, and
// CEREAL_REGISTER_TYPE must come after this header. Include <cereal/types/...> for the containers that you
// use.
#pragma once

#include <weft/core.hpp>

#include <cereal/cereal.hpp>

#include <cstdint>
#include <cstring>
#include <exception>
#include <span>
#include <string_view>
#include <typeinfo>
#include <vector>

namespace weft::detail::archives {

// Numbers have the processor's own representation, as in any message.
class object_writer : public cereal::OutputArchive<object_writer, cereal::AllowEmptyClassElision> {
public:
    explicit object_writer(std::vector<std::byte>& into) : OutputArchive(this), into_(into) {}

    void write(const void* data, std::size_t size) {
        const auto* const bytes = static_cast<const std::byte*>(data);
        into_.insert(into_.end(), bytes, bytes + size);
    }

private:
    std::vector<std::byte>& into_;
};

// Unlike cereal's own, it knows how long its input is, and so refuses a length before anything is allocated.
class object_reader : public cereal::InputArchive<object_reader, cereal::AllowEmptyClassElision> {
public:
    explicit object_reader(std::span<const std::byte> message)
        : InputArchive(this), rest_(message), elements_left_(message.size() + most_empty_elements) {}

    void read(void* data, std::size_t size) {
        if (size > rest_.size()) throw error(errc::truncated, "it ends early");
        if (size != 0) std::memcpy(data, rest_.data(), size);
        rest_ = rest_.subspan(size);
    }

    void expect_elements(std::uint64_t count) {
        if (count > elements_left_)
            throw error(errc::truncated, text("it is too short for ", count, " elements"));
        elements_left_ -= count;
    }

    std::size_t bytes_left() const noexcept { return rest_.size(); }

private:
    // Any other element takes at least a byte of the message.
    static constexpr std::size_t most_empty_elements = 1 << 20;

    std::span<const std::byte> rest_;
    std::size_t elements_left_;
};

template <class T>
requires std::is_arithmetic_v<T>
void CEREAL_SAVE_FUNCTION_NAME(object_writer& archive, const T& number) {
    archive.write(&number, sizeof number);
}

template <class T>
requires std::is_arithmetic_v<T>
void CEREAL_LOAD_FUNCTION_NAME(object_reader& archive, T& number) {
    std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T> stored;  // not every byte is a bool
    archive.read(&stored, sizeof stored);
    number = static_cast<T>(stored);
}

template <class T>
void CEREAL_SAVE_FUNCTION_NAME(object_writer& archive, const cereal::BinaryData<T>& block) {
    archive.write(block.data, block.size);
}

template <class T>
void CEREAL_LOAD_FUNCTION_NAME(object_reader& archive, cereal::BinaryData<T>& block) {
    archive.read(block.data, block.size);
}

template <class T>
void CEREAL_SAVE_FUNCTION_NAME(object_writer& archive, const cereal::SizeTag<T>& count) {
    archive(count.size);
}

template <class T>
void CEREAL_LOAD_FUNCTION_NAME(object_reader& archive, cereal::SizeTag<T>& count) {
    archive(count.size);
    archive.expect_elements(count.size);
}

template <class Archive, class T>
requires std::is_same_v<Archive, object_writer> || std::is_same_v<Archive, object_reader>
void CEREAL_SERIALIZE_FUNCTION_NAME(Archive& archive, cereal::NameValuePair<T>& named) {
    archive(named.value);
}

}  // namespace weft::detail::archives

CEREAL_REGISTER_ARCHIVE(weft::detail::archives::object_writer)
CEREAL_REGISTER_ARCHIVE(weft::detail::archives::object_reader)
CEREAL_SETUP_ARCHIVE_TRAITS(weft::detail::archives::object_reader, weft::detail::archives::object_writer)

namespace weft {

namespace detail {

using archives::object_reader;
using archives::object_writer;

// Leads each message. GCC and Clang give a type the same name.
template <class T>
std::uint64_t object_label() noexcept {
    std::uint64_t digest = 1;
    for (const char each : std::string_view(typeid(T).name()))
        digest = mixed(digest, static_cast<unsigned char>(each));
    return digest;
}

// In place of an object that its root could not serialise. The reason follows.
struct unserialised;

template <class T>
std::vector<std::byte> serialise(const T& object) {
    std::vector<std::byte> message;
    object_writer archive(message);
    archive(object_label<T>(), object);
    return message;
}

[[gnu::cold]] inline std::vector<std::byte> serialise_failure(const std::exception_ptr& thrown) {
    const std::string why = cause_of(thrown).text;
    std::vector<std::byte> message;
    object_writer archive(message);
    archive(object_label<unserialised*>(), cereal::binary_data(why.data(), why.size()));
    return message;
}

inline void deserialise(call_site site, int source, std::span<const std::byte> message, std::uint64_t label,
                        function_ref<void(object_reader&)> load) {
    object_reader archive(message);
    std::uint64_t found = 0;
    if (message.size() >= sizeof found) archive(found);
    if (found == object_label<unserialised*>()) {
        refuse(
            site, errc::invalid_argument, "rank ", source, " could not serialise its object: ",
            std::string(reinterpret_cast<const char*>(message.data()) + sizeof found, archive.bytes_left()));
    }
    if (found != label)
        refuse(site, errc::mismatch, "the ", message.size(), " bytes from rank ", source,
               " are no object of this type");
    try {
        load(archive);
    } catch (...) {
        const cause why = cause_of(std::current_exception());
        refuse(site, why.code == errc::aborted ? errc::mismatch : why.code, "the object from rank ", source,
               " cannot be read: ", why.text);
    }
    if (archive.bytes_left() != 0)
        refuse(site, errc::mismatch, "the object from rank ", source, " is followed by ",
               archive.bytes_left(), " more bytes");
}

template <class T>
void deserialise(const char* name, auto& on, int source, std::span<const std::byte> message, T& object) {
    deserialise({name, on.world_rank(on.rank())}, source, message, object_label<T>(),
                [&](object_reader& archive) { archive(object); });
}

}  // namespace detail

// It is matched like any message, and waits no more than give() does. If serialising throws, nothing is sent.
template <class T, profile Profile>
void send_object(basic_comm<Profile>& on, const T& object, int to, int tag = 0) {
    on.give(detail::serialise(object), to, tag);
}

// A message that is not a whole T is consumed, and throws errc::mismatch or errc::truncated; the job goes on.
// One of another type leaves `object` as it was, and a damaged one may leave it partly read.
template <class T, profile Profile>
status recv_object(basic_comm<Profile>& on, T& object, int from, int tag = 0) {
    std::vector<std::byte> message;
    const status got = on.recv_resize(message, from, tag);
    if (from != no_rank) detail::deserialise("recv_object", on, got.source, message, object);
    return got;
}

// Collective. If serialising throws, the root gets that exception, and the others errc::invalid_argument.
template <class T, profile Profile>
void broadcast_object(basic_comm<Profile>& on, T& object, int root) {
    std::vector<std::byte> message;
    std::exception_ptr failure;
    try {
        if (on.rank() == root) message = detail::serialise(object);
    } catch (...) {
        message = detail::serialise_failure(failure = std::current_exception());
    }
    on.broadcast_resize(message, root);
    if (failure) std::rethrow_exception(failure);
    if (on.rank() != root) detail::deserialise("broadcast_object", on, root, message, object);
}

}  // namespace weft

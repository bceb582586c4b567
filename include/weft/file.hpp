// Parallel I/O: one file that the ranks of a communicator read and write together.
#pragma once

#include <weft/comm.hpp>
#include <weft/detail/file/calls.hpp>
#include <weft/detail/file/opening.hpp>
#include <weft/file/mode.hpp>
#include <weft/layout.hpp>

#include <cstdint>
#include <filesystem>

namespace weft {

// A file holds the caller's bytes and nothing else. Offsets are in bytes, and shapes in the buffer's
// elements. A buffer may be a layout. Bytes that no shape names are never written; where several name one, it
// gets one of their values.
//
// A failure of the system is errc::io_failed, with the path, the rank and the reason(). A collective call
// throws the same error on every rank, also for one rank's bad arguments, and the job goes on.
//
// Move-only. Destroying it is local, and pending calls go on.
class file_base {
public:
    using member = agent_group::member;

    // ---- Independent. Any thread may call these, attached or not, and several at once.

    template <buffer B>
    void write_at(std::uint64_t offset, const B& buffer) {
        calls_.move_at(direction::write, offset, memory(buffer), nullptr);
    }

    template <buffer B>
    void write_at(std::uint64_t offset, const B& buffer, const shape& where) {
        calls_.move_at(direction::write, offset, memory(buffer), &where);
    }

    // These return how many elements they have read: all before the first that is not in the file.
    template <buffer B>
    std::size_t read_at(std::uint64_t offset, B&& buffer) requires writable<B> {
        return calls_.move_at(direction::read, offset, memory(buffer), nullptr) / element_bytes(buffer);
    }

    template <buffer B>
    std::size_t read_at(std::uint64_t offset, B&& buffer, const shape& where) requires writable<B> {
        return calls_.move_at(direction::read, offset, memory(buffer), &where) / element_bytes(buffer);
    }

    std::uint64_t size() const { return calls_.size(); }

    // ---- Collective, by an agent of the communicator's endpoint
    //
    // `where` is this rank's share of the array that starts at `offset`, and may be empty. Each rank chooses
    // for itself between blocking or not. A request's status has the bytes that this rank has moved.

    template <buffer B>
    void write_all(const B& buffer, const shape& where, std::uint64_t offset = 0, member who = {}) {
        calls_.run({"write_all", kind::write, memory(buffer), where, offset, who});
    }

    template <buffer B>
    request iwrite_all(B&& buffer, const shape& where, std::uint64_t offset = 0,
                       member who = {}) requires lasting<B> {
        return calls_.start({"iwrite_all", kind::write, memory(buffer), where, offset, who});
    }

    // A file that is too short fails, with ENODATA as the reason().
    template <buffer B>
    void read_all(B&& buffer, const shape& where, std::uint64_t offset = 0,
                  member who = {}) requires writable<B> {
        calls_.run({"read_all", kind::read, memory(buffer), where, offset, who});
    }

    template <buffer B>
    request iread_all(B&& buffer, const shape& where, std::uint64_t offset = 0,
                      member who = {}) requires writable<B> && lasting<B> {
        return calls_.start({"iread_all", kind::read, memory(buffer), where, offset, who});
    }

    // read_all for a file that may be too short. It returns what read_at would.
    template <buffer B>
    std::size_t read_some_all(B&& buffer, const shape& where, std::uint64_t offset = 0,
                              member who = {}) requires writable<B> {
        return calls_.run({"read_some_all", kind::read, memory(buffer), where, offset, who, true}) /
               element_bytes(buffer);
    }

    template <buffer B>
    request iread_some_all(B&& buffer, const shape& where, std::uint64_t offset = 0,
                           member who = {}) requires writable<B> && lasting<B> {
        return calls_.start({"iread_some_all", kind::read, memory(buffer), where, offset, who, true});
    }

    // ---- Collective, and after all calls that are pending

    // At the end of the file, in rank order. Returns this rank's offset.
    template <buffer B>
    std::uint64_t append_all(const B& buffer) {
        std::uint64_t offset = 0;
        append("append_all", &detail::file_calls::run, memory(buffer), &offset);
        return offset;
    }

    // The offsets depend on all ranks, so it waits for their calls. Only the writing goes on afterwards.
    template <buffer B>
    request iappend_all(B&& buffer, std::uint64_t* offset = nullptr) requires lasting<B> {
        return append("iappend_all", &detail::file_calls::start, memory(buffer), offset);
    }

    void resize(std::uint64_t bytes) { calls_.resize(bytes); }

    // All writes are then durable, and visible to all ranks.
    void sync() { calls_.sync(kind::sync); }

    // sync(), and for `replace` the rename, durably. That is refused once a write has failed, until
    // resize(0). Afterwards the file is open as for `update`.
    void commit() { calls_.sync(kind::commit); }

protected:
    explicit file_base(std::shared_ptr<detail::rank_file> opened) noexcept : calls_(std::move(opened)) {}
    file_base(file_base&&) = default;
    file_base& operator=(file_base&&) = default;
    ~file_base() = default;

private:
    using direction = detail::io_direction;
    using kind = detail::file_call_kind;

    static std::size_t element_bytes(auto& buffer) noexcept { return detail::datatype_of(buffer).size(); }

    template <class B>
    static detail::file_buffer memory(B& buffer) {
        const std::size_t element = element_bytes(buffer);
        if constexpr (detail::layout<B>) {
            return {static_cast<std::byte*>(const_cast<void*>(buffer.base())), buffer.size(), element,
                    buffer.byte_shape()};
        } else {
            const std::span<std::byte> bytes = detail::bytes_of(buffer);
            return {bytes.data(), bytes.size() / element, element};
        }
    }

    template <class Result>
    Result append(const char* name, Result (detail::file_calls::*write)(detail::file_access) const,
                  const detail::file_buffer& own, std::uint64_t* offset) {
        const std::uint64_t place = calls_.place_at_end(own);
        if (offset != nullptr) *offset = place;
        return (calls_.*write)({name, kind::write, own, shape::strided(1, own.elements, 0), place});
    }

    detail::file_calls calls_;
};

template <profile Profile>
class basic_file : public file_base {
public:
    // Collective, with the same arguments on every rank. A relative path starts in rank 0's directory. Each
    // process gets one descriptor. The file does not depend on `on` afterwards.
    basic_file(basic_comm<Profile>& on, const std::filesystem::path& path, file_mode mode,
               file_existence existence = file_existence::optional)
        : file_base(detail::open_file(on, path.native(), mode, existence)) {}
};

}  // namespace weft

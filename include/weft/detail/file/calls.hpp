// The calls of a file, on bytes.
#pragma once

#include <weft/detail/file/rank_call.hpp>

namespace weft::detail {

// A collective read or write, as the user has asked for it.
struct file_access {
    const char* name;
    file_call_kind kind;
    file_buffer memory;
    const shape& where;
    std::uint64_t offset;
    agent_group::member who{};
    bool accepts_less = false;
};

class file_calls {
public:
    explicit file_calls(std::shared_ptr<rank_file> opened) noexcept : file_(std::move(opened)) {}

    // ---- Independent. Each returns the bytes that it has moved.

    std::size_t move_at(io_direction way, std::uint64_t offset, file_buffer memory,
                        const shape* where) const {
        const char* const name = way == io_direction::write ? "write_at" : "read_at";
        std::size_t moved = 0;
        const file_outcome outcome = attempt(name, [&](rank_file& own) {
            if (way == io_direction::write) require_writable(own);
            const shape whole = shape::strided(1, memory.elements, 0);
            iovec flat{memory.base, memory.bytes()};
            const bool is_flat = !memory.layout && (where == nullptr || where->contiguous());
            file_share share(std::move(memory), where != nullptr ? *where : whole, offset);
            moved = is_flat ? own.process->file.move_some(way, {&flat, 1}, share.lowest()) - share.lowest()
                            : move_share(own.process->file, way, share);
        });
        if (outcome.failed() && way == io_direction::write) file_->process->note_failed_write(outcome, true);
        outcome.check(name, file_->path);
        return moved;
    }

    std::uint64_t size() const {
        std::uint64_t found = 0;
        const file_outcome outcome =
            attempt("size", [&](rank_file& own) { found = own.process->file.size(); });
        outcome.check("size", file_->path);
        return found;
    }

    // ---- Collective

    std::size_t run(file_access access) const {
        const std::uint64_t digest = digest_of(access);
        return run(access.name, arguments_of(access, true), access.who, digest).bytes;
    }

    request start(file_access access) const {
        const std::uint64_t digest = digest_of(access);
        const auto call = std::make_shared<rank_call>(file_, access.name, arguments_of(access, false));
        request started = file_->ranks.compose(access.name, call, access.who, digest);
        if (access.who) started.test();  // the last member's call sets it going
        return started;
    }

    // Where this rank's bytes go if all append theirs.
    std::uint64_t place_at_end(const file_buffer& memory) const {
        meet(file_call_kind::append);
        std::uint64_t end = 0;
        in_each_process(file_call_kind::append, [&](process_file& shared) { end = shared.file.size(); });
        std::uint64_t before = 0;
        file_->ranks.exscan(std::uint64_t{memory.bytes()}, before, std::plus());
        return file_->ranks.allreduce(end, weft::max) + before;
    }

    void resize(std::uint64_t bytes) const {
        meet(file_call_kind::resize, bytes);
        in_each_process(file_call_kind::resize, [&](process_file& shared) {
            require_writable(*file_);
            if (bytes > largest_file) raise(errc::invalid_argument, "no file can have ", bytes, " bytes");
            if (file_->ranks.rank() == 0) shared.file.resize(bytes);
        });
        if (bytes != 0) return;
        // Only now do all know that what a failed write has left is gone.
        in_each_process(file_call_kind::resize, [](process_file& shared) { shared.take_failed_write(true); });
    }

    void sync(file_call_kind kind) const {
        meet(kind);
        if (!file_->writable) return;
        in_each_process(kind, [&](process_file& shared) {
            if (const file_outcome earlier = shared.take_failed_write(false); earlier.failed())
                throw error(errc::io_failed, text("an earlier write has failed: ", earlier.words.data()),
                            earlier.system);
            file_outcome flushed{file_->ranks.rank()};
            flushed.attempt([&] { shared.file.sync(); });
            if (flushed.failed()) {  // the system reports it once, and drops the data
                shared.note_failed_write(flushed, true);
                throw error(flushed.code, flushed.words.data(), flushed.system);
            }
        });
        in_each_process(kind, [&](process_file& shared) {
            if (shared.is_draft && kind != file_call_kind::commit) return;
            if (shared.draft) shared.draft->commit();
            if (shared.entry) shared.entry->sync(shared.file);
            shared.draft.reset(), shared.entry.reset();
        });
        if (kind == file_call_kind::commit) file_->process->is_draft = false;
    }

private:
    rank_file& own(const char* name) const {
        if (!file_) raise(errc::invalid_argument, name, ": this file was moved from");
        return *file_;
    }

    file_outcome attempt(const char* name, function_ref<void(rank_file&)> action) const {
        file_outcome outcome{own(name).ranks.rank()};
        outcome.attempt([&] { action(*file_); });
        return outcome;
    }

    static void require_writable(const rank_file& own) {
        if (!own.writable) fail_io(EBADF, {"it was opened for reading only"});
    }

    static std::size_t move_share(const system_file& file, io_direction way, file_share& share) {
        if (way == io_direction::read) share.clip(file.size());
        if (share.needs_sorting()) share.sort();
        block_mover mover;
        for (block_sweep sweep({&share, 1}); !sweep.finished();) {
            const file_block block = sweep.next();
            mover.move(file, way, block.index, block);
        }
        return share.bytes();
    }

    // Of what the members of a group must agree on.
    static std::uint64_t digest_of(const file_access& access) noexcept {
        const std::array<std::uint64_t, 6> values{reinterpret_cast<std::uintptr_t>(access.memory.base),
                                                  access.memory.bytes(),
                                                  access.offset,
                                                  access.where.size(),
                                                  access.where.lowest(),
                                                  access.where.extent()};
        return std::hash<std::string_view>()({reinterpret_cast<const char*>(values.data()), sizeof values});
    }

    // A rank whose arguments are refused still takes part, so that all hear of it.
    rank_arguments arguments_of(file_access& access, bool blocks) const {
        file_share share;
        file_outcome outcome = attempt(access.name, [&](rank_file& own) {
            if (access.kind == file_call_kind::write) require_writable(own);
            if (!blocks) own.process->workers.start_thread();
            share = {std::move(access.memory), access.where, access.offset};
        });
        outcome.kind = access.kind;
        return {outcome, std::move(share), access.accepts_less, blocks};
    }

    status run(const char* name, rank_arguments given, agent_group::member who = {},
               std::uint64_t digest = 0) const {
        this_thread::progress_until([] { return true; });  // refuses a handler before anything has begun
        const auto call = std::make_shared<rank_call>(file_, name, std::move(given));
        file_->ranks.compose(name, call, who, digest).wait();
        return file_->process->workers.help_until(file_->ranks.compose(name, call, who, digest));
    }

    // Returns once all ranks have made this call, and all earlier ones have ended everywhere.
    void meet(file_call_kind kind, std::uint64_t arguments = 0) const {
        run(name_of(kind), {{own(name_of(kind)).ranks.rank(), kind, arguments}});
    }

    // The first rank of each process runs `action`. All throw if one does.
    void in_each_process(file_call_kind kind, function_ref<void(process_file&)> action) const {
        const file_outcome outcome = attempt(name_of(kind), [&](rank_file& own) {
            if (own.index == 0) action(*own.process);
        });
        file_->ranks.allreduce(outcome, merge_outcomes()).check(name_of(kind), file_->path);
    }

    std::shared_ptr<rank_file> file_;
};

}  // namespace weft::detail

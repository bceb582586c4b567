// Opening and closing files, their views, sizes and pointers.
#include "file.hpp"

#include "rank_state.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <bit>

namespace weft_mpi {
namespace {

int checked_mode(int mode) {
    const int ways = mode & (MPI_MODE_RDONLY | MPI_MODE_RDWR | MPI_MODE_WRONLY);
    if (mode < 0 || mode >= 2 * MPI_MODE_WRONLY || !std::has_single_bit(static_cast<unsigned>(ways)))
        refuse(MPI_ERR_AMODE, "the mode needs one of MPI_MODE_RDONLY, MPI_MODE_RDWR and MPI_MODE_WRONLY");
    if (ways == MPI_MODE_RDONLY && (mode & (MPI_MODE_CREATE | MPI_MODE_EXCL)) != 0)
        refuse(MPI_ERR_AMODE, "a file that is only read cannot be created");
    if (ways == MPI_MODE_RDWR && (mode & MPI_MODE_SEQUENTIAL) != 0)
        refuse(MPI_ERR_AMODE, "a sequential file is either read or written");
    return mode;
}

weft::file_existence existence_in(int mode) noexcept {
    if ((mode & MPI_MODE_CREATE) == 0) return weft::file_existence::required;
    return (mode & MPI_MODE_EXCL) != 0 ? weft::file_existence::forbidden : weft::file_existence::optional;
}

std::filesystem::path checked_path(std::string_view name) {
    if (name.empty()) refuse(MPI_ERR_BAD_FILE, "the name of the file is empty");
    return std::filesystem::absolute(name);
}

}  // namespace

file::file(const communicator& on, std::string_view name, int access_mode)
    : mode(checked_mode(access_mode)),
      path(checked_path(name)),
      ranks(on.derive(on.core().dup())),
      core_(comm(), name, has_mode(MPI_MODE_RDONLY) ? weft::file_mode::read : weft::file_mode::update,
            existence_in(mode)),
      shared_(comm(), on.rank() == 0 ? std::size_t{words} : 0) {
    comm().set_name(path.native());
    hints.set("filename", name);
    set_handler(own_rank().no_file.handler());
    if (!has_mode(MPI_MODE_APPEND)) return;
    position = static_cast<MPI_Offset>(core_.size());
    move_shared([&](MPI_Offset /*from*/) { return position.load(); });
}

MPI_Offset file::advance_shared(MPI_Offset etypes) {
    act_for(ranks->home());
    return shared_.fetch_add(etypes, 0, shared_pointer);
}

void file::move_shared(const std::function<MPI_Offset(MPI_Offset)>& to) {
    comm().barrier();
    MPI_Offset found = ranks->rank() == 0 ? to(advance_shared(0)) : 0;
    if (ranks->rank() == 0 && found >= 0) shared_.store(found, 0, shared_pointer);
    comm().broadcast(found, 0);
    if (found < 0) refuse(MPI_ERR_ARG, "the offset ", found, " is negative");
}

void file::lock() {
    act_for(ranks->home());
    while (shared_.exchange(MPI_Offset{1}, 0, lock_word) != 0) std::this_thread::yield();
}

void file::unlock() noexcept {
    try {
        shared_.store(MPI_Offset{0}, 0, lock_word);
    } catch (const weft::error&) {  // the job has failed, and every rank hears of it
    }
}

namespace {

[[noreturn]] void refuse_for(int number, const std::filesystem::path& path) {
    const std::error_code reason(number, std::generic_category());
    refuse(class_of(reason), path.string(), ": ", reason.message());
}

// Rank 0 makes a system call that returns an errno, and all hear how it went.
void on_first_rank(file& opened, auto call) {
    int number = opened.ranks->rank() == 0 ? call() : 0;
    opened.comm().broadcast(number, 0);
    if (number != 0) refuse_for(number, opened.path);
}

// These two have no file yet, so their errors go to the handler of MPI_FILE_NULL.

void open(MPI_Comm on, const char* name, int mode, MPI_Info hints, MPI_File* made) {
    blaming(bits_of(MPI_FILE_NULL), [&] {
        *not_null(made, 4) = MPI_FILE_NULL;
        const auto& ranks = require<communicator>(on);
        ranks.require_intra();
        const info* const given = convert<const info*>(hints, 3);
        const auto opened = std::make_shared<file>(ranks, not_null(name, 1), mode);
        opened->hints.merge(given);
        *made = publish(opened);
    });
}

void remove(const char* name, MPI_Info /*hints*/) {
    blaming(bits_of(MPI_FILE_NULL), [&] {
        if (::unlink(not_null(name, 0)) != 0) refuse_for(errno, name);
    });
}

void require_idle(const file& opened) {
    if (opened.split_access) refuse(MPI_ERR_OTHER, "a split collective call has not been ended");
}

void sync(file& opened) {
    require_idle(opened);
    if (opened.comm().allreduce(opened.written.exchange(false), std::logical_or{})) opened.core().sync();
}

void close(MPI_File& handle) {
    auto& opened = require<file>(handle);
    if (opened.has_mode(MPI_MODE_DELETE_ON_CLOSE)) {
        opened.comm().barrier();
        on_first_rank(opened, [&] { return ::unlink(opened.path.c_str()) == 0 ? 0 : errno; });
    } else {
        sync(opened);
    }
    free_handle<file>(handle);
}

void require_resizable(file& opened, MPI_Offset size) {
    if (size < 0) refuse(MPI_ERR_ARG, "the size ", size, " is negative");
    if (opened.has_mode(MPI_MODE_RDONLY)) refuse(MPI_ERR_READ_ONLY, "the file is open for reading only");
    if (opened.has_mode(MPI_MODE_SEQUENTIAL)) refuse(MPI_ERR_UNSUPPORTED_OPERATION, "the file is sequential");
    opened.written = true;
}

void set_size(file& opened, MPI_Offset size) {
    require_resizable(opened, size);
    opened.core().resize(static_cast<std::uint64_t>(size));
}

void preallocate(file& opened, MPI_Offset size) {
    require_resizable(opened, size);
    opened.comm().barrier();
    if (size == 0) return;
    on_first_rank(opened, [&] {
        const int descriptor = ::open(opened.path.c_str(), O_RDWR | O_CLOEXEC);
        if (descriptor < 0) return errno;
        const int outcome = posix_fallocate(descriptor, 0, size);
        ::close(descriptor);
        return outcome;
    });
}

void get_size(file& opened, MPI_Offset& size) { size = static_cast<MPI_Offset>(opened.core().size()); }
void get_mode(const file& opened, int& mode) { mode = opened.mode; }
void get_group(const file& opened, MPI_Group& found) { found = publish(opened.ranks->local_group()); }
void get_info(const file& opened, MPI_Info& made) { made = opened.hints.publish_copy(); }
void set_info(file& opened, const info* hints) { opened.hints.merge(hints); }
void get_atomicity(const file& opened, int& flag) { flag = opened.atomic; }
void get_type_extent(const file& /*opened*/, const datatype& type, MPI_Count& extent) {
    extent = type.declared.extent;
}

void set_atomicity(file& opened, int flag) {
    const int wishes = opened.comm().allreduce(flag != 0 ? 1 : 0, std::plus{});
    if (wishes != 0 && wishes != opened.ranks->size())
        refuse(MPI_ERR_NOT_SAME, "only ", wishes, " of the ranks ask for atomic mode");
    opened.atomic = flag != 0;
}

// ---- Views and pointers

void set_view(file& opened, MPI_Offset displacement, const datatype& etype, const datatype& filetype,
              std::string_view representation, const info* hints) {
    require_idle(opened);
    const auto is = [&](const char* name) { return strcasecmp(representation.data(), name) == 0; };
    if (!is("native") && !is("internal"))
        refuse(MPI_ERR_UNSUPPORTED_DATAREP, "the representation \"", representation, "\" is not supported");
    if (displacement == MPI_DISPLACEMENT_CURRENT && opened.has_mode(MPI_MODE_SEQUENTIAL)) {
        opened.comm().barrier();
        displacement = opened.view.byte_at(opened.advance_shared(0));
    }
    opened.view = file_view(displacement, etype, filetype, !opened.has_mode(MPI_MODE_RDONLY));
    opened.position = 0;
    opened.hints.merge(hints);
    opened.move_shared([](MPI_Offset /*from*/) { return 0; });
}

void get_view(const file& opened, MPI_Offset& displacement, MPI_Datatype& etype, MPI_Datatype& filetype,
              out::text representation) {
    displacement = opened.view.displacement();
    etype = publish(share(opened.view.etype()));
    filetype = publish(share(opened.view.filetype()));
    representation.set("native", MPI_MAX_DATAREP_STRING);
}

void get_byte_offset(const file& opened, MPI_Offset position, MPI_Offset& byte) {
    byte = opened.view.byte_at(position);
}
void get_position(const file& opened, MPI_Offset& position) { position = opened.position; }
void get_shared_position(file& opened, MPI_Offset& position) { position = opened.advance_shared(0); }

// Where a pointer goes, from where it is.
auto seeker(file& opened, MPI_Offset offset, int whence) {
    if (opened.has_mode(MPI_MODE_SEQUENTIAL)) refuse(MPI_ERR_UNSUPPORTED_OPERATION, "the file is sequential");
    if (whence < MPI_SEEK_CUR || whence > MPI_SEEK_SET) refuse(MPI_ERR_ARG, whence, " is no way to seek");
    return [&opened, offset, whence](MPI_Offset from) {
        if (whence == MPI_SEEK_SET) return offset;
        return checked_sum(whence == MPI_SEEK_CUR ? from : opened.view.end(opened.core().size()), offset);
    };
}

void seek(file& opened, MPI_Offset offset, int whence) {
    const MPI_Offset found = seeker(opened, offset, whence)(opened.position);
    if (found < 0) refuse(MPI_ERR_ARG, "the offset ", found, " is negative");
    opened.position = found;
}

void seek_shared(file& opened, MPI_Offset offset, int whence) {
    opened.move_shared(seeker(opened, offset, whence));
}

// ---- Error handlers, which MPI_FILE_NULL has too

error_scope& scope_of(MPI_File handle) {
    if (handle == MPI_FILE_NULL) return own_rank().no_file;
    return require<file>(handle);
}

void set_handler(MPI_File handle, const error_handler& chosen) {
    set_error_handler(scope_of(handle), file::traits, chosen);
}
void get_handler(MPI_File handle, MPI_Errhandler& found) { get_error_handler_of(scope_of(handle), found); }
void call_handler(MPI_File handle, int code) { call_error_handler(scope_of(handle), code); }

}  // namespace

WEFT_MPI_ENTRY(File_open, 5, open);
WEFT_MPI_ENTRY(File_close, 1, close);
WEFT_MPI_ENTRY(File_delete, 2, remove);
WEFT_MPI_ENTRY(File_sync, 1, sync);
WEFT_MPI_ENTRY(File_get_size, 2, get_size);
WEFT_MPI_ENTRY(File_set_size, 2, set_size);
WEFT_MPI_ENTRY(File_preallocate, 2, preallocate);
WEFT_MPI_ENTRY(File_get_amode, 2, get_mode);
WEFT_MPI_ENTRY(File_get_group, 2, get_group);
WEFT_MPI_ENTRY(File_get_info, 2, get_info);
WEFT_MPI_ENTRY(File_set_info, 2, set_info);
WEFT_MPI_ENTRY(File_get_atomicity, 2, get_atomicity);
WEFT_MPI_ENTRY(File_set_atomicity, 2, set_atomicity);
WEFT_MPI_COUNTED_ENTRY(File_get_type_extent, 3, get_type_extent);
WEFT_MPI_ENTRY(File_get_view, 5, get_view);
WEFT_MPI_ENTRY(File_set_view, 6, set_view);
WEFT_MPI_ENTRY(File_get_byte_offset, 3, get_byte_offset);
WEFT_MPI_ENTRY(File_get_position, 2, get_position);
WEFT_MPI_ENTRY(File_get_position_shared, 2, get_shared_position);
WEFT_MPI_ENTRY(File_seek, 3, seek);
WEFT_MPI_ENTRY(File_seek_shared, 3, seek_shared);
WEFT_MPI_ENTRY(File_create_errhandler, 2, create_error_handler<file>);
WEFT_MPI_ENTRY(File_set_errhandler, 2, set_handler);
WEFT_MPI_ENTRY(File_get_errhandler, 2, get_handler);
WEFT_MPI_ENTRY(File_call_errhandler, 2, call_handler);

}  // namespace weft_mpi

// Reading and writing: at an offset or by a pointer, alone or together, blocking, nonblocking or split.
#include "buffer.hpp"
#include "file.hpp"
#include "request.hpp"

namespace weft_mpi {
namespace {

enum class way : bool { read, write };
enum class pointer { none, individual, shared, ordered };
enum class company : bool { alone, all };

struct access_kind {
    weft_mpi::way way;
    weft_mpi::pointer pointer;
    weft_mpi::company company;
};

void check_mode(const file& opened, access_kind kind) {
    if (kind.way == way::write && opened.has_mode(MPI_MODE_RDONLY))
        refuse(MPI_ERR_READ_ONLY, "the file is open for reading only");
    if (kind.way == way::read && opened.has_mode(MPI_MODE_WRONLY))
        refuse(MPI_ERR_ACCESS, "the file is open for writing only");
    if (kind.pointer < pointer::shared && opened.has_mode(MPI_MODE_SEQUENTIAL))
        refuse(MPI_ERR_UNSUPPORTED_OPERATION, "a sequential file has only the shared pointer");
}

// The last rank knows the total, and moves the pointer for all.
MPI_Offset position_in_order(file& opened, MPI_Offset etypes) {
    weft::comm& ranks = opened.comm();
    MPI_Offset end = 0;
    ranks.scan(etypes, end, std::plus{});
    MPI_Offset start = ranks.rank() == ranks.size() - 1 ? opened.advance_shared(end) : 0;
    ranks.broadcast(start, ranks.size() - 1);
    return start + end - etypes;
}

MPI_Offset position_for(file& opened, pointer by, MPI_Offset given, MPI_Offset etypes) {
    switch (by) {
        case pointer::individual: return opened.position.fetch_add(etypes);
        case pointer::shared: return opened.advance_shared(etypes);
        case pointer::ordered: return position_in_order(opened, etypes);
        default: return given;
    }
}

// An independent access is done within its call, and in atomic mode every one is independent.
file_access begin(file& opened, access_kind kind, MPI_Offset given, const buffer& data, bool blocks) {
    check_mode(opened, kind);
    const MPI_Offset position =
        position_for(opened, kind.pointer, given, opened.view.etypes_in(data.bytes()));
    const file_view::piece place = opened.view.piece_at(position, data.bytes());
    const auto memory = data.layout();
    weft::file& core = opened.core();
    if (kind.way == way::write) opened.written = true;

    if (kind.company == company::alone || opened.atomic) {
        const auto turn = opened.atomic ? std::unique_lock(opened) : std::unique_lock<file>();
        if (kind.way == way::read) return {.bytes = core.read_at(place.offset, memory, place.bytes)};
        core.write_at(place.offset, memory, place.bytes);
    } else if (kind.way == way::read) {
        if (!blocks) return {core.iread_some_all(memory, place.bytes, place.offset)};
        return {.bytes = core.read_some_all(memory, place.bytes, place.offset)};
    } else {
        if (!blocks) return {core.iwrite_all(memory, place.bytes, place.offset)};
        core.write_all(memory, place.bytes, place.offset);
    }
    return {.bytes = data.bytes()};
}

class file_request final : public request {
public:
    file_request(const file& opened, file_access access)
        : request(opened.ranks->home(), opened.bits()), access_(std::move(access)) {}

    weft::request* pending() override { return first_pending({&access_.operation, 1}); }
    void finish(MPI_Status* status) override { set_status(status, access_.wait()); }

private:
    file_access access_;
};

// The last parameter says how a call ends.

void access(file& opened, access_kind kind, MPI_Offset offset, const buffer& data, MPI_Status* status) {
    set_status(status, begin(opened, kind, offset, data, true).wait());
}

void access(file& opened, access_kind kind, MPI_Offset offset, const buffer& data, MPI_Request& made) {
    made = request::publish(std::make_unique<file_request>(opened, begin(opened, kind, offset, data, false)));
}

void access(file& opened, access_kind kind, MPI_Offset offset, const buffer& data) {
    if (opened.split_access) refuse(MPI_ERR_OTHER, "another split collective call has not been ended");
    opened.split_access = begin(opened, kind, offset, data, false);
}

void end_split(file& opened, const void* /*buffer*/, MPI_Status* status) {
    if (!opened.split_access) refuse(MPI_ERR_OTHER, "no split collective call has begun");
    act_for(opened.ranks->home());
    file_access begun = std::move(*opened.split_access);
    opened.split_access.reset();
    set_status(status, begun.wait());
}

template <way Way, company Company, class... Ending>
struct calls {
    static void at(file& opened, MPI_Offset offset, const void* address, in::count count,
                   const datatype& type, Ending... ending) {
        access(opened, {Way, pointer::none, Company}, offset, {address, count, type}, ending...);
    }

    template <pointer By>
    static void by(file& opened, const void* address, in::count count, const datatype& type,
                   Ending... ending) {
        access(opened, {Way, By, Company}, 0, {address, count, type}, ending...);
    }
};

}  // namespace

// `arity` is that with a pointer; an offset is one more.
#define WEFT_MPI_FILE_CALLS(start, end, arity, at_arity, ...)                                      \
    WEFT_MPI_COUNTED_ENTRY(File_##start##end, arity, calls<__VA_ARGS__>::by<pointer::individual>); \
    WEFT_MPI_COUNTED_ENTRY(File_##start##_at##end, at_arity, calls<__VA_ARGS__>::at)

#define WEFT_MPI_FILE_ACCESS(name)                                                               \
    WEFT_MPI_FILE_CALLS(name, , 5, 6, way::name, company::alone, MPI_Status*);                   \
    WEFT_MPI_FILE_CALLS(name, _all, 5, 6, way::name, company::all, MPI_Status*);                 \
    WEFT_MPI_FILE_CALLS(i##name, , 5, 6, way::name, company::alone, MPI_Request&);               \
    WEFT_MPI_FILE_CALLS(i##name, _all, 5, 6, way::name, company::all, MPI_Request&);             \
    WEFT_MPI_FILE_CALLS(name, _all_begin, 4, 5, way::name, company::all);                        \
    WEFT_MPI_COUNTED_ENTRY(File_##name##_shared, 5,                                              \
                           calls<way::name, company::alone, MPI_Status*>::by<pointer::shared>);  \
    WEFT_MPI_COUNTED_ENTRY(File_i##name##_shared, 5,                                             \
                           calls<way::name, company::alone, MPI_Request&>::by<pointer::shared>); \
    WEFT_MPI_COUNTED_ENTRY(File_##name##_ordered, 5,                                             \
                           calls<way::name, company::all, MPI_Status*>::by<pointer::ordered>);   \
    WEFT_MPI_COUNTED_ENTRY(File_##name##_ordered_begin, 4,                                       \
                           calls<way::name, company::all>::by<pointer::ordered>);                \
    WEFT_MPI_ENTRY(File_##name##_all_end, 3, end_split);                                         \
    WEFT_MPI_ENTRY(File_##name##_at_all_end, 3, end_split);                                      \
    WEFT_MPI_ENTRY(File_##name##_ordered_end, 3, end_split)

WEFT_MPI_FILE_ACCESS(read);
WEFT_MPI_FILE_ACCESS(write);

}  // namespace weft_mpi

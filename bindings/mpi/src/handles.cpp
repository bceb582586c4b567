// The table of handles, and their integer forms.
#include "handles.hpp"

#include "entry.hpp"
#include "pool.hpp"

namespace weft_mpi {

using namespace handle_layout;

constinit decltype(slot_pages) slot_pages{};

std::span<slot> slot::make_batch() {
    static constinit std::size_t pages = 0;  // under the pool's lock
    if (pages == slot_pages.size())
        refuse(MPI_ERR_NO_MEM, "a process has ", first_issued, " handles at most");
    const std::span page(new slot[1 << page_bits](), 1 << page_bits);
    for (handle_bits index = pages << page_bits; slot & each : page) each.bits = index++;
    slot_pages[pages++] = page.data();
    return page;
}

handle_bits widened(int lower_half) noexcept {
    const handle_bits given = static_cast<unsigned>(lower_half);
    const slot* const place = given >= first_issued ? slot_at(given) : nullptr;
    const handle_bits current = place != nullptr ? place->bits.load() : 0;
    return static_cast<int>(current) == lower_half ? current : given;
}

void object::take_slot() {
    slot_ = &pool<slot>::take();
    slot_->target = this;
    bits_ = slot_->bits;
}

object::~object() {
    if (slot_ == nullptr) return;
    revoke_handle();
    pool<slot>::give(*slot_);
}

handle_bits shared_object::add_handle(handle_kind kind) {
    const std::scoped_lock lock(mutex_);  // another thread may be issuing the first
    if (is_predefined()) return bits();
    if (bits() == 0) issue_handle(kind);
    if (handles_++ == 0) self_ = shared_from_this();
    return bits();
}

bool shared_object::drop_handle() {
    if (is_predefined()) return true;
    std::shared_ptr<shared_object> last;  // outlasts the lock
    const std::scoped_lock lock(mutex_);
    if (handles_ == 0) return false;
    if (--handles_ == 0) last = std::move(self_);
    return true;
}

void refuse_handle(const handle_traits& wanted, handle_bits found) {
    if (found == 0)
        refuse(wanted.error_class, "the ", wanted.noun, " is 0, which no handle is: was it never set?");
    const bool null =
        found == bits_of(MPI_OP_NULL) || found == bits_of(MPI_DATATYPE_NULL) ||
        (found >= bits_of(MPI_COMM_NULL) && found <= bits_of(MPI_REQUEST_NULL) && found % 8 == 0);
    if (null) refuse(wanted.error_class, "the ", wanted.noun, " is null");
    if (kind_of(found) == wanted.kind && slot_at(found) != nullptr)
        refuse(wanted.error_class, "the ", wanted.noun, " has been freed");
    refuse(wanted.error_class, "the handle is that of no ", wanted.noun);
}

}  // namespace weft_mpi

#define WEFT_MPI_INTEGER_FORM(prefix, handle)                                                      \
    int PMPI_##prefix##_toint(handle given) { return static_cast<int>(weft_mpi::bits_of(given)); } \
    handle PMPI_##prefix##_fromint(int given) {                                                    \
        return weft_mpi::handle_from<handle>(weft_mpi::widened(given));                            \
    }                                                                                              \
    WEFT_MPI_ALIAS(MPI_##prefix##_toint);                                                          \
    WEFT_MPI_ALIAS(MPI_##prefix##_fromint)

WEFT_MPI_INTEGER_FORM(Comm, MPI_Comm);
WEFT_MPI_INTEGER_FORM(Errhandler, MPI_Errhandler);
WEFT_MPI_INTEGER_FORM(File, MPI_File);
WEFT_MPI_INTEGER_FORM(Group, MPI_Group);
WEFT_MPI_INTEGER_FORM(Info, MPI_Info);
WEFT_MPI_INTEGER_FORM(Message, MPI_Message);
WEFT_MPI_INTEGER_FORM(Op, MPI_Op);
WEFT_MPI_INTEGER_FORM(Request, MPI_Request);
WEFT_MPI_INTEGER_FORM(Session, MPI_Session);
WEFT_MPI_INTEGER_FORM(Type, MPI_Datatype);
WEFT_MPI_INTEGER_FORM(Win, MPI_Win);

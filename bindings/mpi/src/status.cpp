// Reading and writing a status.
#include "status.hpp"

#include "type_maps.hpp"

namespace weft_mpi {
namespace {

void get_count(const MPI_Status& status, const datatype& type, out::count count) {
    const MPI_Count bytes = bytes_in(status);
    if (type.size == 0)
        count.set(bytes == 0 ? 0 : MPI_UNDEFINED);
    else
        count.set(bytes % type.size == 0 ? bytes / type.size : MPI_UNDEFINED);
}

void get_elements(const MPI_Status& status, const datatype& type, out::count count) {
    count.set(basic_elements_in(type, bytes_in(status)).value_or(MPI_UNDEFINED));
}

void set_elements(MPI_Status& status, const datatype& type, in::count count) {
    set_bytes(status, bytes_of_basic_elements(type, count));
}

void get_cancelled(const MPI_Status& status, int& flag) { flag = status.MPI_internal[cancelled_field]; }
void set_cancelled(MPI_Status& status, int flag) { status.MPI_internal[cancelled_field] = flag != 0; }

template <int MPI_Status::*Field>
void get(const MPI_Status& status, int& value) {
    value = status.*Field;
}

template <int MPI_Status::*Field>
void set(MPI_Status& status, int value) {
    status.*Field = value;
}

}  // namespace

WEFT_MPI_COUNTED_ENTRY(Get_count, 3, get_count);
WEFT_MPI_COUNTED_ENTRY(Get_elements, 3, get_elements);
WEFT_MPI_COUNTED_ENTRY(Status_set_elements, 3, set_elements);
WEFT_MPI_ENTRY(Get_elements_x, 3, get_elements);
WEFT_MPI_ENTRY(Status_set_elements_x, 3, set_elements);
WEFT_MPI_ENTRY(Test_cancelled, 2, get_cancelled);
WEFT_MPI_ENTRY(Status_set_cancelled, 2, set_cancelled);
WEFT_MPI_ENTRY(Status_get_error, 2, get<&MPI_Status::MPI_ERROR>);
WEFT_MPI_ENTRY(Status_get_source, 2, get<&MPI_Status::MPI_SOURCE>);
WEFT_MPI_ENTRY(Status_get_tag, 2, get<&MPI_Status::MPI_TAG>);
WEFT_MPI_ENTRY(Status_set_error, 2, set<&MPI_Status::MPI_ERROR>);
WEFT_MPI_ENTRY(Status_set_source, 2, set<&MPI_Status::MPI_SOURCE>);
WEFT_MPI_ENTRY(Status_set_tag, 2, set<&MPI_Status::MPI_TAG>);

}  // namespace weft_mpi

/* MPI 5.0 for C and C++, in the standard ABI, with endpoints as its one extension. */
#ifndef WEFT_MPI_H
#define WEFT_MPI_H

#include <stdint.h>

#define MPI_VERSION 5
#define MPI_SUBVERSION 0
#define MPI_ABI_VERSION 1
#define MPI_ABI_SUBVERSION 0
#define WEFT_MPI 1

#ifdef __cplusplus
extern "C" {
#endif

#include "weft_mpi/constants.h"
#include "weft_mpi/types.h"

/* Every call has a twin for profilers. */
#define WEFT_MPI_RETURNING(result, name, ...) \
    result MPI_##name(__VA_ARGS__);           \
    result PMPI_##name(__VA_ARGS__)
#define WEFT_MPI_CALL(name, ...) WEFT_MPI_RETURNING(int, name, __VA_ARGS__)

#include "weft_mpi/calls.h"

/* The calls with counts, first with `int` and then as MPI_Send_c and so on. */
#define WEFT_MPI_COUNTED(name, ...) WEFT_MPI_CALL(name, __VA_ARGS__)
#define WEFT_MPI_EITHER(small, large) small
#include "weft_mpi/counted_calls.h"
#define WEFT_MPI_COUNTED(name, ...) WEFT_MPI_CALL(name##_c, __VA_ARGS__)
#define WEFT_MPI_EITHER(small, large) large
#include "weft_mpi/counted_calls.h"

#define WEFT_MPI_UNSUPPORTED(name, blamed, ...) WEFT_MPI_CALL(name, __VA_ARGS__);
#define WEFT_MPI_TOOL(name, ...) WEFT_MPI_CALL(name, __VA_ARGS__);
#include "weft_mpi/unsupported_calls.h"

/* Collective. This process gets `count` ranks in a new communicator, each for a thread of its own. They are
   ordered by the rank in `parent`, and then by their index in `comms`. */
int MPIX_Comm_create_endpoints(MPI_Comm parent, int count, MPI_Info info, MPI_Comm comms[]);
int PMPIX_Comm_create_endpoints(MPI_Comm parent, int count, MPI_Info info, MPI_Comm comms[]);

#undef WEFT_MPI_CALL
#undef WEFT_MPI_RETURNING

/* The standard ABI has no Fortran handles, but C libraries name them. They are the integer forms. */
typedef int MPI_Fint;
#define MPI_Comm_c2f MPI_Comm_toint
#define MPI_Comm_f2c MPI_Comm_fromint
#define MPI_Errhandler_c2f MPI_Errhandler_toint
#define MPI_Errhandler_f2c MPI_Errhandler_fromint
#define MPI_File_c2f MPI_File_toint
#define MPI_File_f2c MPI_File_fromint
#define MPI_Group_c2f MPI_Group_toint
#define MPI_Group_f2c MPI_Group_fromint
#define MPI_Info_c2f MPI_Info_toint
#define MPI_Info_f2c MPI_Info_fromint
#define MPI_Message_c2f MPI_Message_toint
#define MPI_Message_f2c MPI_Message_fromint
#define MPI_Op_c2f MPI_Op_toint
#define MPI_Op_f2c MPI_Op_fromint
#define MPI_Request_c2f MPI_Request_toint
#define MPI_Request_f2c MPI_Request_fromint
#define MPI_Type_c2f MPI_Type_toint
#define MPI_Type_f2c MPI_Type_fromint
#define MPI_Win_c2f MPI_Win_toint
#define MPI_Win_f2c MPI_Win_fromint

#ifdef __cplusplus
}
#endif

#endif

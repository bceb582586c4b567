/* Part of mpi.h, which includes it twice: the calls that have a twin for large counts. */

#define WEFT_COUNT WEFT_MPI_EITHER(int, MPI_Count)
#define WEFT_BYTES WEFT_MPI_EITHER(MPI_Aint, MPI_Count)
#define WEFT_DISPLACEMENT WEFT_MPI_EITHER(int, MPI_Aint)

/* The parameters of a buffer: whole, in a block for each rank, and with a datatype for each block too. */
#define WEFT_SEND const void *send, WEFT_COUNT send_count, MPI_Datatype send_type
#define WEFT_RECV void *recv, WEFT_COUNT recv_count, MPI_Datatype recv_type
#define WEFT_SENDV                                                                            \
    const void *send, const WEFT_COUNT send_counts[], const WEFT_DISPLACEMENT send_offsets[], \
        MPI_Datatype send_type
#define WEFT_RECVV \
    void *recv, const WEFT_COUNT recv_counts[], const WEFT_DISPLACEMENT recv_offsets[], MPI_Datatype recv_type
#define WEFT_SENDW(offset)                                                         \
    const void *send, const WEFT_COUNT send_counts[], const offset send_offsets[], \
        const MPI_Datatype send_types[]
#define WEFT_RECVW(offset) \
    void *recv, const WEFT_COUNT recv_counts[], const offset recv_offsets[], const MPI_Datatype recv_types[]
#define WEFT_TARGET int target, MPI_Aint displacement, WEFT_COUNT target_count, MPI_Datatype target_type

/* ---- Messages */

#define WEFT_MPI_SEND(blocking, nonblocking)                                             \
    WEFT_MPI_COUNTED(blocking, WEFT_SEND, int dest, int tag, MPI_Comm);                  \
    WEFT_MPI_COUNTED(nonblocking, WEFT_SEND, int dest, int tag, MPI_Comm, MPI_Request*); \
    WEFT_MPI_COUNTED(blocking##_init, WEFT_SEND, int dest, int tag, MPI_Comm, MPI_Request*)
WEFT_MPI_SEND(Send, Isend);
WEFT_MPI_SEND(Ssend, Issend);
WEFT_MPI_SEND(Rsend, Irsend);
WEFT_MPI_SEND(Bsend, Ibsend);

WEFT_MPI_COUNTED(Recv, WEFT_RECV, int source, int tag, MPI_Comm, MPI_Status*);
WEFT_MPI_COUNTED(Irecv, WEFT_RECV, int source, int tag, MPI_Comm, MPI_Request*);
WEFT_MPI_COUNTED(Recv_init, WEFT_RECV, int source, int tag, MPI_Comm, MPI_Request*);
WEFT_MPI_COUNTED(Mrecv, WEFT_RECV, MPI_Message*, MPI_Status*);
WEFT_MPI_COUNTED(Imrecv, WEFT_RECV, MPI_Message*, MPI_Request*);
WEFT_MPI_COUNTED(Sendrecv, WEFT_SEND, int dest, int send_tag, WEFT_RECV, int source, int recv_tag, MPI_Comm,
                 MPI_Status*);
WEFT_MPI_COUNTED(Isendrecv, WEFT_SEND, int dest, int send_tag, WEFT_RECV, int source, int recv_tag, MPI_Comm,
                 MPI_Request*);
WEFT_MPI_COUNTED(Sendrecv_replace, WEFT_RECV, int dest, int send_tag, int source, int recv_tag, MPI_Comm,
                 MPI_Status*);
WEFT_MPI_COUNTED(Isendrecv_replace, WEFT_RECV, int dest, int send_tag, int source, int recv_tag, MPI_Comm,
                 MPI_Request*);

WEFT_MPI_COUNTED(Buffer_attach, void* buffer, WEFT_COUNT size);
WEFT_MPI_COUNTED(Buffer_detach, void* address, WEFT_COUNT* size);
WEFT_MPI_COUNTED(Comm_attach_buffer, MPI_Comm, void* buffer, WEFT_COUNT size);
WEFT_MPI_COUNTED(Comm_detach_buffer, MPI_Comm, void* address, WEFT_COUNT* size);

WEFT_MPI_COUNTED(Get_count, const MPI_Status*, MPI_Datatype, WEFT_COUNT* count);
WEFT_MPI_COUNTED(Get_elements, const MPI_Status*, MPI_Datatype, WEFT_COUNT* count);
WEFT_MPI_COUNTED(Status_set_elements, MPI_Status*, MPI_Datatype, WEFT_COUNT count);

/* ---- Datatypes */

#define WEFT_MPI_CONSTRUCTOR(name, ...) \
    WEFT_MPI_COUNTED(name, __VA_ARGS__, MPI_Datatype old, MPI_Datatype* made)
WEFT_MPI_CONSTRUCTOR(Type_contiguous, WEFT_COUNT count);
WEFT_MPI_CONSTRUCTOR(Type_vector, WEFT_COUNT count, WEFT_COUNT length, WEFT_COUNT stride);
WEFT_MPI_CONSTRUCTOR(Type_create_hvector, WEFT_COUNT count, WEFT_COUNT length, WEFT_BYTES stride);
WEFT_MPI_CONSTRUCTOR(Type_indexed, WEFT_COUNT count, const WEFT_COUNT lengths[], const WEFT_COUNT offsets[]);
WEFT_MPI_CONSTRUCTOR(Type_create_hindexed, WEFT_COUNT count, const WEFT_COUNT lengths[],
                     const WEFT_BYTES offsets[]);
WEFT_MPI_CONSTRUCTOR(Type_create_indexed_block, WEFT_COUNT count, WEFT_COUNT length,
                     const WEFT_COUNT offsets[]);
WEFT_MPI_CONSTRUCTOR(Type_create_hindexed_block, WEFT_COUNT count, WEFT_COUNT length,
                     const WEFT_BYTES offsets[]);
WEFT_MPI_CONSTRUCTOR(Type_create_subarray, int dimensions, const WEFT_COUNT extents[],
                     const WEFT_COUNT lengths[], const WEFT_COUNT origin[], int order);
WEFT_MPI_CONSTRUCTOR(Type_create_darray, int size, int rank, int dimensions, const WEFT_COUNT extents[],
                     const int distributions[], const int blocks[], const int grid[], int order);
WEFT_MPI_COUNTED(Type_create_struct, WEFT_COUNT count, const WEFT_COUNT lengths[], const WEFT_BYTES offsets[],
                 const MPI_Datatype types[], MPI_Datatype* made);
WEFT_MPI_COUNTED(Type_create_resized, MPI_Datatype old, WEFT_BYTES lower, WEFT_BYTES extent,
                 MPI_Datatype* made);
WEFT_MPI_COUNTED(Type_size, MPI_Datatype, WEFT_COUNT* size);
WEFT_MPI_COUNTED(Type_get_extent, MPI_Datatype, WEFT_BYTES* lower, WEFT_BYTES* extent);
WEFT_MPI_COUNTED(Type_get_true_extent, MPI_Datatype, WEFT_BYTES* lower, WEFT_BYTES* extent);
WEFT_MPI_COUNTED(Pack, WEFT_SEND, void* packed, WEFT_COUNT size, WEFT_COUNT* position, MPI_Comm);
WEFT_MPI_COUNTED(Unpack, const void* packed, WEFT_COUNT size, WEFT_COUNT* position, WEFT_RECV, MPI_Comm);
WEFT_MPI_COUNTED(Pack_size, WEFT_COUNT count, MPI_Datatype, MPI_Comm, WEFT_COUNT* size);

/* ---- Collectives: blocking, nonblocking and persistent */

#define WEFT_MPI_COLLECTIVE(blocking, nonblocking, ...)                 \
    WEFT_MPI_COUNTED(blocking, __VA_ARGS__, MPI_Comm);                  \
    WEFT_MPI_COUNTED(nonblocking, __VA_ARGS__, MPI_Comm, MPI_Request*); \
    WEFT_MPI_COUNTED(blocking##_init, __VA_ARGS__, MPI_Comm, MPI_Info, MPI_Request*)
WEFT_MPI_COLLECTIVE(Bcast, Ibcast, void* buffer, WEFT_COUNT count, MPI_Datatype, int root);
WEFT_MPI_COLLECTIVE(Gather, Igather, WEFT_SEND, WEFT_RECV, int root);
WEFT_MPI_COLLECTIVE(Gatherv, Igatherv, WEFT_SEND, WEFT_RECVV, int root);
WEFT_MPI_COLLECTIVE(Scatter, Iscatter, WEFT_SEND, WEFT_RECV, int root);
WEFT_MPI_COLLECTIVE(Scatterv, Iscatterv, WEFT_SENDV, WEFT_RECV, int root);
WEFT_MPI_COLLECTIVE(Allgather, Iallgather, WEFT_SEND, WEFT_RECV);
WEFT_MPI_COLLECTIVE(Allgatherv, Iallgatherv, WEFT_SEND, WEFT_RECVV);
WEFT_MPI_COLLECTIVE(Alltoall, Ialltoall, WEFT_SEND, WEFT_RECV);
WEFT_MPI_COLLECTIVE(Alltoallv, Ialltoallv, WEFT_SENDV, WEFT_RECVV);
WEFT_MPI_COLLECTIVE(Alltoallw, Ialltoallw, WEFT_SENDW(WEFT_DISPLACEMENT), WEFT_RECVW(WEFT_DISPLACEMENT));
WEFT_MPI_COLLECTIVE(Reduce, Ireduce, const void* send, WEFT_RECV, MPI_Op, int root);
WEFT_MPI_COLLECTIVE(Allreduce, Iallreduce, const void* send, WEFT_RECV, MPI_Op);
WEFT_MPI_COLLECTIVE(Scan, Iscan, const void* send, WEFT_RECV, MPI_Op);
WEFT_MPI_COLLECTIVE(Exscan, Iexscan, const void* send, WEFT_RECV, MPI_Op);
WEFT_MPI_COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, const void* send, WEFT_RECV, MPI_Op);
WEFT_MPI_COLLECTIVE(Reduce_scatter, Ireduce_scatter, const void* send, void* recv,
                    const WEFT_COUNT recv_counts[], MPI_Datatype, MPI_Op);
WEFT_MPI_COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, WEFT_SEND, WEFT_RECV);
WEFT_MPI_COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, WEFT_SEND, WEFT_RECVV);
WEFT_MPI_COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, WEFT_SEND, WEFT_RECV);
WEFT_MPI_COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, WEFT_SENDV, WEFT_RECVV);
WEFT_MPI_COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, WEFT_SENDW(MPI_Aint), WEFT_RECVW(MPI_Aint));

WEFT_MPI_COUNTED(Op_create, WEFT_MPI_EITHER(MPI_User_function, MPI_User_function_c) *, int commutes, MPI_Op*);
WEFT_MPI_COUNTED(Reduce_local, const void* send, WEFT_RECV, MPI_Op);

/* ---- Windows */

WEFT_MPI_COUNTED(Win_create, void* base, MPI_Aint size, WEFT_DISPLACEMENT unit, MPI_Info, MPI_Comm, MPI_Win*);
WEFT_MPI_COUNTED(Win_allocate, MPI_Aint size, WEFT_DISPLACEMENT unit, MPI_Info, MPI_Comm, void* base,
                 MPI_Win*);
WEFT_MPI_COUNTED(Win_allocate_shared, MPI_Aint size, WEFT_DISPLACEMENT unit, MPI_Info, MPI_Comm, void* base,
                 MPI_Win*);
WEFT_MPI_COUNTED(Win_shared_query, MPI_Win, int rank, MPI_Aint* size, WEFT_DISPLACEMENT* unit, void* base);

#define WEFT_MPI_ACCESS(plain, with_request, ...)  \
    WEFT_MPI_COUNTED(plain, __VA_ARGS__, MPI_Win); \
    WEFT_MPI_COUNTED(with_request, __VA_ARGS__, MPI_Win, MPI_Request*)
WEFT_MPI_ACCESS(Put, Rput, WEFT_SEND, WEFT_TARGET);
WEFT_MPI_ACCESS(Get, Rget, WEFT_RECV, WEFT_TARGET);
WEFT_MPI_ACCESS(Accumulate, Raccumulate, WEFT_SEND, WEFT_TARGET, MPI_Op);
WEFT_MPI_ACCESS(Get_accumulate, Rget_accumulate, WEFT_SEND, WEFT_RECV, WEFT_TARGET, MPI_Op);

/* ---- Files. `way` is read or write, so there are MPI_File_read_at_all, MPI_File_iwrite_shared and so on. */

#define WEFT_MPI_FILE_ACCESS(way, buffer)                                               \
    WEFT_MPI_COUNTED(File_##way, MPI_File, buffer, MPI_Status*);                        \
    WEFT_MPI_COUNTED(File_##way##_all, MPI_File, buffer, MPI_Status*);                  \
    WEFT_MPI_COUNTED(File_##way##_at, MPI_File, MPI_Offset, buffer, MPI_Status*);       \
    WEFT_MPI_COUNTED(File_##way##_at_all, MPI_File, MPI_Offset, buffer, MPI_Status*);   \
    WEFT_MPI_COUNTED(File_##way##_shared, MPI_File, buffer, MPI_Status*);               \
    WEFT_MPI_COUNTED(File_##way##_ordered, MPI_File, buffer, MPI_Status*);              \
    WEFT_MPI_COUNTED(File_i##way, MPI_File, buffer, MPI_Request*);                      \
    WEFT_MPI_COUNTED(File_i##way##_all, MPI_File, buffer, MPI_Request*);                \
    WEFT_MPI_COUNTED(File_i##way##_at, MPI_File, MPI_Offset, buffer, MPI_Request*);     \
    WEFT_MPI_COUNTED(File_i##way##_at_all, MPI_File, MPI_Offset, buffer, MPI_Request*); \
    WEFT_MPI_COUNTED(File_i##way##_shared, MPI_File, buffer, MPI_Request*);             \
    WEFT_MPI_COUNTED(File_##way##_all_begin, MPI_File, buffer);                         \
    WEFT_MPI_COUNTED(File_##way##_at_all_begin, MPI_File, MPI_Offset, buffer);          \
    WEFT_MPI_COUNTED(File_##way##_ordered_begin, MPI_File, buffer)
WEFT_MPI_FILE_ACCESS(read, WEFT_RECV);
WEFT_MPI_FILE_ACCESS(write, WEFT_SEND);
WEFT_MPI_COUNTED(File_get_type_extent, MPI_File, MPI_Datatype, WEFT_BYTES* extent);

#undef WEFT_COUNT
#undef WEFT_BYTES
#undef WEFT_DISPLACEMENT
#undef WEFT_SEND
#undef WEFT_RECV
#undef WEFT_SENDV
#undef WEFT_RECVV
#undef WEFT_SENDW
#undef WEFT_RECVW
#undef WEFT_TARGET
#undef WEFT_MPI_SEND
#undef WEFT_MPI_CONSTRUCTOR
#undef WEFT_MPI_COLLECTIVE
#undef WEFT_MPI_ACCESS
#undef WEFT_MPI_FILE_ACCESS
#undef WEFT_MPI_COUNTED
#undef WEFT_MPI_EITHER

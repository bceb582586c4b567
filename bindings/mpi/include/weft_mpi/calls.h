/* Part of mpi.h: the calls that have no twin for large counts. WEFT_MPI_CALL(Init, ...) is MPI_Init. */

/* ---- Starting and ending */

WEFT_MPI_CALL(Init, int* argc, char*** argv);
WEFT_MPI_CALL(Init_thread, int* argc, char*** argv, int required, int* provided);
WEFT_MPI_CALL(Initialized, int* flag);
WEFT_MPI_CALL(Query_thread, int* provided);
WEFT_MPI_CALL(Is_thread_main, int* flag);
WEFT_MPI_CALL(Finalize, void);
WEFT_MPI_CALL(Finalized, int* flag);
WEFT_MPI_CALL(Abort, MPI_Comm, int status);

/* ---- The environment */

WEFT_MPI_CALL(Get_version, int* version, int* subversion);
WEFT_MPI_CALL(Get_library_version, char* text, int* length);
WEFT_MPI_CALL(Abi_get_version, int* major, int* minor);
WEFT_MPI_CALL(Abi_get_info, MPI_Info*);
WEFT_MPI_CALL(Get_processor_name, char* name, int* length);
WEFT_MPI_CALL(Get_hw_resource_info, MPI_Info*);
WEFT_MPI_CALL(Alloc_mem, MPI_Aint size, MPI_Info, void* address);
WEFT_MPI_CALL(Free_mem, void* address);
WEFT_MPI_CALL(Pcontrol, int level, ...);
WEFT_MPI_RETURNING(double, Wtime, void);
WEFT_MPI_RETURNING(double, Wtick, void);

/* ---- Probes */

WEFT_MPI_CALL(Probe, int source, int tag, MPI_Comm, MPI_Status*);
WEFT_MPI_CALL(Iprobe, int source, int tag, MPI_Comm, int* flag, MPI_Status*);
WEFT_MPI_CALL(Mprobe, int source, int tag, MPI_Comm, MPI_Message*, MPI_Status*);
WEFT_MPI_CALL(Improbe, int source, int tag, MPI_Comm, int* flag, MPI_Message*, MPI_Status*);

/* ---- Buffered sends */

WEFT_MPI_CALL(Buffer_flush, void);
WEFT_MPI_CALL(Buffer_iflush, MPI_Request*);
WEFT_MPI_CALL(Comm_flush_buffer, MPI_Comm);
WEFT_MPI_CALL(Comm_iflush_buffer, MPI_Comm, MPI_Request*);

/* ---- Partitioned messages */

WEFT_MPI_CALL(Psend_init, const void* buffer, int parts, MPI_Count count, MPI_Datatype, int dest, int tag,
              MPI_Comm, MPI_Info, MPI_Request*);
WEFT_MPI_CALL(Precv_init, void* buffer, int parts, MPI_Count count, MPI_Datatype, int source, int tag,
              MPI_Comm, MPI_Info, MPI_Request*);
WEFT_MPI_CALL(Pready, int part, MPI_Request);
WEFT_MPI_CALL(Pready_range, int first, int last, MPI_Request);
WEFT_MPI_CALL(Pready_list, int count, const int parts[], MPI_Request);
WEFT_MPI_CALL(Parrived, MPI_Request, int part, int* flag);

/* ---- Requests */

WEFT_MPI_CALL(Wait, MPI_Request*, MPI_Status*);
WEFT_MPI_CALL(Waitall, int count, MPI_Request* requests, MPI_Status* statuses);
WEFT_MPI_CALL(Waitany, int count, MPI_Request* requests, int* index, MPI_Status*);
WEFT_MPI_CALL(Waitsome, int count, MPI_Request* requests, int* finished, int* indexes, MPI_Status* statuses);
WEFT_MPI_CALL(Test, MPI_Request*, int* flag, MPI_Status*);
WEFT_MPI_CALL(Testall, int count, MPI_Request* requests, int* flag, MPI_Status* statuses);
WEFT_MPI_CALL(Testany, int count, MPI_Request* requests, int* index, int* flag, MPI_Status*);
WEFT_MPI_CALL(Testsome, int count, MPI_Request* requests, int* finished, int* indexes, MPI_Status* statuses);
WEFT_MPI_CALL(Request_get_status, MPI_Request, int* flag, MPI_Status*);
WEFT_MPI_CALL(Request_get_status_all, int count, const MPI_Request* requests, int* flag,
              MPI_Status* statuses);
WEFT_MPI_CALL(Request_get_status_any, int count, const MPI_Request* requests, int* index, int* flag,
              MPI_Status*);
WEFT_MPI_CALL(Request_get_status_some, int count, const MPI_Request* requests, int* finished, int* indexes,
              MPI_Status* statuses);
WEFT_MPI_CALL(Start, MPI_Request*);
WEFT_MPI_CALL(Startall, int count, MPI_Request* requests);
WEFT_MPI_CALL(Cancel, MPI_Request*);
WEFT_MPI_CALL(Request_free, MPI_Request*);
WEFT_MPI_CALL(Grequest_start, MPI_Grequest_query_function*, MPI_Grequest_free_function*,
              MPI_Grequest_cancel_function*, void* state, MPI_Request*);
WEFT_MPI_CALL(Grequest_complete, MPI_Request);

/* ---- Statuses */

WEFT_MPI_CALL(Test_cancelled, const MPI_Status*, int* flag);
WEFT_MPI_CALL(Get_elements_x, const MPI_Status*, MPI_Datatype, MPI_Count* count);
WEFT_MPI_CALL(Status_get_error, const MPI_Status*, int* code);
WEFT_MPI_CALL(Status_get_source, const MPI_Status*, int* source);
WEFT_MPI_CALL(Status_get_tag, const MPI_Status*, int* tag);
WEFT_MPI_CALL(Status_set_cancelled, MPI_Status*, int flag);
WEFT_MPI_CALL(Status_set_elements_x, MPI_Status*, MPI_Datatype, MPI_Count count);
WEFT_MPI_CALL(Status_set_error, MPI_Status*, int code);
WEFT_MPI_CALL(Status_set_source, MPI_Status*, int source);
WEFT_MPI_CALL(Status_set_tag, MPI_Status*, int tag);

/* ---- Datatypes */

WEFT_MPI_CALL(Type_commit, MPI_Datatype*);
WEFT_MPI_CALL(Type_dup, MPI_Datatype old, MPI_Datatype* made);
WEFT_MPI_CALL(Type_free, MPI_Datatype*);
WEFT_MPI_CALL(Type_size_x, MPI_Datatype, MPI_Count* size);
WEFT_MPI_CALL(Type_get_extent_x, MPI_Datatype, MPI_Count* lower, MPI_Count* extent);
WEFT_MPI_CALL(Type_get_true_extent_x, MPI_Datatype, MPI_Count* lower, MPI_Count* extent);
WEFT_MPI_CALL(Type_get_envelope, MPI_Datatype, int* integers, int* addresses, int* types, int* combiner);
WEFT_MPI_CALL(Type_get_envelope_c, MPI_Datatype, MPI_Count* integers, MPI_Count* addresses, MPI_Count* counts,
              MPI_Count* types, int* combiner);
WEFT_MPI_CALL(Type_get_contents, MPI_Datatype, int max_integers, int max_addresses, int max_types,
              int integers[], MPI_Aint addresses[], MPI_Datatype types[]);
WEFT_MPI_CALL(Type_get_contents_c, MPI_Datatype, MPI_Count max_integers, MPI_Count max_addresses,
              MPI_Count max_counts, MPI_Count max_types, int integers[], MPI_Aint addresses[],
              MPI_Count counts[], MPI_Datatype types[]);
WEFT_MPI_CALL(Type_get_value_index, MPI_Datatype value, MPI_Datatype index, MPI_Datatype* pair);
WEFT_MPI_CALL(Type_match_size, int type_class, int size, MPI_Datatype*);
WEFT_MPI_CALL(Get_address, const void* location, MPI_Aint* address);
WEFT_MPI_RETURNING(MPI_Aint, Aint_add, MPI_Aint base, MPI_Aint displacement);
WEFT_MPI_RETURNING(MPI_Aint, Aint_diff, MPI_Aint address, MPI_Aint base);

/* ---- Collectives */

WEFT_MPI_CALL(Barrier, MPI_Comm);
WEFT_MPI_CALL(Ibarrier, MPI_Comm, MPI_Request*);
WEFT_MPI_CALL(Barrier_init, MPI_Comm, MPI_Info, MPI_Request*);
WEFT_MPI_CALL(Op_commutative, MPI_Op, int* flag);
WEFT_MPI_CALL(Op_free, MPI_Op*);

/* ---- Groups */

WEFT_MPI_CALL(Group_size, MPI_Group, int* size);
WEFT_MPI_CALL(Group_rank, MPI_Group, int* rank);
WEFT_MPI_CALL(Group_translate_ranks, MPI_Group from, int count, const int ranks[], MPI_Group to,
              int translated[]);
WEFT_MPI_CALL(Group_compare, MPI_Group, MPI_Group, int* result);
WEFT_MPI_CALL(Group_union, MPI_Group, MPI_Group, MPI_Group* made);
WEFT_MPI_CALL(Group_intersection, MPI_Group, MPI_Group, MPI_Group* made);
WEFT_MPI_CALL(Group_difference, MPI_Group, MPI_Group, MPI_Group* made);
WEFT_MPI_CALL(Group_incl, MPI_Group, int count, const int ranks[], MPI_Group* made);
WEFT_MPI_CALL(Group_excl, MPI_Group, int count, const int ranks[], MPI_Group* made);
WEFT_MPI_CALL(Group_range_incl, MPI_Group, int count, int ranges[][3], MPI_Group* made);
WEFT_MPI_CALL(Group_range_excl, MPI_Group, int count, int ranges[][3], MPI_Group* made);
WEFT_MPI_CALL(Group_free, MPI_Group*);

/* ---- Communicators */

WEFT_MPI_CALL(Comm_size, MPI_Comm, int* size);
WEFT_MPI_CALL(Comm_rank, MPI_Comm, int* rank);
WEFT_MPI_CALL(Comm_group, MPI_Comm, MPI_Group*);
WEFT_MPI_CALL(Comm_compare, MPI_Comm, MPI_Comm, int* result);
WEFT_MPI_CALL(Comm_test_inter, MPI_Comm, int* flag);
WEFT_MPI_CALL(Comm_remote_size, MPI_Comm, int* size);
WEFT_MPI_CALL(Comm_remote_group, MPI_Comm, MPI_Group*);
WEFT_MPI_CALL(Comm_get_parent, MPI_Comm*);
WEFT_MPI_CALL(Comm_get_info, MPI_Comm, MPI_Info*);
WEFT_MPI_CALL(Comm_set_info, MPI_Comm, MPI_Info);
WEFT_MPI_CALL(Comm_dup, MPI_Comm, MPI_Comm* made);
WEFT_MPI_CALL(Comm_dup_with_info, MPI_Comm, MPI_Info, MPI_Comm* made);
WEFT_MPI_CALL(Comm_idup, MPI_Comm, MPI_Comm* made, MPI_Request*);
WEFT_MPI_CALL(Comm_idup_with_info, MPI_Comm, MPI_Info, MPI_Comm* made, MPI_Request*);
WEFT_MPI_CALL(Comm_create, MPI_Comm, MPI_Group, MPI_Comm* made);
WEFT_MPI_CALL(Comm_create_group, MPI_Comm, MPI_Group, int tag, MPI_Comm* made);
WEFT_MPI_CALL(Comm_split, MPI_Comm, int color, int key, MPI_Comm* made);
WEFT_MPI_CALL(Comm_split_type, MPI_Comm, int split_type, int key, MPI_Info, MPI_Comm* made);
WEFT_MPI_CALL(Intercomm_create, MPI_Comm local, int local_leader, MPI_Comm peers, int remote_leader, int tag,
              MPI_Comm* made);
WEFT_MPI_CALL(Comm_create_from_group, MPI_Group, const char* tag, MPI_Info, MPI_Errhandler, MPI_Comm* made);
WEFT_MPI_CALL(Intercomm_create_from_groups, MPI_Group local, int local_leader, MPI_Group remote,
              int remote_leader, const char* tag, MPI_Info, MPI_Errhandler, MPI_Comm* made);
WEFT_MPI_CALL(Intercomm_merge, MPI_Comm, int high, MPI_Comm* made);
WEFT_MPI_CALL(Comm_free, MPI_Comm*);
WEFT_MPI_CALL(Comm_disconnect, MPI_Comm*);

/* ---- Attributes and names */

#define WEFT_MPI_ANNOTATED(prefix, handle)                                         \
    WEFT_MPI_CALL(prefix##_create_keyval, MPI_##prefix##_copy_attr_function*,      \
                  MPI_##prefix##_delete_attr_function*, int* keyval, void* state); \
    WEFT_MPI_CALL(prefix##_free_keyval, int* keyval);                              \
    WEFT_MPI_CALL(prefix##_set_attr, handle, int keyval, void* value);             \
    WEFT_MPI_CALL(prefix##_get_attr, handle, int keyval, void* value, int* flag);  \
    WEFT_MPI_CALL(prefix##_delete_attr, handle, int keyval);                       \
    WEFT_MPI_CALL(prefix##_set_name, handle, const char* name);                    \
    WEFT_MPI_CALL(prefix##_get_name, handle, char* name, int* length)
WEFT_MPI_ANNOTATED(Comm, MPI_Comm);
WEFT_MPI_ANNOTATED(Type, MPI_Datatype);
WEFT_MPI_ANNOTATED(Win, MPI_Win);
#undef WEFT_MPI_ANNOTATED

WEFT_MPI_CALL(Keyval_create, MPI_Copy_function*, MPI_Delete_function*, int* keyval, void* state);
WEFT_MPI_CALL(Keyval_free, int* keyval);
WEFT_MPI_CALL(Attr_put, MPI_Comm, int keyval, void* value);
WEFT_MPI_CALL(Attr_get, MPI_Comm, int keyval, void* value, int* flag);
WEFT_MPI_CALL(Attr_delete, MPI_Comm, int keyval);

/* ---- Topologies */

WEFT_MPI_CALL(Topo_test, MPI_Comm, int* kind);
WEFT_MPI_CALL(Dims_create, int ranks, int dimensions, int extents[]);
WEFT_MPI_CALL(Cart_create, MPI_Comm, int dimensions, const int extents[], const int periodic[], int reorder,
              MPI_Comm* made);
WEFT_MPI_CALL(Cart_sub, MPI_Comm, const int kept[], MPI_Comm* made);
WEFT_MPI_CALL(Cart_map, MPI_Comm, int dimensions, const int extents[], const int periodic[], int* rank);
WEFT_MPI_CALL(Cartdim_get, MPI_Comm, int* dimensions);
WEFT_MPI_CALL(Cart_get, MPI_Comm, int room, int extents[], int periodic[], int coordinates[]);
WEFT_MPI_CALL(Cart_rank, MPI_Comm, const int coordinates[], int* rank);
WEFT_MPI_CALL(Cart_coords, MPI_Comm, int rank, int room, int coordinates[]);
WEFT_MPI_CALL(Cart_shift, MPI_Comm, int dimension, int distance, int* source, int* dest);
WEFT_MPI_CALL(Graph_create, MPI_Comm, int nodes, const int ends[], const int edges[], int reorder,
              MPI_Comm* made);
WEFT_MPI_CALL(Graph_map, MPI_Comm, int nodes, const int ends[], const int edges[], int* rank);
WEFT_MPI_CALL(Graphdims_get, MPI_Comm, int* nodes, int* edges);
WEFT_MPI_CALL(Graph_get, MPI_Comm, int max_nodes, int max_edges, int ends[], int edges[]);
WEFT_MPI_CALL(Graph_neighbors_count, MPI_Comm, int rank, int* count);
WEFT_MPI_CALL(Graph_neighbors, MPI_Comm, int rank, int room, int neighbors[]);
WEFT_MPI_CALL(Dist_graph_create, MPI_Comm, int count, const int sources[], const int degrees[],
              const int destinations[], const int* weights, MPI_Info, int reorder, MPI_Comm* made);
WEFT_MPI_CALL(Dist_graph_create_adjacent, MPI_Comm, int in_degree, const int sources[], const int* in_weights,
              int out_degree, const int destinations[], const int* out_weights, MPI_Info, int reorder,
              MPI_Comm* made);
WEFT_MPI_CALL(Dist_graph_neighbors_count, MPI_Comm, int* in_degree, int* out_degree, int* weighted);
WEFT_MPI_CALL(Dist_graph_neighbors, MPI_Comm, int max_in, int sources[], int* in_weights, int max_out,
              int destinations[], int* out_weights);

/* ---- Errors */

#define WEFT_MPI_ERROR_SCOPE(prefix)                                                                 \
    WEFT_MPI_CALL(prefix##_create_errhandler, MPI_##prefix##_errhandler_function*, MPI_Errhandler*); \
    WEFT_MPI_CALL(prefix##_set_errhandler, MPI_##prefix, MPI_Errhandler);                            \
    WEFT_MPI_CALL(prefix##_get_errhandler, MPI_##prefix, MPI_Errhandler*);                           \
    WEFT_MPI_CALL(prefix##_call_errhandler, MPI_##prefix, int code)
WEFT_MPI_ERROR_SCOPE(Comm);
WEFT_MPI_ERROR_SCOPE(File);
WEFT_MPI_ERROR_SCOPE(Win);
#undef WEFT_MPI_ERROR_SCOPE

WEFT_MPI_CALL(Errhandler_free, MPI_Errhandler*);
WEFT_MPI_CALL(Error_class, int code, int* error_class);
WEFT_MPI_CALL(Error_string, int code, char* text, int* length);
WEFT_MPI_CALL(Add_error_class, int* error_class);
WEFT_MPI_CALL(Add_error_code, int error_class, int* code);
WEFT_MPI_CALL(Add_error_string, int code, const char* text);
WEFT_MPI_CALL(Remove_error_class, int error_class);
WEFT_MPI_CALL(Remove_error_code, int code);
WEFT_MPI_CALL(Remove_error_string, int code);

/* ---- Info */

WEFT_MPI_CALL(Info_create, MPI_Info*);
WEFT_MPI_CALL(Info_create_env, int argc, char* argv[], MPI_Info*);
WEFT_MPI_CALL(Info_dup, MPI_Info, MPI_Info* made);
WEFT_MPI_CALL(Info_free, MPI_Info*);
WEFT_MPI_CALL(Info_set, MPI_Info, const char* key, const char* value);
WEFT_MPI_CALL(Info_delete, MPI_Info, const char* key);
WEFT_MPI_CALL(Info_get_string, MPI_Info, const char* key, int* room, char* value, int* flag);
WEFT_MPI_CALL(Info_get, MPI_Info, const char* key, int max_length, char* value, int* flag);
WEFT_MPI_CALL(Info_get_valuelen, MPI_Info, const char* key, int* length, int* flag);
WEFT_MPI_CALL(Info_get_nkeys, MPI_Info, int* count);
WEFT_MPI_CALL(Info_get_nthkey, MPI_Info, int index, char* key);

/* ---- Windows */

WEFT_MPI_CALL(Win_create_dynamic, MPI_Info, MPI_Comm, MPI_Win*);
WEFT_MPI_CALL(Win_attach, MPI_Win, void* base, MPI_Aint size);
WEFT_MPI_CALL(Win_detach, MPI_Win, const void* base);
WEFT_MPI_CALL(Win_free, MPI_Win*);
WEFT_MPI_CALL(Win_get_group, MPI_Win, MPI_Group*);
WEFT_MPI_CALL(Win_get_info, MPI_Win, MPI_Info*);
WEFT_MPI_CALL(Win_set_info, MPI_Win, MPI_Info);
WEFT_MPI_CALL(Fetch_and_op, const void* origin, void* result, MPI_Datatype, int target, MPI_Aint displacement,
              MPI_Op, MPI_Win);
WEFT_MPI_CALL(Compare_and_swap, const void* origin, const void* expected, void* result, MPI_Datatype,
              int target, MPI_Aint displacement, MPI_Win);
WEFT_MPI_CALL(Win_fence, int assertion, MPI_Win);
WEFT_MPI_CALL(Win_post, MPI_Group, int assertion, MPI_Win);
WEFT_MPI_CALL(Win_start, MPI_Group, int assertion, MPI_Win);
WEFT_MPI_CALL(Win_complete, MPI_Win);
WEFT_MPI_CALL(Win_wait, MPI_Win);
WEFT_MPI_CALL(Win_test, MPI_Win, int* flag);
WEFT_MPI_CALL(Win_lock, int lock_type, int target, int assertion, MPI_Win);
WEFT_MPI_CALL(Win_unlock, int target, MPI_Win);
WEFT_MPI_CALL(Win_lock_all, int assertion, MPI_Win);
WEFT_MPI_CALL(Win_unlock_all, MPI_Win);
WEFT_MPI_CALL(Win_flush, int target, MPI_Win);
WEFT_MPI_CALL(Win_flush_all, MPI_Win);
WEFT_MPI_CALL(Win_flush_local, int target, MPI_Win);
WEFT_MPI_CALL(Win_flush_local_all, MPI_Win);
WEFT_MPI_CALL(Win_sync, MPI_Win);

/* ---- Files */

WEFT_MPI_CALL(File_open, MPI_Comm, const char* path, int mode, MPI_Info, MPI_File*);
WEFT_MPI_CALL(File_close, MPI_File*);
WEFT_MPI_CALL(File_delete, const char* path, MPI_Info);
WEFT_MPI_CALL(File_sync, MPI_File);
WEFT_MPI_CALL(File_preallocate, MPI_File, MPI_Offset size);
WEFT_MPI_CALL(File_get_size, MPI_File, MPI_Offset* size);
WEFT_MPI_CALL(File_set_size, MPI_File, MPI_Offset size);
WEFT_MPI_CALL(File_get_amode, MPI_File, int* mode);
WEFT_MPI_CALL(File_get_group, MPI_File, MPI_Group*);
WEFT_MPI_CALL(File_get_info, MPI_File, MPI_Info*);
WEFT_MPI_CALL(File_set_info, MPI_File, MPI_Info);
WEFT_MPI_CALL(File_get_atomicity, MPI_File, int* flag);
WEFT_MPI_CALL(File_set_atomicity, MPI_File, int flag);
WEFT_MPI_CALL(File_get_view, MPI_File, MPI_Offset* displacement, MPI_Datatype* etype, MPI_Datatype* filetype,
              char* representation);
WEFT_MPI_CALL(File_set_view, MPI_File, MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype,
              const char* representation, MPI_Info);
WEFT_MPI_CALL(File_get_byte_offset, MPI_File, MPI_Offset offset, MPI_Offset* byte);
WEFT_MPI_CALL(File_get_position, MPI_File, MPI_Offset* offset);
WEFT_MPI_CALL(File_get_position_shared, MPI_File, MPI_Offset* offset);
WEFT_MPI_CALL(File_seek, MPI_File, MPI_Offset offset, int whence);
WEFT_MPI_CALL(File_seek_shared, MPI_File, MPI_Offset offset, int whence);
WEFT_MPI_CALL(File_read_all_end, MPI_File, void* buffer, MPI_Status*);
WEFT_MPI_CALL(File_read_at_all_end, MPI_File, void* buffer, MPI_Status*);
WEFT_MPI_CALL(File_read_ordered_end, MPI_File, void* buffer, MPI_Status*);
WEFT_MPI_CALL(File_write_all_end, MPI_File, const void* buffer, MPI_Status*);
WEFT_MPI_CALL(File_write_at_all_end, MPI_File, const void* buffer, MPI_Status*);
WEFT_MPI_CALL(File_write_ordered_end, MPI_File, const void* buffer, MPI_Status*);

/* ---- Names that MPI 3 removed, and old programs still use */

typedef MPI_Comm_errhandler_function MPI_Handler_function;
WEFT_MPI_CALL(Errhandler_create, MPI_Handler_function*, MPI_Errhandler*);
WEFT_MPI_CALL(Errhandler_set, MPI_Comm, MPI_Errhandler);
WEFT_MPI_CALL(Errhandler_get, MPI_Comm, MPI_Errhandler*);
WEFT_MPI_CALL(Address, const void* location, MPI_Aint* address);
WEFT_MPI_CALL(Type_extent, MPI_Datatype, MPI_Aint* extent);
WEFT_MPI_CALL(Type_lb, MPI_Datatype, MPI_Aint* lower);
WEFT_MPI_CALL(Type_ub, MPI_Datatype, MPI_Aint* upper);
WEFT_MPI_CALL(Type_hvector, int count, int length, MPI_Aint stride, MPI_Datatype old, MPI_Datatype* made);
WEFT_MPI_CALL(Type_hindexed, int count, const int lengths[], const MPI_Aint offsets[], MPI_Datatype old,
              MPI_Datatype* made);
WEFT_MPI_CALL(Type_struct, int count, const int lengths[], const MPI_Aint offsets[],
              const MPI_Datatype types[], MPI_Datatype* made);

/* ---- Handles as integers */

#define WEFT_MPI_INTEGER_FORM(prefix, handle) \
    WEFT_MPI_CALL(prefix##_toint, handle);    \
    WEFT_MPI_RETURNING(handle, prefix##_fromint, int)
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
#undef WEFT_MPI_INTEGER_FORM

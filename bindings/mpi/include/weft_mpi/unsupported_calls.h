/* Part of mpi.h: the calls that only give MPI_ERR_UNSUPPORTED_OPERATION, to the error handler of the
   communicator in second place. The library defines them from this list. */

/* ---- Sessions */

WEFT_MPI_UNSUPPORTED(Session_init, MPI_COMM_NULL, MPI_Info, MPI_Errhandler, MPI_Session*)
WEFT_MPI_UNSUPPORTED(Session_finalize, MPI_COMM_NULL, MPI_Session*)
WEFT_MPI_UNSUPPORTED(Session_get_info, MPI_COMM_NULL, MPI_Session, MPI_Info*)
WEFT_MPI_UNSUPPORTED(Session_get_num_psets, MPI_COMM_NULL, MPI_Session, MPI_Info, int*)
WEFT_MPI_UNSUPPORTED(Session_get_nth_pset, MPI_COMM_NULL, MPI_Session, MPI_Info, int, int*, char*)
WEFT_MPI_UNSUPPORTED(Session_get_pset_info, MPI_COMM_NULL, MPI_Session, const char*, MPI_Info*)
WEFT_MPI_UNSUPPORTED(Session_attach_buffer, MPI_COMM_NULL, MPI_Session, void*, int)
WEFT_MPI_UNSUPPORTED(Session_attach_buffer_c, MPI_COMM_NULL, MPI_Session, void*, MPI_Count)
WEFT_MPI_UNSUPPORTED(Session_detach_buffer, MPI_COMM_NULL, MPI_Session, void*, int*)
WEFT_MPI_UNSUPPORTED(Session_detach_buffer_c, MPI_COMM_NULL, MPI_Session, void*, MPI_Count*)
WEFT_MPI_UNSUPPORTED(Session_flush_buffer, MPI_COMM_NULL, MPI_Session)
WEFT_MPI_UNSUPPORTED(Session_iflush_buffer, MPI_COMM_NULL, MPI_Session, MPI_Request*)
WEFT_MPI_UNSUPPORTED(Session_create_errhandler, MPI_COMM_NULL, MPI_Session_errhandler_function*,
                     MPI_Errhandler*)
WEFT_MPI_UNSUPPORTED(Session_set_errhandler, MPI_COMM_NULL, MPI_Session, MPI_Errhandler)
WEFT_MPI_UNSUPPORTED(Session_get_errhandler, MPI_COMM_NULL, MPI_Session, MPI_Errhandler*)
WEFT_MPI_UNSUPPORTED(Session_call_errhandler, MPI_COMM_NULL, MPI_Session, int)
WEFT_MPI_UNSUPPORTED(Group_from_session_pset, MPI_COMM_NULL, MPI_Session, const char*, MPI_Group*)

/* ---- Spawning and ports */

WEFT_MPI_UNSUPPORTED(Comm_spawn, comm, const char*, char**, int, MPI_Info, int, MPI_Comm comm, MPI_Comm*,
                     int*)
WEFT_MPI_UNSUPPORTED(Comm_spawn_multiple, comm, int, char**, char***, const int*, const MPI_Info*, int,
                     MPI_Comm comm, MPI_Comm*, int*)
WEFT_MPI_UNSUPPORTED(Comm_accept, comm, const char*, MPI_Info, int, MPI_Comm comm, MPI_Comm*)
WEFT_MPI_UNSUPPORTED(Comm_connect, comm, const char*, MPI_Info, int, MPI_Comm comm, MPI_Comm*)
WEFT_MPI_UNSUPPORTED(Comm_join, MPI_COMM_NULL, int, MPI_Comm*)
WEFT_MPI_UNSUPPORTED(Open_port, MPI_COMM_NULL, MPI_Info, char*)
WEFT_MPI_UNSUPPORTED(Close_port, MPI_COMM_NULL, const char*)
WEFT_MPI_UNSUPPORTED(Publish_name, MPI_COMM_NULL, const char*, MPI_Info, const char*)
WEFT_MPI_UNSUPPORTED(Unpublish_name, MPI_COMM_NULL, const char*, MPI_Info, const char*)
WEFT_MPI_UNSUPPORTED(Lookup_name, MPI_COMM_NULL, const char*, MPI_Info, char*)

/* ---- Other representations of data */

WEFT_MPI_UNSUPPORTED(Pack_external, MPI_COMM_NULL, const char*, const void*, int, MPI_Datatype, void*,
                     MPI_Aint, MPI_Aint*)
WEFT_MPI_UNSUPPORTED(Pack_external_c, MPI_COMM_NULL, const char*, const void*, MPI_Count, MPI_Datatype, void*,
                     MPI_Count, MPI_Count*)
WEFT_MPI_UNSUPPORTED(Unpack_external, MPI_COMM_NULL, const char*, const void*, MPI_Aint, MPI_Aint*, void*,
                     int, MPI_Datatype)
WEFT_MPI_UNSUPPORTED(Unpack_external_c, MPI_COMM_NULL, const char*, const void*, MPI_Count, MPI_Count*, void*,
                     MPI_Count, MPI_Datatype)
WEFT_MPI_UNSUPPORTED(Pack_external_size, MPI_COMM_NULL, const char*, int, MPI_Datatype, MPI_Aint*)
WEFT_MPI_UNSUPPORTED(Pack_external_size_c, MPI_COMM_NULL, const char*, MPI_Count, MPI_Datatype, MPI_Count*)
WEFT_MPI_UNSUPPORTED(Register_datarep, MPI_COMM_NULL, const char*, MPI_Datarep_conversion_function*,
                     MPI_Datarep_conversion_function*, MPI_Datarep_extent_function*, void*)
WEFT_MPI_UNSUPPORTED(Register_datarep_c, MPI_COMM_NULL, const char*, MPI_Datarep_conversion_function_c*,
                     MPI_Datarep_conversion_function_c*, MPI_Datarep_extent_function*, void*)

/* ---- Fortran */

WEFT_MPI_UNSUPPORTED(Type_create_f90_integer, MPI_COMM_NULL, int, MPI_Datatype*)
WEFT_MPI_UNSUPPORTED(Type_create_f90_real, MPI_COMM_NULL, int, int, MPI_Datatype*)
WEFT_MPI_UNSUPPORTED(Type_create_f90_complex, MPI_COMM_NULL, int, int, MPI_Datatype*)
WEFT_MPI_UNSUPPORTED(Abi_get_fortran_info, MPI_COMM_NULL, MPI_Info*)
WEFT_MPI_UNSUPPORTED(Abi_set_fortran_info, MPI_COMM_NULL, MPI_Info)
WEFT_MPI_UNSUPPORTED(Abi_get_fortran_booleans, MPI_COMM_NULL, int, void*, void*, int*)
WEFT_MPI_UNSUPPORTED(Abi_set_fortran_booleans, MPI_COMM_NULL, int, void*, void*)

/* ---- The tool interface, whose errors go to no handler */

WEFT_MPI_TOOL(T_init_thread, int, int*)
WEFT_MPI_TOOL(T_finalize, void)
WEFT_MPI_TOOL(T_enum_get_info, MPI_T_enum, int*, char*, int*)
WEFT_MPI_TOOL(T_enum_get_item, MPI_T_enum, int, int*, char*, int*)
WEFT_MPI_TOOL(T_cvar_get_num, int*)
WEFT_MPI_TOOL(T_cvar_get_index, const char*, int*)
WEFT_MPI_TOOL(T_cvar_get_info, int, char*, int*, int*, MPI_Datatype*, MPI_T_enum*, char*, int*, int*, int*)
WEFT_MPI_TOOL(T_cvar_handle_alloc, int, void*, MPI_T_cvar_handle*, int*)
WEFT_MPI_TOOL(T_cvar_handle_free, MPI_T_cvar_handle*)
WEFT_MPI_TOOL(T_cvar_read, MPI_T_cvar_handle, void*)
WEFT_MPI_TOOL(T_cvar_write, MPI_T_cvar_handle, const void*)
WEFT_MPI_TOOL(T_pvar_get_num, int*)
WEFT_MPI_TOOL(T_pvar_get_index, const char*, int, int*)
WEFT_MPI_TOOL(T_pvar_get_info, int, char*, int*, int*, int*, MPI_Datatype*, MPI_T_enum*, char*, int*, int*,
              int*, int*, int*)
WEFT_MPI_TOOL(T_pvar_session_create, MPI_T_pvar_session*)
WEFT_MPI_TOOL(T_pvar_session_free, MPI_T_pvar_session*)
WEFT_MPI_TOOL(T_pvar_handle_alloc, MPI_T_pvar_session, int, void*, MPI_T_pvar_handle*, int*)
WEFT_MPI_TOOL(T_pvar_handle_free, MPI_T_pvar_session, MPI_T_pvar_handle*)
WEFT_MPI_TOOL(T_pvar_start, MPI_T_pvar_session, MPI_T_pvar_handle)
WEFT_MPI_TOOL(T_pvar_stop, MPI_T_pvar_session, MPI_T_pvar_handle)
WEFT_MPI_TOOL(T_pvar_reset, MPI_T_pvar_session, MPI_T_pvar_handle)
WEFT_MPI_TOOL(T_pvar_read, MPI_T_pvar_session, MPI_T_pvar_handle, void*)
WEFT_MPI_TOOL(T_pvar_readreset, MPI_T_pvar_session, MPI_T_pvar_handle, void*)
WEFT_MPI_TOOL(T_pvar_write, MPI_T_pvar_session, MPI_T_pvar_handle, const void*)
WEFT_MPI_TOOL(T_source_get_num, int*)
WEFT_MPI_TOOL(T_source_get_info, int, char*, int*, char*, int*, MPI_T_source_order*, MPI_Count*, MPI_Count*,
              MPI_Info*)
WEFT_MPI_TOOL(T_source_get_timestamp, int, MPI_Count*)
WEFT_MPI_TOOL(T_event_get_num, int*)
WEFT_MPI_TOOL(T_event_get_index, const char*, int*)
WEFT_MPI_TOOL(T_event_get_info, int, char*, int*, int*, MPI_Datatype*, MPI_Aint*, int*, MPI_T_enum*,
              MPI_Info*, char*, int*, int*)
WEFT_MPI_TOOL(T_event_handle_alloc, int, void*, MPI_Info, MPI_T_event_registration*)
WEFT_MPI_TOOL(T_event_handle_free, MPI_T_event_registration, void*, MPI_T_event_free_cb_function*)
WEFT_MPI_TOOL(T_event_handle_get_info, MPI_T_event_registration, MPI_Info*)
WEFT_MPI_TOOL(T_event_handle_set_info, MPI_T_event_registration, MPI_Info)
WEFT_MPI_TOOL(T_event_register_callback, MPI_T_event_registration, MPI_T_cb_safety, MPI_Info, void*,
              MPI_T_event_cb_function*)
WEFT_MPI_TOOL(T_event_callback_get_info, MPI_T_event_registration, MPI_T_cb_safety, MPI_Info*)
WEFT_MPI_TOOL(T_event_callback_set_info, MPI_T_event_registration, MPI_T_cb_safety, MPI_Info)
WEFT_MPI_TOOL(T_event_set_dropped_handler, MPI_T_event_registration, MPI_T_event_dropped_cb_function*)
WEFT_MPI_TOOL(T_event_read, MPI_T_event_instance, int, void*)
WEFT_MPI_TOOL(T_event_copy, MPI_T_event_instance, void*)
WEFT_MPI_TOOL(T_event_get_source, MPI_T_event_instance, int*)
WEFT_MPI_TOOL(T_event_get_timestamp, MPI_T_event_instance, MPI_Count*)
WEFT_MPI_TOOL(T_category_changed, int*)
WEFT_MPI_TOOL(T_category_get_num, int*)
WEFT_MPI_TOOL(T_category_get_num_events, int, int*)
WEFT_MPI_TOOL(T_category_get_index, const char*, int*)
WEFT_MPI_TOOL(T_category_get_info, int, char*, int*, char*, int*, int*, int*, int*)
WEFT_MPI_TOOL(T_category_get_categories, int, int, int*)
WEFT_MPI_TOOL(T_category_get_cvars, int, int, int*)
WEFT_MPI_TOOL(T_category_get_pvars, int, int, int*)
WEFT_MPI_TOOL(T_category_get_events, int, int, int*)

#undef WEFT_MPI_UNSUPPORTED
#undef WEFT_MPI_TOOL

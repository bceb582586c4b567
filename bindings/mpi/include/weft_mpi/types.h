/* Part of mpi.h: integers, handles, the status and callbacks. */

typedef intptr_t MPI_Aint;
typedef int64_t MPI_Offset;
typedef int64_t MPI_Count;

typedef struct MPI_ABI_Comm* MPI_Comm;
typedef struct MPI_ABI_Datatype* MPI_Datatype;
typedef struct MPI_ABI_Errhandler* MPI_Errhandler;
typedef struct MPI_ABI_File* MPI_File;
typedef struct MPI_ABI_Group* MPI_Group;
typedef struct MPI_ABI_Info* MPI_Info;
typedef struct MPI_ABI_Message* MPI_Message;
typedef struct MPI_ABI_Op* MPI_Op;
typedef struct MPI_ABI_Request* MPI_Request;
typedef struct MPI_ABI_Session* MPI_Session;
typedef struct MPI_ABI_Win* MPI_Win;

typedef struct {
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
    int MPI_internal[5];
} MPI_Status;

typedef void MPI_User_function(void* in, void* in_out, int* count, MPI_Datatype* type);
typedef void MPI_User_function_c(void* in, void* in_out, MPI_Count* count, MPI_Datatype* type);

typedef int MPI_Grequest_query_function(void* state, MPI_Status* status);
typedef int MPI_Grequest_free_function(void* state);
typedef int MPI_Grequest_cancel_function(void* state, int complete);

typedef int MPI_Comm_copy_attr_function(MPI_Comm, int keyval, void* state, void* value, void* copy,
                                        int* flag);
typedef int MPI_Type_copy_attr_function(MPI_Datatype, int keyval, void* state, void* value, void* copy,
                                        int* flag);
typedef int MPI_Win_copy_attr_function(MPI_Win, int keyval, void* state, void* value, void* copy, int* flag);
typedef int MPI_Comm_delete_attr_function(MPI_Comm, int keyval, void* value, void* state);
typedef int MPI_Type_delete_attr_function(MPI_Datatype, int keyval, void* value, void* state);
typedef int MPI_Win_delete_attr_function(MPI_Win, int keyval, void* value, void* state);
typedef MPI_Comm_copy_attr_function MPI_Copy_function;
typedef MPI_Comm_delete_attr_function MPI_Delete_function;

typedef void MPI_Comm_errhandler_function(MPI_Comm*, int* code, ...);
typedef void MPI_File_errhandler_function(MPI_File*, int* code, ...);
typedef void MPI_Session_errhandler_function(MPI_Session*, int* code, ...);
typedef void MPI_Win_errhandler_function(MPI_Win*, int* code, ...);
typedef MPI_Comm_errhandler_function MPI_Comm_errhandler_fn;
typedef MPI_File_errhandler_function MPI_File_errhandler_fn;
typedef MPI_Session_errhandler_function MPI_Session_errhandler_fn;
typedef MPI_Win_errhandler_function MPI_Win_errhandler_fn;

typedef int MPI_Datarep_extent_function(MPI_Datatype, MPI_Aint* extent, void* state);
typedef int MPI_Datarep_conversion_function(void* user, MPI_Datatype, int count, void* file,
                                            MPI_Offset position, void* state);
typedef int MPI_Datarep_conversion_function_c(void* user, MPI_Datatype, MPI_Count count, void* file,
                                              MPI_Offset position, void* state);

typedef struct MPI_T_cvar_handle_t* MPI_T_cvar_handle;
typedef struct MPI_T_enum_t* MPI_T_enum;
typedef struct MPI_T_event_instance_t* MPI_T_event_instance;
typedef struct MPI_T_event_registration_t* MPI_T_event_registration;
typedef struct MPI_T_pvar_handle_t* MPI_T_pvar_handle;
typedef struct MPI_T_pvar_session_t* MPI_T_pvar_session;

typedef enum MPI_T_source_order { MPI_T_SOURCE_ORDERED = 1, MPI_T_SOURCE_UNORDERED } MPI_T_source_order;
typedef enum MPI_T_cb_safety {
    MPI_T_CB_REQUIRE_NONE = 0,
    MPI_T_CB_REQUIRE_MPI_RESTRICTED = 3,
    MPI_T_CB_REQUIRE_THREAD_SAFE = 15,
    MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE = 63
} MPI_T_cb_safety;

typedef void MPI_T_event_cb_function(MPI_T_event_instance, MPI_T_event_registration, MPI_T_cb_safety,
                                     void* state);
typedef void MPI_T_event_free_cb_function(MPI_T_event_registration, MPI_T_cb_safety, void* state);
typedef void MPI_T_event_dropped_cb_function(MPI_Count, MPI_T_event_registration, int source, MPI_T_cb_safety,
                                             void* state);

//! What each kind of argument is in C and in Rust.
//!
//! Kinds that are all `int` here stay apart in the table because other bindings treat them
//! differently: Fortran counts indices from 1, and another ABI has its own special ranks and tags.

/// The meaning and the representation of an argument, or of an array's elements.
#[derive(Clone)]
pub struct Kind {
    /// Its name in the table.
    pub name: String,
    /// Its type in `mpi.h`.
    pub c: &'static str,
    /// The Rust type with the same representation.
    pub rust: &'static str,
}

impl Kind {
    /// The kind called `name`, as the `_c` form of a function has it if `large`.
    pub fn named(name: &str, large: bool) -> Option<Self> {
        let (c, rust) = match name {
            "count" | "extent" if large => ("MPI_Count", "i64"),
            "displacement" if large => ("MPI_Aint", "i64"),
            "amode" | "whence" => ("int", "i32"),
            "datarep_conversion_function" if large => {
                ("MPI_Datarep_conversion_function_c *", "Option<DatarepConversion<i64>>")
            }
            "datarep_conversion_function" => {
                ("MPI_Datarep_conversion_function *", "Option<DatarepConversion<i32>>")
            }
            "datarep_extent_function" => ("MPI_Datarep_extent_function *", "Option<DatarepExtent>"),
            "offset" => ("MPI_Offset", "i64"),
            "large_count" => ("MPI_Count", "i64"),
            "aint" | "extent" => ("MPI_Aint", "i64"),
            "int" | "count" | "displacement" | "dimensions" | "index" | "logical" | "rank" | "tag"
            | "color" | "keyval" | "error_code" | "strlen" | "argc" => ("int", "i32"),
            "combiner" | "comparison" | "distribution" | "order" | "split_type" | "thread_level"
            | "topology" | "type_class" => ("int", "i32"),
            "assertion" | "lock_type" => ("int", "i32"),
            "fortran_handle" => ("MPI_Fint", "i32"),
            "fortran_status" => return Some(Self { c: "MPI_Fint", ..Self::named("status", large)? }),
            "f08_status" => return Some(Self { c: "MPI_F08_status", ..Self::named("status", large)? }),
            "range" => ("int", "[i32; 3]"),
            "seconds" => ("double", "f64"),
            "string" => ("char", "u8"),
            "word" => ("char *", "usize"),
            "root_string" => ("char", "u8"),
            "argument" => ("char *", "usize"),
            "argument_list" => ("char **", "usize"),
            "weight" => ("int", "i32"),
            "argv" => ("char **", "usize"),
            "buffer" | "value" => ("void", "u8"),
            "location" => ("const void *", "usize"),
            "pointer" => ("void *", "usize"),
            "comm" => ("MPI_Comm", "CommHandle"),
            "datatype" => ("MPI_Datatype", "TypeHandle"),
            "errhandler" => ("MPI_Errhandler", "HandlerHandle"),
            "file" => ("MPI_File", "FileHandle"),
            "group" => ("MPI_Group", "GroupHandle"),
            "info" | "stream_info" => ("MPI_Info", "InfoHandle"),
            "message" => ("MPI_Message", "MessageHandle"),
            "op" => ("MPI_Op", "OpHandle"),
            "request" => ("MPI_Request", "RequestHandle"),
            "session" => ("MPI_Session", "SessionHandle"),
            "stream" => ("MPIX_Stream", "StreamHandle"),
            "win" => ("MPI_Win", "WinHandle"),
            "status" | "late_status" => ("MPI_Status", "Status"),
            "comm_errhandler_function" => ("MPI_Comm_errhandler_function *", "Option<ErrhandlerFunction>"),
            "file_errhandler_function" => ("MPI_File_errhandler_function *", "Option<ErrhandlerFunction>"),
            "session_errhandler_function" => {
                ("MPI_Session_errhandler_function *", "Option<ErrhandlerFunction>")
            }
            "win_errhandler_function" => ("MPI_Win_errhandler_function *", "Option<ErrhandlerFunction>"),
            "comm_copy_attr_function" => ("MPI_Comm_copy_attr_function *", "Option<CopyAttrFunction>"),
            "comm_delete_attr_function" => ("MPI_Comm_delete_attr_function *", "Option<DeleteAttrFunction>"),
            "type_copy_attr_function" => ("MPI_Type_copy_attr_function *", "Option<CopyAttrFunction>"),
            "type_delete_attr_function" => ("MPI_Type_delete_attr_function *", "Option<DeleteAttrFunction>"),
            "win_copy_attr_function" => ("MPI_Win_copy_attr_function *", "Option<CopyAttrFunction>"),
            "win_delete_attr_function" => ("MPI_Win_delete_attr_function *", "Option<DeleteAttrFunction>"),
            "query_function" => ("MPI_Grequest_query_function *", "Option<QueryFunction>"),
            "free_function" => ("MPI_Grequest_free_function *", "Option<FreeFunction>"),
            "cancel_function" => ("MPI_Grequest_cancel_function *", "Option<CancelFunction>"),
            "binding" | "pvar_class" | "scope" | "verbosity" => ("int", "i32"),
            "enumeration" => ("MPI_T_enum", "usize"),
            "cvar" => ("MPI_T_cvar_handle", "usize"),
            "pvar" => ("MPI_T_pvar_handle", "usize"),
            "pvar_session" => ("MPI_T_pvar_session", "usize"),
            "event" => ("MPI_T_event_instance", "usize"),
            "registration" => ("MPI_T_event_registration", "usize"),
            "safety" => ("MPI_T_cb_safety", "i32"),
            "source_order" => ("MPI_T_source_order", "i32"),
            "event_callback" => ("MPI_T_event_cb_function *", "usize"),
            "event_free_callback" => ("MPI_T_event_free_cb_function *", "usize"),
            "event_dropped_callback" => ("MPI_T_event_dropped_cb_function *", "usize"),
            "user_function" if large => ("MPI_User_function_c *", "Option<UserFunction<i64>>"),
            "user_function" => ("MPI_User_function *", "Option<UserFunction<i32>>"),
            _ => return None,
        };
        Some(Self { name: name.into(), c, rust })
    }

    /// Whether C passes even an input of this kind by its address.
    pub fn is_indirect(&self) -> bool {
        matches!(&*self.name, "buffer" | "status" | "string" | "root_string" | "value")
    }

    /// Whether this kind names an object, and so has a null value.
    pub fn is_handle(&self) -> bool {
        self.rust.ends_with("Handle")
    }

    /// Whether `canele_mpi` takes this kind as an `i64`, whatever its width in C.
    pub fn is_widened(&self) -> bool {
        matches!(&*self.name, "count" | "displacement")
    }
}

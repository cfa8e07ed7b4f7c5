//! What each kind of argument is in C and in Rust.
//!
//! Kinds that are all `int` here stay apart in the table because other bindings treat them
//! differently: Fortran counts indices from 1, and another ABI has its own special ranks and tags.

/// The meaning and the representation of an argument, or of an array's elements.
pub struct Kind {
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
            "large_count" => ("MPI_Count", "i64"),
            "aint" | "extent" => ("MPI_Aint", "i64"),
            "int" | "count" | "displacement" | "dimensions" | "index" | "logical" | "rank" | "tag"
            | "color" | "keyval" | "error_code" | "strlen" | "argc" => ("int", "i32"),
            "combiner" | "comparison" | "distribution" | "order" | "split_type" | "thread_level"
            | "topology" | "type_class" => ("int", "i32"),
            "range" => ("int", "[i32; 3]"),
            "seconds" => ("double", "f64"),
            "string" => ("char", "u8"),
            "argv" => ("char **", "usize"),
            "buffer" => ("void", "u8"),
            "location" => ("const void *", "usize"),
            "pointer" => ("void *", "usize"),
            "comm" => ("MPI_Comm", "CommHandle"),
            "datatype" => ("MPI_Datatype", "TypeHandle"),
            "errhandler" => ("MPI_Errhandler", "HandlerHandle"),
            "group" => ("MPI_Group", "GroupHandle"),
            "info" => ("MPI_Info", "InfoHandle"),
            "message" => ("MPI_Message", "MessageHandle"),
            "op" => ("MPI_Op", "OpHandle"),
            "request" => ("MPI_Request", "RequestHandle"),
            "status" => ("MPI_Status", "Status"),
            "comm_errhandler_function" => {
                ("MPI_Comm_errhandler_function *", "Option<CommErrhandlerFunction>")
            }
            "user_function" => ("MPI_User_function *", "Option<UserFunction>"),
            _ => return None,
        };
        Some(Self { name: name.into(), c, rust })
    }

    /// Whether C passes even an input of this kind by its address.
    pub fn is_indirect(&self) -> bool {
        matches!(&*self.name, "buffer" | "status" | "string")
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

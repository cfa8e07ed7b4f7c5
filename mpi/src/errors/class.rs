//! The standard's error classes, with the values of MPICH's ABI.

macro_rules! classes {
    ($($variant:ident: $name:ident = $value:literal, $meaning:literal;)*) => {
        /// A kind of error.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Class {
            $(#[doc = $meaning] $variant = $value,)*
        }

        impl Class {
            /// Every class.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its name in C.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($name),)*
                }
            }

            /// What it means, in a few words.
            pub fn meaning(self) -> &'static str {
                match self {
                    $(Self::$variant => $meaning,)*
                }
            }
        }
    };
}

classes! {
    Buffer: MPI_ERR_BUFFER = 1, "bad buffer";
    Count: MPI_ERR_COUNT = 2, "bad count";
    Type: MPI_ERR_TYPE = 3, "bad datatype";
    Tag: MPI_ERR_TAG = 4, "bad tag";
    Comm: MPI_ERR_COMM = 5, "bad communicator";
    Rank: MPI_ERR_RANK = 6, "bad rank";
    Root: MPI_ERR_ROOT = 7, "bad root";
    Group: MPI_ERR_GROUP = 8, "bad group";
    Op: MPI_ERR_OP = 9, "bad reduction operation";
    Topology: MPI_ERR_TOPOLOGY = 10, "bad topology";
    Dims: MPI_ERR_DIMS = 11, "bad dimensions";
    Arg: MPI_ERR_ARG = 12, "bad argument";
    Unknown: MPI_ERR_UNKNOWN = 13, "error of an unknown kind";
    Truncate: MPI_ERR_TRUNCATE = 14, "message longer than its buffer";
    Other: MPI_ERR_OTHER = 15, "error that has no class of its own";
    Intern: MPI_ERR_INTERN = 16, "fault in the MPI library";
    InStatus: MPI_ERR_IN_STATUS = 17, "a request failed; its status has the error code";
    Pending: MPI_ERR_PENDING = 18, "request not yet complete";
    Request: MPI_ERR_REQUEST = 19, "bad request or message handle";
    Access: MPI_ERR_ACCESS = 20, "access to the file refused";
    Amode: MPI_ERR_AMODE = 21, "bad file access mode";
    BadFile: MPI_ERR_BAD_FILE = 22, "bad file name";
    Conversion: MPI_ERR_CONVERSION = 23, "a data conversion function failed";
    DupDatarep: MPI_ERR_DUP_DATAREP = 24, "data representation registered twice";
    FileExists: MPI_ERR_FILE_EXISTS = 25, "the file exists already";
    FileInUse: MPI_ERR_FILE_IN_USE = 26, "the file is open in some process";
    File: MPI_ERR_FILE = 27, "bad file handle";
    Info: MPI_ERR_INFO = 28, "bad info object";
    InfoKey: MPI_ERR_INFO_KEY = 29, "info key too long";
    InfoValue: MPI_ERR_INFO_VALUE = 30, "info value too long";
    InfoNokey: MPI_ERR_INFO_NOKEY = 31, "no such info key";
    Io: MPI_ERR_IO = 32, "input or output failed";
    Name: MPI_ERR_NAME = 33, "no service of that name";
    NoMem: MPI_ERR_NO_MEM = 34, "out of memory";
    NotSame: MPI_ERR_NOT_SAME = 35, "processes disagree in a collective call";
    NoSpace: MPI_ERR_NO_SPACE = 36, "out of disk space";
    NoSuchFile: MPI_ERR_NO_SUCH_FILE = 37, "no such file";
    Port: MPI_ERR_PORT = 38, "bad port name";
    Quota: MPI_ERR_QUOTA = 39, "over the disk quota";
    ReadOnly: MPI_ERR_READ_ONLY = 40, "the file or its file system is read-only";
    Service: MPI_ERR_SERVICE = 41, "the service is not published";
    Spawn: MPI_ERR_SPAWN = 42, "processes could not be started";
    UnsupportedDatarep: MPI_ERR_UNSUPPORTED_DATAREP = 43, "data representation not supported";
    UnsupportedOperation: MPI_ERR_UNSUPPORTED_OPERATION = 44, "operation not supported";
    Win: MPI_ERR_WIN = 45, "bad window";
    Base: MPI_ERR_BASE = 46, "bad base address";
    Locktype: MPI_ERR_LOCKTYPE = 47, "bad lock type";
    Keyval: MPI_ERR_KEYVAL = 48, "bad attribute key";
    RmaConflict: MPI_ERR_RMA_CONFLICT = 49, "accesses to a window conflict";
    RmaSync: MPI_ERR_RMA_SYNC = 50, "one-sided calls wrongly synchronised";
    Size: MPI_ERR_SIZE = 51, "bad size";
    Disp: MPI_ERR_DISP = 52, "bad displacement";
    Assert: MPI_ERR_ASSERT = 53, "bad assertion";
    RmaRange: MPI_ERR_RMA_RANGE = 55, "access outside the window";
    RmaAttach: MPI_ERR_RMA_ATTACH = 56, "memory cannot be attached";
    RmaShared: MPI_ERR_RMA_SHARED = 57, "memory cannot be shared";
    RmaFlavor: MPI_ERR_RMA_FLAVOR = 58, "wrong kind of window";
    Session: MPI_ERR_SESSION = 75, "bad session";
    ProcAborted: MPI_ERR_PROC_ABORTED = 76, "another process has aborted";
    ValueTooLarge: MPI_ERR_VALUE_TOO_LARGE = 77, "value too large for its argument";
    Errhandler: MPI_ERR_ERRHANDLER = 80, "bad error handler";
    Abi: MPI_ERR_ABI = 81, "the ABI's properties are set already";
    Stream: MPIX_ERR_STREAM = 106, "bad stream";

    ToolMemory: MPI_T_ERR_MEMORY = 59, "MPI_T: out of memory";
    ToolNotInitialized: MPI_T_ERR_NOT_INITIALIZED = 60, "MPI_T: not initialised";
    ToolCannotInit: MPI_T_ERR_CANNOT_INIT = 61, "MPI_T: cannot be initialised now";
    ToolInvalidIndex: MPI_T_ERR_INVALID_INDEX = 62, "MPI_T: bad index";
    ToolInvalidItem: MPI_T_ERR_INVALID_ITEM = 63, "MPI_T: bad item";
    ToolInvalidHandle: MPI_T_ERR_INVALID_HANDLE = 64, "MPI_T: bad handle";
    ToolOutOfHandles: MPI_T_ERR_OUT_OF_HANDLES = 65, "MPI_T: out of handles";
    ToolOutOfSessions: MPI_T_ERR_OUT_OF_SESSIONS = 66, "MPI_T: out of sessions";
    ToolInvalidSession: MPI_T_ERR_INVALID_SESSION = 67, "MPI_T: bad session";
    ToolCvarSetNotNow: MPI_T_ERR_CVAR_SET_NOT_NOW = 68, "MPI_T: the variable cannot be set now";
    ToolCvarSetNever: MPI_T_ERR_CVAR_SET_NEVER = 69, "MPI_T: the variable can no longer be set";
    ToolPvarNoStartstop: MPI_T_ERR_PVAR_NO_STARTSTOP = 70, "MPI_T: the variable cannot be started or stopped";
    ToolPvarNoWrite: MPI_T_ERR_PVAR_NO_WRITE = 71, "MPI_T: the variable cannot be written";
    ToolPvarNoAtomic: MPI_T_ERR_PVAR_NO_ATOMIC = 72, "MPI_T: the variable cannot be read and reset at once";
    ToolInvalidName: MPI_T_ERR_INVALID_NAME = 73, "MPI_T: no such name";
    ToolInvalid: MPI_T_ERR_INVALID = 74, "MPI_T: bad argument";
    ToolNotSupported: MPI_T_ERR_NOT_SUPPORTED = 78, "MPI_T: not supported";
    ToolNotAccessible: MPI_T_ERR_NOT_ACCESSIBLE = 79, "MPI_T: not accessible now";
}

//! All that MPI keeps in a process, and the phases that it goes through.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

use canele::raw::collective::Team;
use canele::raw::{Guard, Lock, Runtime, Threads};
use canele_base::report;
use parking_lot::Mutex;

use crate::collectives::reductions::UserOp;
use crate::communicators::Comms;
use crate::constants::{ERR_LASTCODE, THREAD_MULTIPLE};
use crate::datatypes::{Type, Types, predefined_types};
use crate::environment::Allocations;
use crate::errors::{Codes, HandlerEntry};
use crate::groups::Group;
use crate::point_to_point::buffered::Attached;
use crate::point_to_point::probe::Message;
use crate::point_to_point::request::Request;
use crate::table::Table;
use crate::{
    Class, Error, GroupHandle, HandlerHandle, MessageHandle, OpHandle, RequestHandle, Result, TypeHandle,
};

/// What exists before `MPI_Init` and after `MPI_Finalize`. Any thread may use it at any time.
pub struct Process {
    mpi: OnceLock<Mpi>,
    has_begun: AtomicBool,
    has_ended: AtomicBool,
    serialized: Threads,
    pub(crate) codes: Mutex<Codes>,
    /// The attribute `MPI_LASTUSEDCODE`, which the program reads in place.
    pub(crate) last_class: AtomicI32,
}

/// What `MPI_Init` makes.
pub struct Mpi {
    pub(crate) process: &'static Process,
    pub(crate) runtime: Runtime,
    objects: Lock<Objects>,
    /// Like `predefined`, this never changes, and so is read without the lock.
    pub(crate) world: Arc<Team>,
    predefined: Box<[Arc<Type>]>,
    pub(crate) thread_level: i32,
    pub(crate) main_thread: ThreadId,
    pub(crate) supports_cuda: bool,
}

/// What the program has made.
pub(crate) struct Objects {
    pub requests: Table<RequestHandle, Request>,
    pub messages: Table<MessageHandle, Message>,
    pub comms: Comms,
    pub groups: Table<GroupHandle, Arc<Group>>,
    pub types: Types,
    pub ops: Table<OpHandle, UserOp>,
    pub handlers: Table<HandlerHandle, HandlerEntry>,
    pub attached: Option<Attached>,
    pub allocations: Allocations,
}

impl Process {
    /// A process that has not started MPI. `serialized` is what it may assume of the threads of a program
    /// that does not ask for `MPI_THREAD_MULTIPLE`.
    pub const fn new(serialized: Threads) -> Self {
        Self {
            mpi: OnceLock::new(),
            has_begun: AtomicBool::new(false),
            has_ended: AtomicBool::new(false),
            serialized,
            codes: Mutex::new(Codes::new()),
            last_class: AtomicI32::new(ERR_LASTCODE),
        }
    }

    /// MPI, between its start and its end.
    #[inline(always)]
    pub fn running(&self) -> Result<&Mpi> {
        self.started().filter(|_| !self.has_ended()).ok_or_else(|| self.not_running())
    }

    #[cold]
    #[inline(never)]
    fn not_running(&self) -> Error {
        if self.has_ended() {
            Error::new(Class::Other, "MPI has ended; make this call before MPI_Finalize")
        } else {
            Error::new(Class::Other, "MPI has not started; call MPI_Init first")
        }
    }

    #[inline(always)]
    pub(crate) fn started(&self) -> Option<&Mpi> {
        self.mpi.get()
    }

    #[inline(always)]
    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Acquire)
    }

    pub(crate) fn start(&'static self, thread_level: i32) -> Result<()> {
        if self.has_begun.swap(true, Ordering::AcqRel) {
            let message = "MPI has already started, and does so only once; ask MPI_Initialized first";
            return Err(Error::new(Class::Other, message));
        }
        let threads = if thread_level == THREAD_MULTIPLE { Threads::any() } else { self.serialized };
        let runtime = Runtime::start(threads)?;
        let (world, predefined) = (Arc::new(Team::world(&runtime, threads)), predefined_types());
        let objects = Objects {
            requests: Table::default(),
            messages: Table::default(),
            comms: Comms::new(world.clone()),
            groups: Table::default(),
            types: Types::new(&predefined),
            ops: Table::default(),
            handlers: Table::default(),
            attached: None,
            allocations: Allocations::default(),
        };
        let supports_cuda = runtime.lock().has_gpu_support();
        self.mpi.get_or_init(|| Mpi {
            process: self,
            runtime,
            objects: Lock::new(objects, threads),
            world,
            predefined,
            thread_level,
            main_thread: thread::current().id(),
            supports_cuda,
        });
        Ok(())
    }

    pub(crate) fn end(&self) -> Result<()> {
        self.running()?.runtime.finalize()?;
        self.has_ended.store(true, Ordering::Release);
        Ok(())
    }

    /// Says why, and ends the job with `code`.
    pub(crate) fn abort(&self, code: i32, cause: &str) -> ! {
        let Some(mpi) = self.started() else {
            report(cause);
            // The launcher takes an early exit for a failure, and ends the other ranks.
            std::process::exit(code)
        };
        report(format_args!("rank {}: {cause}", mpi.runtime.rank()));
        mpi.runtime.abort(code)
    }
}

impl Mpi {
    /// Locks the objects. The engine may be locked already, but must not be locked while they are.
    #[inline(always)]
    pub(crate) fn objects(&self) -> Guard<'_, Objects> {
        self.objects.lock()
    }

    #[inline(always)]
    pub(crate) fn predefined(&self, datatype: TypeHandle) -> Option<&Arc<Type>> {
        self.predefined.get(datatype.position()?)
    }
}

//! All that MPI keeps in a process, and the phases that it goes through.
//!
//! `MPI_Init` and any number of sessions share one engine, which the first of them starts. A process can join
//! its job only once. So it leaves in `MPI_Finalize` if no session is open then, and otherwise as it exits.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Arc, LazyLock, Once, OnceLock};
use std::thread::{self, ThreadId};

use canele::raw::collective::Team;
use canele::raw::{Guard, Lock, Runtime, Threads};
use canele_base::{Settings, report};
use parking_lot::Mutex;

use crate::attributes::Attributes;
use crate::collectives::operations::UserOp;
use crate::communicators::Comms;
use crate::constants::{ERR_LASTCODE, THREAD_MULTIPLE, THREAD_SERIALIZED};
use crate::datatypes::{Type, Types, predefined_types};
use crate::environment::Allocations;
use crate::errors::Codes;
use crate::errors::handlers::Handlers;
use crate::files::Files;
use crate::groups::Group;
use crate::info::Infos;
use crate::one_sided::Window;
use crate::point_to_point::buffered::{self, Attached};
use crate::point_to_point::probe::Message;
use crate::point_to_point::request::Request;
use crate::processes::{self, Processes};
use crate::sessions::Session;
use crate::streams::Stream;
use crate::table::Table;
use crate::tools::Tools;
use crate::{
    Class, Error, GroupHandle, MessageHandle, OpHandle, RequestHandle, Result, SessionHandle, StreamHandle,
    TypeHandle, WinHandle,
};

/// What exists before `MPI_Init` and after `MPI_Finalize`. Any thread may use it at any time.
pub struct Process {
    mpi: OnceLock<Mpi>,
    /// Whether MPI may be called: the world or some session is open.
    is_open: AtomicBool,
    /// Held while either opens or closes.
    life: Mutex<Life>,
    /// The id of the process that has joined the job. A child that it forks has all this too, but is no member.
    member: OnceLock<u32>,
    pub(crate) world: OnceLock<World>,
    /// Whether `MPI_Finalize` has been called.
    has_ended: AtomicBool,
    /// Whether the program has code that may make [native](crate::native) calls, from any thread.
    pub(crate) has_native_code: AtomicBool,
    mail: Once,
    serialized: Threads,
    watch_exit: fn(),
    pub(crate) infos: LazyLock<Mutex<Infos>>,
    pub(crate) handlers: LazyLock<Mutex<Handlers>>,
    pub(crate) codes: Mutex<Codes>,
    pub(crate) tools: Mutex<Tools>,
    /// The attribute `MPI_LASTUSEDCODE`, which the program reads in place.
    pub(crate) last_class: AtomicI32,
}

struct Life {
    sessions: usize,
    is_exit_watched: bool,
    has_left: bool,
}

/// What `MPI_Init` has settled.
pub(crate) struct World {
    pub thread_level: i32,
    pub main_thread: ThreadId,
}

/// What `MPI_Init` or the first session makes.
pub struct Mpi {
    pub(crate) process: &'static Process,
    pub(crate) runtime: Runtime,
    objects: Lock<Objects>,
    pub(crate) threads: Threads,
    /// Like `predefined`, this never changes, and so is read without the lock.
    pub(crate) world: Arc<Team>,
    predefined: Box<[Arc<Type>]>,
    pub(crate) thread_level: i32,
    pub(crate) main_thread: ThreadId,
    pub(crate) gpu_vendors: Vec<canele_base::Vendor>,
    /// `NMAD_ISEND_CHECK`
    pub(crate) checks_sends: bool,
    pub(crate) processes: Processes,
}

/// What the program has made.
pub(crate) struct Objects {
    pub requests: Table<RequestHandle, Request>,
    pub messages: Table<MessageHandle, Message>,
    pub comms: Comms,
    pub files: Files,
    pub groups: Table<GroupHandle, Arc<Group>>,
    pub types: Types,
    pub windows: Table<WinHandle, Arc<Window>>,
    pub ops: Table<OpHandle, UserOp>,
    pub attributes: Attributes,
    pub sessions: Table<SessionHandle, Session>,
    pub streams: Table<StreamHandle, Arc<Stream>>,
    pub attached: Attached,
    /// The number of the latest partitioned send.
    pub last_channel: u32,
    pub allocations: Allocations,
}

impl Process {
    /// A process that has not started MPI. `serialized` is what it may assume of the threads of a program
    /// that does not ask for `MPI_THREAD_MULTIPLE`. `watch_exit` has [`exit`](Self::exit) called when the
    /// process exits.
    pub const fn new(serialized: Threads, watch_exit: fn()) -> Self {
        Self {
            mpi: OnceLock::new(),
            is_open: AtomicBool::new(false),
            life: Mutex::new(Life { sessions: 0, is_exit_watched: false, has_left: false }),
            member: OnceLock::new(),
            world: OnceLock::new(),
            has_ended: AtomicBool::new(false),
            has_native_code: AtomicBool::new(false),
            mail: Once::new(),
            serialized,
            watch_exit,
            infos: LazyLock::new(Mutex::default),
            handlers: LazyLock::new(Mutex::default),
            codes: Mutex::new(Codes::new()),
            tools: Mutex::new(Tools::new()),
            last_class: AtomicI32::new(ERR_LASTCODE),
        }
    }

    /// MPI, between its start and its end.
    #[inline(always)]
    pub fn running(&self) -> Result<&Mpi> {
        self.started().filter(|_| self.is_open.load(Ordering::Acquire)).ok_or_else(|| self.not_running())
    }

    #[cold]
    #[inline(never)]
    fn not_running(&self) -> Error {
        if self.has_ended() {
            Error::new(Class::Other, "MPI has ended; make this call before MPI_Finalize")
        } else if self.started().is_some() {
            Error::new(Class::Other, "no session is open; make this call before MPI_Session_finalize")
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

    /// Opens the world, and gives its level of thread support.
    pub(crate) fn start(&'static self, required: i32) -> Result<i32> {
        let life = self.life.lock();
        if self.world.get().is_some() {
            let message = "MPI has already started, and does so only once; ask MPI_Initialized first";
            return Err(Error::new(Class::Other, message));
        }
        if life.has_left {
            let message = "this process left its job in nm_launcher_exit; call MPI_Init before that";
            return Err(Error::new(Class::Other, message));
        }
        let thread_level = self.engine(required)?.provided(required);
        self.world.get_or_init(|| World { thread_level, main_thread: thread::current().id() });
        self.settle(&life);
        processes::join_parent(self.running()?)?;
        Ok(thread_level)
    }

    /// Refuses a call that needs the world, unless that is open.
    pub(crate) fn check_world(&self) -> Result<()> {
        match self.world.get() {
            Some(_) if self.has_ended() => Err(self.not_running()),
            Some(_) => Ok(()),
            None => Err(Error::new(Class::Other, "MPI_Init has not been called; only sessions are open")),
        }
    }

    /// Whether this is a child that the program has forked. Its exit handlers may well finalise, which must then do
    /// nothing: the job is its parent's, and the threads that held locks are gone.
    pub(crate) fn is_fork(&self) -> bool {
        self.member.get().is_some_and(|&member| member != std::process::id())
    }

    /// All that `MPI_Finalize` does in a fork.
    pub(crate) fn note_end(&self) {
        self.has_ended.store(true, Ordering::Release);
    }

    /// Closes the world.
    pub(crate) fn end(&self) -> Result<()> {
        let mut life = self.life.lock();
        if life.sessions == 0 {
            self.running()?.leave()?;
            life.has_left = true;
        } else {
            self.running()?.rest();
        }
        self.note_end();
        self.settle(&life);
        Ok(())
    }

    pub(crate) fn open_session(&'static self, thread_level: i32) -> Result<&'static Mpi> {
        let mut life = self.life.lock();
        if life.has_left {
            let message = "this process left its job in MPI_Finalize or nm_launcher_exit; keep a session open across that call";
            return Err(Error::new(Class::Other, message));
        }
        let mpi = self.engine(thread_level)?;
        if !std::mem::replace(&mut life.is_exit_watched, true) {
            (self.watch_exit)();
        }
        life.sessions += 1;
        self.settle(&life);
        Ok(mpi)
    }

    pub(crate) fn close_session(&self, mpi: &Mpi) -> Result<()> {
        self.close_session_then(mpi, |_| Ok(()))
    }

    /// The same, and leaves the job now if nothing else is open.
    pub(crate) fn close_session_and_leave(&self, mpi: &Mpi) -> Result<()> {
        if self.is_fork() {
            return Ok(());
        }
        self.close_session_then(mpi, |life| mpi.leave().map(|()| life.has_left = true))
    }

    /// The last session stays open while it waits, since callbacks run meanwhile and make calls.
    fn close_session_then(&self, mpi: &Mpi, if_last: impl FnOnce(&mut Life) -> Result<()>) -> Result<()> {
        let mut life = self.life.lock();
        life.sessions -= 1;
        if life.sessions > 0 || self.has_world() {
            return Ok(());
        }
        let outcome = buffered::detach_all(mpi).map(|()| mpi.rest()).and_then(|()| if_last(&mut life));
        self.settle(&life);
        outcome
    }

    fn has_world(&self) -> bool {
        self.world.get().is_some() && !self.has_ended()
    }

    fn settle(&self, life: &Life) {
        self.is_open.store(self.has_world() || life.sessions > 0, Ordering::Release);
    }

    /// Has native callbacks and relays run from now on.
    #[inline]
    pub(crate) fn open_mail(&self, mpi: &'static Mpi) {
        self.mail.call_once(|| mpi.runtime.open_mail());
    }

    /// Leaves the job as the process exits, if a session kept it in. To exit without having finalised is to
    /// fail the job.
    pub fn exit(&self) {
        let (Some(mpi), Some(life)) = (self.started(), self.life.try_lock()) else { return };
        let has_finished = self.has_ended() || self.running().is_err();
        if has_finished && !life.has_left && !self.is_fork() {
            // Native callbacks may yet run, and make calls.
            self.is_open.fetch_or(self.has_native_code.load(Ordering::Relaxed), Ordering::Release);
            mpi.leave().unwrap_or_else(|error| self.abort(error.class() as i32, error.message()));
            self.settle(&life);
        }
    }

    /// What all share, which is started for `thread_level` unless it has been.
    fn engine(&'static self, thread_level: i32) -> Result<&'static Mpi> {
        if let Some(mpi) = self.started() {
            return Ok(mpi);
        }
        let (overrides, has_locks) = self.tools.lock().fix(thread_level);
        let has_locks = has_locks || self.has_native_code.load(Ordering::Relaxed);
        let threads = if has_locks { Threads::any() } else { self.serialized };
        let runtime = Runtime::start_with(threads, &overrides)?;
        self.member.get_or_init(std::process::id);
        let (world, predefined) = (Arc::new(Team::world(&runtime, threads)), predefined_types());
        let objects = Objects {
            requests: Table::default(),
            messages: Table::default(),
            comms: Comms::new(&runtime, world.clone()),
            files: Files::default(),
            groups: Table::default(),
            types: Types::new(&predefined),
            windows: Table::default(),
            ops: Table::default(),
            attributes: Attributes::default(),
            sessions: Table::default(),
            streams: Table::default(),
            attached: Attached::default(),
            last_channel: 0,
            allocations: Allocations::default(),
        };
        let gpu_vendors = runtime.lock().gpu_vendors();
        let checks_sends = runtime.lock().settings().isend_check;
        let mpi = self.mpi.get_or_init(|| Mpi {
            process: self,
            runtime,
            objects: Lock::new(objects, threads),
            threads,
            world,
            predefined,
            thread_level,
            main_thread: thread::current().id(),
            gpu_vendors,
            checks_sends,
            processes: Processes::new(),
        });
        // It may have to relay a multicast before its first native call.
        if self.has_native_code.load(Ordering::Relaxed) {
            self.open_mail(mpi);
        }
        mpi.runtime.start_threads()?;
        Ok(mpi)
    }

    /// The settings that MPI would start with now.
    pub(crate) fn next_settings(&self) -> Result<Settings> {
        Ok(Settings::from_env_but(&self.tools.lock().written)?.0)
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
    /// The level of thread support for one who asks for `required`.
    pub(crate) fn provided(&self, required: i32) -> i32 {
        if self.thread_level == THREAD_MULTIPLE { required } else { required.min(THREAD_SERIALIZED) }
    }

    /// Ends what streams have queued and the sends whose requests were freed, since the program may now reuse their buffers.
    fn rest(&self) {
        self.runtime.wait_until(|engine| engine.is_at_rest().then_some(()));
    }

    /// Leaves the job, together with every other process of it.
    fn leave(&self) -> Result<()> {
        self.processes.close();
        Ok(self.runtime.finalize()?)
    }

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

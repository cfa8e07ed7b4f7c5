//! Files.
//!
//! A view makes a file a stream of bytes, and a buffer is another; an access copies a range of one to the other.
//! It does so alone (`independent`) or by way of a few aggregators (`two_phase`), as one future for the
//! blocking, nonblocking and split forms alike.
//!
//! A process whose arguments to a collective call are refused still takes part, so that all fail together.

pub mod access;
mod agreement;
pub mod consistency;
mod coverage;
mod disk;
mod hints;
mod independent;
pub mod manipulation;
pub mod pointers;
pub mod representations;
mod shared;
mod sieve;
mod transfer;
mod two_phase;
pub mod views;
mod window;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use canele::raw::collective::Team;
use parking_lot::Mutex;

use self::agreement::Agreement;
use self::disk::{Disk, System};
use self::hints::{Choice, Hints};
use self::representations::Representation;
use self::shared::SharedPointer;
use self::views::View;
use crate::constants::{MODE_RDONLY, MODE_SEQUENTIAL, MODE_WRONLY};
use crate::info::{Assertion, Info};
use crate::table::Table;
use crate::{Class, Error, FileHandle, Handle, Mpi, RequestHandle, Result};

/// A process's open files, and the representations that it has registered.
#[derive(Default)]
pub(crate) struct Files {
    open: Table<FileHandle, Arc<File>>,
    representations: HashMap<Vec<u8>, Representation>,
}

/// One process's part of an open file.
struct File {
    /// As the program gave it.
    name: Vec<u8>,
    amode: i32,
    disk: Disk,
    /// Whether all the processes see one another's locks on it.
    has_locks: bool,
    team: Team,
    /// For each rank, how many ranks before it are on its node.
    seats: Vec<usize>,
    /// Its hints about kinds of memory, which each process has for itself.
    kinds: Mutex<Info>,
    shared: SharedPointer,
    /// Never held while anything waits.
    state: Mutex<State>,
    /// How many collective accesses have begun, which tells their messages apart.
    collectives: AtomicU64,
    /// How many accesses are under way as tasks.
    tasks: AtomicUsize,
}

struct State {
    rules: Rules,
    /// The individual file pointer, in bytes of the view.
    pointer: u64,
    /// The split collective that has begun: the name of the call that ends it, and its request.
    split: Option<(&'static str, RequestHandle)>,
}

/// What only collective calls change. An access keeps those that it began with.
#[derive(Clone)]
struct Rules {
    view: Arc<View>,
    /// Whether any process's view has gaps.
    has_gaps: bool,
    hints: Hints,
    is_atomic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Direction {
    Read,
    Write,
}

fn find(mpi: &Mpi, fh: FileHandle) -> Result<Arc<File>> {
    mpi.objects().files.open.get(fh).cloned().ok_or_else(|| fh.invalid("fh"))
}

impl File {
    fn rules(&self) -> Rules {
        self.state.lock().rules.clone()
    }

    fn view(&self) -> Arc<View> {
        self.state.lock().rules.view.clone()
    }

    /// Takes an assertion of the kinds of memory, if one is given.
    fn narrow(&self, mpi: &Mpi, given: &Info) {
        if let Some(kinds) = Assertion::of(mpi, given) {
            kinds.narrow(&mut self.kinds.lock());
            self.team.promise_host_memory(kinds.is_host_only);
        }
    }

    fn agreement(&self, mpi: &Mpi) -> Agreement {
        Agreement::new(&mpi.forever().runtime, &self.team)
    }

    /// The agreement of a call that no access may overlap. It first waits for any that is under way.
    fn quiet_agreement(&self, mpi: &Mpi) -> Agreement {
        mpi.runtime.wait_until(|_| (self.tasks.load(Ordering::Acquire) == 0).then_some(()));
        self.agreement(mpi)
    }

    /// Whether each access locks what it touches. Writes that do so may write gaps back.
    fn takes_locks(&self, rules: &Rules, direction: Direction) -> bool {
        let sieving = rules.hints.writing.sieving;
        self.has_locks
            && match self.disk.system {
                System::Network => true,
                _ if direction == Direction::Read => false,
                System::Local => true,
                System::Parallel => {
                    sieving == Choice::Enable || sieving == Choice::Automatic && rules.has_gaps
                }
            }
    }

    fn size(&self) -> Result<u64> {
        let is_cached = self.has_locks && self.disk.system == System::Network;
        let _hold = is_cached.then(|| self.disk.hold(0..1, canele::raw::Exclusion::Writers)).transpose()?;
        self.disk.size()
    }

    fn allow(&self, direction: Direction) -> Result<()> {
        match direction {
            Direction::Read if self.amode & MODE_WRONLY != 0 => {
                Err(self.refusal(Class::Access, "MPI_MODE_WRONLY, and so cannot be read"))
            }
            Direction::Write if self.amode & MODE_RDONLY != 0 => {
                Err(self.refusal(Class::ReadOnly, "MPI_MODE_RDONLY, and so cannot be changed"))
            }
            _ => Ok(()),
        }
    }

    fn is_sequential(&self) -> bool {
        self.amode & MODE_SEQUENTIAL != 0
    }

    fn allow_seeking(&self) -> Result<()> {
        let mode = "MPI_MODE_SEQUENTIAL, which allows only the shared and ordered calls";
        if self.is_sequential() { Err(self.refusal(Class::UnsupportedOperation, mode)) } else { Ok(()) }
    }

    fn refusal(&self, class: Class, mode: &str) -> Error {
        Error::new(class, format!("{} was opened with {mode}", self.disk.path.display()))
    }
}

fn non_negative(argument: &str, value: i64) -> Result<u64> {
    value.try_into().map_err(|_| Error::argument(Class::Arg, argument, value, "0 or more"))
}

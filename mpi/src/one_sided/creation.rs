//! Making and freeing windows.
//!
//! A rank whose arguments are refused takes no part. A later failure, such as a lack of memory, is every rank's.

use std::io;
use std::sync::{Arc, OnceLock};

use canele::raw::collective::{Meeting, Team};
use canele::raw::{Lock, Mapping, Runtime, SharedFile};
use parking_lot::Mutex;

use super::epochs::Epochs;
use super::hints::Hints;
use super::locks::WORDS;
use super::memory::{Backing, Memory, Part, check_given, check_size, residence_of};
use super::{Attributes, Window, find, service};
use crate::constants::*;
use crate::{Class, CommHandle, Data, Error, InfoHandle, Mpi, Result, WinHandle, attributes, communicators};

/// A window that its ranks are setting up.
struct Draft<'a> {
    runtime: &'a Runtime,
    team: Arc<Team>,
    meeting: Meeting,
    hints: Hints,
}

impl<'a> Draft<'a> {
    fn new(mpi: &'a Mpi, info: InfoHandle, comm: CommHandle) -> Result<Self> {
        communicators::require_intra(mpi, comm)?;
        let given = mpi.info(info)?;
        let mut hints = Hints::new(&given, mpi.memory_kinds(comm)?);
        let team = mpi.with_team(comm, |team| Ok(team.duplicate(&mpi.runtime)?))?;
        hints.narrow(mpi, &given, &team);
        // Every way on from here is collective, so no note can come before this.
        mpi.runtime.lock().open_inbox(team.space());
        Ok(Self { runtime: &mpi.runtime, meeting: team.meeting(), team: Arc::new(team), hints })
    }

    /// Every rank's part, with no base yet, and whether all of them say yes.
    fn meet(&self, size: isize, unit: isize, yes: bool) -> Result<(Vec<Part>, bool)> {
        let all = self.runtime.block_on(self.meeting.allgather(self.runtime, (size, unit, yes)))?;
        let parts = all.iter().map(|&(size, unit, _)| Part { size, unit, base: None });
        Ok((parts.collect(), all.iter().all(|&(.., yes)| yes)))
    }

    /// The result of a step, if that has succeeded at every rank.
    fn agree<T>(&self, result: io::Result<T>, class: Class, step: &str) -> Result<T> {
        let own = if result.is_ok() { 0 } else { u64::from(self.team.index()) + 1 };
        let failed = self.runtime.block_on(self.meeting.highest(self.runtime, own))?.checked_sub(1);
        match (result, failed) {
            (Err(cause), _) => Err(Error::new(class, format!("this rank cannot {step}: {cause}"))),
            (Ok(_), Some(rank)) => Err(Error::new(class, format!("rank {rank} of comm cannot {step}"))),
            (Ok(value), None) => Ok(value),
        }
    }

    /// Puts all the parts in one piece of shared memory: each on pages of its own, or else in one run.
    fn share(&self, parts: &mut [Part], has_gaps: bool) -> Result<Backing> {
        let Self { runtime, meeting, .. } = self;
        // Each rank maps the memory at another address, so a run has slack in which its first owner aligns it.
        let slack = runtime.block_on(meeting.highest(runtime, self.slack() as u64))? as usize;
        let room = |size: usize| {
            let padded = size.saturating_add(if size > 0 { slack } else { 0 });
            padded.checked_next_multiple_of(Mapping::ALIGNMENT).unwrap_or(usize::MAX)
        };
        let (mut starts, mut end) = (Vec::with_capacity(parts.len()), 0usize);
        for size in parts.iter().map(|part| part.size as usize) {
            starts.push(end);
            end = end.saturating_add(if has_gaps { room(size) } else { size });
        }
        let mapping = self.map_together(parts.len() * WORDS, if has_gaps { end } else { room(end) })?;
        let shifts = match slack {
            0 => vec![0; parts.len()],
            _ => {
                let own = self.shift(&mapping, starts[self.team.index() as usize]);
                runtime.block_on(meeting.allgather(runtime, own))?
            }
        };
        let first = parts.iter().position(|part| part.size > 0).map_or(0, |first| shifts[first]);
        for ((part, start), shift) in parts.iter_mut().zip(starts).zip(shifts) {
            let offset = start as isize + if has_gaps { shift } else { first };
            // Among parts that follow one another, even an empty one has a place.
            part.base = (part.size > 0 || !has_gaps).then(|| mapping.data().offset(offset));
        }
        Ok(Backing::Shared(mapping))
    }

    /// The most that a page may lie before an address of the alignment that this rank asks for.
    fn slack(&self) -> usize {
        self.hints.alignment - Mapping::ALIGNMENT
    }

    /// How far it is from `start` in a mapping to such an address.
    fn shift(&self, mapping: &Mapping, start: usize) -> isize {
        let address = mapping.data().pointer().addr() + start;
        (address.next_multiple_of(self.hints.alignment) - address) as isize
    }

    /// Rank 0 makes a file and hands it to the others. They call first, so that it never waits for one that cannot.
    fn map_together(&self, words: usize, data: usize) -> Result<Mapping> {
        let (len, others) = (Mapping::size_for(words, data), self.team.size() as usize - 1);
        let allocation = format!("get {data} bytes of shared memory");
        // The system lets a file grow past its memory, but refuses to promise as much to a process.
        let make = || Mapping::private(len).and_then(|_| SharedFile::create(len as u64));
        let made = (self.team.index() == 0).then(make).transpose();
        let made = self.agree(made, Class::NoMem, &allocation)?;
        let key = made.as_ref().map_or(0, SharedFile::key);
        let key = self.runtime.block_on(self.meeting.broadcast(self.runtime, 0, key))?;
        let end = made.map_or_else(|| self.call(key), Ok);
        let end = self.agree(end, Class::RmaShared, "share memory with rank 0")?;
        let mapping = end.hand_over(others).and_then(|file| Mapping::shared(&file, words));
        self.agree(mapping, Class::NoMem, &allocation)
    }

    fn call(&self, key: u64) -> io::Result<SharedFile> {
        // Of another job's process, only the attempt can tell.
        let maker = self.team.rank(0);
        if maker < self.runtime.size() && !self.runtime.shares_node_with(maker) {
            return Err(io::Error::other(
                "it is on another node; use a communicator from MPI_Comm_split_type",
            ));
        }
        SharedFile::call(key)
    }

    /// Gives this rank's part pages of its own.
    fn keep_apart(&self, parts: &mut [Part]) -> Result<Backing> {
        let own = &mut parts[self.team.index() as usize];
        let mapping = self.agree(
            Mapping::private(own.size as usize + self.slack()),
            Class::NoMem,
            "get the memory for its part",
        )?;
        own.base = (own.size > 0).then(|| mapping.data().offset(self.shift(&mapping, 0)));
        Ok(Backing::Private(mapping))
    }

    /// Lets `lay_out` find the memory, and starts the window's service. Also gives the base of this rank's part.
    fn finish(
        mut self,
        mpi: &Mpi,
        flavor: i32,
        lay_out: impl FnOnce(&mut Self) -> Result<(Vec<Part>, Backing)>,
    ) -> Result<(usize, WinHandle)> {
        let team = self.team.clone();
        let abandon = |_: &Error| mpi.runtime.lock().close_inbox(team.space());
        let (parts, backing) = lay_out(&mut self).inspect_err(abandon)?;
        let own = parts.get(team.index() as usize).copied().unwrap_or(Part { size: 0, unit: 1, base: None });
        let base = own.base.map_or(0, |base| base.pointer().expose_provenance());
        let unit = own.unit.try_into().unwrap_or(UNDEFINED);
        let window = Arc::new(Window {
            team: team.clone(),
            memory: Memory::new(parts, team.index(), backing),
            epochs: Epochs::new(team.index(), mpi.threads),
            channels: Lock::new(Default::default(), mpi.threads),
            service: Default::default(),
            calls: Default::default(),
            server: OnceLock::new(),
            attributes: Attributes { base, size: own.size as i64, unit, flavor },
            hints: Mutex::new(self.hints),
            name: Mutex::default(),
        });
        let win = mpi.objects().windows.insert(window.clone());
        let win = win.inspect_err(abandon)?;
        mpi.register(win);
        window.server.get_or_init(|| mpi.runtime.spawn(service::run(mpi.forever(), window.clone())));
        Ok((base, win))
    }
}

fn check_unit(unit: i64) -> Result<isize> {
    if unit > 0 {
        Ok(unit as isize)
    } else {
        Err(Error::argument(Class::Disp, "disp_unit", unit, "1 or more"))
    }
}

/// `MPI_Win_create`
pub fn win_create(
    mpi: &Mpi,
    memory: Data,
    unit: i64,
    info: InfoHandle,
    comm: CommHandle,
) -> Result<WinHandle> {
    let (size, unit) = (check_given(memory)?, check_unit(unit)?);
    let made = Draft::new(mpi, info, comm)?.finish(mpi, WIN_FLAVOR_CREATE, |draft| {
        let (mut parts, _) = draft.meet(size, unit, true)?;
        parts[draft.team.index() as usize].base = Some(memory.address);
        Ok((parts, Backing::Given(residence_of(mpi, &draft.team, memory))))
    });
    made.map(|(_, win)| win)
}

/// `MPI_Win_create_dynamic`
pub fn win_create_dynamic(mpi: &Mpi, info: InfoHandle, comm: CommHandle) -> Result<WinHandle> {
    let made = Draft::new(mpi, info, comm)?.finish(mpi, WIN_FLAVOR_DYNAMIC, |draft| {
        draft.team.barrier(draft.runtime)?;
        Ok((Vec::new(), Backing::Dynamic(Mutex::default())))
    });
    made.map(|(_, win)| win)
}

/// `MPI_Win_allocate`. The memory is shared if the ranks' messages go through shared memory, and it can be had.
pub fn win_allocate(
    mpi: &Mpi,
    size: i64,
    unit: i64,
    info: InfoHandle,
    comm: CommHandle,
) -> Result<(usize, WinHandle)> {
    let (size, unit) = (check_size(size)?, check_unit(unit)?);
    Draft::new(mpi, info, comm)?.finish(mpi, WIN_FLAVOR_ALLOCATE, |draft| {
        let team = &draft.team;
        let is_near = |index| !draft.runtime.lock().is_by_network(team.rank(index));
        let has_neighbours = team.size() > 1 && (0..team.size()).all(is_near);
        let (mut parts, may_share) = draft.meet(size, unit, has_neighbours)?;
        let shared = may_share.then(|| draft.share(&mut parts, true).ok()).flatten();
        let backing = shared.map_or_else(|| draft.keep_apart(&mut parts), Ok)?;
        draft.hints.note_alignment();
        Ok((parts, backing))
    })
}

/// `MPI_Win_allocate_shared`
pub fn win_allocate_shared(
    mpi: &Mpi,
    size: i64,
    unit: i64,
    info: InfoHandle,
    comm: CommHandle,
) -> Result<(usize, WinHandle)> {
    let (size, unit) = (check_size(size)?, check_unit(unit)?);
    Draft::new(mpi, info, comm)?.finish(mpi, WIN_FLAVOR_SHARED, |draft| {
        let (mut parts, may_have_gaps) = draft.meet(size, unit, draft.hints.allows_gaps())?;
        let backing = draft.share(&mut parts, may_have_gaps)?;
        if may_have_gaps {
            draft.hints.note_alignment();
        }
        Ok((parts, backing))
    })
}

/// `MPI_Win_free`
pub fn win_free(mpi: &Mpi, win: &mut WinHandle) -> Result<()> {
    let window = find(mpi, *win)?;
    window.epochs.with(|record| record.check_closed())?;
    attributes::delete_all(mpi, (*win).into())?;
    // Each rank has ended its epochs, so after this no note is on its way.
    window.team.barrier(&mpi.runtime)?;
    mpi.runtime.lock().close_inbox(window.team.space());
    let is_ours_to_free = mpi.objects().windows.remove(*win).is_some();
    if let Some(&server) = window.server.get().filter(|_| is_ours_to_free) {
        mpi.runtime.wait(server);
    }
    mpi.unregister(*win);
    *win = WinHandle::NULL;
    Ok(())
}

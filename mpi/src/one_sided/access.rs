//! The calls that move data. Unless the `shortcut` serves, each checks its arguments into an `Access`, which takes
//! one of the two paths.

use std::borrow::Cow;
use std::sync::Arc;

use canele::raw::Buffer;
use canele::raw::collective::Scalar;

use super::action::{Access, Action, Source};
use super::channels::Watch;
use super::locks::{Locks, Updating};
use super::memory::{Part, Place};
use super::shortcut::{self, Learnt};
use super::{Window, advance, find};
use crate::arguments::Checked;
use crate::collectives::operations::Update;
use crate::constants::PROC_NULL;
use crate::datatypes::{Predefined, Type};
use crate::{
    Class, CommHandle, Data, Error, Handle, Mpi, Names, OpHandle, RequestHandle, Result, Status, TypeHandle,
    WinHandle,
};

/// The size of the largest predefined type.
const LARGEST_ELEMENT: usize = 32;

/// The target of an access, as the program describes it. Nothing is checked yet.
#[derive(Clone, Copy)]
pub struct Target {
    /// Its rank in the window's group.
    pub rank: i32,
    /// Where the datatype is measured from, in that rank's units.
    pub displacement: i64,
    /// How many elements there are.
    pub count: i64,
    /// What each is.
    pub datatype: TypeHandle,
}

/// One call, with its window found and the form of its target checked.
struct Call<'a> {
    mpi: &'a Mpi,
    win: WinHandle,
    window: Arc<Window>,
    target: Target,
    definition: Cow<'a, Arc<Type>>,
    count: usize,
    learnt: Learnt,
    has_request: bool,
}

impl<'a> Call<'a> {
    #[inline(always)]
    fn new(mpi: &'a Mpi, target: Target, win: WinHandle, learnt: Learnt, has_request: bool) -> Result<Self> {
        let window = find(mpi, win)?;
        let definition = match mpi.predefined(target.datatype) {
            Some(definition) => Cow::Borrowed(definition),
            None => Cow::Owned(mpi.objects().types.committed(target.datatype, "target_datatype")?.clone()),
        };
        let fits = |count: &usize| definition.datatype.layout().span(*count).is_some();
        let Some(count) = usize::try_from(target.count).ok().filter(fits) else {
            let allowed = "0 or more, and fit in 64-bit memory";
            return Err(Error::argument(Class::Count, "target_count", target.count, allowed));
        };
        Ok(Self { mpi, win, window, target, definition, count, learnt, has_request })
    }

    /// The packed size of the target.
    #[inline]
    fn len(&self) -> usize {
        self.count * self.definition.datatype.size()
    }

    /// The bytes of one of the program's buffers.
    #[inline(always)]
    fn buffer<'b>(&'b self, data: &'b Checked) -> Buffer<'b> {
        self.learnt.mark(data.buffer())
    }

    /// Checks a buffer whose bytes go to the target.
    #[inline(always)]
    fn origin(&self, data: Data) -> Result<Checked<'a>> {
        let origin = data.check(self.mpi)?.on(&self.window.team);
        self.check_fit((data.names.buffer, origin.buffer().len()), ("the target", self.len()))
            .map(|()| origin)
    }

    /// Checks a buffer that takes the target's bytes.
    #[inline(always)]
    fn result(&self, data: Data) -> Result<Checked<'a>> {
        let result = data.check(self.mpi)?.on(&self.window.team);
        self.check_fit(("the target", self.len()), (data.names.buffer, result.buffer().len()))
            .map(|()| result)
    }

    #[inline]
    fn check_fit(&self, (from, len): (&str, usize), (to, room): (&str, usize)) -> Result<()> {
        if len <= room || self.target.rank == PROC_NULL {
            return Ok(());
        }
        let message =
            format!("{from} has {len} bytes, but {to} has room for {room}; check the counts and datatypes");
        Err(Error::new(Class::Truncate, message))
    }

    /// What `op` does to the target, with data of the type that `origin` has.
    fn action(&self, op: OpHandle, origin: &Checked, names: &Names) -> Result<Action> {
        let element = match (op, self.definition.element) {
            (OpHandle::REPLACE, _) => return self.check_copy(origin, names).map(|()| Action::Replace),
            (OpHandle::NO_OP, _) => {
                return Err(Error::new(Class::Op, "op is MPI_NO_OP, which only a fetch may use"));
            }
            // With no elements, no predefined operation is unsuited to their type.
            _ if self.len() == 0 && OpHandle::NAMED[1..].iter().any(|&(_, named)| named == op) => {
                return Ok(Action::Keep);
            }
            (_, Some(element)) => element,
            (_, None) => {
                let message = format!(
                    "target_datatype is {}, which is not made of one predefined type",
                    self.target.datatype.name()
                );
                return Err(Error::new(Class::Type, message));
            }
        };
        Update::new(op, element)?;
        let is_alike = origin.definition.element.is_some_and(|own| own.operand == element.operand);
        if !is_alike && !origin.buffer().is_empty() {
            return Err(unlike(names, element));
        }
        Ok(Action::Combine { op: op.bits(), element: element.handle.bits() })
    }

    /// Checks the type of a buffer that an accumulate only copies. Plain bytes and mixed types go with any other.
    fn check_copy(&self, buffer: &Checked, names: &Names) -> Result<()> {
        let is_typed = |element: &&Predefined| element.operand.is_some_and(|scalar| scalar != Scalar::Byte);
        let has_data = self.len() > 0 && !buffer.buffer().is_empty();
        match (buffer.definition.element.filter(is_typed), self.definition.element.filter(is_typed)) {
            (Some(own), Some(element)) if has_data && own.operand != element.operand => {
                Err(unlike(names, element))
            }
            _ => Ok(()),
        }
    }

    /// The predefined type of a call that works on one element.
    fn single_element(&self) -> Result<&'static Predefined> {
        let is_whole = |element: &&Predefined| {
            self.mpi.predefined(element.handle).is_some_and(|one| one.datatype.size() == self.len())
        };
        self.definition.element.filter(is_whole).ok_or_else(|| {
            Error::new(
                Class::Type,
                format!("datatype is {}, but must be predefined", self.target.datatype.name()),
            )
        })
    }

    /// Where the target lies in its part.
    #[inline(always)]
    fn place(&self, part: Option<&Part>) -> Result<Place<'_>> {
        let (displacement, layout) = (self.target.displacement, self.definition.datatype.layout());
        if displacement < 0 && part.is_some() {
            return Err(Error::argument(Class::Disp, "target_disp", displacement, "0 or more"));
        }
        let offset = (displacement as isize).checked_mul(part.map_or(1, |part| part.unit));
        let place = offset.and_then(|offset| match layout.contiguous(self.count) {
            Some(first) => {
                Some(Place { offset: offset.checked_add(first)?, count: self.len(), layout: None })
            }
            None => Some(Place { offset, count: self.count, layout: Some(layout) }),
        });
        let is_inside = |place: &Place| self.len() == 0 || part.is_none_or(|part| part.holds(*place));
        place.filter(is_inside).ok_or_else(|| self.out_of_range(place))
    }

    #[cold]
    fn out_of_range(&self, place: Option<Place>) -> Error {
        let Target { rank, displacement, .. } = self.target;
        let problem = match (place.and_then(Place::span), self.window.memory.part(rank as u32)) {
            (Some(span), Some(Part { size, .. })) => {
                format!(
                    "spans bytes {} to {}, but the window of rank {rank} has {size}",
                    span.start,
                    span.end - 1
                )
            }
            (Some(_), None) => format!("lies outside the memory that rank {rank} has attached"),
            (None, _) => "lies beyond 64-bit memory".into(),
        };
        Error::new(Class::RmaRange, format!("target_disp is {displacement}, so the access {problem}"))
    }

    /// Starts the access, and gives what its request must wait for.
    #[inline(always)]
    fn start(&self, action: Action, source: Source, result: Option<&Checked>) -> Result<RequestHandle> {
        let Self { mpi, window, .. } = self;
        let Some(rank) = window.rank(self.target.rank, "target_rank")? else {
            return Ok(RequestHandle::SENT);
        };
        let place = self.place(window.memory.part(rank))?;
        window.epochs.access(rank)?;
        if place.len() == 0 {
            return Ok(RequestHandle::SENT);
        }
        let access = Access { action, place, source, result: result.map(|result| self.buffer(result)) };
        match window.memory.locks(rank) {
            Some(locks) => self.carry_out(rank, locks, &access).map(|()| RequestHandle::SENT),
            None => {
                if self.has_request {
                    mpi.reserve_request()?;
                }
                self.request(window.send(&mpi.runtime, rank, &access, self.has_request)?)
            }
        }
    }

    /// The path for memory that this process can address.
    #[inline(always)]
    fn carry_out(&self, rank: u32, locks: Locks, access: &Access) -> Result<()> {
        let (runtime, memory) = (&self.mpi.runtime, &self.window.memory);
        let (of_target, of_source) = (&mut None, &mut None);
        let target = memory.buffer(rank, access.place, of_target);
        let target = target.ok_or_else(|| self.out_of_range(Some(access.place)))?;
        let source = match (access.source, access.result) {
            // A source that is refused must leave the result as it was.
            (Source::Buffer(source), Some(_)) => {
                Source::Buffer(source.within(of_source.insert(self.mpi.residence(source)?)))
            }
            (source, _) => source,
        };
        let updating = access.action.is_atomic().then(|| await_right(locks));
        if let Some(result) = access.result {
            runtime.copy(target, result).map_err(Error::of_buffer)?;
        }
        access.action.apply(runtime, source, target).map_err(Error::of_buffer)?;
        drop(updating);
        // Programs fetch in a loop until a peer has stored.
        if access.result.is_some() && (self.has_request || !memory.is_shared()) {
            advance(runtime);
        }
        Ok(())
    }

    fn request(&self, watch: Option<Watch>) -> Result<RequestHandle> {
        let Some(watch) = watch else { return Ok(RequestHandle::SENT) };
        let (runtime, win) = (&self.mpi.forever().runtime, self.win);
        let work =
            async move { watch.ended(runtime).await.map(|()| Status::EMPTY).map_err(|error| error.on(win)) };
        self.mpi.spawn(CommHandle::NULL, work)
    }

    #[inline(always)]
    fn put(&self, origin: Data) -> Result<RequestHandle> {
        self.start(Action::Put, Source::Buffer(self.buffer(&self.origin(origin)?)), None)
    }

    #[inline(always)]
    fn get(&self, origin: Data) -> Result<RequestHandle> {
        self.start(Action::Get, Source::NONE, Some(&self.result(origin)?))
    }

    fn accumulate(&self, origin: Data, result: Option<Data>, op: OpHandle) -> Result<RequestHandle> {
        let check = |data: Data| {
            let result = self.result(data)?;
            self.check_copy(&result, data.names).map(|()| result)
        };
        let result = result.map(check).transpose()?;
        if op == OpHandle::NO_OP && result.is_some() {
            return self.start(Action::Keep, Source::NONE, result.as_ref());
        }
        let checked = self.origin(origin)?;
        let action = self.action(op, &checked, origin.names)?;
        if result.as_ref().is_some_and(|result| result.begins_with(&checked)) {
            // The standard forbids it, but programs fetch into their operand.
            let operand = self.mpi.runtime.packed(self.buffer(&checked)).map_err(Error::of_buffer)?;
            return self.start(action, Source::Bytes(&operand), result.as_ref());
        }
        self.start(action, Source::Buffer(self.buffer(&checked)), result.as_ref())
    }

    fn swap(&self, origin: Data, compare: Data, result: Data) -> Result<()> {
        let element = self.single_element()?;
        if !can_swap(element) {
            let message =
                format!("datatype is {}, but must be an integer, a logical or MPI_BYTE", element.name);
            return Err(Error::new(Class::Type, message));
        }
        let (result, mut values) = (self.result(result)?, [0; 2 * LARGEST_ELEMENT]);
        let values = &mut values[..2 * self.len()];
        for (data, value) in [origin, compare].into_iter().zip(values.chunks_mut(self.len())) {
            let data = data.check(self.mpi)?.on(&self.window.team);
            self.mpi.runtime.pack(self.buffer(&data), value).map_err(Error::of_buffer)?;
        }
        self.start(Action::SwapIfEqual, Source::Bytes(values), Some(&result)).map(drop)
    }
}

#[cold]
fn unlike(names: &Names, element: &Predefined) -> Error {
    Error::new(
        Class::Type,
        format!("{} must be made of {}, as target_datatype is", names.datatype, element.name),
    )
}

/// Waits for the right to update a part. Its holder needs nothing of this thread, but may need its core.
#[inline]
fn await_right(locks: Locks) -> Updating {
    let mut right = locks.update_soon();
    loop {
        if let Some(updating) = right {
            return updating;
        }
        std::thread::yield_now();
        right = locks.try_update();
    }
}

/// Whether `MPI_Compare_and_swap` takes such elements, which are equal only if their bytes are.
#[inline]
pub(super) fn can_swap(element: &Predefined) -> bool {
    use Scalar::*;
    matches!(
        element.operand,
        Some(Byte | Bool | Logical | I8 | I16 | I32 | I64 | I128 | U8 | U16 | U32 | U64 | U128)
    )
}

/// Takes the `shortcut`, or else the `general` path with what that has learnt.
#[inline(always)]
fn either<T>(
    shortcut: impl FnOnce(&mut Learnt) -> Option<T>,
    general: impl FnOnce(Learnt) -> Result<T>,
) -> Result<T> {
    let mut learnt = Learnt::Nothing;
    let Some(served) = shortcut(&mut learnt) else { return in_general(move || general(learnt)) };
    // It owns nothing, since all was on the host. Saying so keeps the code for dropping it off this path.
    std::mem::forget(learnt);
    Ok(served)
}

/// Keeps the general path out of an entry point, whose arguments can then stay in registers.
#[inline(never)]
fn in_general<T>(path: impl FnOnce() -> T) -> T {
    path()
}

/// The request of a fetch that is done. Programs fetch in a loop until a peer has stored, and waiting for such a
/// request makes no progress.
fn fetched(mpi: &Mpi) -> RequestHandle {
    advance(&mpi.runtime);
    RequestHandle::SENT
}

/// `MPI_Put`
#[inline(always)]
pub fn put(mpi: &Mpi, origin: Data, target: Target, win: WinHandle) -> Result<()> {
    either(
        #[inline(always)]
        |learnt| shortcut::put(mpi, origin, target, win, learnt),
        move |learnt| Call::new(mpi, target, win, learnt, false)?.put(origin).map(drop),
    )
}

/// `MPI_Rput`
pub fn rput(mpi: &Mpi, origin: Data, target: Target, win: WinHandle) -> Result<RequestHandle> {
    either(
        #[inline(always)]
        |learnt| shortcut::put(mpi, origin, target, win, learnt).map(|()| RequestHandle::SENT),
        move |learnt| Call::new(mpi, target, win, learnt, true)?.put(origin),
    )
}

/// `MPI_Get`
#[inline(always)]
pub fn get(mpi: &Mpi, origin: Data, target: Target, win: WinHandle) -> Result<()> {
    either(
        #[inline(always)]
        |learnt| shortcut::get(mpi, origin, target, win, learnt),
        move |learnt| Call::new(mpi, target, win, learnt, false)?.get(origin).map(drop),
    )
}

/// `MPI_Rget`
pub fn rget(mpi: &Mpi, origin: Data, target: Target, win: WinHandle) -> Result<RequestHandle> {
    either(
        #[inline(always)]
        |learnt| shortcut::get(mpi, origin, target, win, learnt).map(|()| fetched(mpi)),
        move |learnt| Call::new(mpi, target, win, learnt, true)?.get(origin),
    )
}

/// `MPI_Accumulate`
#[inline(always)]
pub fn accumulate(mpi: &Mpi, origin: Data, target: Target, op: OpHandle, win: WinHandle) -> Result<()> {
    either(
        #[inline(always)]
        |learnt| shortcut::accumulate(mpi, origin, target, op, win, learnt),
        move |learnt| Call::new(mpi, target, win, learnt, false)?.accumulate(origin, None, op).map(drop),
    )
}

/// `MPI_Raccumulate`
pub fn raccumulate(
    mpi: &Mpi,
    origin: Data,
    target: Target,
    op: OpHandle,
    win: WinHandle,
) -> Result<RequestHandle> {
    either(
        #[inline(always)]
        |learnt| shortcut::accumulate(mpi, origin, target, op, win, learnt).map(|()| RequestHandle::SENT),
        move |learnt| Call::new(mpi, target, win, learnt, true)?.accumulate(origin, None, op),
    )
}

/// `MPI_Get_accumulate`
#[inline(always)]
pub fn get_accumulate(
    mpi: &Mpi,
    origin: Data,
    result: Data,
    target: Target,
    op: OpHandle,
    win: WinHandle,
) -> Result<()> {
    either(
        #[inline(always)]
        |learnt| shortcut::fetch(mpi, origin, result, target, op, win, learnt),
        move |learnt| {
            Call::new(mpi, target, win, learnt, false)?.accumulate(origin, Some(result), op).map(drop)
        },
    )
}

/// `MPI_Rget_accumulate`
pub fn rget_accumulate(
    mpi: &Mpi,
    origin: Data,
    result: Data,
    target: Target,
    op: OpHandle,
    win: WinHandle,
) -> Result<RequestHandle> {
    either(
        #[inline(always)]
        |learnt| shortcut::fetch(mpi, origin, result, target, op, win, learnt).map(|()| fetched(mpi)),
        move |learnt| Call::new(mpi, target, win, learnt, true)?.accumulate(origin, Some(result), op),
    )
}

/// `MPI_Fetch_and_op`
#[inline(always)]
pub fn fetch_and_op(
    mpi: &Mpi,
    origin: Data,
    result: Data,
    target: Target,
    op: OpHandle,
    win: WinHandle,
) -> Result<()> {
    either(
        #[inline(always)]
        |learnt| shortcut::fetch(mpi, origin, result, target, op, win, learnt),
        move |learnt| {
            let call = Call::new(mpi, target, win, learnt, false)?;
            call.single_element()?;
            call.accumulate(origin, Some(result), op).map(drop)
        },
    )
}

/// `MPI_Compare_and_swap`
#[inline(always)]
pub fn compare_and_swap(
    mpi: &Mpi,
    origin: Data,
    compare: Data,
    result: Data,
    target: Target,
    win: WinHandle,
) -> Result<()> {
    either(
        #[inline(always)]
        |learnt| shortcut::compare_and_swap(mpi, origin, compare, result, target, win, learnt),
        move |learnt| Call::new(mpi, target, win, learnt, false)?.swap(origin, compare, result),
    )
}

//! The calls that read and write. Each is a choice of where (an offset, or either pointer), with whom (alone or
//! collectively) and when (blocking, nonblocking or split).

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Direction::{self, Read, Write};
use super::transfer::Transfer;
use super::two_phase::Turn;
use super::{File, find, independent};
use crate::point_to_point::completion::wait;
use crate::{Class, CommHandle, Data, Error, FileHandle, Mpi, RequestHandle, Result, Status};

/// Where an access begins.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// At so many etypes.
    At(i64),
    Individual,
    /// If it is collective, then in the order of the ranks.
    Shared,
}

use Place::{At, Individual, Shared};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Company {
    Alone,
    All,
}

use Company::{All, Alone};

/// An access whose arguments are good, and whose pointer has moved.
struct Access {
    transfer: Transfer,
    place: Place,
    turn: Option<Turn>,
}

impl Access {
    fn begin(
        mpi: &Mpi,
        fh: FileHandle,
        direction: Direction,
        place: Place,
        company: Company,
        data: Data,
    ) -> Result<Self> {
        let file = find(mpi, fh)?;
        let mut turn = (company == All).then(|| Turn::take(mpi, &file));
        let allowed = if company == All { file.require_no_split() } else { Ok(()) };
        let transfer = allowed.and_then(|()| Transfer::new(mpi, &file, direction, data));
        let transfer = match (place, &mut turn) {
            (Shared, Some(turn)) => Ok(place_in_order(&file, turn, transfer)?),
            _ => transfer.and_then(|transfer| place_alone(&file, place, transfer)),
        };
        match (transfer, turn) {
            (Ok(transfer), turn) => Ok(Self { transfer, place, turn }),
            (Err(error), None) => Err(error),
            (Err(error), Some(turn)) => {
                let (busy, withdrawal) = (Busy::new(&file), turn.withdraw(error.clone()));
                mpi.runtime.detach(async move { (withdrawal.await, drop(busy)).0 });
                Err(error)
            }
        }
    }

    /// Gives the status, and how many bytes of the file moved.
    async fn run(&mut self) -> Result<(Status, usize)> {
        let moved = match &mut self.turn {
            // Ordered accesses follow one another.
            Some(turn) if self.place != Shared => turn.run(&mut self.transfer).await?,
            _ => independent::run(&mut self.transfer).await,
        };
        let result = moved.and_then(|moved| Ok((self.transfer.finish(moved)?, moved)));
        match &mut self.turn {
            Some(turn) => turn.agreement.confirm(result).await,
            None => result,
        }
    }

    /// Runs it now. The individual pointer then stays after the last etype that was reached.
    fn block(mut self, status: Option<&mut Status>) -> Result<()> {
        let result = self.transfer.mpi.runtime.block_on(self.run());
        let Transfer { file, stretch, rules, .. } = &self.transfer;
        let mut state = file.state.lock();
        if self.place == Individual && state.pointer == stretch.end() {
            let moved = result.as_ref().map_or(0, |&(_, moved)| moved as u64);
            state.pointer = stretch.start + moved.next_multiple_of(rules.view.unit);
        }
        result.map(|(found, _)| found.report(status))
    }

    /// Runs it as a task.
    fn spawn(mut self, fh: FileHandle) -> Result<RequestHandle> {
        let (mpi, busy) = (self.transfer.mpi, Busy::new(&self.transfer.file));
        mpi.spawn(CommHandle::SELF, async move {
            let _busy = busy;
            self.run().await.map(|(status, _)| status).map_err(|error| error.on(fh))
        })
    }

    /// Runs it as a task, which the call named `end` waits for.
    fn split(self, fh: FileHandle, end: &'static str) -> Result<()> {
        let file = self.transfer.file.clone();
        let request = self.spawn(fh)?;
        file.state.lock().split = Some((end, request));
        Ok(())
    }
}

fn place_alone(file: &File, place: Place, mut transfer: Transfer) -> Result<Transfer> {
    match place {
        At(offset) => _ = transfer.place(file.allow_seeking().and(transfer.rules.view.position(offset))?)?,
        Individual => {
            file.allow_seeking()?;
            let mut state = file.state.lock();
            state.pointer = transfer.place(state.pointer)?;
        }
        Shared => _ = file.shared.shift(|position| transfer.place(position))?,
    }
    Ok(transfer)
}

/// Collective: it fails everywhere or nowhere.
fn place_in_order(
    file: &File,
    Turn { agreement, .. }: &mut Turn,
    transfer: Result<Transfer>,
) -> Result<Transfer> {
    let lens =
        agreement.gather(transfer.as_ref().map(|transfer| transfer.stretch.len).map_err(Error::clone))?;
    let (mut transfer, sum) =
        (transfer?, |lens: &[usize]| lens.iter().copied().fold(0, usize::saturating_add));
    let start = file.shared.shift_together(agreement, |start| Ok(start.saturating_add(sum(&lens) as u64)))?;
    let placed = transfer.place(start.saturating_add(sum(&lens[..agreement.rank]) as u64));
    if let Err(error) = agreement.settle(placed) {
        file.shared.shift_together(agreement, |_| Ok(start))?;
        return Err(error);
    }
    Ok(transfer)
}

/// Counts a task on a file, for as long as it lives.
struct Busy(Arc<File>);

impl Busy {
    fn new(file: &Arc<File>) -> Self {
        file.tasks.fetch_add(1, Ordering::AcqRel);
        Self(file.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.tasks.fetch_sub(1, Ordering::AcqRel);
    }
}

impl File {
    pub(super) fn require_no_split(&self) -> Result<()> {
        self.state.lock().split.map_or(Ok(()), |(end, _)| {
            Err(Error::new(
                Class::Io,
                format!("a split collective is under way on this file; call {end} first"),
            ))
        })
    }
}

fn end_split(mpi: &Mpi, fh: FileHandle, end: &str, status: Option<&mut Status>) -> Result<()> {
    let file = find(mpi, fh)?;
    let split = file.state.lock().split.take_if(|(expected, _)| *expected == end);
    let Some((_, mut request)) = split else {
        file.require_no_split()?;
        return Err(Error::new(Class::Io, "no split collective has begun on this file"));
    };
    wait(mpi, &mut request, status)
}

/// Writes the forms of one way to access a file. `offset` is the name of that argument, if they have it.
macro_rules! calls {
    ($($direction:ident, $company:ident, $place:ident $(($offset:ident))?: $forms:tt)*) => {
        $(calls!(@forms [$direction, $place $(($offset))?, $company] [$($offset)?] $forms);)*
    };
    (@forms $how:tt $offset:tt [$($form:ident $names:tt),*]) => {
        $(calls!(@$form $how $offset $names);)*
    };
    (@blocking [$($how:expr),*] [$($offset:ident)?] ($name:ident)) => {
        #[doc = concat!("MPI's `", stringify!($name), "`")]
        pub fn $name(mpi: &Mpi, fh: FileHandle, $($offset: i64,)? data: Data, status: Option<&mut Status>) -> Result<()> {
            Access::begin(mpi, fh, $($how,)* data)?.block(status)
        }
    };
    (@nonblocking [$($how:expr),*] [$($offset:ident)?] ($name:ident)) => {
        #[doc = concat!("MPI's `", stringify!($name), "`")]
        pub fn $name(mpi: &Mpi, fh: FileHandle, $($offset: i64,)? data: Data) -> Result<RequestHandle> {
            mpi.reserve_request()?;
            Access::begin(mpi, fh, $($how,)* data)?.spawn(fh)
        }
    };
    (@split [$($how:expr),*] [$($offset:ident)?] ($begin:ident, $end:ident, $c_end:literal)) => {
        #[doc = concat!("MPI's `", stringify!($begin), "`")]
        pub fn $begin(mpi: &Mpi, fh: FileHandle, $($offset: i64,)? data: Data) -> Result<()> {
            Access::begin(mpi, fh, $($how,)* data)?.split(fh, $c_end)
        }

        #[doc = concat!("`", $c_end, "`")]
        pub fn $end(mpi: &Mpi, fh: FileHandle, _buf: usize, status: Option<&mut Status>) -> Result<()> {
            end_split(mpi, fh, $c_end, status)
        }
    };
}

calls! {
    Read, Alone, At(offset): [blocking(file_read_at), nonblocking(file_iread_at)]
    Write, Alone, At(offset): [blocking(file_write_at), nonblocking(file_iwrite_at)]
    Read, Alone, Individual: [blocking(file_read), nonblocking(file_iread)]
    Write, Alone, Individual: [blocking(file_write), nonblocking(file_iwrite)]
    Read, Alone, Shared: [blocking(file_read_shared), nonblocking(file_iread_shared)]
    Write, Alone, Shared: [blocking(file_write_shared), nonblocking(file_iwrite_shared)]

    Read, All, At(offset): [blocking(file_read_at_all), nonblocking(file_iread_at_all),
        split(file_read_at_all_begin, file_read_at_all_end, "MPI_File_read_at_all_end")]
    Write, All, At(offset): [blocking(file_write_at_all), nonblocking(file_iwrite_at_all),
        split(file_write_at_all_begin, file_write_at_all_end, "MPI_File_write_at_all_end")]
    Read, All, Individual: [blocking(file_read_all), nonblocking(file_iread_all),
        split(file_read_all_begin, file_read_all_end, "MPI_File_read_all_end")]
    Write, All, Individual: [blocking(file_write_all), nonblocking(file_iwrite_all),
        split(file_write_all_begin, file_write_all_end, "MPI_File_write_all_end")]
    Read, All, Shared: [blocking(file_read_ordered),
        split(file_read_ordered_begin, file_read_ordered_end, "MPI_File_read_ordered_end")]
    Write, All, Shared: [blocking(file_write_ordered),
        split(file_write_ordered_begin, file_write_ordered_end, "MPI_File_write_ordered_end")]
}

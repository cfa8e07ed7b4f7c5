//! Views: which bytes of a file a process sees, as one stream. A *position* counts bytes of that stream, and an
//! *offset* bytes of the file.

use std::mem::replace;
use std::ops::Range;
use std::sync::Arc;

use canele_datatype::Layout;

use super::agreement::require_same;
use super::disk::LIMIT;
use super::representations::Representation;
use super::sieve::Run;
use super::{File, Rules, find, non_negative};
use crate::constants::MODE_RDONLY;
use crate::datatypes::Type;
use crate::{Class, Error, FileHandle, InfoHandle, Mpi, Result, TypeHandle};

/// `MPI_DISPLACEMENT_CURRENT`, which is no `int` in `mpi.h`.
pub const DISPLACEMENT_CURRENT: i64 = -54_278_278;

pub(super) struct View {
    displacement: u64,
    etype: Arc<Type>,
    filetype: Arc<Type>,
    datarep: Vec<u8>,
    pub representation: Representation,
    /// The bytes of an etype in the file.
    pub unit: u64,
    /// The extent of an etype in the file.
    pitch: isize,
    /// The filetype in the file.
    tile: Arc<Layout>,
    /// Whether each byte of a tile lies after the one before.
    ascends: bool,
}

impl View {
    pub fn of_bytes(mpi: &Mpi) -> Result<Self> {
        Self::new(mpi, TypeHandle::BYTE, TypeHandle::BYTE, b"native", true)
    }

    /// A view at displacement 0.
    fn new(
        mpi: &Mpi,
        etype: TypeHandle,
        filetype: TypeHandle,
        datarep: &[u8],
        is_writable: bool,
    ) -> Result<Self> {
        let etype = mpi.objects().types.committed(etype, "etype")?.clone();
        let filetype = mpi.objects().types.committed(filetype, "filetype")?.clone();
        let representation = Representation::named(mpi, datarep)?;
        let item = representation.in_file(&etype)?;
        let tile = representation.in_file(&filetype)?.layout().clone();
        check_order("etype", item.layout(), is_writable)?;
        let ascends = check_order("filetype", &tile, is_writable)?;
        let (unit, size) = (item.size() as u64, tile.size() as u64);
        let problem = if unit == 0 {
            "etype has no data".into()
        } else if !size.is_multiple_of(unit) {
            format!("filetype has {size} bytes in the file, but must be made of etypes, which have {unit}")
        } else if size > 0 && tile.extent() <= 0 {
            format!("filetype has an extent of {}, but must have one of 1 or more", tile.extent())
        } else {
            let datarep = datarep.into();
            return Ok(Self {
                displacement: 0,
                etype,
                filetype,
                datarep,
                representation,
                unit,
                pitch: item.extent(),
                tile,
                ascends,
            });
        };
        Err(Error::new(Class::Type, problem))
    }

    /// Whether it has no bytes at all.
    pub fn is_empty(&self) -> bool {
        self.tile.size() == 0
    }

    pub fn has_gaps(&self) -> bool {
        self.tile.contiguous(2).is_none()
    }

    /// The position of so many etypes, which the argument `offset` gave.
    pub fn position(&self, etypes: i64) -> Result<u64> {
        let position =
            non_negative("offset", etypes)?.checked_mul(self.unit).filter(|&position| position < LIMIT);
        position.ok_or_else(|| Error::argument(Class::Arg, "offset", etypes, "within the largest file"))
    }

    /// The offsets between which lie the tiles that hold some positions, if they can be in a file.
    fn reach(&self, positions: Range<u64>) -> Option<Range<u64>> {
        let size = self.tile.size() as u64;
        let (first, span) = (positions.start / size, self.tile.span(positions.end.div_ceil(size) as usize)?);
        let start = self.displacement + (span.start + first as isize * self.tile.extent()) as u64;
        Some(start..self.displacement + span.end as u64).filter(|reach| reach.end.max(positions.end) <= LIMIT)
    }

    /// The offset of a position.
    pub fn offset(self: &Arc<Self>, position: u64) -> Result<u64> {
        if self.is_empty() { Ok(self.displacement) } else { Ok(Stretch::new(self, position, 1)?.offset(0)) }
    }

    /// The position of the first etype that begins at or after the end of a file of `size` bytes.
    pub fn end(self: &Arc<Self>, size: u64) -> Result<u64> {
        let tiles = size.saturating_sub(self.displacement).div_ceil(self.tile.extent().max(1) as u64);
        let stretch = Stretch::new(self, 0, (tiles as usize).saturating_mul(self.tile.size()))?;
        Ok((stretch.before(size) as u64).next_multiple_of(self.unit))
    }
}

/// Checks the displacements of a view's type, and tells whether its blocks never overlap.
fn check_order(argument: &str, layout: &Layout, is_writable: bool) -> Result<bool> {
    let goes_backwards = || {
        let (mut last, mut goes_backwards) = (0, false);
        layout.list(0..layout.size(), usize::MAX, |offset, _| {
            goes_backwards |= offset < replace(&mut last, offset)
        });
        goes_backwards
    };
    let problem = if layout.true_lower_bound() < 0 {
        format!("has data at {}, but no displacement may be negative", layout.true_lower_bound())
    } else if layout.ascends() {
        return Ok(true);
    } else if is_writable {
        "has blocks that overlap or go backwards; sort them, and overlap only with MPI_MODE_RDONLY".into()
    } else if goes_backwards() {
        "has displacements that go backwards; sort them".into()
    } else {
        return Ok(false);
    };
    // The standard names no class. Programs that were written for MPICH expect this one.
    Err(Error::new(Class::Io, format!("{argument} {problem}")))
}

/// The bytes of a view that one access moves. Its methods count them from the first.
#[derive(Clone)]
pub(super) struct Stretch {
    view: Arc<View>,
    pub start: u64,
    pub len: usize,
}

impl Stretch {
    pub fn new(view: &Arc<View>, start: u64, len: usize) -> Result<Self> {
        let len = if view.is_empty() { 0 } else { len };
        if len > 0 && view.reach(start..start.saturating_add(len as u64).min(LIMIT + 1)).is_none() {
            let message =
                format!("{len} bytes from byte {start} of the view would lie past the largest file");
            return Err(Error::new(Class::Arg, message));
        }
        Ok(Self { view: view.clone(), start, len })
    }

    pub fn end(&self) -> u64 {
        self.start + self.len as u64
    }

    /// Lists the first runs of some bytes, `limit` at most, and tells how many bytes they have.
    pub fn list(&self, bytes: Range<usize>, limit: usize, mut visit: impl FnMut(Run)) -> usize {
        let (View { tile, displacement, .. }, start) = (&*self.view, self.start as usize);
        let positions = start + bytes.start..start + bytes.end;
        tile.list(positions, limit, |offset, len| visit(Run { offset: displacement + offset as u64, len }))
    }

    pub fn offset(&self, byte: usize) -> u64 {
        let mut offset = 0;
        self.list(byte..byte + 1, 1, |run| offset = run.offset);
        offset
    }

    /// Whether each byte lies after the one before.
    pub fn ascends(&self) -> bool {
        let (tile, size) = (&self.view.tile, self.view.tile.size() as u64);
        let is_in_one_tile = || self.start / size == (self.end() - 1) / size;
        self.len == 0 || self.view.ascends && (tile.true_extent() <= tile.extent() || is_in_one_tile())
    }

    /// Checks that no byte of it shares its offset with another of the view. Tiles that reach into one another are
    /// refused only here, since a program that stays within the first need not care for its extent.
    pub fn check_writable(&self) -> Result<()> {
        let tile = &self.view.tile;
        let (span, extent) = (tile.true_extent(), tile.extent());
        if self.len == 0 || span <= extent || self.end() <= tile.size() as u64 {
            return Ok(());
        }
        let message = format!(
            "the filetype's data spans {span} bytes but its extent is {extent}, so its copies overlap or go \
             backwards and only the first can be written; resize it to {span} or more"
        );
        Err(Error::new(Class::Io, message))
    }

    /// The offsets between which all its bytes lie. They are the closest such if it ascends.
    pub fn span(&self) -> Range<u64> {
        match self.len {
            0 => 0..0,
            len if self.ascends() => self.offset(0)..self.offset(len - 1) + 1,
            _ => self.view.reach(self.start..self.end()).expect("it was checked"),
        }
    }

    /// The mean length of the view's runs.
    pub fn mean_run(&self) -> usize {
        self.view.tile.size() / self.view.tile.blocks(1).max(1)
    }

    /// How many of its bytes lie before an offset, if it ascends.
    pub fn before(&self, offset: u64) -> usize {
        let (mut low, mut high) = (0, self.len);
        while low < high {
            let middle = low + (high - low) / 2;
            if self.offset(middle) < offset { low = middle + 1 } else { high = middle }
        }
        low
    }
}

/// The argument `disp`; `None` for the place of the shared pointer.
fn displacement(file: &File, disp: i64) -> Result<Option<u64>> {
    match (disp == DISPLACEMENT_CURRENT, file.is_sequential()) {
        (true, true) => Ok(None),
        (false, false) if (0..LIMIT as i64).contains(&disp) => Ok(Some(disp as u64)),
        (false, false) => {
            Err(Error::argument(Class::Arg, "disp", disp, "0 or more, and within the largest file"))
        }
        (false, true) => Err(Error::argument(
            Class::Arg,
            "disp",
            disp,
            "MPI_DISPLACEMENT_CURRENT, with MPI_MODE_SEQUENTIAL",
        )),
        (true, false) => {
            Err(Error::new(Class::Arg, "disp is MPI_DISPLACEMENT_CURRENT, which needs MPI_MODE_SEQUENTIAL"))
        }
    }
}

/// `MPI_File_set_view`
pub fn file_set_view(
    mpi: &Mpi,
    fh: FileHandle,
    disp: i64,
    etype: TypeHandle,
    filetype: TypeHandle,
    datarep: &[u8],
    info: InfoHandle,
) -> Result<()> {
    let file = find(mpi, fh)?;
    let (agreement, old) = (&mut file.quiet_agreement(mpi), file.rules());
    let own = file.require_no_split().and_then(|()| {
        let view = View::new(mpi, etype, filetype, datarep, file.amode & MODE_RDONLY == 0)?;
        Ok((displacement(&file, disp)?, view, old.hints.updated(&mpi.info(info)?)))
    });
    let name = String::from_utf8_lossy(datarep).into_owned();
    let said = own.as_ref().map(|(_, view, hints)| (name, view.has_gaps(), *hints, view.pitch));
    let all = agreement.gather(said.map_err(Error::clone))?;
    require_same("datarep", all.iter().map(|(name, ..)| name))?;
    require_same("the extent of etype", all.iter().map(|(.., pitch)| pitch))?;
    let (displacement, mut view, _) = own?;
    let shared = file.shared.shift_together(agreement, |_| Ok(0))?;
    view.displacement = displacement.map_or_else(|| old.view.offset(shared), Ok)?;
    let has_gaps = all.iter().any(|&(_, has_gaps, ..)| has_gaps);
    file.narrow(mpi, &mpi.info(info)?);
    let mut state = file.state.lock();
    (state.rules, state.pointer) = (Rules { view: Arc::new(view), has_gaps, hints: all[0].2, ..old }, 0);
    Ok(())
}

/// `MPI_File_get_view`
pub fn file_get_view(mpi: &Mpi, fh: FileHandle) -> Result<(i64, TypeHandle, TypeHandle, Vec<u8>)> {
    let view = find(mpi, fh)?.view();
    let types = &mut mpi.objects().types;
    let (etype, filetype) = (types.handle_of(&view.etype)?, types.handle_of(&view.filetype)?);
    Ok((view.displacement as i64, etype, filetype, view.datarep.clone()))
}

/// `MPI_File_get_byte_offset`
pub fn file_get_byte_offset(mpi: &Mpi, fh: FileHandle, offset: i64) -> Result<i64> {
    let view = find(mpi, fh)?.view();
    Ok(view.offset(view.position(offset)?)? as i64)
}

/// `MPI_File_get_type_extent`
pub fn file_get_type_extent(mpi: &Mpi, fh: FileHandle, datatype: TypeHandle) -> Result<i64> {
    let view = find(mpi, fh)?.view();
    let definition = mpi.objects().types.get(datatype, "datatype")?.clone();
    Ok(view.representation.in_file(&definition)?.extent() as i64)
}

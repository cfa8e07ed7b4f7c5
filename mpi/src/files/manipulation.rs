//! Opening, closing, deleting and resizing files, and what a program may ask about one.

use std::sync::Arc;

use parking_lot::Mutex;

use super::agreement::{Agreement, require_same};
use super::disk::{Disk, Name, System, failure};
use super::hints::{self, Hints};
use super::shared::SharedPointer;
use super::views::View;
use super::{Direction, File, Rules, State, find, non_negative};
use crate::constants::*;
use crate::environment::get_processor_name;
use crate::info::{Info, MEMORY_KINDS};
use crate::{
    Class, CommHandle, Error, FileHandle, GroupHandle, InfoHandle, Mpi, Result, communicators, groups,
};

fn check_amode(amode: i32) -> Result<()> {
    let has = |modes: i32| amode & modes != 0;
    let (ways, creating) = (MODE_RDONLY | MODE_WRONLY | MODE_RDWR, MODE_CREATE | MODE_EXCL);
    let rule = if has(!(ways
        | creating
        | MODE_DELETE_ON_CLOSE
        | MODE_UNIQUE_OPEN
        | MODE_APPEND
        | MODE_SEQUENTIAL))
    {
        "be made of the MPI_MODE_ constants for files"
    } else if (amode & ways).count_ones() != 1 {
        "have exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR"
    } else if has(MODE_RDONLY) && has(creating) {
        "not join MPI_MODE_RDONLY with MPI_MODE_CREATE or MPI_MODE_EXCL"
    } else if has(MODE_RDWR) && has(MODE_SEQUENTIAL) {
        "not join MPI_MODE_RDWR with MPI_MODE_SEQUENTIAL"
    } else {
        return Ok(());
    };
    Err(Error::new(Class::Amode, format!("amode is {amode}, but must {rule}")))
}

/// Opens a file at the first process, which alone may create it, and then at the others. Tells whether they see
/// one another's locks, and the file's size.
fn open_everywhere(
    agreement: &mut Agreement,
    name: &Name,
    amode: i32,
    hints: &Hints,
) -> Result<(Disk, bool, u64)> {
    let first = (agreement.rank == 0).then(|| Disk::open(name, amode, hints.permissions.unwrap_or(0o666)));
    let beacon = first.iter().flatten().next().and_then(Disk::beacon);
    let (byte, size) = agreement.delegate(|| {
        let disk = first.as_ref().expect("this is the first process").as_ref().map_err(Error::clone)?;
        Ok((beacon.as_ref().map(|&(byte, _)| byte), disk.size()?))
    })?;
    let other = first.is_none().then(|| Disk::open(name, amode & !(MODE_CREATE | MODE_EXCL), 0));
    let sees = match &other {
        Some(disk) => {
            disk.as_ref().map(|disk| byte.is_some_and(|byte| disk.sees(byte))).map_err(Error::clone)
        }
        None => Ok(byte.is_some()),
    };
    let has_locks = agreement.gather(sees)?.iter().all(|&sees| sees);
    drop(beacon);
    Ok((first.or(other).expect("each process has tried")?, has_locks, size))
}

/// `MPI_File_open`
pub fn file_open(
    mpi: &Mpi,
    comm: CommHandle,
    filename: &[u8],
    amode: i32,
    info: InfoHandle,
) -> Result<FileHandle> {
    communicators::require_intra(mpi, comm)?;
    let (memory_kinds, node) = (mpi.memory_kinds(comm)?, get_processor_name(mpi.process)?);
    let team = mpi.with_team(comm, |team| Ok(team.duplicate(&mpi.runtime)?))?;
    let agreement = &mut Agreement::new(&mpi.forever().runtime, &team);

    let hints = check_amode(amode).and_then(|()| Name::parse(filename)).and_then(|_| mpi.info(info));
    let all = agreement.gather(hints.map(|info| (amode, node, Hints::default().updated(&info))))?;
    require_same("amode", all.iter().map(|(amode, ..)| amode))?;
    let (hints, seats) = (all[0].2, hints::seats(all.iter().map(|(_, node, _)| &node[..])));

    let (disk, has_locks, size) = open_everywhere(agreement, &Name::parse(filename)?, amode, &hints)?;
    let shared = SharedPointer::new(agreement, seats.len(), &disk.path)?;
    let pointer = if amode & MODE_APPEND == 0 { 0 } else { size };
    if pointer > 0 {
        shared.shift_together(agreement, |_| Ok(pointer))?;
    }
    let rules = Rules { view: Arc::new(View::of_bytes(mpi)?), has_gaps: false, hints, is_atomic: false };
    let file = File {
        name: filename.into(),
        amode,
        disk,
        has_locks,
        team,
        seats,
        kinds: Mutex::new(Info::from_iter([(MEMORY_KINDS, memory_kinds)])),
        shared,
        state: Mutex::new(State { rules, pointer, split: None }),
        collectives: 0.into(),
        tasks: 0.into(),
    };
    file.narrow(mpi, &mpi.info(info)?);
    let fh = mpi.objects().files.open.insert(Arc::new(file))?;
    mpi.register(fh);
    Ok(fh)
}

/// `MPI_File_close`. The file is closed even if storing or deleting it fails.
pub fn file_close(mpi: &Mpi, fh: &mut FileHandle) -> Result<()> {
    let file = find(mpi, *fh)?;
    let agreement = &mut file.quiet_agreement(mpi);
    agreement.settle(file.require_no_split())?;
    file.shared.close();
    let result = if file.amode & MODE_DELETE_ON_CLOSE != 0 {
        agreement.delegate(|| file.disk.delete())
    } else {
        // A server's refusal of cached writes would otherwise go unheard.
        agreement.settle(if file.disk.system == System::Local { Ok(()) } else { file.disk.sync() })
    };
    let closed = std::mem::replace(fh, FileHandle::NULL);
    mpi.objects().files.open.remove(closed);
    // An error is still for the file's own handler.
    result.map(|()| mpi.unregister(closed))
}

/// `MPI_File_delete`
pub fn file_delete(mpi: &Mpi, filename: &[u8], info: InfoHandle) -> Result<()> {
    mpi.info(info)?;
    let Name { path, .. } = Name::parse(filename)?;
    std::fs::remove_file(&path).map_err(|error| failure("delete", &path, error))
}

/// Has the first process change the size, once all have arrived.
fn resize(mpi: &Mpi, fh: FileHandle, size: i64, change: impl FnOnce(&Disk, u64) -> Result<()>) -> Result<()> {
    let file = find(mpi, fh)?;
    let agreement = &mut file.quiet_agreement(mpi);
    let size = file.allow(Direction::Write).and(file.allow_seeking()).and(non_negative("size", size));
    let size = agreement.same("size", size)?;
    agreement.delegate(|| change(&file.disk, size))
}

/// `MPI_File_set_size`
pub fn file_set_size(mpi: &Mpi, fh: FileHandle, size: i64) -> Result<()> {
    resize(mpi, fh, size, Disk::resize)
}

/// `MPI_File_preallocate`
pub fn file_preallocate(mpi: &Mpi, fh: FileHandle, size: i64) -> Result<()> {
    resize(mpi, fh, size, Disk::allocate)
}

/// `MPI_File_get_size`
pub fn file_get_size(mpi: &Mpi, fh: FileHandle) -> Result<i64> {
    Ok(find(mpi, fh)?.size()? as i64)
}

/// `MPI_File_get_group`
pub fn file_get_group(mpi: &Mpi, fh: FileHandle) -> Result<GroupHandle> {
    let team = &find(mpi, fh)?.team;
    groups::add(mpi, team.ranks().collect())
}

/// `MPI_File_get_amode`
pub fn file_get_amode(mpi: &Mpi, fh: FileHandle) -> Result<i32> {
    Ok(find(mpi, fh)?.amode)
}

/// `MPI_File_set_info`
pub fn file_set_info(mpi: &Mpi, fh: FileHandle, info: InfoHandle) -> Result<()> {
    let file = find(mpi, fh)?;
    let all =
        file.quiet_agreement(mpi).gather(mpi.info(info).map(|info| file.rules().hints.updated(&info)))?;
    file.state.lock().rules.hints = all[0];
    file.narrow(mpi, &mpi.info(info)?);
    Ok(())
}

/// `MPI_File_get_info`
pub fn file_get_info(mpi: &Mpi, fh: FileHandle) -> Result<InfoHandle> {
    let file = find(mpi, fh)?;
    let mut info = file.rules().hints.info(&file.seats);
    if file.name.len() < MAX_INFO_VAL as usize {
        info.set("filename", &file.name);
    }
    file.kinds.lock().iter().for_each(|(key, value)| info.set(key, value));
    mpi.add_info(info)
}

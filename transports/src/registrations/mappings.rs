//! Asks the kernel what kind of mapping some memory lies in.
//!
//! Only private anonymous memory may be cached. A file's pages, and shared ones, can be taken away by another
//! process, with no event in this one. The kernel counts hugetlbfs and devices as files.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::os::fd::AsRawFd;

use linux_raw_sys::general::procmap_query_flags::{PROCMAP_QUERY_VMA_SHARED, PROCMAP_QUERY_VMA_WRITABLE};
use linux_raw_sys::general::{PROCFS_IOCTL_MAGIC, procmap_query};

const MAPS: &str = "/proc/self/maps";

#[derive(Debug, PartialEq, Eq)]
struct Mapping {
    range: Range<usize>,
    /// Whether it is private, anonymous and writable.
    is_own: bool,
}

/// Whether [`private`] can work.
pub(super) fn check() -> Result<(), String> {
    File::open(MAPS).map(drop).map_err(|cause| format!("cannot read {MAPS}: {cause}"))
}

/// The whole of the mappings that `range` lies in, if all are private, anonymous and writable.
pub(super) fn private(range: Range<usize>) -> Option<Range<usize>> {
    let maps = File::open(MAPS).ok()?;
    let mut listed = None;
    let mut at = |address| {
        let found = query(&maps, address).ok().or_else(|| {
            listed.get_or_insert_with(|| list(&maps)).find(|mapping| mapping.range.end > address)
        });
        found
            .filter(|mapping| mapping.is_own && mapping.range.contains(&address))
            .map(|mapping| mapping.range)
    };
    let mut whole = at(range.start)?;
    while whole.end < range.end {
        whole.end = at(whole.end)?.end;
    }
    Some(whole)
}

/// The quick way, which came with Linux 6.11.
fn query(maps: &File, address: usize) -> io::Result<Mapping> {
    // SAFETY: it holds only integers.
    let mut query: procmap_query = unsafe { std::mem::zeroed() };
    (query.size, query.query_addr) = (size_of_val(&query) as u64, address as u64);
    let request = libc::_IOWR::<procmap_query>(PROCFS_IOCTL_MAGIC.into(), 17);
    // SAFETY: the request is PROCMAP_QUERY, which takes this structure. No buffer for a name is given.
    if unsafe { libc::ioctl(maps.as_raw_fd(), request, &raw mut query) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let (writable, shared) = (PROCMAP_QUERY_VMA_WRITABLE as u64, PROCMAP_QUERY_VMA_SHARED as u64);
    let is_anonymous = (query.inode, query.dev_major, query.dev_minor) == (0, 0, 0);
    let is_own = query.vma_flags & (writable | shared) == writable && is_anonymous;
    Ok(Mapping { range: query.vma_start as usize..query.vma_end as usize, is_own })
}

fn list(maps: &File) -> impl Iterator<Item = Mapping> {
    BufReader::new(maps).split(b'\n').map_while(|line| {
        let line = line.ok()?;
        let mut fields = line.split(|&byte| byte == b' ').map(|field| str::from_utf8(field).ok());
        let [range, modes, _offset, device, inode] = std::array::from_fn(|_| fields.next().flatten());
        let (start, end) = range?.split_once('-')?;
        let [start, end] = [start, end].map(|digits| usize::from_str_radix(digits, 16).ok());
        let is_own = matches!(modes?.as_bytes(), [_, b'w', _, b'p']) && (device?, inode?) == ("00:00", "0");
        Some(Mapping { range: start?..end?, is_own })
    })
}

#[cfg(all(test, not(loom)))]
mod tests {
    use memmap2::MmapOptions;

    use super::*;

    #[test]
    fn both_ways_of_asking_tell_own_memory_from_the_rest() {
        let own = MmapOptions::new().len(8192).map_anon().unwrap();
        let read_only = MmapOptions::new().len(8192).map_anon().unwrap().make_read_only().unwrap();
        // SAFETY: nothing reads the mapping.
        let file = unsafe { MmapOptions::new().map_copy(&File::open("/proc/self/exe").unwrap()) }.unwrap();
        for (address, is_own) in [(own.as_ptr(), true), (read_only.as_ptr(), false), (file.as_ptr(), false)] {
            let (address, maps) = (address.addr(), File::open(MAPS).unwrap());
            assert_eq!(list(&maps).find(|each| each.range.contains(&address)).unwrap().is_own, is_own);
            assert_eq!(private(address..address + 8192).is_some(), is_own);
        }
        assert_eq!(private(0..8192), None);
    }
}

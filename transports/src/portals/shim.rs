//! The calls of `shim.c`, behind a [`Port`]: a network interface with two portals, and a queue of events for each.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::{fmt, io, mem, ptr};

use bytemuck::{Pod, Zeroable};
use canele_base::{Region, VendorLibrary, politely};
use parking_lot::Mutex;

use crate::fabric::adapter::Snag;

/// A portal and its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Lane {
    /// For messages that nobody expects. It has flow control.
    Packets,
    /// For those that have an entry each. Its queue also tells how every put of ours ends.
    Transfers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[allow(dead_code, reason = "the shim makes them")]
pub(super) enum Kind {
    None,
    Other,
    /// A peer's put is in one of our entries.
    Landed,
    /// Our put has left, or cannot.
    Sent,
    /// The peer has taken our put, or refused it.
    Answered,
    Linked,
    Unlinked,
    Disabled,
}

/// How a call or an operation has ended. Only names mean the same in every library.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Status {
    name: *const c_char,
    code: c_int,
}

impl Status {
    #[inline]
    pub fn result(self) -> Result<(), Failure> {
        if self.name.is_null() {
            return Ok(());
        }
        // SAFETY: it is a literal of the shim, which is never unloaded.
        Err(Failure { name: unsafe { CStr::from_ptr(self.name) }, code: self.code })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Failure {
    pub name: &'static CStr,
    code: c_int,
}

impl Failure {
    /// Whether the call may succeed once other operations have ended.
    pub fn is_want_of_room(self) -> bool {
        [c"PTL_NO_SPACE", c"PTL_LIST_TOO_LONG"].contains(&self.name)
    }

    #[cold]
    pub fn snag(self, what: &str) -> Snag {
        if self.is_want_of_room() { Snag::Busy } else { Snag::Failed(self.of(what)) }
    }

    #[cold]
    pub fn of(self, what: &str) -> io::Error {
        io::Error::other(format!("{what} failed with {self}"))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.to_string_lossy();
        let meaning = match &*name {
            "PTL_EQ_DROPPED" => "the event queue overflowed, and events were lost",
            "PTL_NO_SPACE" => "the card or the library has no room; try fewer ranks on each machine",
            "PTL_NI_UNDELIVERABLE" => "the process has ended, or no route leads to it",
            "PTL_NI_DROPPED" => "the peer was not expecting it, or has closed",
            "PTL_NI_PERM_VIOLATION" => "the peer runs as another user",
            "PTL_NI_SEGV" => "the buffer is not mapped",
            _ => return write!(out, "{name} ({})", self.code),
        };
        write!(out, "{name} ({meaning})")
    }
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Address {
    node: u32,
    process: u32,
    portals: [u32; 2],
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Facts {
    pub address: Address,
    pub longest: usize,
    /// How many entries may be linked at once.
    pub entries: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Event {
    /// That of the put, or of the entry.
    pub id: u64,
    /// Where a put has landed, and how many of the bytes that it offered.
    pub start: usize,
    pub len: usize,
    pub offered: usize,
    /// What the put carried beside its bytes.
    pub note: u64,
    pub status: Status,
    pub kind: Kind,
}

/// The library's handle for memory that peers may write to.
#[derive(Default)]
#[repr(C)]
pub(super) struct Entry([u64; 4]);

#[repr(C)]
pub(super) struct Table {
    anchor: unsafe extern "C" fn() -> c_int,
    port_size: usize,
    open: unsafe extern "C" fn(*mut c_void, c_int, &[u64; 2], &mut Facts, &mut *const c_char) -> Status,
    close: unsafe extern "C" fn(*mut c_void, bool),
    append: unsafe extern "C" fn(*mut c_void, Lane, usize, usize, usize, u64, &mut Entry) -> Status,
    unlink: unsafe extern "C" fn(&Entry) -> Status,
    enable: unsafe extern "C" fn(*mut c_void) -> Status,
    put: unsafe extern "C" fn(*mut c_void, &Address, Lane, u64, usize, usize, u64, u64) -> Status,
    next: unsafe extern "C" fn(*mut c_void, Lane, *mut Event) -> Status,
}

impl Table {
    /// Loads a library, and the shim that was compiled for it.
    pub fn load(library: &Path, shim: &Path) -> io::Result<&'static Self> {
        let open = |path: &Path| {
            // SAFETY: it is the system's Portals or the one that the user named, or else our own shim.
            politely(|| unsafe { VendorLibrary::open(&path.to_string_lossy()) }).map_err(io::Error::other)
        };
        // SAFETY: the specification gives the first signature, and `shim.c` the second.
        let (anchor, table) = unsafe {
            let anchor = open(library)?.function::<unsafe extern "C" fn() -> c_int>("PtlInit");
            (anchor, open(shim)?.function::<extern "C" fn() -> &'static Self>("canele_portals4"))
        };
        let table =
            table.ok_or_else(|| io::Error::other(format!("{} is damaged; delete it", shim.display())))?();
        if anchor.is_some_and(|anchor| ptr::fn_addr_eq(anchor, table.anchor)) {
            return Ok(table);
        }
        let cure = "set PORTALS4_DIR to the prefix of that one";
        Err(io::Error::other(format!(
            "the program has loaded another Portals than {}; {cure}",
            library.display()
        )))
    }
}

/// Ports of one process share an interface, which not every library opens and closes safely in several threads.
static TURN: Mutex<()> = Mutex::new(());

pub(super) struct Port {
    table: &'static Table,
    /// The shim's `struct port`.
    state: Box<[u64]>,
    pub facts: Facts,
    /// Whether nothing is linked or under way, so that it can be taken apart piece by piece.
    pub is_quiet: bool,
}

impl Port {
    /// Opens it on `card`, or the default one, with room for so many `events` in each lane.
    pub fn open(table: &'static Table, card: Option<u8>, events: [u64; 2]) -> io::Result<Self> {
        let state = vec![0; table.port_size.div_ceil(8)].into();
        let (mut this, mut call) =
            (Self { table, state, facts: Facts::default(), is_quiet: true }, ptr::null());
        let status = politely(|| {
            let _turn = TURN.lock();
            // SAFETY: the state is zeroed, and as long as the shim asks.
            unsafe {
                (table.open)(this.state(), card.map_or(-1, Into::into), &events, &mut this.facts, &mut call)
            }
        });
        // SAFETY: the shim has pointed it at a literal.
        status.result().map_err(|failure| failure.of(&unsafe { CStr::from_ptr(call) }.to_string_lossy()))?;
        Ok(this)
    }

    fn state(&mut self) -> *mut c_void {
        self.state.as_mut_ptr().cast()
    }

    /// Opens `region` to packets while it has `least_room`, or to the one transfer whose key is `id`.
    ///
    /// # Safety
    /// The region must be valid for writes until the entry is unlinked, and every put to it has landed.
    pub unsafe fn append(
        &mut self,
        lane: Lane,
        region: Region,
        least_room: usize,
        id: u64,
    ) -> Result<Entry, Failure> {
        let (mut entry, Region { address, len, .. }) = (Entry::default(), region);
        // SAFETY: the port is open, and the caller vouches for the region.
        let status =
            unsafe { (self.table.append)(self.state(), lane, address, len, least_room, id, &mut entry) };
        status.result().map(|()| entry)
    }

    /// It fails while a put is landing there.
    ///
    /// # Safety
    /// The entry must be this port's, and no event may have told of its end.
    pub unsafe fn unlink(&mut self, entry: &Entry) -> Result<(), Failure> {
        // SAFETY: the caller vouches for the handle.
        unsafe { (self.table.unlink)(entry) }.result()
    }

    /// Lets packets in again, after flow control has shut them out.
    pub fn enable(&mut self) -> Result<(), Failure> {
        // SAFETY: the port is open.
        unsafe { (self.table.enable)(self.state()) }.result()
    }

    /// # Safety
    /// The region must be valid and unchanged until an event with this `id` is an answer or a failure.
    pub unsafe fn put(&mut self, parcel: &Parcel, id: u64) -> Result<(), Failure> {
        let Parcel { ref to, lane, key, region: Region { address, len, .. }, note } = *parcel;
        // SAFETY: the port is open, and the caller vouches for the region.
        unsafe { (self.table.put)(self.state(), to, lane, key, address, len, note, id) }.result()
    }

    #[inline]
    pub fn next(&mut self, lane: Lane) -> io::Result<Option<Event>> {
        // SAFETY: zeros are a valid event.
        let mut event: Event = unsafe { mem::zeroed() };
        // SAFETY: the port is open, and the shim writes only kinds that there are.
        let status = unsafe { (self.table.next)(self.state(), lane, &mut event) };
        status.result().map_err(|failure| failure.of("PtlEQGet"))?;
        Ok((event.kind != Kind::None).then_some(event))
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        let _turn = TURN.lock();
        // SAFETY: the shim knows how much of it was opened.
        unsafe { (self.table.close)(self.state(), self.is_quiet) };
    }
}

/// What a put sends, and where.
#[derive(Clone, Copy)]
pub(super) struct Parcel {
    pub to: Address,
    pub lane: Lane,
    /// The id of a transfer's entry.
    pub key: u64,
    pub region: Region,
    pub note: u64,
}

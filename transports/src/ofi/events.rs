//! The event queue, which tells of connections.

use std::mem::offset_of;
use std::os::fd::OwnedFd;
use std::ptr::null_mut;
use std::sync::Arc;
use std::{io, slice};

use super::domain::Domain;
use super::library::{Info, Library};
use super::object::{AGAIN, ERROR_WAITS, Object, Roomy, call};
use super::sys::*;

/// What has happened. An endpoint is named by the address of its `fid`.
pub(super) enum Event {
    /// Someone asks to connect, with these bytes, to which the provider may have added some.
    Request(Info, Vec<u8>),
    Connected(usize),
    /// The connection is over, or never began. If it was rejected, `reply` is what with.
    Ended {
        endpoint: usize,
        cause: String,
        reply: Vec<u8>,
    },
}

pub(super) struct Events {
    pub queue: Object<fid_eq>,
    pub file: Option<Arc<OwnedFd>>,
    library: Library,
}

impl Events {
    /// # Safety
    /// The domain must outlive it.
    pub unsafe fn open(Domain { fabric, library, .. }: &Domain) -> io::Result<Self> {
        // SAFETY: the attributes are a structure of `sys`, and the fabric is open.
        let (queue, file) = unsafe {
            Object::open_queue(*library, "fi_eq_open", |wait, out| {
                let mut attributes = Roomy::<fi_eq_attr>::zeroed();
                attributes.0.wait_obj = wait;
                call!(fabric.raw(), ops => eq_open(fabric.raw(), attributes.raw(), out, null_mut()))
            })
        }?;
        Ok(Self { queue, file, library: *library })
    }

    pub fn next(&mut self) -> io::Result<Option<Event>> {
        let (queue, mut kind, mut room) = (self.queue.raw(), 0, [0usize; 128]);
        // SAFETY: the queue is open, and is told the size of the room.
        let len = match unsafe {
            call!(queue, ops => read(queue, &mut kind, room.as_mut_ptr().cast(), size_of_val(&room), 0))
        } {
            AGAIN | 0 => return Ok(None),
            ERROR_WAITS => return self.read_error().map(Some),
            len => self.library.check("fi_eq_read", len as i32).map(|()| len as usize)?,
        };
        // SAFETY: the room is aligned, and longer than an entry, for which any bytes are valid.
        let fi_eq_cm_entry { fid, info, .. } = unsafe { room.as_ptr().cast::<fi_eq_cm_entry>().read() };
        let data = bytemuck::bytes_of(&room).get(offset_of!(fi_eq_cm_entry, data)..len).unwrap_or_default();
        Ok(match kind {
            // SAFETY: a request's description is ours to free.
            FI_CONNREQ => Some(Event::Request(unsafe { Info::own(self.library, info) }, data.into())),
            FI_CONNECTED => Some(Event::Connected(fid as usize)),
            FI_SHUTDOWN => Some(Event::Ended {
                endpoint: fid as usize,
                cause: "it has closed the connection".into(),
                reply: Vec::new(),
            }),
            _ => None,
        })
    }

    fn read_error(&mut self) -> io::Result<Event> {
        let queue = self.queue.raw();
        // SAFETY: the queue is open. With no room of ours for the reply, it stays in the provider's until the
        // next read.
        unsafe {
            let mut entry = Roomy::<fi_eq_err_entry>::zeroed();
            self.library
                .check("fi_eq_readerr", call!(queue, ops => readerr(queue, entry.raw(), 0)) as i32)?;
            let fi_eq_err_entry { fid, err, err_data, err_data_size, .. } = entry.0;
            let reply = if err_data.is_null() {
                &[]
            } else {
                slice::from_raw_parts(err_data.cast::<u8>(), err_data_size)
            };
            Ok(Event::Ended { endpoint: fid as usize, cause: self.library.meaning(err), reply: reply.into() })
        }
    }
}

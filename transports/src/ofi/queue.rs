//! The completion queue, and the operations that will end in it.
//!
//! No more operations begin than the provider's queues and this one can hold, so none is ever overrun.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::ptr::null_mut;
use std::sync::Arc;

use slab::Slab;

use super::domain::Domain;
use super::library::{Library, text};
use super::object::{AGAIN, ERROR_WAITS, Object, Roomy, call};
use super::sys::*;
use crate::fabric::adapter::Ticket;
use crate::registrations::Lease;

/// The most operations in each direction. Some providers offer many more than they match quickly.
const MOST_OPERATIONS: usize = 1024;
const BATCH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    /// Sends, reads and writes.
    Transmit,
    Receive,
}

pub(super) struct Operation {
    pub ticket: Ticket,
    pub side: Side,
    pub len: usize,
    pub lease: Option<Lease>,
}

pub(super) struct Queue {
    pub completions: Object<fid_cq>,
    pub file: Option<Arc<OwnedFd>>,
    library: Library,
    operations: Slab<Operation>,
    /// The provider's scratch space for the operation of the same index. Its address names that operation.
    contexts: Box<[UnsafeCell<MaybeUninit<fi_context2>>]>,
    /// How many more operations may begin on each side.
    room: [usize; 2],
}

// SAFETY: only the provider touches the contexts, within our calls.
unsafe impl Send for Queue {}

impl Queue {
    /// # Safety
    /// The domain must outlive it.
    pub unsafe fn open(Domain { domain, info, library, .. }: &Domain) -> io::Result<Self> {
        let room = [info.tx().size, info.rx().size].map(|size| size.clamp(1, MOST_OPERATIONS));
        let size = room[0] + room[1];
        // SAFETY: the attributes are a structure of `sys`, and the domain is open.
        let (completions, file) = unsafe {
            Object::open_queue(*library, "fi_cq_open", |wait, out| {
                let mut attributes = Roomy::<fi_cq_attr>::zeroed();
                // Providers have entries of their own, for injected messages and for their protocols.
                (attributes.0.size, attributes.0.format, attributes.0.wait_obj) =
                    (2 * size, FI_CQ_FORMAT_MSG, wait);
                call!(domain.raw(), ops => cq_open(domain.raw(), attributes.raw(), out, null_mut()))
            })
        }?;
        let contexts = (0..size).map(|_| UnsafeCell::new(MaybeUninit::zeroed())).collect();
        Ok(Self {
            completions,
            file,
            library: *library,
            operations: Slab::with_capacity(size),
            contexts,
            room,
        })
    }

    pub fn room(&self, side: Side) -> usize {
        self.room[side as usize]
    }

    /// The context of the next operation to [begin](Self::begin), if there is room for it.
    #[inline]
    pub fn next_context(&self, side: Side) -> Option<*mut c_void> {
        (self.room(side) > 0).then(|| self.contexts[self.operations.vacant_key()].get().cast())
    }

    #[inline]
    pub fn begin(&mut self, operation: Operation) {
        self.room[operation.side as usize] -= 1;
        self.operations.insert(operation);
    }

    /// The operations that have not ended, with their contexts.
    pub fn pending(&self) -> impl Iterator<Item = (&Operation, *mut c_void)> {
        self.operations.iter().map(|(index, operation)| (operation, self.contexts[index].get().cast()))
    }

    /// Drives the provider, and hands over a batch of operations that have ended, with their lengths.
    #[inline]
    pub fn drain(&mut self, mut ended: impl FnMut(Operation, io::Result<usize>)) -> io::Result<()> {
        let (queue, mut entries) =
            (self.completions.raw(), [const { MaybeUninit::<fi_cq_msg_entry>::uninit() }; BATCH]);
        // SAFETY: the queue is open, and has this format.
        match unsafe { call!(queue, ops => read(queue, entries.as_mut_ptr().cast(), BATCH)) } {
            AGAIN => Ok(()),
            ERROR_WAITS => {
                let (context, cause) = self.read_error()?;
                match self.end(context) {
                    Some(operation) => ended(operation, Err(cause)),
                    // An injected message has no context.
                    None => return Err(cause),
                }
                Ok(())
            }
            count @ 0.. => entries[..count as usize].iter().try_for_each(|entry| {
                // SAFETY: the library has written that many.
                let entry = unsafe { entry.assume_init_ref() };
                let stray = || io::Error::other("libfabric has completed an operation that was not begun");
                let operation = self.end(entry.op_context).ok_or_else(stray)?;
                let len = if operation.side == Side::Receive { entry.len } else { operation.len };
                ended(operation, Ok(len));
                Ok(())
            }),
            status => self.library.check("fi_cq_read", status as i32),
        }
    }

    #[inline]
    fn end(&mut self, context: *mut c_void) -> Option<Operation> {
        let offset = (context as usize).wrapping_sub(self.contexts.as_ptr() as usize);
        let operation = self.operations.try_remove(offset / size_of::<fi_context2>())?;
        self.room[operation.side as usize] += 1;
        Some(operation)
    }

    #[cold]
    fn read_error(&mut self) -> io::Result<(*mut c_void, io::Error)> {
        let queue = self.completions.raw();
        // SAFETY: the queue is open. With no room of ours for the provider's details, they stay in its own
        // until the next read.
        unsafe {
            let (mut entry, mut words) = (Roomy::<fi_cq_err_entry>::zeroed(), [0; 256]);
            self.library
                .check("fi_cq_readerr", call!(queue, ops => readerr(queue, entry.raw(), 0)) as i32)?;
            let fi_cq_err_entry { op_context, err, prov_errno, err_data, .. } = entry.0;
            let mut message = self.library.meaning(err);
            if prov_errno != 0 && prov_errno.abs() != err.abs() {
                let detail = call!(queue, ops => strerror(queue, prov_errno, err_data, words.as_mut_ptr(), words.len() - 1));
                message = format!("{message} ({})", text(detail));
            }
            let kind = if err.unsigned_abs() == FI_ETRUNC {
                io::ErrorKind::InvalidData
            } else {
                io::ErrorKind::Other
            };
            Ok((op_context, io::Error::new(kind, message)))
        }
    }
}

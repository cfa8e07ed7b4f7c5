//! A device that only copies, at a stated speed by an injected clock, for models of how stages overlap.
//!
//! Its memory is the host's under another name. A copy moves its bytes when it is found to have ended.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::CStr;
use std::ops::Range;
use std::time::Duration;

use canele_base::{Error, ErrorKind, MemoryKind, Result, Settings, Vendor};

use crate::Gpu;
use crate::driver::{Allocation, Context, Driver, Event, Handle, Kernel, Module, Outside, Stream};
use crate::sources::Source;

/// A model of a GPU.
pub struct Clocked {
    /// The addresses that count as its memory.
    pub memory: Range<usize>,
    /// What each copy takes besides its bytes. A stream does one copy at a time.
    pub overhead: Duration,
    /// The speed of each stream.
    pub bytes_per_second: f64,
    /// Tells the time.
    pub clock: Box<dyn Fn() -> Duration + Send>,
}

impl From<Clocked> for Gpu {
    fn from(model: Clocked) -> Self {
        Self::on(Box::new(Device { model, state: RefCell::default() }), None, &Settings::default())
    }
}

struct Device {
    model: Clocked,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    streams: Vec<VecDeque<Copy>>,
    /// When each passes.
    events: Vec<Duration>,
    allocations: Vec<Vec<u8>>,
}

struct Copy {
    end: Duration,
    to: u64,
    from: u64,
    len: usize,
}

fn only_copies<T>() -> Result<T> {
    Err(Error::new(ErrorKind::Device, "a clocked device only copies"))
}

impl Driver for Device {
    fn vendor(&self) -> Vendor {
        Vendor::Cuda
    }

    fn allocation(&self, address: u64) -> Result<Option<Allocation>> {
        let Range { start, end } = self.model.memory;
        let state = self.state.borrow();
        let own = state.allocations.iter().map(|bytes| bytes.as_ptr_range());
        let mut ranges =
            own.map(|range| range.start as u64..range.end as u64).chain(Some(start as u64..end as u64));
        Ok(ranges.find(|range| range.contains(&address)).map(|range| Allocation {
            vendor: Vendor::Cuda,
            kind: MemoryKind::Device,
            id: range.start,
            range,
            device: 0,
            context: Some(Context(1)),
        }))
    }

    fn context_on(&self, _: i32) -> Option<Context> {
        Some(Context(1))
    }

    fn has_context(&self) -> bool {
        true
    }

    fn pci_address(&self) -> Option<canele_base::PciAddress> {
        None
    }

    fn context_id(&self, _: Context) -> Option<u64> {
        Some(1)
    }

    fn enter(&self, _: Context) -> Result<Outside> {
        Ok(Outside { before: None, capture_mode: 0 })
    }

    fn leave(&self, _: Outside) {}

    fn synchronise_allocation(&self, _: u64) -> bool {
        true
    }

    fn synchronise_context(&self) -> bool {
        true
    }

    fn order_remote_writes(&self) {}

    fn create_stream(&self) -> Result<Stream> {
        let streams = &mut self.state.borrow_mut().streams;
        streams.push(VecDeque::new());
        Ok(Stream(streams.len() - 1))
    }

    fn drain(&self, stream: Stream) {
        self.state.borrow_mut().streams[stream.0].clear();
    }

    fn destroy_stream(&self, _: Stream) {}

    fn create_event(&self) -> Result<Event> {
        let events = &mut self.state.borrow_mut().events;
        events.push(Duration::ZERO);
        Ok(Event(events.len() - 1))
    }

    fn record(&self, event: Event, stream: Stream) -> Result<()> {
        let State { streams, events, .. } = &mut *self.state.borrow_mut();
        events[event.0] = streams[stream.0].back().map_or(Duration::ZERO, |copy| copy.end);
        Ok(())
    }

    fn has_passed(&self, event: Event) -> Result<bool> {
        let (now, state) = ((self.model.clock)(), &mut *self.state.borrow_mut());
        for stream in &mut state.streams {
            for Copy { to, from, len, .. } in stream.drain(..stream.partition_point(|copy| copy.end <= now)) {
                // SAFETY: whoever queued the copy keeps both ranges until it ends, and both are host memory.
                unsafe { std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, len) };
            }
        }
        Ok(state.events[event.0] <= now)
    }

    fn destroy_event(&self, _: Event) {}

    fn load_module(&self, _: Source) -> Result<Module> {
        only_copies()
    }

    fn kernel(&self, _: Module, _: &CStr) -> Result<Kernel> {
        only_copies()
    }

    fn unload_module(&self, _: Module) {}

    fn allocate(&self, len: u64) -> Result<u64> {
        let mut bytes = vec![0; len as usize];
        let address = bytes.as_mut_ptr() as u64;
        self.state.borrow_mut().allocations.push(bytes);
        Ok(address)
    }

    fn free(&self, _: u64) {}

    fn export(&self, _: u64) -> Result<Handle> {
        only_copies()
    }

    fn import(&self, _: Handle) -> Result<u64> {
        only_copies()
    }

    fn close_import(&self, _: u64) {}

    unsafe fn register(&self, _: Range<u64>) -> Result<()> {
        Ok(())
    }

    fn device_address(&self, host: u64) -> Result<u64> {
        Ok(host)
    }

    fn unregister(&self, _: u64) {}

    unsafe fn copy(&self, to: u64, from: u64, len: u64, stream: Stream) -> Result<()> {
        let Clocked { overhead, bytes_per_second, ref clock, .. } = self.model;
        let stream = &mut self.state.borrow_mut().streams[stream.0];
        let start = stream.back().map_or(Duration::ZERO, |copy| copy.end).max(clock());
        let end = start + overhead + Duration::from_secs_f64(len as f64 / bytes_per_second);
        stream.push_back(Copy { end, to, from, len: len as usize });
        Ok(())
    }

    unsafe fn launch(&self, _: Kernel, _: &[u64], _: u64, _: Stream) -> Result<()> {
        only_copies()
    }
}

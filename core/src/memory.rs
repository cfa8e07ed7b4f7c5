//! A buffer that has been classified, and can be kept while its operation lasts.

use std::ops::Range;
use std::sync::Arc;

use canele_base::{Backing, MemoryKind, Region, Result};
use canele_datatype::{Layout, Method, Plan, Thresholds};
use canele_gpu::{DeviceBuffer, Gpu, Location, Residence};
use canele_transports::Span;
use smallvec::SmallVec;

use crate::buffer::{Address, Buffer, HostBuffer};
use crate::route::{End, Place};

pub(crate) struct Memory {
    address: Address,
    count: usize,
    /// Absent if the bytes are contiguous.
    layout: Option<Arc<Layout>>,
    device: Option<Boxed>,
    pub kind: MemoryKind,
}

/// It is empty only among the [`Spares`].
type Boxed = Box<Option<DeviceBuffer>>;

/// The boxes of device buffers whose operations have ended.
#[derive(Default)]
pub(crate) struct Spares(Vec<Boxed>);

impl Spares {
    const MOST: usize = 256;

    pub fn keep(&mut self, memory: Memory) {
        if let Some(mut boxed) = memory.device.filter(|_| self.0.len() < Self::MOST) {
            *boxed = None;
            self.0.push(boxed);
        }
    }

    fn fill(&mut self, device: DeviceBuffer) -> Boxed {
        let mut boxed = self.0.pop().unwrap_or_default();
        *boxed = Some(device);
        boxed
    }
}

impl Memory {
    /// Asks the classifier, once.
    #[inline(always)]
    pub fn locate(buffer: Buffer<'_>, gpu: &mut Gpu, spares: &mut Spares) -> Result<Self> {
        if !gpu.is_on() || buffer.residence().is_host() {
            return Ok(Self::on_host(buffer));
        }
        let (kind, device) =
            classify(buffer.residence(), buffer.address(), buffer.count(), buffer.layout(), gpu, spares)?;
        Ok(Self { kind, device, ..Self::on_host(buffer) })
    }

    /// For a buffer that is known to be in host memory.
    #[inline(always)]
    pub fn on_host(buffer: Buffer<'_>) -> Self {
        let buffer = buffer.simplified();
        let (address, count, layout) = (buffer.address(), buffer.count(), buffer.layout().cloned());
        Self { address, count, layout, device: None, kind: MemoryKind::Host }
    }

    /// For a trace of `len` bytes that lie in no buffer. They must not be touched.
    pub fn stand_in(len: usize) -> Self {
        Self::on_host(Buffer::bytes(Buffer::EMPTY.address(), len))
    }

    /// Whether dropping it does anything.
    #[inline(always)]
    pub fn owns_anything(&self) -> bool {
        self.layout.is_some() || self.device.is_some()
    }

    #[inline(always)]
    pub fn buffer(&self) -> Buffer<'_> {
        match &self.layout {
            None => Buffer::bytes(self.address, self.count),
            Some(layout) => Buffer::new(self.address, self.count, layout),
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.buffer().len()
    }

    #[inline(always)]
    pub fn device(&self) -> Option<&DeviceBuffer> {
        self.device.as_deref()?.as_ref()
    }

    /// # Panics
    /// If it is on a device.
    #[inline(always)]
    pub fn host(&self) -> HostBuffer<'_> {
        assert!(self.device.is_none(), "the CPU must not touch device memory");
        HostBuffer::new(self.buffer())
    }

    /// The density plan, for a driver that takes `span_limit` blocks at a time. `None` if contiguous.
    pub fn plan(&self, thresholds: &Thresholds, span_limit: usize) -> Option<Plan> {
        self.layout.as_ref().map(|layout| Plan::new(layout, self.count, thresholds, span_limit))
    }

    /// What the choice of a route needs to know of it.
    pub fn end(
        &self,
        thresholds: &Thresholds,
        span_limit: usize,
        is_taken: impl Fn(&DeviceBuffer) -> bool,
    ) -> End {
        let (place, may_lie) = match self.device() {
            None => (Place::Host, true),
            Some(device) if is_taken(device) => (Place::OpenDevice, device.can_be_registered()),
            Some(_) => (Place::Device, false),
        };
        match self.plan(thresholds, span_limit) {
            None => End { place, is_dense: may_lie, mean_block: self.count },
            Some(Plan { method, mean_block, .. }) => {
                End { place, is_dense: may_lie && !matches!(method, Method::Copy { .. }), mean_block }
            }
        }
    }

    /// Where the first bytes of `range` lie, in `limit` runs at most. Its [end](Self::end) must be dense.
    pub fn runs(&self, range: Range<usize>, limit: usize) -> Runs {
        let mut runs = Runs::new();
        let on_host = |Span { address, len }| Region { address, len, backing: Backing::Host };
        match self.device() {
            Some(device) => device.visit_runs(range, limit, |run| runs.push(run)),
            None => _ = self.host().visit_spans(range, limit, |span| runs.push(on_host(span))),
        }
        runs
    }
}

/// Most networks take one at a time.
pub(crate) type Runs = SmallVec<[Region; 1]>;

/// It takes a buffer's parts, which then never have to leave their registers.
#[inline(never)]
fn classify(
    residence: &Residence,
    address: Address,
    count: usize,
    layout: Option<&Arc<Layout>>,
    gpu: &mut Gpu,
    spares: &mut Spares,
) -> Result<(MemoryKind, Option<Boxed>)> {
    Ok(match gpu.locate_within(residence, address.pointer(), count, layout)? {
        Location::Host(kind) => (kind, None),
        Location::Device(device) => (device.kind(), Some(spares.fill(device))),
    })
}

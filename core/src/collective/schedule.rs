//! One member's share of a collective, as plain data.
//!
//! A schedule names no address, datatype or tag, so it can be checked without an engine and run
//! again on other buffers.

use std::ops::Range;

/// How many segments of a reduction may be under way at once.
pub(super) const LANES: u8 = 4;

/// Where some data lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Area {
    Input,
    Output,
    Scratch,
}

/// Consecutive units of an area. The call says what a unit is: a member's part, an element or a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub area: Area,
    pub start: u64,
    pub len: u64,
}

impl Area {
    pub fn span(self, units: Range<u64>) -> Span {
        Span { area: self, start: units.start, len: units.end - units.start }
    }

    pub fn unit(self, index: u32) -> Span {
        Span { area: self, start: index.into(), len: 1 }
    }
}

impl Span {
    pub const EMPTY: Self = Self { area: Area::Scratch, start: 0, len: 0 };

    /// Those of `units`, counted from its start, that it has.
    pub fn slice(self, units: Range<u64>) -> Self {
        self.area.span(self.start + units.start.min(self.len)..self.start + units.end.min(self.len))
    }

    /// One of `pieces` pieces, whose lengths differ by one unit at most.
    pub fn piece(self, index: u32, pieces: u32) -> Self {
        let (least, longer) = (self.len / u64::from(pieces), self.len % u64::from(pieces));
        let start = |index: u64| self.start + index * least + index.min(longer);
        self.area.span(start(index.into())..start(u64::from(index) + 1))
    }
}

/// Steps start in order. Transfers go on until the next `Wait`; the others end before the next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Send {
        to: u32,
        data: Span,
    },
    Receive {
        from: u32,
        data: Span,
    },
    Copy {
        from: Span,
        into: Span,
    },
    /// `into = from ⊕ into`, element by element. The spans do not overlap.
    Reduce {
        from: Span,
        into: Span,
    },
    Wait,
    /// The steps up to the next of these use this lane's tag. If they have `own_scratch`, which is all from that
    /// unit on, they depend on no neighbouring steps that have too.
    Lane {
        lane: u8,
        own_scratch: Option<u64>,
    },
}

impl Step {
    /// The data that it touches.
    pub fn spans(self) -> impl Iterator<Item = Span> {
        let spans = match self {
            Self::Send { data, .. } | Self::Receive { data, .. } => [Some(data), None],
            Self::Copy { from, into } | Self::Reduce { from, into } => [Some(from), Some(into)],
            Self::Wait | Self::Lane { .. } => [None, None],
        };
        spans.into_iter().flatten()
    }

    /// The same step, on other data.
    pub fn with_spans(mut self, mut change: impl FnMut(Span) -> Span) -> Self {
        match &mut self {
            Self::Send { data, .. } | Self::Receive { data, .. } => *data = change(*data),
            Self::Copy { from, into } | Self::Reduce { from, into } => {
                (*from, *into) = (change(*from), change(*into))
            }
            Self::Wait | Self::Lane { .. } => {}
        }
        self
    }
}

/// The steps of one member of a team.
#[derive(Clone, Debug, Default)]
pub(super) struct Schedule {
    /// The member that runs it.
    pub me: u32,
    /// How many members there are.
    pub size: u32,
    /// Whether what arrives is passed on or combined. A short message is then an error, and a member that has
    /// failed sends empty ones, so that the failure reaches all who depend on it.
    pub is_relayed: bool,
    steps: Vec<Step>,
    scratch_in_use: u64,
    scratch_needed: u64,
}

impl Schedule {
    #[cfg(test)]
    pub fn new(me: u32, size: u32) -> Self {
        Self { me, size, ..Self::default() }
    }

    /// Makes it an empty schedule of member `me`, and keeps its memory.
    pub fn restart(&mut self, me: u32, size: u32) {
        self.steps.clear();
        *self = Self { me, size, steps: std::mem::take(&mut self.steps), ..Self::default() };
    }

    #[inline]
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// How many units of scratch the steps use.
    #[inline]
    pub fn scratch_needed(&self) -> u64 {
        self.scratch_needed
    }

    /// The units of an area from the first that the steps use to the last.
    pub fn used(&self, area: Area) -> Option<Span> {
        let spans =
            self.steps.iter().flat_map(|step| step.spans()).filter(|span| span.area == area && span.len > 0);
        let units = spans.map(|span| span.start..span.start + span.len);
        units.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).map(|units| area.span(units))
    }

    /// The member `distance` places further round the team.
    pub fn after(&self, distance: u64) -> u32 {
        ((u64::from(self.me) + distance) % u64::from(self.size)) as u32
    }

    /// The member `distance` places back, which is less than the team's size.
    pub fn before(&self, distance: u64) -> u32 {
        self.after(u64::from(self.size) - distance)
    }

    /// The other members, from the next one on, so that not all start with the same.
    pub fn others(&self) -> impl DoubleEndedIterator<Item = u32> + use<> {
        (self.me + 1..self.size).chain(0..self.me)
    }

    /// Lets `write` schedule for `member(0)` to `member(size - 1)` as if they were a team of their own. It does
    /// nothing unless this member is one of them.
    pub fn among(&mut self, size: u32, member: impl Fn(u32) -> u32, write: impl FnOnce(&mut Self)) {
        let (whole, first_step) = ((self.me, self.size), self.steps.len());
        let Some(me) = (0..size).find(|&index| member(index) == self.me) else { return };
        (self.me, self.size) = (me, size);
        write(self);
        (self.me, self.size) = whole;
        for step in &mut self.steps[first_step..] {
            if let Step::Send { to: peer, .. } | Step::Receive { from: peer, .. } = step {
                *peer = member(*peer);
            }
        }
    }

    /// Lets `write` schedule each of `count` segments in turn, and frees the scratch that each takes. Members that
    /// deal with each other must number their segments alike. If they `are_independent`, none uses data that
    /// another writes.
    pub fn segments(&mut self, count: u64, are_independent: bool, mut write: impl FnMut(&mut Self, u64)) {
        let kept = self.scratch_in_use;
        for index in 0..count {
            if count > 1 {
                let lane = (index % u64::from(LANES)) as u8;
                self.steps.push(Step::Lane { lane, own_scratch: are_independent.then_some(kept) });
            }
            write(self, index);
            self.recycle_scratch(kept);
        }
        if count > 1 {
            self.steps.push(Step::Lane { lane: 0, own_scratch: None });
        }
    }

    /// Takes `len` units of free scratch.
    pub fn scratch(&mut self, len: u64) -> Span {
        let start = self.scratch_in_use;
        self.scratch_in_use += len;
        self.scratch_needed = self.scratch_needed.max(self.scratch_in_use);
        Span { area: Area::Scratch, start, len }
    }

    pub fn scratch_in_use(&self) -> u64 {
        self.scratch_in_use
    }

    /// Frees all scratch but the first `kept` units. No transfer may be using it.
    pub fn recycle_scratch(&mut self, kept: u64) {
        self.scratch_in_use = kept;
    }

    /// Copies `data` to fresh scratch, and returns the copy.
    pub fn set_aside(&mut self, data: Span) -> Span {
        let aside = self.scratch(data.len);
        self.copy(data, aside);
        aside
    }

    pub fn send(&mut self, to: u32, data: Span) {
        self.steps.push(Step::Send { to, data });
    }

    pub fn receive(&mut self, from: u32, data: Span) {
        self.steps.push(Step::Receive { from, data });
    }

    /// Copies, unless the data is already in place.
    pub fn copy(&mut self, from: Span, into: Span) {
        if from != into {
            self.steps.push(Step::Copy { from, into });
        }
    }

    pub fn reduce(&mut self, from: Span, into: Span) {
        self.steps.push(Step::Reduce { from, into });
    }

    /// Takes back a final wait, so that the transfers before it overlap those that come next.
    pub fn defer_wait(&mut self) {
        self.steps.pop_if(|last| *last == Step::Wait);
    }

    pub fn wait(&mut self) {
        if self.steps.last().is_some_and(|last| *last != Step::Wait) {
            self.steps.push(Step::Wait);
        }
    }
}

//! The collectives. Each checks its arguments, and tells how its buffers are cut into a schedule's units.
//!
//! On an inter-team, data goes from each group to the other: parts are those of the other group's members, and
//! nothing is in place.

use canele_base::Result;

use super::algorithm::{Across, Call, Flow, Goal, Irregular, Load, Reduction, Staging, are_small};
use super::argument;
use super::operator::{Combiner, Operator};
use super::parts::{Neighbours, Parts};
use super::team::Team;
use crate::buffer::Buffer;
use crate::runtime::Runtime;

/// This process's share of a collective, which has not started. [Run](Self::run) it or [prepare](Self::prepare) it.
#[must_use]
pub struct Collective<'a> {
    pub(super) team: &'a Team,
    pub(super) recipe: Recipe<'a>,
    pub(super) input: Parts<'a>,
    pub(super) output: Parts<'a>,
    /// The bytes in a unit of scratch.
    pub(super) unit: usize,
    pub(super) combiner: Option<Combiner<'a>>,
}

/// What a schedule is written from.
#[derive(Clone, Copy)]
pub(super) enum Recipe<'a> {
    Regular(Call),
    Irregular(Irregular<'a>),
}

impl Recipe<'_> {
    pub(super) fn reduction(&mut self) -> Option<&mut Reduction> {
        match self {
            Self::Regular(
                Call::Reduce { reduction, .. }
                | Call::ReduceScatter(reduction)
                | Call::Across(Across::Reduce { reduction, .. } | Across::Allreduce(reduction)),
            )
            | Self::Irregular(Irregular::ReduceScatter { reduction, .. }) => Some(reduction),
            _ => None,
        }
    }

    /// That for buffers which the host's operator cannot touch, if it is another.
    pub(super) fn by_host(mut self) -> Option<Self> {
        self.reduction().filter(|reduction| reduction.staging == Staging::None)?.staging = Staging::BySegment;
        Some(self)
    }
}

/// The member that a collective's data comes from, or goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// That of this index; on an inter-team, in the other group.
    Member(u32),
    /// This process.
    This,
}

impl Root {
    /// Its index, and whether it is this process.
    #[inline(always)]
    fn find(self, team: &Team) -> Result<(u32, bool)> {
        match self {
            Self::This => Ok((team.index(), true)),
            Self::Member(root) if root < team.size() => Ok((root, root == team.index() && !team.is_inter())),
            Self::Member(root) => {
                Err(argument(format!("the root is {root}, but must be from 0 to {}", team.size() - 1)))
            }
        }
    }
}

/// The collectives that move data.
impl<'a> Collective<'a> {
    /// For a member of an inter-team whose group has the root, but who is not the root.
    pub fn bystander(team: &'a Team) -> Self {
        Self::new(team, Call::Nothing, Parts::NONE, Parts::NONE)
    }

    /// Ends once every member has started it.
    #[inline(always)]
    pub fn barrier(team: &'a Team) -> Self {
        let call = if team.is_inter() { Call::Across(Across::Barrier) } else { Call::Barrier };
        Self::new(team, call, Parts::NONE, Parts::NONE)
    }

    /// Copies the root's `data` to every member's.
    #[inline(always)]
    pub fn broadcast(team: &'a Team, data: Buffer<'a>, root: Root) -> Result<Self> {
        let load = Load::new(team.local().size(), data.len() as u64, data.contiguous().is_some());
        let call = match (root.find(team)?, team.is_inter()) {
            ((root, _), false) => Call::Broadcast { root, load },
            ((root, false), true) => Call::Across(Across::Broadcast { root, load }),
            ((_, true), true) => return Ok(Self::across(team, (Flow::One(0), Parts::Equal(data)), NOTHING)),
        };
        let output = if matches!(load, Load::Large(_)) { units(data, 1) } else { Parts::Equal(data) };
        Ok(Self::new(team, call, Parts::NONE, output))
    }

    /// Brings each member's `own` to its part of the root's `all`. All must agree on whether the parts are `equal`.
    #[inline]
    pub fn gather(
        team: &'a Team,
        own: Option<Buffer<'a>>,
        all: Option<Parts<'a>>,
        equal: bool,
        root: Root,
    ) -> Result<Self> {
        let Rooted { root, is_here, all, part } = Rooted::new(team, own, all, equal, root)?;
        Ok(match (team.is_inter(), is_here) {
            (true, true) => Self::across(team, NOTHING, (Flow::Each, all)),
            (true, false) => Self::across(team, (Flow::One(root), single(own)), NOTHING),
            (false, _) => {
                let call = Call::Gather { root, in_place: own.is_none(), small: part.is_some() };
                Self { unit: part.unwrap_or(1), ..Self::new(team, call, single(own), all) }
            }
        })
    }

    /// The reverse of [`gather`](Self::gather).
    #[inline]
    pub fn scatter(
        team: &'a Team,
        own: Option<Buffer<'a>>,
        all: Option<Parts<'a>>,
        equal: bool,
        root: Root,
    ) -> Result<Self> {
        let Rooted { root, is_here, all, part } = Rooted::new(team, own, all, equal, root)?;
        Ok(match (team.is_inter(), is_here) {
            (true, true) => Self::across(team, (Flow::Each, all), NOTHING),
            (true, false) => Self::across(team, NOTHING, (Flow::One(root), single(own))),
            (false, _) => {
                let call = Call::Scatter { root, in_place: own.is_none(), small: part.is_some() };
                Self { unit: part.unwrap_or(1), ..Self::new(team, call, all, single(own)) }
            }
        })
    }

    /// Brings each member's `own` to its part of every member's `all`. If one lists its parts, all must.
    #[inline]
    pub fn allgather(team: &'a Team, own: Option<Buffer<'a>>, all: Parts<'a>) -> Result<Self> {
        let (size, in_place, all) = (team.size(), own.is_none(), counted(all, team.size())?);
        if team.is_inter() {
            return Ok(Self::across(team, (Flow::Shared, Parts::Equal(apart(own)?)), (Flow::Each, all)));
        }
        let mean =
            |parts: &[Buffer<'_>]| parts.iter().map(|part| (part.len() as u64).div_ceil(size.into())).sum();
        if let Parts::Listed(parts) = all
            && are_small(size, mean(parts))
        {
            return Ok(Self::irregular(team, Irregular::Allgather { in_place, parts }, single(own), all));
        }
        let small = all.len_of_each().map(|part| part as u64).filter(|&part| are_small(size, part));
        Ok(Self::new(team, Call::Allgather { in_place, small }, single(own), all))
    }

    /// Brings part `j` of member `i`'s input to part `i` of member `j`'s output. If one lists its parts, all
    /// must; those that are empty are then no messages.
    #[inline]
    pub fn alltoall(
        runtime: &Runtime,
        team: &'a Team,
        input: Option<Parts<'a>>,
        output: Parts<'a>,
    ) -> Result<Self> {
        let (size, in_place) = (team.size(), input.is_none());
        let (source, output) = (counted(input.unwrap_or(Parts::NONE), size)?, counted(output, size)?);
        if team.is_inter() {
            return Ok(Self::across(team, (Flow::Each, apart(input)?), (Flow::Each, output)));
        }
        if let (Some(_), Some(unit)) = (source.len_of_each(), output.len_of_each()) {
            if let Some(call) = Call::tiny_alltoall(size, unit as u64, in_place, || team.places(runtime)) {
                return Ok(Self { unit, ..Self::new(team, call, source, output) });
            }
            if !in_place {
                return Ok(Self::new(team, Call::Alltoall, source, output));
            }
        }
        Ok(Self::irregular(team, Irregular::Alltoall { input, output }, source, output))
    }

    /// Sends `own` to each destination, and receives a part of `all` from each source.
    pub fn neighbour_allgather(
        team: &'a Team,
        neighbours: Neighbours<'a>,
        own: Buffer<'a>,
        all: Parts<'a>,
    ) -> Result<Self> {
        let all = counted(all, neighbours.sources.len() as u32)?;
        Ok(Self::irregular(team, Irregular::Neighbours { neighbours, shared: true }, Parts::Equal(own), all))
    }

    /// Sends a part of `input` to each destination, and receives a part of `output` from each source.
    pub fn neighbour_alltoall(
        team: &'a Team,
        neighbours: Neighbours<'a>,
        input: Parts<'a>,
        output: Parts<'a>,
    ) -> Result<Self> {
        let input = counted(input, neighbours.destinations.len() as u32)?;
        let output = counted(output, neighbours.sources.len() as u32)?;
        Ok(Self::irregular(team, Irregular::Neighbours { neighbours, shared: false }, input, output))
    }

    #[inline(always)]
    fn new(team: &'a Team, call: Call, input: Parts<'a>, output: Parts<'a>) -> Self {
        Self { team, recipe: Recipe::Regular(call), input, output, unit: 1, combiner: None }
    }

    fn irregular(team: &'a Team, call: Irregular<'a>, input: Parts<'a>, output: Parts<'a>) -> Self {
        Self { team, recipe: Recipe::Irregular(call), input, output, unit: 1, combiner: None }
    }

    #[inline(always)]
    fn across(
        team: &'a Team,
        (sends, input): (Flow, Parts<'a>),
        (receives, output): (Flow, Parts<'a>),
    ) -> Self {
        Self::new(team, Call::Across(Across::Direct { sends, receives }), input, output)
    }
}

/// The collectives that combine the members' inputs, in their order.
impl<'a> Collective<'a> {
    /// The root's `output` gets the result. The root of an inter-team has no input.
    #[inline]
    pub fn reduce(
        team: &'a Team,
        input: Option<Buffer<'a>>,
        output: Option<Buffer<'a>>,
        operator: &Operator<'a>,
        root: Root,
    ) -> Result<Self> {
        let (root, is_here) = root.find(team)?;
        let output = if is_here { at_root(output)? } else { elsewhere(input)? };
        if team.is_inter() && is_here {
            return Ok(Self::across(team, NOTHING, (Flow::One(0), Parts::Equal(output))));
        }
        Self::reducing(team, input, output, operator, |reduction| match team.is_inter() {
            false => Call::Reduce { goal: Goal::Root(root), reduction },
            true => Call::Across(Across::Reduce { root, reduction }),
        })
    }

    /// Every member gets the result, with the same bits.
    #[inline(always)]
    pub fn allreduce(
        team: &'a Team,
        input: Option<Buffer<'a>>,
        output: Buffer<'a>,
        operator: &Operator<'a>,
    ) -> Result<Self> {
        if team.is_inter() {
            apart(input)?;
        }
        Self::reducing(team, input, output, operator, |reduction| match team.is_inter() {
            false => Call::Reduce { goal: Goal::All, reduction },
            true => Call::Across(Across::Allreduce(reduction)),
        })
    }

    /// Each member gets the result over those before it, and over itself too if the scan is `inclusive`. If it is
    /// not, the output of member 0 is not touched.
    pub fn scan(
        team: &'a Team,
        input: Option<Buffer<'a>>,
        output: Buffer<'a>,
        operator: &Operator<'a>,
        inclusive: bool,
    ) -> Result<Self> {
        if team.is_inter() {
            return Err(argument("a scan is for the members of one group"));
        }
        let goal = Goal::Prefix { inclusive };
        let output = input.filter(|_| !goal.includes(team.index())).unwrap_or(output);
        Self::reducing(team, input, output, operator, |reduction| Call::Reduce { goal, reduction })
    }

    /// Each member gets its `share` of the result of reducing `all`, which in place is the start of that. `ends`
    /// has the packed byte before which the share of each member of this group ends, unless the shares are equal.
    pub fn reduce_scatter(
        team: &'a Team,
        [all, share]: [Buffer<'a>; 2],
        in_place: bool,
        ends: Option<&'a [usize]>,
        operator: &Operator<'a>,
    ) -> Result<Self> {
        let (me, size) = (team.index() as usize, team.local().size() as usize);
        if team.is_inter() {
            apart((!in_place).then_some(all))?;
        }
        let expected = match ends {
            None if all.len().is_multiple_of(size) => all.len() / size,
            Some(ends) if ends.len() == size && ends.is_sorted() && ends[size - 1] == all.len() => {
                ends[me] - me.checked_sub(1).map_or(0, |before| ends[before])
            }
            _ => return Err(argument("the shares of a reduction must make up its input")),
        };
        let operands = Operands::new(in_place, all, share, expected, operator)?;
        let reduction = operands.reduction;
        Ok(operands.into_collective(
            team,
            match ends {
                None => Recipe::Regular(Call::ReduceScatter(reduction)),
                Some(ends) => Recipe::Irregular(Irregular::ReduceScatter { reduction, ends }),
            },
        ))
    }

    /// A member that gets no result passes its input as its output too, which is then not written.
    #[inline(always)]
    fn reducing(
        team: &'a Team,
        input: Option<Buffer<'a>>,
        output: Buffer<'a>,
        operator: &Operator<'a>,
        call: impl FnOnce(Reduction) -> Call,
    ) -> Result<Self> {
        let source = input.unwrap_or(output);
        let operands = Operands::new(input.is_none(), source, output, source.len(), operator)?;
        let recipe = Recipe::Regular(call(operands.reduction));
        Ok(operands.into_collective(team, recipe))
    }
}

/// The checked arguments of a reduction.
struct Operands<'a> {
    input: Buffer<'a>,
    output: Buffer<'a>,
    combiner: Combiner<'a>,
    reduction: Reduction,
}

impl<'a> Operands<'a> {
    /// The output must have the `expected` bytes.
    #[inline(always)]
    fn new(
        in_place: bool,
        input: Buffer<'a>,
        output: Buffer<'a>,
        expected: usize,
        operator: &Operator<'a>,
    ) -> Result<Self> {
        let Operator { combiner, commutative } = *operator;
        let staging = combiner.examine(input, output, expected)?;
        let (count, element) = ((input.len() / combiner.element()) as u64, combiner.element() as u64);
        Ok(Self {
            input,
            output,
            combiner,
            reduction: Reduction { count, element, commutative, in_place, staging },
        })
    }

    #[inline(always)]
    fn into_collective(self, team: &'a Team, recipe: Recipe<'a>) -> Collective<'a> {
        let (unit, is_sparse) = (self.reduction.element as usize, self.reduction.staging == Staging::Whole);
        let cut = |buffer| if is_sparse { Parts::Equal(buffer) } else { units(buffer, unit) };
        let (input, output) = (cut(self.input), cut(self.output));
        Collective { team, recipe, input, output, unit, combiner: Some(self.combiner) }
    }
}

/// The checked arguments of a gather or a scatter.
struct Rooted<'a> {
    root: u32,
    is_here: bool,
    /// Nothing but at the root.
    all: Parts<'a>,
    /// The bytes in a part, if the parts are equal and small.
    part: Option<usize>,
}

impl<'a> Rooted<'a> {
    #[inline(always)]
    fn new(
        team: &Team,
        own: Option<Buffer<'_>>,
        all: Option<Parts<'a>>,
        equal: bool,
        root: Root,
    ) -> Result<Self> {
        let (root, is_here) = root.find(team)?;
        let (all, part) = if is_here {
            let all = counted(at_root(all)?, team.size())?;
            (all, all.len_of_each())
        } else {
            (Parts::NONE, Some(elsewhere(own)?.len()))
        };
        Ok(Self {
            root,
            is_here,
            all,
            part: part.filter(|&part| equal && are_small(team.size(), part as u64)),
        })
    }
}

const NOTHING: (Flow, Parts<'static>) = (Flow::None, Parts::NONE);

#[inline(always)]
fn counted(parts: Parts<'_>, expected: u32) -> Result<Parts<'_>> {
    match parts {
        Parts::Listed(listed) if listed.len() != expected as usize => {
            Err(argument(format!("{} parts are listed, but there must be {expected}", listed.len())))
        }
        _ => Ok(parts),
    }
}

#[inline(always)]
fn at_root<T>(needed: Option<T>) -> Result<T> {
    needed.ok_or_else(|| {
        argument("this process is the root, so it must pass the buffer that only the root has")
    })
}

#[inline(always)]
fn elsewhere(own: Option<Buffer<'_>>) -> Result<Buffer<'_>> {
    own.ok_or_else(|| argument("only the root may work in place; pass this process's own buffer"))
}

#[inline(always)]
fn apart<T>(input: Option<T>) -> Result<T> {
    input.ok_or_else(|| argument("a collective between two groups cannot work in place; pass an input"))
}

#[inline(always)]
fn single(own: Option<Buffer<'_>>) -> Parts<'_> {
    own.map_or(Parts::NONE, Parts::Equal)
}

/// A contiguous buffer, in units of so many bytes.
#[inline(always)]
fn units(buffer: Buffer<'_>, bytes: usize) -> Parts<'_> {
    Parts::Equal(buffer.simplified().elements(0..bytes))
}

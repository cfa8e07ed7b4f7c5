//! The collectives that combine data.

use canele::raw::Buffer;
use canele::raw::collective::{self, Collective, Operator, Root, Team};

use super::forms::Form;
use super::operations::CheckedOp;
use super::parts::{Numbers, Parts};
use super::{check_apart, check_root, stand_by, unless_in_place};
use crate::arguments::Checked;
use crate::datatypes::PREDEFINED;
use crate::{Class, CommHandle, Data, Error, Mpi, OpHandle, Result, TypeHandle, communicators};

/// The arguments of a reduction, checked as far as they matter at this rank.
struct Operands<'a> {
    /// Absent in place.
    input: Option<Checked<'a>>,
    /// At a rank that gets no result, it is the input.
    output: Checked<'a>,
    op: CheckedOp,
}

impl<'a> Operands<'a> {
    /// For a rank that gets a result.
    fn new(mpi: &'a Mpi, team: &Team, send: Data, receive: Data, op: OpHandle) -> Result<Self> {
        let (input, output) = (unless_in_place(mpi, team, &send)?, receive.check(mpi)?);
        check_apart(input.as_ref(), Some(&output))?;
        Ok(Self { op: CheckedOp::new(mpi, op, &output.definition, receive.datatype)?, input, output })
    }

    /// For a rank at which only one buffer matters.
    fn only(mpi: &'a Mpi, data: Data, op: OpHandle) -> Result<Self> {
        let output = data.check(mpi)?;
        let op = CheckedOp::new(mpi, op, &output.definition, data.datatype)?;
        Ok(Self { input: Some(output.clone()), output, op })
    }

    fn input(&self) -> Option<Buffer<'_>> {
        self.input.as_ref().map(Checked::buffer)
    }
}

/// `MPI_Reduce`
pub fn reduce<F: Form>(
    mpi: &Mpi,
    send: Data,
    receive: Data,
    op: OpHandle,
    root: i32,
    comm: CommHandle,
    form: F,
) -> Result<F::Output> {
    mpi.with_team(comm, |team| {
        let Some(root) = check_root(team, root)? else { return stand_by(mpi, comm, team, form) };
        let operands = match root {
            Root::Member(_) => Operands::only(mpi, send, op),
            Root::This if team.is_inter() => Operands::only(mpi, receive, op),
            Root::This => Operands::new(mpi, team, send, receive, op),
        }?;
        let (input, output) = (operands.input(), Some(operands.output.buffer()));
        operands.op.with_operator(mpi, |operator| {
            let collective = Collective::reduce(team, input, output, operator, root)?;
            form.perform(mpi, comm, collective, Some(&operands.op))
        })
    })
}

/// The input, output and operation of a predefined reduction whose arguments are plainly good.
#[inline(always)]
fn plain(
    send: Data,
    receive: Data,
    op: OpHandle,
) -> Option<(Option<Buffer<'static>>, Buffer<'static>, (CheckedOp, Operator<'static>))> {
    let output = receive.plain().filter(|_| send.address != receive.address)?;
    let input = if send.is_in_place() { None } else { Some(send.plain()?) };
    Some((input, output, CheckedOp::predefined(op, &PREDEFINED[receive.datatype.position()?])?))
}

/// `MPI_Allreduce`
#[inline]
pub fn allreduce<F: Form>(
    mpi: &Mpi,
    send: Data,
    receive: Data,
    op: OpHandle,
    comm: CommHandle,
    form: F,
) -> Result<F::Output> {
    mpi.with_team(
        comm,
        #[inline(always)]
        |team| match plain(send, receive, op).filter(|_| !team.is_inter()) {
            Some((input, output, (op, operator))) => {
                form.perform(mpi, comm, Collective::allreduce(team, input, output, &operator)?, Some(&op))
            }
            None => check_and_allreduce(mpi, team, send, receive, op, comm, form),
        },
    )
}

#[inline(never)]
fn check_and_allreduce<F: Form>(
    mpi: &Mpi,
    team: &Team,
    send: Data,
    receive: Data,
    op: OpHandle,
    comm: CommHandle,
    form: F,
) -> Result<F::Output> {
    let operands = Operands::new(mpi, team, send, receive, op)?;
    operands.op.with_operator(mpi, |operator| {
        let collective = Collective::allreduce(team, operands.input(), operands.output.buffer(), operator)?;
        form.perform(mpi, comm, collective, Some(&operands.op))
    })
}

/// `MPI_Scan`
pub fn scan<F: Form>(
    mpi: &Mpi,
    send: Data,
    receive: Data,
    op: OpHandle,
    comm: CommHandle,
    form: F,
) -> Result<F::Output> {
    prefix(mpi, send, receive, op, comm, form, true)
}

/// `MPI_Exscan`
pub fn exscan<F: Form>(
    mpi: &Mpi,
    send: Data,
    receive: Data,
    op: OpHandle,
    comm: CommHandle,
    form: F,
) -> Result<F::Output> {
    prefix(mpi, send, receive, op, comm, form, false)
}

fn prefix<F: Form>(
    mpi: &Mpi,
    send: Data,
    receive: Data,
    op: OpHandle,
    comm: CommHandle,
    form: F,
    inclusive: bool,
) -> Result<F::Output> {
    communicators::require_intra(mpi, comm)?;
    mpi.with_team(comm, |team| {
        let operands = if inclusive || team.index() > 0 || send.is_in_place() {
            Operands::new(mpi, team, send, receive, op)
        } else {
            Operands::only(mpi, send, op)
        }?;
        let (input, output) = (operands.input(), operands.output.buffer());
        operands.op.with_operator(mpi, |operator| {
            let collective = Collective::scan(team, input, output, operator, inclusive)?;
            form.perform(mpi, comm, collective, Some(&operands.op))
        })
    })
}

/// `MPI_Reduce_scatter_block`
pub fn reduce_scatter_block<F: Form>(
    mpi: &Mpi,
    send: Data,
    receive: Data,
    op: OpHandle,
    comm: CommHandle,
    form: F,
) -> Result<F::Output> {
    mpi.with_team(comm, |team| {
        // A total too large to count is too large for memory, and refused as that.
        let count =
            if send.count < 0 { send.count } else { send.count.saturating_mul(team.local().size().into()) };
        let operands = shared_out(mpi, team, Data { count, ..send }, receive, op)?;
        share_out(mpi, team, &operands, receive.count as usize, None, comm, form)
    })
}

/// `MPI_Reduce_scatter`
pub fn reduce_scatter<C: Numbers, F: Form>(
    mpi: &Mpi,
    send: Parts<C, (), TypeHandle>,
    receive: Parts<C, (), TypeHandle>,
    op: OpHandle,
    comm: CommHandle,
    form: F,
) -> Result<F::Output> {
    mpi.with_team(comm, |team| {
        let mut ends = send.counts(team.local().size())?.collect::<Result<Vec<_>>>()?;
        let (share, mut total) = (ends[team.index() as usize], 0_usize);
        for end in &mut ends {
            total = total.saturating_add(*end).min(i64::MAX as usize);
            *end = total;
        }
        let (send, receive) = (send.part(total, send.datatype), receive.part(share, receive.datatype));
        let operands = shared_out(mpi, team, send, receive, op)?;
        ends.iter_mut().for_each(|end| *end *= operands.output.layout().size());
        share_out(mpi, team, &operands, share, Some(&ends), comm, form)
    })
}

/// The operands of a reduction of `all` data, of which this rank gets a `share`. In place, the output holds all.
fn shared_out<'a>(mpi: &'a Mpi, team: &Team, all: Data, share: Data, op: OpHandle) -> Result<Operands<'a>> {
    Operands::new(
        mpi,
        team,
        all,
        if all.is_in_place() { Data { count: all.count, ..share } } else { share },
        op,
    )
}

/// `share` counts elements, and `ends` bytes.
fn share_out<F: Form>(
    mpi: &Mpi,
    team: &Team,
    operands: &Operands,
    share: usize,
    ends: Option<&[usize]>,
    comm: CommHandle,
    form: F,
) -> Result<F::Output> {
    let Operands { input, output, .. } = operands;
    let buffers = [input.as_ref().unwrap_or(output).buffer(), output.elements(0..share)];
    operands.op.with_operator(mpi, |operator| {
        let collective = Collective::reduce_scatter(team, buffers, input.is_none(), ends, operator)?;
        form.perform(mpi, comm, collective, Some(&operands.op))
    })
}

/// `MPI_Reduce_local`
pub fn reduce_local(mpi: &Mpi, from: Data, into: Data, op: OpHandle) -> Result<()> {
    let (input, output) = (from.check(mpi)?, into.check(mpi)?);
    if input.begins_with(&output) {
        return Err(Error::new(
            Class::Buffer,
            "inbuf and inoutbuf are the same memory, but must not overlap",
        ));
    }
    CheckedOp::new(mpi, op, &output.definition, from.datatype)?.with_operator(mpi, |operator| {
        Ok(collective::reduce_local(&mpi.runtime, input.buffer(), output.buffer(), operator)?)
    })
}

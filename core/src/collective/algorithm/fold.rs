//! The step that all reductions share: one member combines the data of several, in their order.
//!
//! Cost, for k members and n bytes: k - 1 messages of n bytes come in, and are reduced. One of them
//! lands straight in the result.

use crate::collective::schedule::{Schedule, Span};

/// Computes `into = x₀ ⊕ (x₁ ⊕ (… ⊕ xₖ))` over `members`. If this one is among them it brings `own`, which may
/// be `into`; the others send theirs. Also waits for the transfers started before.
///
/// `may_swap` lets the last two operands change places where that saves a copy.
pub fn fold(
    schedule: &mut Schedule,
    members: impl DoubleEndedIterator<Item = u32> + Clone,
    mut own: Span,
    into: Span,
    may_swap: bool,
) {
    let (me, in_place) = (schedule.me, own == into);
    let members = members.rev();

    // The member whose data `into` starts as: best this one if it is there already, else another.
    let last = members.clone().next().unwrap_or(me);
    let mut candidates = members.clone().take(if may_swap { 2 } else { 1 });
    let seed = candidates.find(|&member| (member == me) == in_place).unwrap_or(last);
    if seed != me {
        if in_place {
            own = schedule.set_aside(own);
        }
        schedule.receive(seed, into);
    } else {
        schedule.copy(own, into);
    }

    let operands = members.filter(|&member| member != seed);
    let senders = operands.clone().filter(|&member| member != me);
    let arrivals = schedule.scratch(into.len * senders.clone().count() as u64);
    let slots = (0..).map(|n| arrivals.slice(n * into.len..(n + 1) * into.len));
    for (member, slot) in senders.zip(slots.clone()) {
        schedule.receive(member, slot);
    }
    schedule.wait();

    let mut slots = slots;
    for member in operands {
        let arrival = (member != me).then(|| slots.next()).flatten();
        schedule.reduce(arrival.unwrap_or(own), into);
    }
}

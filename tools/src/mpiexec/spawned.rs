//! The launcher of a job that a rank asks for with `MPI_Comm_spawn`.

use std::iter::repeat_n;
use std::process::ExitCode;

use canele_base::Result;
use canele_launch::launcher::{Binding, Plan};
use canele_launch::spawning::{Order, Part, UNIVERSE_HOSTS};

use super::hosts::{self, Host};
use super::reach::{self, Reach, Way};
use super::spread::{Count, Spread, Wish};
use super::{launch, variable};

/// Runs the job that standard input asks for.
pub(crate) fn run() -> Result<ExitCode> {
    let Order { parts, taken, .. } = Order::receive()?;
    let universe = match variable(UNIVERSE_HOSTS) {
        Some(list) => hosts::list(&list)?,
        None => reach::allocation()?.map_or_else(|| hosts::list("localhost"), Ok)?,
    };
    let free = after(&universe, taken);
    let (mut plan, mut spread) = (Plan::default(), Spread::default());
    // Which cores the other jobs have is not known.
    plan.placement.binding = Binding::None;
    for Part { program, hosts, host_file } in parts {
        let hosts = match (hosts, host_file) {
            (Some(list), _) => hosts::list(&list)?,
            (None, Some(file)) => hosts::file(file.as_ref())?,
            (None, None) => free.clone(),
        };
        spread.wishes.push(Wish { count: Some(Count::Ranks(program.ranks)), hosts: Some(hosts) });
        plan.programs.push(program);
    }
    let way = variable(reach::WAY).map(|name| Way::named(&name)).transpose()?;
    let cluster = Reach { way, ..Reach::default() }.deal(&mut spread, &mut plan)?;
    Ok(launch(&plan, cluster))
}

/// The slots of `universe`, one by one, from the first that is not `taken` and round to the last that is.
fn after(universe: &[Host], taken: usize) -> Vec<Host> {
    let slots = universe.iter().flat_map(|host| repeat_n(Host { slots: 1, ..host.clone() }, host.slots));
    let mut slots: Vec<_> = slots.collect();
    let turn = taken % slots.len().max(1);
    slots.rotate_left(turn);
    slots
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spawned_job_takes_the_free_slots_first() {
        for (taken, expected) in [(0, "aabbb"), (1, "abbba"), (3, "bbaab"), (7, "bbbaa")] {
            let slots = after(&hosts::list("a:2,b:3").unwrap(), taken);
            assert_eq!(slots.into_iter().map(|slot| slot.name).collect::<String>(), expected);
        }
    }
}

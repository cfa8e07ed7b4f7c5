//! Where the progress thread runs, and where `NMAD_NUIOA_ENABLE` puts the others.

use std::fmt::Display;
use std::path::Path;

use canele_base::settings::Level;
use canele_base::{Error, ErrorKind, PciAddress, Rank, Result, Settings, report};
use canele_launch::topology::{Numbering, Parts, Processors};

use super::rhythm::Manner;
use crate::runtime::Runtime;

/// The hardware threads of one core.
const ONE_CORE: usize = 2;

impl Runtime {
    /// Binds the dedicated thread to the parts of this machine that have some type and indexes of hwloc's. This is
    /// `piom_ltask_set_bound_thread_indexes`, and with [`Numbering::Os`] its `_os_indexes`. Without `PIOM_DEDICATED`
    /// there is no such thread, and nothing is done.
    ///
    /// # Errors
    /// If there are no such parts, or this process may not use them. The thread then goes on where it was.
    pub fn bind_progress_thread(&self, kind: i32, numbering: Numbering, indexes: &[i32]) -> Result<()> {
        let settings = self.lock().settings().clone();
        if !settings.dedicated {
            tell(self.rank(), &settings, "no progress thread is bound, since PIOM_DEDICATED is not set");
            return Ok(());
        }
        let refusal = |message| Error::new(ErrorKind::Argument, message);
        let level = Level::of_hwloc(kind).ok_or_else(|| {
            refusal(format!(
                "a thread cannot be bound to hwloc's type {kind}; use one such as HWLOC_OBJ_CORE"
            ))
        })?;
        let unsigned = indexes.iter().map(|&index| usize::try_from(index).ok()).collect::<Option<Vec<_>>>();
        let indexes = unsigned
            .filter(|indexes| !indexes.is_empty())
            .ok_or_else(|| refusal(format!("the indexes {indexes:?} name no {level}; they begin at 0")))?;
        let processors = match (level, numbering) {
            (Level::Pu, Numbering::Os) => indexes.into_iter().collect(),
            _ => self.parts(level, &settings)?.named(numbering, &indexes)?,
        };
        self.dedicate(&processors, &settings)
    }

    /// Puts the thread, which has just come on duty, where the settings say.
    pub(super) fn place_progress_thread(&self, settings: &Settings) -> Result<()> {
        if settings.dedicated && !settings.dedicated_wait {
            // A rank that has several cores to itself gives one of those. Other ranks share the job's.
            let (own, job) = (Processors::of(None), self.progress_thread.range());
            let has_room = own != job && own.iter().len() > ONE_CORE;
            let (pool, turn) = if has_room { (own, 0) } else { (job, self.place_on_node()) };
            let parts = self.parts(settings.dedicated_level, settings)?;
            return self.dedicate(&parts.dealt(settings.dedicated_distribution, &pool, turn)?, settings);
        }
        let processors = Processors::of(self.progress_thread.id());
        let until = if settings.dedicated { ", until the program binds it" } else { "" };
        tell(
            self.rank(),
            settings,
            format_args!("the progress thread shares processors {processors}{until}"),
        );
        Ok(())
    }

    fn parts(&self, level: Level, settings: &Settings) -> Result<Parts> {
        let parts = Parts::find(level, &settings.hwloc_library)?;
        if let Some(absence) = &parts.absence {
            tell(self.rank(), settings, format_args!("the kernel's files stand in for hwloc ({absence})"));
        }
        Ok(parts)
    }

    fn dedicate(&self, processors: &Processors, settings: &Settings) -> Result<()> {
        let thread = self.progress_thread.thread.lock();
        let refusal = |why| {
            let message = format!("cannot bind the progress thread to processors {processors}: {why}");
            Error::new(ErrorKind::Argument, message)
        };
        let &(_, id) = thread.as_ref().ok_or_else(|| refusal("it has ended; bind it earlier".into()))?;
        let denied = |cause| refusal(format!("{cause}; choose among {}", Processors::of_job()));
        processors.bind(Some(id)).map_err(denied)?;
        self.progress_thread.give_duty(if self.is_crowded() { Manner::Guest } else { Manner::Owner });
        let processors = Processors::of(Some(id));
        tell(self.rank(), settings, format_args!("the progress thread is bound to processors {processors}"));
        Ok(())
    }
}

/// Lets this thread run anywhere in `range`, if the rank has one core. A program that computes or waits for its GPU
/// is busy there, and each message would wait for a time slice.
pub(super) fn leave_a_lone_core(range: &Processors) {
    if Processors::of(None).iter().len() <= ONE_CORE {
        let _ = range.bind(None);
    }
}

/// Binds this process's threads to the NUMA node of its card, if the settings ask and it has both. Gives that node's
/// processors.
pub(crate) fn draw_near(card: Option<PciAddress>, rank: Rank, settings: &Settings) -> Option<Processors> {
    if !settings.nuioa {
        return None;
    }
    let Some((card, near)) = card.and_then(|card| Some((card, Processors::near(card, Path::new("/sys"))?)))
    else {
        tell(rank, settings, "NMAD_NUIOA_ENABLE binds nothing, since no card in use is on a NUMA node");
        return None;
    };
    if let Err(cause) = near.gather_threads() {
        report(format_args!("rank {rank}: NMAD_NUIOA_ENABLE cannot bind to processors {near}: {cause}"));
        return None;
    }
    let own = Processors::of(None);
    tell(rank, settings, format_args!("threads are bound to processors {own}, near the card at {card}"));
    Some(near)
}

fn tell(rank: Rank, settings: &Settings, message: impl Display) {
    if settings.progress_verbose {
        report(format_args!("rank {rank}: {message}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulation::runtimes;

    #[test]
    fn a_program_binds_the_thread_that_waits_for_that() {
        let settings = Settings { dedicated: true, dedicated_wait: true, ..Settings::default() };
        let runtime = &Vec::leak(runtimes(1, 0, &settings))[0];
        runtime.start_threads().unwrap();
        let (own, place) = (Processors::of(None), || Processors::of(runtime.progress_thread.id()));
        let last = own.iter().max().unwrap();
        runtime.bind_progress_thread(Level::Pu as i32, Numbering::Os, &[last as i32]).unwrap();
        assert_eq!(place(), Processors::from_iter([last]));
        for (kind, numbering, indexes, why) in [
            (Level::Pu as i32, Numbering::Os, &[100_000][..], "cannot bind"),
            (Level::Core as i32, Numbering::Logical, &[100_000], "no core has the logical index 100000"),
            (Level::Core as i32, Numbering::Logical, &[-1], "name no core"),
            (Level::Core as i32, Numbering::Logical, &[], "name no core"),
            (14, Numbering::Logical, &[0], "type 14"),
        ] {
            let refusal = runtime.bind_progress_thread(kind, numbering, indexes).unwrap_err().to_string();
            assert!(refusal.contains(why), "{refusal}");
        }
        assert_eq!(place(), Processors::from_iter([last]));
        runtime.bind_progress_thread(Level::Machine as i32, Numbering::Logical, &[0]).unwrap();
        assert_eq!(place().within(&own), Some(own));
        runtime.end_progress_thread();
    }
}

//! Random programs on real engines, over simulated links and the emulated GPU, under seeded faults.
//!
//! Each run must end with the right bytes or a clear error: never a hang, a leak or wrong data. See docs/faults.md.

#[path = "../engine/areas.rs"]
mod areas;
mod buffers;
mod collectives;
mod device;
mod fate;
mod found;
mod mappings;
mod model;
mod network;
mod program;
mod replay;
mod run;
mod world;

use std::ops::Range;
use std::sync::Once;
use std::{env, panic, process};

use canele_base::Counter;
use fate::Fault;
use run::{Report, Scale};

const USUAL_SEEDS: Range<u64> = 0..400;
/// A campaign stops at this many failures.
const MOST_FAILURES: usize = 10;

/// The ways that some message must take.
const PATHS: [Counter; 18] = {
    use Counter::*;
    [
        Short,
        Eager,
        Iovec,
        Copy,
        Staged,
        Ipc,
        Direct,
        OutOfCredit,
        Unexpected,
        Aggregated,
        SelfBytes,
        CmaBytes,
        DeviceBlocks,
        DeviceReductions,
        IbDatagramPackets,
        IbConnectionPackets,
        IbRingPackets,
        IbWrites,
    ]
};

fn set_up() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        replay::catch_signals();
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !run::words(panic.payload()).contains(run::BREAKDOWN) {
                usual(panic);
            }
        }));
        // Each run would otherwise fault its memory in afresh.
        for limit in [libc::M_TRIM_THRESHOLD, libc::M_TOP_PAD, libc::M_MMAP_THRESHOLD] {
            // SAFETY: the call takes no pointer.
            unsafe { libc::mallopt(limit, 32 << 20) };
        }
    });
}

#[track_caller]
fn pass(seed: u64, scale: Scale) -> Report {
    run::run(seed, scale).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"))
}

fn chosen_seeds() -> Range<u64> {
    let Ok(text) = env::var(replay::VARIABLE) else { return USUAL_SEEDS };
    let number = |text: &str| {
        text.parse()
            .unwrap_or_else(|_| panic!("{} must be a seed, or a range such as 0..1000", replay::VARIABLE))
    };
    text.split_once("..")
        .map_or_else(|| number(&text)..number(&text) + 1, |(start, end)| number(start)..number(end))
}

/// All that a run counts, by name.
fn tally(Report { faults, counters, events, .. }: &Report) -> Vec<(String, u64)> {
    let faults =
        Fault::ALL.iter().zip(faults).map(|(fault, &count)| (format!("fault: {}", fault.name()), count));
    let paths = PATHS.map(|path| (path.name().into(), counters[path]));
    events.iter().map(|&(name, count)| (name.into(), count as u64)).chain(paths).chain(faults).collect()
}

#[test]
fn each_run_ends_with_the_right_bytes_or_a_clear_error() {
    set_up();
    let (seeds, mut totals, mut failures) = (chosen_seeds(), Vec::<(String, u64)>::new(), Vec::new());
    let (mut longest, mut fingerprint) = ((0, 0), 0);
    for seed in seeds.clone() {
        match run::run(seed, None) {
            Ok(report) => {
                let mut tally = tally(&report);
                tally.iter_mut().zip(&totals).for_each(|((_, count), (_, total))| *count += total);
                (totals, longest) = (tally, longest.max((report.steps, seed)));
                fingerprint ^= report.fingerprint;
            }
            Err(failure) => {
                println!("Seed {seed} has failed: {failure}\nReplay it with: {}\n", replay::Command(seed));
                failures.push(seed);
                assert!(
                    failures.len() < MOST_FAILURES,
                    "the seeds {failures:?} have failed, and no more were run"
                );
            }
        }
    }
    println!(
        "Seeds {seeds:?}: fingerprint {fingerprint:016x}; the longest was {}, of {} steps",
        longest.1, longest.0
    );
    totals.iter().for_each(|(name, total)| println!("{total:>14}  {name}"));
    assert!(failures.is_empty(), "the seeds {failures:?} have failed");
    if seeds.count() >= USUAL_SEEDS.count() {
        totals.retain(|&(_, total)| total == 0);
        assert!(totals.is_empty(), "these never happened: {totals:?}");
    }
}

/// In each, ranks expect pieces in place from one another, while the network refuses the blocks that they send from.
#[test]
fn senders_of_refused_blocks_do_not_wait_for_each_other() {
    set_up();
    for seed in [27229, 44074, 47824] {
        let refusals = [Fault::RefusedPool, Fault::RefusedDeviceMemory];
        let faults = pass(seed, None).faults;
        assert!(
            refusals.iter().any(|&fault| faults[fault as usize] > 0),
            "seed {seed} has changed its story"
        );
    }
}

#[test]
fn so_it_does_among_hundreds_of_ranks() {
    set_up();
    assert!(pass(1, Some((200, 10_000))).counters[Counter::Rendezvous] > 0);
}

#[test]
fn a_seed_repeats_exactly_whatever_ran_before_it_and_in_any_process() {
    const SEEDS: Range<u64> = 0..40;
    set_up();
    let fingerprint = |seed| pass(seed, None).fingerprint;
    let backwards: Vec<_> = SEEDS.rev().map(fingerprint).collect();
    assert!(backwards.windows(2).all(|pair| pair[0] != pair[1]));

    let mut other = process::Command::new(env::current_exe().unwrap());
    other.args(["--nocapture", "each_run"]).env(replay::VARIABLE, format!("{SEEDS:?}"));
    let printed = String::from_utf8(other.output().unwrap().stdout).unwrap();
    let expected = format!("fingerprint {:016x}", backwards.iter().fold(0, |all, one| all ^ one));
    assert!(printed.contains(&expected), "no {expected} in: {printed}");
}

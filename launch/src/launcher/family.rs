//! This process's descendants.
//!
//! Only children are ever signalled: until it is waited for, a child's id cannot pass to a stranger.
//! Deeper descendants become children as their parents die.

use std::fs;

use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, getpid, kill_process, set_child_subreaper, waitid,
    waitpid,
};

/// Makes this process the parent of any descendant that loses its own.
pub(super) fn adopt_orphans() {
    // A sandbox may refuse. The ranks themselves still die with the launcher.
    let _ = set_child_subreaper(Some(getpid()));
}

/// The children that have not been waited for.
pub(super) fn children() -> Vec<Pid> {
    if !has_child(WaitId::All) {
        return Vec::new();
    }
    let names = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.file_name());
    let processes = names.filter_map(|name| Pid::from_raw(name.to_str()?.parse().ok()?));
    processes.filter(|&process| has_child(WaitId::Pid(process))).collect()
}

/// Kills every descendant but the `spared` children and theirs, and waits for them to go.
pub(super) fn kill_descendants(spared: &[Pid]) {
    loop {
        let mut killed = children();
        killed.retain(|&child| !spared.contains(&child) && kill_process(child, Signal::KILL).is_ok());
        if killed.is_empty() {
            return;
        }
        for child in killed {
            let _ = waitpid(Some(child), WaitOptions::empty());
        }
    }
}

fn has_child(which: WaitId<'_>) -> bool {
    let only_look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(waitid(which, only_look), Err(Errno::CHILD))
}

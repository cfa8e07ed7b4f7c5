//! This process's descendants.
//!
//! Only children are ever killed: until it is waited for, a child's id cannot pass to a stranger.
//! Deeper descendants become children as their parents die.

use std::fs;

use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, getpgid, getpid, kill_process, set_child_subreaper,
    waitid, waitpid,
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
    processes().filter(|&process| has_child(WaitId::Pid(process))).collect()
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

/// Each process of the machine, with its parent and its group. It is to be used at once, while the ids hold.
pub(super) struct Census(Vec<[Pid; 3]>);

impl Census {
    pub(super) fn take() -> Self {
        let describe = |process: Pid| {
            let status = fs::read(format!("/proc/{}/stat", process.as_raw_pid())).ok()?;
            // The command's name, in brackets, may hold anything. The state follows it.
            let fields = str::from_utf8(status.rsplit(|&byte| byte == b')').next()?).ok()?;
            let mut ids =
                fields.split_whitespace().skip(1).map(|id| Pid::from_raw(id.parse::<i32>().ok()?.max(0)));
            Some([process, ids.next()??, ids.next()??])
        };
        Self(processes().filter_map(describe).collect())
    }

    /// `process`, and then its descendants that have stayed in its process group.
    pub(super) fn line_of(&self, process: Pid) -> Vec<Pid> {
        let (mut line, group) = (vec![process], getpgid(Some(process)).ok());
        for next in 0.. {
            let Some(&elder) = line.get(next) else { break };
            let children = self.0.iter().filter(|&&[_, parent, its]| parent == elder && Some(its) == group);
            line.extend(children.map(|&[child, ..]| child));
        }
        line
    }
}

fn processes() -> impl Iterator<Item = Pid> {
    let names = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter_map(|name| Pid::from_raw(name.to_str()?.parse().ok()?))
}

fn has_child(which: WaitId<'_>) -> bool {
    let only_look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(waitid(which, only_look), Err(Errno::CHILD))
}

//! The head's handle on one node: the remote shell that it has started, and the link through it.

use std::io::{self, PipeReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit, setsid};

use super::link::{Link, Loss};
use super::tunnel::Tunnel;
use super::{Node, Order, Report};
use crate::launcher::signals::Blocked;

pub(super) struct Remote<'a> {
    pub(super) node: &'a Node,
    pub(super) link: Link<Order, Report>,
    pub(super) shell: Child,
    /// Whether it has finished or been lost.
    pub(super) is_over: bool,
}

impl<'a> Remote<'a> {
    /// Starts the daemon. Also returns the pipes that bring the node's output and errors.
    pub(super) fn start(
        node: &'a Node,
        patience: Option<Duration>,
        (blocked, open_files): (Blocked, Rlimit),
    ) -> io::Result<(Self, [PipeReader; 2])> {
        let (output, errors) = (Tunnel::outlet()?, Tunnel::outlet()?);
        let ((reader, its_output), (its_input, writer)) = (io::pipe()?, io::pipe()?);
        let mut link = Link::new(reader.into(), writer.into(), patience)?;
        link.tunnels = [Tunnel::Closed, output.0, errors.0];
        let mut command = Command::new(&node.command[0]);
        command.args(&node.command[1..]).stdin(its_input).stdout(its_output).stderr(Stdio::inherit());
        let prepare = move || {
            // Away from the terminal, it cannot be ended by a Ctrl-C that is meant for the ranks.
            setsid()?;
            let _ = setrlimit(Resource::Nofile, open_files);
            blocked.restore();
            Ok(())
        };
        // SAFETY: `prepare` only makes system calls: it neither allocates nor locks.
        let shell = unsafe { command.pre_exec(prepare) }.spawn()?;
        Ok((Self { node, link, shell, is_over: false }, [output.1, errors.1]))
    }

    /// Whether it has nothing more to say, and all that it said has been delivered.
    pub(super) fn is_finished(&self) -> bool {
        self.is_over && self.link.watched().next().is_none()
    }

    /// If the node has just been lost, stops its shell and returns what to tell the user.
    pub(super) fn take_loss(&mut self) -> Option<String> {
        let loss = self.link.loss().filter(|_| !self.is_over)?;
        self.is_over = true;
        let _ = kill_process(Pid::from_child(&self.shell), Signal::TERM);
        let (name, words) = (&self.node.name, self.node.command.iter().map(|word| word.to_string_lossy()));
        let command = words.collect::<Vec<_>>().join(" ");
        let wait = "if it is only slow, raise --node-timeout";
        Some(match (loss, self.link.is_greeted()) {
            (Loss::Closed, false) => format!(
                "cannot start on node {name}: `{command}` ended without an answer; the node must let you in \
                 without a question, and have Canelé at the same path"
            ),
            (Loss::Silent(limit), false) => {
                format!("cannot start on node {name}: `{command}` gave no answer in {limit:?}; {wait}")
            }
            (Loss::Version(version), _) => {
                format!("node {name} has version {version} of Canelé; install this machine's there")
            }
            (Loss::Closed, true) => format!("lost node {name}: its daemon died or the connection closed"),
            (Loss::Silent(limit), true) => format!("lost node {name}: it was silent for {limit:?}; {wait}"),
            (Loss::Garbled, _) => format!(
                "lost node {name}: what came through `{command}` was garbled; it must pass bytes unchanged, with \
                 no terminal and no other writer"
            ),
        })
    }
}

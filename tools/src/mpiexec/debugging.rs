//! NewMadeleine's options for debugging a job.

use std::ffi::OsString;

use canele_base::{Result, report};
use canele_launch::launcher::Plan;

use crate::consoles::Consoles;
use crate::{sanitizer, usage};

/// With nobody to type commands, gdb shows where a rank has stopped, and ends.
const UNATTENDED_GDB: &[&str] = &["-batch", "-ex", "run", "-ex", "thread apply all backtrace"];

/// What the command line asks for.
#[derive(Debug, Default)]
pub(super) struct Debugging {
    has_consoles: bool,
    pauses: bool,
    uses_gdb: bool,
    uses_valgrind: bool,
    is_verbose: Option<bool>,
    monitors: Vec<&'static str>,
}

impl Debugging {
    /// Takes the option of this name, and tells whether it is one of these.
    pub(super) fn take(&mut self, name: &str) -> Result<bool> {
        match name {
            "c" => self.has_consoles = true,
            "p" => self.pauses = true,
            "d" => self.uses_gdb = true,
            "padico-valgrind" => self.uses_valgrind = true,
            "v" | "verbose" => self.is_verbose = Some(true),
            "q" | "quiet" => self.is_verbose = Some(false),
            "iload-MemMonitor" => self.monitors.push("CANELE_MEM_MONITOR"),
            "iload-ProfMonitor" => self.monitors.push("CANELE_PROF_MONITOR"),
            _ if name.starts_with("iload-") => {
                return Err(usage(format!(
                    "-{name} names no module; use -iload-MemMonitor or -iload-ProfMonitor"
                )));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Brings it about for a job, which `is_local` if its ranks are this process's descendants. The consoles are held
    /// until the answer is dropped.
    pub(super) fn apply(
        &self,
        plan: &mut Plan,
        is_local: bool,
        emulates_gpu: bool,
    ) -> Result<Option<Consoles>> {
        if self.uses_gdb && self.uses_valgrind {
            return Err(usage("-d and --padico-valgrind do not go together; choose one"));
        }
        if self.has_consoles && plan.log.is_some() {
            return Err(usage("-c and --log both take the ranks' output; choose one"));
        }
        self.set_variables(plan);
        let consoles = if self.has_consoles { Consoles::open(plan.size(), self.pauses)? } else { None };
        if let Some(consoles) = &consoles {
            plan.consoles.clone_from(&consoles.terminals);
        } else if self.has_consoles {
            report(
                "-c needs a display with xterm, or tmux, or CANELE_CONSOLE; each line has its rank instead",
            );
            plan.label = true;
        }
        let mut wrapper = Vec::new();
        if self.uses_gdb {
            let commands = if consoles.is_some() && is_local { &["-ex", "run"] } else { UNATTENDED_GDB };
            wrapper = [&["gdb", "-q", "-return-child-result"], commands, &["--args"]].concat();
        } else if self.uses_valgrind {
            wrapper.push("valgrind");
            // The search for leaks would read all of the emulator's sparse memory, and so fill the machine's.
            wrapper.extend(emulates_gpu.then_some("--leak-check=no"));
        }
        plan.wrapper = wrapper.into_iter().map(OsString::from).collect();
        Ok(consoles)
    }

    /// The user's own `-D` holds over these.
    fn set_variables(&self, plan: &mut Plan) {
        let mut variables: Vec<_> = self.monitors.iter().map(|&name| (name, "1")).collect();
        let level = self.is_verbose.map(|is_verbose| if is_verbose { "1" } else { "0" });
        variables.extend(
            level.iter().flat_map(|&level| [("NMAD_DISPLAY_DRIVERS", level), ("PIOM_VERBOSE", level)]),
        );
        // Memcheck does not see what another process writes, and would call it undefined.
        variables.extend(self.uses_valgrind.then_some(("NMAD_SHM_CMA", "0")));
        for program in &mut plan.programs {
            program
                .environment
                .splice(..0, variables.iter().map(|&(name, value)| (name.into(), value.into())));
            sanitizer::set_options(program);
        }
    }
}

//! The trace that `NMAD_TRACE` asks for.
//!
//! Each rank [records](recorder) in memory of a bounded size, by its own clock. When the job ends, the ranks
//! [agree on a time](clocks), each receiver pairs its messages with their sends and [makes its lines](lines), and
//! rank 0 [merges](job) them into one file. No message carries anything for the trace.

mod clocks;
mod job;
mod lines;
mod names;
mod recorder;

use std::sync::Arc;

use canele_datatype::Layout;
pub(crate) use job::Destination;
pub(crate) use recorder::{Flight, Recorder, Start};

use crate::runtime::Runtime;

impl Runtime {
    /// Whether a trace is being recorded.
    pub fn is_traced(&self) -> bool {
        self.lock().recorder().is_some()
    }

    /// Marks this moment on this rank's row of the trace, if there is one.
    pub fn mark_trace(&self) {
        self.lock().recorder().map(Recorder::mark);
    }

    /// Has a trace call the messages of this layout by a name; or, if that is empty, by none.
    pub fn name_layout(&self, layout: &Arc<Layout>, name: &[u8]) {
        if let Some(recorder) = self.lock().recorder() {
            recorder.names.name_layout(layout, name);
        }
    }

    /// The same for the messages of the team that has this space.
    pub fn name_space(&self, space: u32, name: &[u8]) {
        if let Some(recorder) = self.lock().recorder() {
            recorder.names.name_space(space, name);
        }
    }
}

//! What a worker tells its warden: lines of standard output, each behind a word that says what it is.

use std::fmt::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Note {
    /// Only that the worker is alive.
    Beat,
    /// The driver has opened.
    Opened,
    /// Whether this rank has a GPU.
    Gpu,
    /// A line to print.
    Line,
    /// A line for rank 0 to print, unless an earlier worker has said it.
    Once,
    /// The same for any rank: what it lacks.
    Lack,
    /// A line to print at the end.
    Verdict,
    /// What the GPU's driver says of the need to flush a network's writes.
    Claim,
    /// How a trial of that need came out.
    Staleness,
    /// Why the driver does not open. The worker then exits.
    Unusable,
    /// Why the worker has failed. It then exits.
    Failed,
}

impl Note {
    pub fn say(self, text: impl Display) {
        println!("{self:?}: {}", text.to_string().replace('\n', " "));
    }

    /// What a line is, and its text. One that some library has printed is to be printed as it is.
    pub fn read(line: &str) -> (Self, &str) {
        use Note::*;
        let mut notes =
            [Beat, Opened, Gpu, Line, Once, Lack, Verdict, Claim, Staleness, Unusable, Failed].into_iter();
        notes
            .find_map(|note| Some((note, line.strip_prefix(&format!("{note:?}: "))?)))
            .unwrap_or((Line, line))
    }
}

//! What a rank can be shown doing, and the rows that show it.

macro_rules! rows {
    ($(#[doc = $doc:literal] $row:ident($alias:literal, $title:literal) {
        $(#[doc = $meaning:literal] $activity:ident($name:literal, $colour:literal),)*
    })*) => {
        /// A kind of work. A rank's row has as many lanes as it has such work under way at once.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Row {
            $(#[doc = $doc] $row,)*
        }

        impl Row {
            /// In the order in which they are shown.
            pub const ALL: &[Self] = &[$(Self::$row,)*];

            /// What people call it.
            pub fn title(self) -> &'static str {
                match self { $(Self::$row => $title,)* }
            }

            pub(crate) fn alias(self) -> &'static str {
                match self { $(Self::$row => $alias,)* }
            }
        }

        /// The state of a lane.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Activity {
            $($(#[doc = $meaning] $activity,)*)*
        }

        impl Activity {
            pub(crate) const ALL: &[Self] = &[$($(Self::$activity,)*)*];

            /// What people call it.
            pub fn name(self) -> &'static str {
                match self { $($(Self::$activity => $name,)*)* }
            }

            /// The row that shows it.
            pub fn row(self) -> Row {
                match self { $($(Self::$activity => Row::$row,)*)* }
            }

            /// Red, green and blue.
            pub(crate) fn colour(self) -> &'static str {
                match self { $($(Self::$activity => $colour,)*)* }
            }
        }
    };
}

rows! {
    /// The engine itself.
    Core("c", "core") {
        /// It starts a send.
        Submit("submit", "0.55 0.45 0.75"),
        /// It works off what has been waiting for a link or a device.
        Progress("progress", "0.35 0.25 0.6"),
        /// A thread that waits has gone to sleep.
        Asleep("asleep", "0.85 0.85 0.85"),
    }
    /// Sends, from their start to their end.
    Sends("s", "sends") {
        /// One is under way.
        Send("send", "0.9 0.6 0.2"),
    }
    /// Receives, likewise.
    Receives("r", "receives") {
        /// One is under way.
        Receive("receive", "0.3 0.6 0.85"),
    }
    /// A device's copies for sends.
    GpuOut("o", "GPU copies out") {
        /// From the program's buffer.
        CopyOut("copy out", "0.3 0.7 0.3"),
    }
    /// Bytes on their way through a network or shared memory.
    Network("n", "network") {
        /// The processor packs bytes, or hands them to the link.
        Pack("pack and send", "0.8 0.35 0.1"),
        /// The processor stores bytes that have come.
        Unpack("unpack", "0.1 0.4 0.7"),
        /// A filled block is handed to the link.
        Ship("ship block", "0.85 0.25 0.35"),
        /// The processor copies between two address spaces.
        Attach("direct copy", "0.6 0.4 0.25"),
        /// A network reads a piece where it lies.
        Outbound("outbound", "0.95 0.75 0.3"),
        /// A network writes one where it belongs.
        Inbound("inbound", "0.45 0.75 0.9"),
    }
    /// A device's copies for receives.
    GpuIn("i", "GPU copies in") {
        /// To the program's buffer.
        CopyIn("copy in", "0.1 0.5 0.4"),
    }
}

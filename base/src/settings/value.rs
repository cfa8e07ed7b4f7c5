//! The types that settings have, and how each is spelt.

use std::time::Duration;

/// A type that a setting can have.
pub(super) trait Value: Sized {
    const FORM: Form = Form::Text;

    /// The allowed spellings, for people.
    fn allowed() -> String;
    fn parse(text: &str) -> Option<Self>;
    fn show(&self) -> String;
}

/// What a setting is to a program that reads or writes it.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    /// A whole number that fits 31 bits, or 0 or 1 for a switch.
    Number,
    /// A number of bytes.
    Bytes,
    /// One of these words.
    Choice(&'static [&'static str]),
    /// Anything else.
    Text,
}

impl Value for bool {
    const FORM: Form = Form::Number;

    fn allowed() -> String {
        "0/1, y/n, yes/no, true/false, on/off or enabled/disabled".into()
    }

    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "1" | "y" | "yes" | "true" | "on" | "enabled" => Some(true),
            "0" | "n" | "no" | "false" | "off" | "disabled" => Some(false),
            _ => None,
        }
    }

    fn show(&self) -> String {
        u8::from(*self).to_string()
    }
}

impl Value for String {
    fn allowed() -> String {
        "any text".into()
    }

    fn parse(text: &str) -> Option<Self> {
        Some(text.into())
    }

    fn show(&self) -> String {
        self.clone()
    }
}

/// A setting whose absence has a meaning of its own.
impl<T: Value> Value for Option<T> {
    const FORM: Form = T::FORM;

    fn allowed() -> String {
        T::allowed()
    }

    fn parse(text: &str) -> Option<Self> {
        T::parse(text).map(Some)
    }

    fn show(&self) -> String {
        self.as_ref().map_or_else(|| super::Entry::UNSET.into(), T::show)
    }
}

/// A list that is not empty.
impl<T: Value> Value for Vec<T> {
    fn allowed() -> String {
        format!("one or more of {}, separated by commas", T::allowed())
    }

    fn parse(text: &str) -> Option<Self> {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        items.map(T::parse).collect::<Option<Self>>().filter(|list| !list.is_empty())
    }

    fn show(&self) -> String {
        self.iter().map(T::show).collect::<Vec<_>>().join(",")
    }
}

/// A number of bytes.
impl Value for u64 {
    const FORM: Form = Form::Bytes;

    fn allowed() -> String {
        "a whole number of bytes, such as 4096, 64K or 4M".into()
    }

    fn parse(text: &str) -> Option<Self> {
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let scale = match unit.trim_start().to_ascii_uppercase().as_str() {
            "" | "B" => 1,
            "K" | "KB" | "KIB" => 1 << 10,
            "M" | "MB" | "MIB" => 1 << 20,
            "G" | "GB" | "GIB" => 1 << 30,
            _ => return None,
        };
        digits.parse::<u64>().ok()?.checked_mul(scale)
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounded<const MIN: usize, const MAX: usize>(pub usize);

impl<const MIN: usize, const MAX: usize> Value for Bounded<MIN, MAX> {
    const FORM: Form = Form::Number;

    fn allowed() -> String {
        format!("a whole number from {MIN} to {MAX}")
    }

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok().filter(|number| (MIN..=MAX).contains(number)).map(Self)
    }

    fn show(&self) -> String {
        self.0.to_string()
    }
}

/// A time from a hundredth of a second to a year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seconds(pub Duration);

impl Seconds {
    pub(super) const fn whole(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl Value for Seconds {
    fn allowed() -> String {
        "seconds, such as 5 or 0.5, from 0.01 up to a year".into()
    }

    fn parse(text: &str) -> Option<Self> {
        let seconds = text.parse().ok().filter(|seconds| (0.01..=366.0 * 86_400.0).contains(seconds))?;
        Some(Self(Duration::from_secs_f64(seconds)))
    }

    fn show(&self) -> String {
        self.0.as_secs_f64().to_string()
    }
}

/// A power of two, up to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alignment<const MAX: usize>(pub usize);

impl<const MAX: usize> Value for Alignment<MAX> {
    const FORM: Form = Form::Number;

    fn allowed() -> String {
        format!("a power of two up to {MAX}")
    }

    fn parse(text: &str) -> Option<Self> {
        let bytes = u64::parse(text)? as usize;
        (bytes.is_power_of_two() && bytes <= MAX).then_some(Self(bytes))
    }

    fn show(&self) -> String {
        self.0.to_string()
    }
}

macro_rules! choice {
    (#[doc = $doc:literal] $name:ident { $(#[doc = $meaning:literal] $variant:ident = $text:literal,)* }) => {
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $(#[doc = $meaning] $variant,)*
        }

        impl Value for $name {
            const FORM: Form = Form::Choice(&[$($text),*]);

            fn allowed() -> String {
                let names = [$($text),*];
                format!("{} or {}", names[..names.len() - 1].join(", "), names[names.len() - 1])
            }

            fn parse(text: &str) -> Option<Self> {
                match text {
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }

            fn show(&self) -> String {
                self.to_string()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                out.pad(match self { $(Self::$variant => $text,)* })
            }
        }
    };
}

choice! {
    /// A way to join a job.
    Launcher {
        /// Canelé's own `mpiexec`.
        Madico = "madico",
        /// The PMI socket of Slurm, Hydra or Canelé's `mpiexec`.
        Pmi2 = "pmi2",
        /// The PMIx library.
        Pmix = "pmix",
        /// None: the process is a job of one.
        Single = "single",
        /// Two processes that are started by hand.
        Cmdline = "cmdline",
    }
}

choice! {
    /// A way to a peer over InfiniBand.
    SendChannel {
        /// Datagrams, which need nothing for each peer.
        Datagram = "datagram",
        /// A connection to the peer's shared queue.
        Connection = "connection",
        /// Writes to a ring in the peer's memory.
        Ring = "ring",
    }
}

choice! {
    /// How waiting records become packets.
    Strategy {
        /// One record in each packet.
        Default = "default",
        /// As many records as fit in each packet.
        Aggreg = "aggreg",
        /// The same, and long messages are split between rails by their measured bandwidth.
        SplitBalance = "split_balance",
        /// As `aggreg`, but the most urgent first.
        Prio = "prio",
    }
}

/// A limit, which is left to Canelé if it is spelt -1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Adaptive(pub Option<u32>);

impl Value for Adaptive {
    const FORM: Form = Form::Number;

    fn allowed() -> String {
        "-1, or a whole number from 1 on".into()
    }

    fn parse(text: &str) -> Option<Self> {
        text.parse()
            .ok()
            .filter(|&number: &i32| number > 0 || number == -1)
            .map(|number| Self(number.try_into().ok()))
    }

    fn show(&self) -> String {
        self.0.map_or(-1, i64::from).to_string()
    }
}

choice! {
    /// The shape of a multicast.
    Tree {
        /// `4nomial` under 32 KiB, and otherwise `binomial`.
        Default = "default",
        /// The root sends to all.
        Flat = "flat",
        /// Each sends to the next.
        Chain = "chain",
        /// Two chains.
        Ladder = "ladder",
        /// Each sends to two.
        Binary = "binary",
        /// Each sends to three.
        Ary3 = "3ary",
        /// Each sends to four.
        Ary4 = "4ary",
        /// Each sends to eight.
        Ary8 = "8ary",
        /// In each round, all who have the message send to one more.
        Binomial = "binomial",
        /// The same, to two more.
        Nomial3 = "3nomial",
        /// The same, to three more.
        Nomial4 = "4nomial",
        /// The same, to seven more.
        Nomial8 = "8nomial",
        /// Two trees from one root.
        Bitree = "bitree",
    }
}

/// Half of a bitree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subtree(pub Tree);

impl Value for Subtree {
    fn allowed() -> String {
        "any value of `NMAD_MCAST_TREE` but bitree".into()
    }

    fn parse(text: &str) -> Option<Self> {
        Tree::parse(text).filter(|&tree| tree != Tree::Bitree).map(Self)
    }

    fn show(&self) -> String {
        self.0.show()
    }
}

choice! {
    /// Which recipients of a multicast are nearest to its root.
    Reorder {
        /// The most urgent.
        Default = "default",
        /// The least urgent.
        Reverse = "reverse",
        /// Any.
        Random = "random",
        /// The first that were listed.
        None = "none",
    }
}

choice! {
    /// Which of a machine's cards a process uses.
    NicPolicy {
        /// The one that the driver prefers.
        Auto = "auto",
        /// The first.
        First = "first",
        /// The last.
        Last = "last",
        /// The machine's processes take them in turn.
        RoundRobin = "roundrobin",
        /// The same, among those that are nearest to the process's GPU, if it has one.
        Nearest = "nearest",
    }
}

choice! {
    /// A way to register host memory with a network.
    CachePolicy {
        /// A cache, to which a preloaded library reports what is released.
        Pukabi = "pukabi",
        /// A cache, to which the kernel reports it.
        Userfaultfd = "userfaultfd",
        /// One registration of every address, with implicit on-demand paging.
        Iodp = "iodp",
        /// A registration for each transfer, with on-demand paging.
        Odp = "odp",
        /// A cache of the heap, which `malloc` is told never to give back.
        Mallopt = "mallopt",
        /// A registration for each transfer.
        Nocache = "nocache",
        /// Always skipped.
        Hooks = "hooks",
    }
}

choice! {
    /// A way to reach a peer.
    Driver {
        /// Within a process.
        Loopback = "self",
        /// Shared memory.
        Shm = "shm",
        /// Shared memory, with cross-memory attach for large dense messages.
        Cma = "cma",
        /// Unix sockets.
        Local = "local",
        /// Omni-Path.
        Psm2 = "psm2",
        /// InfiniPath and True Scale.
        Psm = "psm",
        /// TCP with `epoll`, also spelt `tcp_epoll`.
        Tcp = "tcp",
        /// TCP with `poll`.
        TcpPosix = "tcp_posix",
        /// InfiniBand or RoCE, by the pair of protocols that suits the job. Also spelt `ib`.
        Ibverbs = "ibverbs",
        /// With `bybuf`, and whatever suits long messages.
        IbBuf = "ibbuf",
        /// With `bybuf` and `lr2`.
        IbLr2 = "iblr2",
        /// With `bybuf` and `rcache`.
        IbRcache = "ibrcache",
        /// With `bybuf` and `sendrecv`.
        IbSendrecv = "ibsendrecv",
        /// With `srq` and `lr2`.
        IbSrq = "ibsrq",
        /// With `srq` and `rcache`.
        IbSrqRcache = "ibsrqrcache",
        /// With `bycopy` and `lr2`.
        IbCopy = "ibcopy",
        /// With `bycopy` and `rcache`.
        IbCopyRcache = "ibcopyrcache",
        /// BXI, through Portals 4. Also spelt `bxi`.
        Portals4 = "portals4",
        /// UCX.
        Ucx = "ucx",
        /// Through the launcher, as the last resort.
        Control = "control",
        /// Slingshot, through libfabric.
        Cxi = "cxi",
        /// libfabric's RDM endpoints, also spelt `ofi_rdm`.
        Ofi = "ofi",
        /// libfabric's MSG endpoints.
        OfiMsg = "ofi_msg",
    }
}

//! The registry of settings. Each is declared once here, with its variable, type, default and
//! meaning; parsing, `PUK_DISPLAY_ENV` and the reference page all come from that declaration.

mod drivers;
mod filters;
mod names;
mod places;
mod rules;
mod value;

pub use drivers::{DriverChoice, DriverList};
pub use filters::TraceFilters;
pub use places::{Distribution, Level};
pub use rules::SendRule;
pub use value::Seconds;
use value::Value;
pub use value::{Adaptive, Reorder, Subtree, Tree};
pub use value::{Alignment, Bounded, CachePolicy, Driver, Form, Launcher, NicPolicy, SendChannel, Strategy};

use crate::{Error, ErrorKind, Result};

/// One setting as people see it.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its environment variable.
    pub name: &'static str,
    /// Its value in the [`Settings`] that it came from.
    pub value: String,
    /// The spellings that it accepts.
    pub allowed: String,
    /// What it does.
    pub meaning: &'static str,
    /// What kind of value it has.
    pub form: Form,
}

impl Entry {
    /// The value of a setting that has none.
    pub const UNSET: &str = "unset";
}

macro_rules! settings {
    ($($(#[doc = $meaning:literal])+ $name:ident => $field:ident: $type:ty = $default:expr;)*) => {
        /// The value of every setting.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct Settings {
            $($(#[doc = $meaning])+ pub $field: $type,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        const NAMES: &[&str] = &[$(stringify!($name),)*];

        impl Settings {
            /// Every setting, in the order of the reference page.
            pub fn entries(&self) -> Vec<Entry> {
                vec![$(Entry {
                    name: stringify!($name),
                    value: self.$field.show(),
                    allowed: <$type>::allowed(),
                    meaning: concat!($($meaning),+).trim(),
                    form: <$type>::FORM,
                },)*]
            }

            /// Sets the setting called `name`, and tells whether there is one.
            fn set(&mut self, name: &str, text: &str) -> Result<bool> {
                match name {
                    $(stringify!($name) => self.$field = parse(name, text)?,)*
                    _ => return Ok(false),
                }
                Ok(true)
            }
        }
    };
}

settings! {
    /// Whether buffers may be in GPU memory. Unset: yes where a GPU driver is installed. `0`: no,
    /// and no driver is opened. `1` with no driver: one warning, and host memory works.
    NMAD_GPU_SUPPORT => gpu_support: Option<bool> = None;
    /// Cray's name for the same. If the two disagree, this one is ignored, with a warning.
    MPICH_GPU_SUPPORT_ENABLED => cray_gpu_support: Option<bool> = None;
    /// The [kinds of memory](gpu.md#asking-and-promising) that the job requests, as `mpiexec -memory-alloc-kinds`
    /// sets it.
    CANELE_MEMORY_ALLOC_KINDS => memory_alloc_kinds: Option<String> = None;
    /// The one driver between all processes, or its [rails](multirail.md); see [networks](networks.md).
    /// `cma` is `shm` with
    /// `NMAD_SHM_CMA=1`, `tcp_epoll` is `tcp`, and `ofi_rdm` is `ofi`. Unset: `PADICO_NETSELECTOR_LIST`
    /// decides.
    NMAD_DRIVER => driver: Option<DriverChoice> = None;
    /// The drivers that may be chosen. The first rule about a driver decides.
    PADICO_NETSELECTOR_LIST => netselector: DriverList = DriverList::default();
    /// The networks that `multirail` in that list joins: patterns with `*` and `?`, for the names that
    /// `padico-topo-print` gives.
    PADICO_NETSELECTOR_MULTIRAIL_NETWORKS => multirail_networks: Vec<String> =
        ["Infiniband-*", "PSM2-*", "BXI", "CXI-*"].map(String::from).into();
    /// Which card a process uses, on a machine with [several](multirail.md#one-card-for-each-process).
    PADICO_MULTINIC_POLICY => multinic_policy: NicPolicy = NicPolicy::Nearest;
    /// Whether each nonblocking send goes to the network at once. If not, a burst leaves as one packet at
    /// the next call that waits or tests.
    NMAD_AUTO_FLUSH => auto_flush: bool = false;
    /// The interfaces that TCP uses, the best first: names, `ib*` or subnets, separated by commas, each with
    /// `^` to forbid it. Unset: loopback on one machine, and otherwise all the others.
    CANELE_TCP_INTERFACES => tcp_interfaces: Option<String> = None;
    /// The seconds after which a machine that does not answer is given up.
    CANELE_TCP_TIMEOUT => tcp_timeout: Bounded<1, 86_400> = Bounded(30);
    /// The libfabric to open, for `cxi`, `ofi` and `ofi_msg`: a soname or a path.
    CANELE_OFI_LIBRARY => ofi_library: String = "libfabric.so.1".into();
    /// How a network registers the program's host memory: the first of these policies that works; see
    /// [registration](registration.md).
    NMAD_RCACHE_POLICY => rcache_policy: Vec<CachePolicy> =
        vec![CachePolicy::Pukabi, CachePolicy::Iodp, CachePolicy::Nocache];
    /// The verbs library to open: a soname or a path.
    CANELE_VERBS_LIBRARY => verbs_library: String = "libibverbs.so.1".into();
    /// Whether [InfiniBand](infiniband.md) sends small packets by `srq`. Unset: past 16 nodes.
    NMAD_IBVERBS_SRQ => ibverbs_srq: Option<bool> = None;
    /// Whether InfiniBand sends long messages by `rcache`. Unset: from 100 Gb/s on.
    NMAD_IBVERBS_RCACHE => ibverbs_rcache: Option<bool> = None;
    /// Whether all that InfiniBand carries has a checksum. A mismatch is an error.
    NMAD_IBVERBS_CHECKSUM => ibverbs_checksum: bool = false;
    /// The same, for only the long messages of `rcache` and `sendrecv`.
    NMAD_RCACHE_CHECKSUM => rcache_checksum: bool = false;
    /// Small packets on an InfiniBand connection are padded to a multiple of this many bytes.
    NMAD_IBVERBS_ALIGN => ibverbs_align: Alignment<4096> = Alignment(64);
    /// The alignment of the buffers that InfiniBand's channels receive in. They have a page's at least.
    NMAD_IBVERBS_MEMALIGN => ibverbs_memalign: Alignment<1_073_741_824> = Alignment(4096);
    /// Whether a wait on InfiniBand may sleep until a completion comes.
    NMAD_IBVERBS_COMP_CHANNEL => ibverbs_comp_channel: bool = false;
    /// Whether InfiniBand connects two ranks only once they have traffic. `0`: at the start.
    NMAD_IBVERBS_LAZY_CONNECT => ibverbs_lazy_connect: bool = true;
    /// An InfiniBand connection waits 4.096 µs times 2 to this power for an acknowledgement.
    CANELE_IBVERBS_TIMEOUT => ibverbs_timeout: Bounded<1, 31> = Bounded(18);
    /// How often it then sends a packet again. Software RoCE takes 7 to mean for ever.
    CANELE_IBVERBS_RETRIES => ibverbs_retries: Bounded<0, 7> = Bounded(7);
    /// Which InfiniBand [channel](channels.md) a message takes: that of the first rule that fits its size and is
    /// open. Peers start on the last. Unset: `ring,connection,datagram`, without the ring for an `srq` driver.
    CANELE_IBVERBS_RULES => ibverbs_rules: Option<Vec<SendRule>> = None;
    /// The messages by which a peer earns a connection; a long one counts once more for each 4K. Unset: 16,
    /// or 1 if every peer can have one.
    CANELE_IBVERBS_CONNECT_AFTER => ibverbs_connect_after: Option<Bounded<1, 65_535>> = None;
    /// The same for a ring. Unset: 256, or 1 if every peer can have one.
    CANELE_IBVERBS_RING_AFTER => ibverbs_ring_after: Option<Bounded<1, 65_535>> = None;
    /// The most connections that the peers of one process can earn.
    CANELE_IBVERBS_MAX_CONNECTIONS => ibverbs_max_connections: Bounded<0, 1_000_000> = Bounded(128);
    /// The most rings that they can earn.
    CANELE_IBVERBS_MAX_RINGS => ibverbs_max_rings: Bounded<0, 1_000_000> = Bounded(32);
    /// The PSM2 library to open: a soname or a path. Unset: `libpsm2.so.2`, where there is an Omni-Path card.
    CANELE_PSM2_LIBRARY => psm2_library: Option<String> = None;
    /// The PSM library to open. Unset: `libpsm_infinipath.so.1`, where there is an InfiniPath card.
    CANELE_PSM_LIBRARY => psm_library: Option<String> = None;
    /// The prefix where [Portals 4](portals4.md) is installed. Unset: `/usr/local`, or else `/usr`.
    PORTALS4_DIR => portals4_dir: Option<String> = None;
    /// Where the shim that is compiled against its header is kept. Unset: `canele` in `XDG_CACHE_HOME` or `~/.cache`.
    CANELE_PORTALS4_CACHE => portals4_cache: Option<String> = None;
    /// Whether large dense messages on a node go by cross-memory attach. Unset: where that is faster.
    /// Where the kernel denies it, the pipelined copy is used whatever the value.
    NMAD_SHM_CMA => shm_cma: Option<bool> = None;
    /// What happens to small messages while a link is busy: `aggreg` sends as many as fit in each
    /// packet, `default` one. Both split long messages evenly between rails; `split_balance` is `aggreg`, but
    /// splits by bandwidth. `prio` is `aggreg`, but heeds [priorities](native.md#priorities). Unset: `split_balance`
    /// if rails are asked for, and otherwise `aggreg`.
    NMAD_STRATEGY => strategy: Option<Strategy> = None;
    /// Under `prio`, how many long native messages a process lets move at once, to all its peers. `-1`: the logarithm of
    /// the job's size, and 2 at least.
    NMAD_PRIO_MAX_PW => prio_max_pw: Adaptive = Adaptive(None);
    /// The tree of a [multicast](multicast.md) for which the program names none.
    NMAD_MCAST_TREE => mcast_tree: Tree = Tree::Default;
    /// In a bitree, the tree of the first recipients.
    NMAD_MCAST_BITREE_FIRST => mcast_bitree_first: Subtree = Subtree(Tree::Default);
    /// The tree of the others.
    NMAD_MCAST_BITREE_SECOND => mcast_bitree_second: Subtree = Subtree(Tree::Default);
    /// How many recipients the first has. Unset: half.
    NMAD_MCAST_BITREE_THRESHOLD => mcast_bitree_threshold: Option<Bounded<0, 1_000_000_000>> = None;
    /// NewMadeleine's spelling of the same, which counts if that is unset.
    NMAD_MCAST_BITREE_THRESOLD => mcast_bitree_thresold: Option<Bounded<0, 1_000_000_000>> = None;
    /// Whether the root of any tree but a bitree sends only to the first recipient, who is the root for the others.
    NMAD_MCAST_DELEGATE => mcast_delegate: bool = false;
    /// Which recipients are nearest to the root: those of the highest priority, of the lowest (`reverse`), any, or the
    /// first listed (`none`).
    NMAD_MCAST_REORDER_TREE => mcast_reorder: Reorder = Reorder::Default;
    /// The least size of a message, or of a piece of one, that goes by iovec. Anything smaller is copied.
    NMAD_DATA_LARGE_THRESHOLD => large_threshold: u64 = 4096;
    /// The least average block size that goes by iovec. Sparser data is packed.
    NMAD_DATA_IOV_THRESHOLD => iov_threshold: u64 = 512;
    /// The most that is packed in one block of a pipelined copy; a link may use less. `0` leaves the
    /// size to the link.
    NMAD_DATA_COPY_BLOCKSIZE => copy_blocksize: u64 = 4 << 20;
    /// The longest message that is sent without waiting for its receive, if it fits in a packet.
    /// Unset: 16K. For host memory, more where [the link's costs](tuning.md) say so, and a whole packet of shared memory
    /// where ranks outnumber cores, or for contiguous data in a nonblocking send or `MPI_Sendrecv`.
    CANELE_EAGER_LIMIT => eager_limit: Option<u64> = None;
    /// The [profile](tuning.md) that `canele tune` writes and jobs read: a path, or `none`. Unset: one for this kind of
    /// processor, in `~/.config/canele`.
    CANELE_TUNING => tuning: Option<String> = None;
    /// The CUDA driver to open: a soname or a path.
    CANELE_CUDA_LIBRARY => cuda_library: String = "libcuda.so.1".into();
    /// The [HIP runtime](gpu.md#hip) that the program will load: a soname or a path. Unset: any `libamdhip64`.
    CANELE_HIP_LIBRARY => hip_library: Option<String> = None;
    /// How many chunks the pinned pool has. It stages the device data that cannot go straight to a
    /// link's buffers.
    CANELE_GPU_POOL_CHUNKS => gpu_pool_chunks: Bounded<1, 1024> = Bounded(8);
    /// How many allocations of other ranks of the machine a GPU context keeps [mapped](gpu.md#within-a-machine).
    /// `0`: none, and their device messages are staged.
    CANELE_GPU_IPC_CACHE => gpu_ipc_cache: Bounded<0, 65536> = Bounded(256);
    /// How many MiB of idle mappings of one other rank a GPU context keeps when it maps more of that rank's memory.
    CANELE_GPU_IPC_CACHE_MIB => gpu_ipc_cache_mib: Bounded<0, 16777216> = Bounded(16384);
    /// The soname or path of GDRCopy, which is used for [small messages](gpu.md#small-messages) where it opens.
    /// `none`: it is not looked for.
    CANELE_GDRCOPY_LIBRARY => gdrcopy_library: String = "libgdrapi.so.2".into();
    /// The most device memory that a GPU context keeps for [collectives](collectives.md#device-memory). One that
    /// needs more uses host memory.
    CANELE_GPU_SCRATCH => gpu_scratch: u64 = 512 << 20;
    /// Whether a thread [advances messages](progress.md) while the program makes no call.
    PIOM_ENABLE_PROGRESSION => progression: bool = false;
    /// The same, with processors that are set aside for that thread.
    PIOM_DEDICATED => dedicated: bool = false;
    /// The kind of part of the machine that a dedicated thread is bound to.
    PIOM_DEDICATED_LEVEL => dedicated_level: Level = Level::Core;
    /// [Which](progress.md#placement) part of that kind.
    PIOM_DEDICATED_DISTRIB => dedicated_distribution: Distribution = Distribution::Last;
    /// Whether the program binds the dedicated thread itself, as StarPU does. The thread works meanwhile.
    PIOM_DEDICATED_WAIT => dedicated_wait: bool = false;
    /// Print where the progress thread runs, and what `NMAD_NUIOA_ENABLE` does.
    PIOM_VERBOSE => progress_verbose: bool = false;
    /// Whether a process's threads are bound to the NUMA node of its network card.
    NMAD_NUIOA_ENABLE => nuioa: bool = false;
    /// The hwloc library to open: a soname or a path.
    CANELE_HWLOC_LIBRARY => hwloc_library: String = "libhwloc.so.15".into();
    /// How a process joins its job. Unset: by the launcher that started it, or else alone.
    NMAD_LAUNCHER => launcher: Option<Launcher> = None;
    /// The seconds for which the ranks of `srun` wait for each other to start.
    CANELE_SRUN_TIMEOUT => srun_timeout: Bounded<1, 86_400> = Bounded(300);
    /// A directory through which separately started jobs see the names that each other publish. Unset: a name is
    /// seen by the jobs that descend from the same one.
    CANELE_NAME_DIRECTORY => name_directory: Option<String> = None;
    /// The PMIx library to open: a soname or a path.
    CANELE_PMIX_LIBRARY => pmix_library: String = "libpmix.so.2".into();
    /// The UCX library to open: a soname or a path.
    CANELE_UCX_LIBRARY => ucx_library: String = "libucp.so.0".into();
    /// The SimGrid library that [`nm_simgrid_run`](simulation.md) opens: a soname or a path. Unset: `libsimgrid.so`, or
    /// else `libsimgrid.so.3.32`.
    CANELE_SIMGRID_LIBRARY => simgrid_library: Option<String> = None;
    /// Whether a buffer that changes while its send is pending [is an error](gpu.md#finding-a-buffer-that-changes-too-early).
    NMAD_ISEND_CHECK => isend_check: bool = false;
    /// Whether a rank says whom an operation [waits for](debugging.md#deadlocks), once that has stalled.
    NMAD_PWSEND_TIMEOUT => reports_stalls: bool = false;
    /// For how long it must not have moved.
    CANELE_STALL_TIME => stall_limit: Seconds = Seconds::whole(30);
    /// Whether each rank prints its [memory](debugging.md#memory) now and then, as `-iload-MemMonitor` asks.
    CANELE_MEM_MONITOR => memory_monitor: bool = false;
    /// How often it does.
    PADICO_MEM_MONITOR_PERIOD => memory_monitor_period: Seconds = Seconds::whole(3);
    /// Whether it adds the other figures of `getrusage`.
    PADICO_MEM_MONITOR_RUSAGE => memory_monitor_rusage: bool = false;
    /// Whether each rank prints the counters of `PUK_PROFILE` now and then, as `-iload-ProfMonitor` asks.
    CANELE_PROF_MONITOR => profile_monitor: bool = false;
    /// How often it does.
    PADICO_PROF_MONITOR_PERIOD => profile_monitor_period: Seconds = Seconds::whole(10);
    /// Print each distinct route once, with its reason.
    CANELE_EXPLAIN => explain: bool = false;
    /// What the job's [trace](traces.md) shows. With `none`, there is no trace.
    NMAD_TRACE => trace: TraceFilters = TraceFilters::NONE;
    /// Where rank 0 writes it. A file that exists is kept, and the new one numbered. Unset: the program's name with
    /// `.paje`, in the current folder.
    CANELE_TRACE_FILE => trace_file: Option<String> = None;
    /// The most events that each rank keeps for it. Later ones count only in its totals.
    CANELE_TRACE_EVENTS => trace_events: Bounded<0, 1_000_000_000> = Bounded(250_000);
    /// Print each process's strategy and drivers at the start.
    NMAD_DISPLAY_DRIVERS => display_drivers: bool = false;
    /// Print every setting and its value at the start.
    PUK_DISPLAY_ENV => display_env: bool = false;
    /// The counters to print at the end: patterns with `*` and `?`, separated by `;`.
    PUK_PROFILE => profile: Option<String> = None;
    /// Print the name and meaning of every counter at the start.
    PUK_DISPLAY_PROFILE => display_profile: bool = false;
}

impl Settings {
    /// Whether to use cross-memory attach: always, never, or (`None`) where it is faster.
    pub fn cma(&self) -> Option<bool> {
        self.shm_cma.or(match &self.driver {
            Some(choice) => (choice.driver == Driver::Cma).then_some(true),
            None => self.netselector.verdict(Driver::Cma),
        })
    }

    /// The strategy in force.
    pub fn strategy(&self) -> Strategy {
        self.strategy.unwrap_or_else(|| {
            let has_rails = match &self.driver {
                Some(choice) => !choice.later_rails.is_empty(),
                None => self.netselector.has_multirail(),
            };
            if has_rails { Strategy::SplitBalance } else { Strategy::Aggreg }
        })
    }

    /// Whether the selector may choose `driver`.
    pub fn allows(&self, driver: Driver) -> bool {
        match &self.driver {
            Some(choice) => choice.driver.network() == driver,
            None => self.netselector.verdict(driver) == Some(true),
        }
    }

    /// Whether the ranks of a machine reach each other through shared memory.
    pub fn shares_memory(&self) -> bool {
        self.allows(Driver::Shm) || self.allows(Driver::Cma)
    }

    /// Gives the name of the setting `name`, if there is one and it may have `value`.
    pub fn check(name: &str, value: &str) -> Result<&'static str> {
        let known = NAMES.iter().find(|&&known| known == name);
        let known = known.ok_or_else(|| Error::new(ErrorKind::Setting, names::refusal(name, NAMES)))?;
        Self::parse([(name, value)]).map(|_| *known)
    }

    /// Reads the process's environment. See [`parse`](Self::parse).
    pub fn from_env() -> Result<(Self, Vec<String>)> {
        Self::from_env_but(&[])
    }

    /// The same, with these names and values in place of the environment's.
    pub fn from_env_but(overrides: &[(&str, String)]) -> Result<(Self, Vec<String>)> {
        let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
        let environment = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
        let kept = environment.filter(|(name, _)| overrides.iter().all(|(other, _)| other != name));
        Self::parse(kept.chain(overrides.iter().map(|(name, value)| (name.to_string(), value.clone()))))
    }

    /// Reads names and values, and returns the settings with a warning for each name that looks
    /// like ours and is not. An empty value counts as unset.
    pub fn parse<S: AsRef<str>>(variables: impl IntoIterator<Item = (S, S)>) -> Result<(Self, Vec<String>)> {
        let mut settings = Self::default();
        let mut warnings = Vec::new();
        for (name, text) in variables {
            let (name, text) = (name.as_ref(), text.as_ref().trim());
            if !text.is_empty() && !settings.set(name, text)? {
                warnings.extend(names::warning(name, NAMES));
            }
        }
        if settings.gpu_support.zip(settings.cray_gpu_support).is_some_and(|(ours, crays)| ours != crays) {
            warnings
                .push("MPICH_GPU_SUPPORT_ENABLED is ignored, since NMAD_GPU_SUPPORT says otherwise".into());
        }
        settings.gpu_support = settings.gpu_support.or(settings.cray_gpu_support);
        Ok((settings, warnings))
    }

    /// The variable by which GPU support was turned on or off.
    pub fn gpu_support_variable(&self) -> &'static str {
        let is_crays = self.cray_gpu_support.is_some() && self.cray_gpu_support == self.gpu_support;
        if is_crays { "MPICH_GPU_SUPPORT_ENABLED" } else { "NMAD_GPU_SUPPORT" }
    }
}

fn parse<T: Value>(name: &str, text: &str) -> Result<T> {
    T::parse(text).ok_or_else(|| {
        let why = names::deprecation(name, text).unwrap_or_default();
        Error::new(
            ErrorKind::Setting,
            format!("{name}={text} is not allowed{why}; set it to {}", T::allowed()),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Settings> {
        Settings::parse([(name, value)]).map(|(settings, _)| settings)
    }

    #[test]
    fn every_boolean_spelling_is_understood() {
        for pair in ["1/0", "y/n", "yes/no", "TRUE/False", "on/off", "enabled/disabled"] {
            let (yes, no) = pair.split_once('/').unwrap();
            assert_eq!(with("NMAD_SHM_CMA", yes).unwrap().shm_cma, Some(true));
            assert_eq!(with("NMAD_SHM_CMA", no).unwrap().shm_cma, Some(false));
        }
        assert_eq!(with("NMAD_SHM_CMA", "").unwrap().shm_cma, None);
    }

    #[test]
    fn crays_switch_for_gpu_support_yields_to_ours() {
        let read = |ours, crays| {
            let variables = [("NMAD_GPU_SUPPORT", ours), ("MPICH_GPU_SUPPORT_ENABLED", crays)];
            let (settings, warnings) = Settings::parse(variables).unwrap();
            (settings.gpu_support, warnings.len())
        };
        assert_eq!(
            [read("", "0"), read("", "1"), read("on", "1")],
            [(Some(false), 0), (Some(true), 0), (Some(true), 0)]
        );
        assert_eq!([read("0", "1"), read("1", "0")], [(Some(false), 1), (Some(true), 1)]);
    }

    #[test]
    fn sizes_take_units() {
        for (text, bytes) in [("0", 0), ("513", 513), ("64k", 65536), ("4 MiB", 4 << 20)] {
            assert_eq!(with("NMAD_DATA_COPY_BLOCKSIZE", text).unwrap().copy_blocksize, bytes);
        }
    }

    #[test]
    fn a_bad_value_is_named_with_what_is_allowed() {
        for (name, value, allowed) in [
            ("NMAD_GPU_SUPPORT", "maybe", "yes/no"),
            ("NMAD_STRATEGY", "fast", "default, aggreg, split_balance or prio"),
            ("NMAD_PRIO_MAX_PW", "0", "-1, or a whole number from 1"),
            ("NMAD_MCAST_BITREE_FIRST", "bitree", "but bitree"),
            ("PADICO_MULTINIC_POLICY", "best", "auto, first, last, roundrobin or nearest"),
            ("NMAD_RCACHE_POLICY", "iodp,uffd", "userfaultfd"),
            ("NMAD_RCACHE_POLICY", ",", "separated by commas"),
            ("NMAD_DATA_IOV_THRESHOLD", "-1", "whole number"),
            ("NMAD_DATA_IOV_THRESHOLD", "99999999999999999G", "whole number"),
            ("CANELE_IBVERBS_RULES", "2K:ring", "all but the last may have a size"),
            ("CANELE_IBVERBS_RULES", "2K:rdma,datagram", "datagram, connection or ring"),
            ("CANELE_IBVERBS_RULES", "small:ring,datagram", "such as `2K:ring,"),
            ("PADICO_MEM_MONITOR_PERIOD", "0", "from 0.01"),
            ("CANELE_STALL_TIME", "NaN", "seconds"),
            ("CANELE_GPU_POOL_CHUNKS", "0", "from 1 to 1024"),
        ] {
            let message = with(name, value).unwrap_err().to_string();
            assert!(message.contains(&format!("{name}={value}")) && message.contains(allowed), "{message}");
        }
    }

    #[test]
    fn only_names_that_look_like_ours_are_warned_of() {
        let variables = [("NMAD_GPU_SUPORT", "1"), ("PATH", "/bin")];
        let (settings, warnings) = Settings::parse(variables).unwrap();
        assert_eq!(settings, Settings::default());
        assert_eq!(
            warnings,
            ["NMAD_GPU_SUPORT is not a setting and is ignored; did you mean NMAD_GPU_SUPPORT?",]
        );
    }
}

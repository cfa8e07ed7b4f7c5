mod bounds;
mod card;
mod kept;
mod losses;
mod policies;

use std::process::Command;
use std::ptr::null_mut;
use std::{env, fs};

use canele_base::Settings;
use canele_base::settings::CachePolicy::{self, *};
use linux_raw_sys::general::UFFD_USER_MODE_ONLY;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::Registrations;
use crate::testing::{is_alone, run_alone};
use card::Card;

type Cache = Registrations<Card>;

/// The policies that promise to notice every loss.
const SAFE: &[CachePolicy] = &[Userfaultfd, Pukabi];
const CACHING: &[CachePolicy] = &[Userfaultfd, Pukabi, Mallopt];

/// A buffer's length: whole pages, and enough for `malloc` to map it.
const LEN: usize = 256 << 10;
/// `ulimit -l` in each test.
const LIMIT: usize = 16 * LEN;

const POLICY: &str = "NMAD_RCACHE_POLICY";

/// Runs `test` under each policy.
fn under(policies: &[CachePolicy], test: impl Fn(&mut Cache)) {
    for policy in policies {
        if *policy == Userfaultfd && !has_userfaultfd() {
            skip("userfaultfd");
            continue;
        }
        let preload = if *policy == Pukabi { "OURS" } else { "" };
        let ran = alone(&test, &policy.to_string(), preload, || {
            let (mut cache, chosen) = start(Card::default(), usize::MAX);
            assert_eq!(chosen.to_string(), env::var(POLICY).unwrap());
            test(&mut cache);
        });
        if ran.is_none() {
            return;
        }
    }
}

fn has_userfaultfd() -> bool {
    // SAFETY: the call takes flags alone, and what it returns is ours to close.
    unsafe { libc::close(libc::syscall(libc::SYS_userfaultfd, UFFD_USER_MODE_ONLY) as i32) == 0 }
}

fn skip(what: &str) {
    assert!(env::var_os("CI").is_none(), "this test needs {what}");
    canele_base::report(format_args!("a test of the registration cache is skipped: it needs {what}"));
}

fn start(card: Card, capacity: usize) -> (Cache, CachePolicy) {
    let mut cache = Cache::new(card, capacity);
    let chosen = cache.start_policy(&Settings::from_env().unwrap().0);
    (cache, chosen)
}

/// A policy is the whole process's. So this starts the test that `within` was written in as a new process, and
/// returns what that printed. There, it runs `body` and returns nothing. `OURS` in `preload` is our library.
fn alone<T>(within: &T, policies: &str, preload: &str, body: impl FnOnce()) -> Option<String> {
    if is_alone() {
        let limit = Rlimit { current: Some(LIMIT as u64), ..getrlimit(Resource::Memlock) };
        setrlimit(Resource::Memlock, limit).expect("`ulimit -l` allows 4 MiB");
        body();
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join(canele_pukabi::NAME);
    fs::write(&library, canele_pukabi::LIBRARY).unwrap();
    let preload = preload.replace("OURS", library.to_str().unwrap());
    // A test's thread then allocates as a program's first thread does.
    let one_arena = ("MALLOC_ARENA_MAX", "1");
    Some(run_alone(
        within,
        &[("LD_PRELOAD", &preload), (POLICY, policies), ("NMAD_DISPLAY_DRIVERS", "1"), one_arena],
    ))
}

const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
const OWN: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;

/// New memory, which is never unmapped unless the test does so.
fn map(len: usize) -> usize {
    // SAFETY: the kernel picks free addresses.
    let start = unsafe { libc::mmap(null_mut(), len, READ_WRITE, OWN, -1, 0) };
    assert_ne!(start, libc::MAP_FAILED);
    start as usize
}

/// Maps `len` bytes at `start`, if those addresses are free.
fn map_at(start: usize, len: usize) -> bool {
    // SAFETY: nothing is replaced.
    start
        == unsafe { libc::mmap(start as _, len, READ_WRITE, OWN | libc::MAP_FIXED_NOREPLACE, -1, 0) } as usize
}

fn allocate(len: usize) -> usize {
    // SAFETY: it has no conditions.
    std::hint::black_box(unsafe { libc::malloc(len) }) as usize
}

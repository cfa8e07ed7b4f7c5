//! The driver `cma`: the kernel copies between two processes (cross-memory attach).
//!
//! A container or a security module may deny that, and in another namespace the peer's process id may
//! name a stranger. So before the first copy we read a random number that only the true peer holds.

use std::io;

use bytemuck::{Pod, Zeroable};
use canele_base::Rank;
use rustix::process::{PTracer, getpid, getppid, set_ptracer};

use crate::{Bulk, Direction, Refused, Span};

/// The kernel's `UIO_MAXIOV`.
const SPAN_LIMIT: usize = 1024;

/// How others find a process's memory, and know that it is the right one.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Identity {
    pid: u64,
    proof_address: u64,
    proof: u64,
}

impl Identity {
    /// The identity of this process, which lasts as long as `proof` stays where it is.
    pub(crate) fn own(proof: &u64) -> Self {
        let pid = getpid().as_raw_pid() as u64;
        Self { pid, proof_address: std::ptr::from_ref(proof).expose_provenance() as u64, proof: *proof }
    }

    /// Checks that this process may read the one described, and that it is that one.
    pub(crate) fn verify(self) -> io::Result<()> {
        let mut seen = !self.proof;
        let local = Span::new((&raw mut seen).cast(), size_of::<u64>());
        let remote = Span { address: self.proof_address as usize, ..local };
        // SAFETY: `local` is `seen`, and reading another process cannot harm it.
        unsafe { transfer(self.pid, Direction::Pull, &[local], &[remote]) }?;
        if seen == self.proof {
            Ok(())
        } else {
            Err(io::Error::other("the process id names another process"))
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Untried,
    Granted { pid: u64 },
    Denied,
}

/// Copies to and from the other processes of this machine.
pub(crate) struct Cma {
    access: Vec<Access>,
    identity_of: Box<dyn Fn(Rank) -> Identity + Send>,
}

impl Cma {
    /// A driver for a job of `size` ranks. `identity_of` is asked only about ranks that have sent to us.
    pub(crate) fn new(size: u32, identity_of: impl Fn(Rank) -> Identity + Send + 'static) -> Self {
        // Under Yama this admits the launcher's other children. Elsewhere it fails, and is needless.
        if let Some(launcher) = getppid() {
            let _ = set_ptracer(PTracer::ProcessID(launcher));
        }
        Self { access: vec![Access::Untried; size as usize], identity_of: Box::new(identity_of) }
    }
}

impl Bulk for Cma {
    fn name(&self) -> &'static str {
        "cma"
    }

    fn span_limit(&self) -> usize {
        SPAN_LIMIT
    }

    fn reaches(&self, peer: Rank) -> bool {
        self.access[peer as usize] != Access::Denied
    }

    fn try_to_reach(&mut self, peer: Rank) -> bool {
        let access = &mut self.access[peer as usize];
        if *access == Access::Untried {
            let identity = (self.identity_of)(peer);
            *access = identity.verify().map_or(Access::Denied, |()| Access::Granted { pid: identity.pid });
        }
        *access != Access::Denied
    }

    unsafe fn copy(
        &mut self,
        peer: Rank,
        direction: Direction,
        local: &[Span],
        remote: &[Span],
    ) -> Result<usize, Refused> {
        self.try_to_reach(peer);
        let access = &mut self.access[peer as usize];
        let Access::Granted { pid } = *access else { return Err(Refused) };
        // SAFETY: the caller vouches for the spans, and `pid` is proven to be the peer.
        match unsafe { transfer(pid, direction, local, remote) } {
            Ok(copied @ 1..) => Ok(copied),
            Ok(0) => Err(Refused),
            Err(error) => {
                // These two concern the range, such as one that maps a device, and not the peer.
                if !matches!(error.raw_os_error(), Some(libc::EFAULT | libc::ENOMEM)) {
                    *access = Access::Denied;
                }
                Err(Refused)
            }
        }
    }
}

/// One system call, which copies at most 0x7ffff000 bytes.
///
/// # Safety
/// The spans that are written, in either process, must be free for that.
unsafe fn transfer(pid: u64, direction: Direction, local: &[Span], remote: &[Span]) -> io::Result<usize> {
    const { assert!(size_of::<Span>() == size_of::<libc::iovec>()) };
    let call = match direction {
        Direction::Pull => libc::process_vm_readv,
        Direction::Push => libc::process_vm_writev,
    };
    let (ours, theirs) = (local.as_ptr().cast(), remote.as_ptr().cast());
    // SAFETY: a span is laid out as an iovec, and the caller vouches for the memory behind each.
    let copied = unsafe { call(pid as _, ours, local.len() as _, theirs, remote.len() as _, 0) };
    usize::try_from(copied).map_err(|_| io::Error::last_os_error())
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_lacks_the_proof_is_never_copied_to() {
        let proof = 7;
        let stranger = Identity { proof: 8, ..Identity::own(&proof) };
        let mut cma = Cma::new(1, move |_| stranger);
        let (from, mut to) = ([1u8], [0u8]);
        let (local, remote) = (Span::new(from.as_ptr(), 1), Span::new(to.as_mut_ptr(), 1));

        // SAFETY: both spans are live arrays of this test.
        assert_eq!(unsafe { cma.copy(0, Direction::Push, &[local], &[remote]) }, Err(Refused));
        assert_eq!(to, [0]);
        assert!(!cma.reaches(0));
    }
}

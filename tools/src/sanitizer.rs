//! What the tools do differently in the tree that `make asan` installs.

use canele_launch::launcher::Program;

use crate::{lists, tree};

/// What the compiler needs, both to compile and to link.
pub(crate) const FLAG: &str = "-fsanitize=address";

/// CUDA maps memory in the shadow gap, and the libraries that `mpiexec` preloads come before the sanitizer's.
const OPTIONS: &str = "protect_shadow_gap=0:verify_asan_link_order=0";

/// Whether this tree's library is built with AddressSanitizer.
pub(crate) fn is_on() -> bool {
    tree::root().is_ok_and(|root| root.join("lib/canele/asan").exists())
}

/// Puts our options before the user's, which thus hold.
pub(crate) fn set_options(program: &mut Program) {
    if is_on() {
        let options = lists::joined([OPTIONS], program.variable("ASAN_OPTIONS"));
        program.environment.push(("ASAN_OPTIONS".into(), options));
    }
}

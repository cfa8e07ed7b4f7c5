//! A start that asks for the progress thread.
//!
//!     rustc $RUST_FLAGS example.rs
//!     mpiexec -n 1 -DPUK_DISPLAY_ENV=1 ./example 2>&1 | grep 'PIOM_ENABLE_PROGRESSION *= *1'

fn main() -> canele::Result<()> {
    // The manual's lines.
}

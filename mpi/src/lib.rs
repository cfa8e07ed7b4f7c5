//! What the MPI standard means, in safe Rust on Canelé.

//! Canelé's C entry points, with MPICH's ABI.

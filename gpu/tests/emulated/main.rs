//! Runs the crate on each face of the emulated GPU. cudarc is the program's side of CUDA.

mod classifying;
mod contexts;
mod emulator;
mod failures;
mod hip;
mod layouts;
mod program;
mod traffic;

//! Runs the crate on the emulated GPU, with cudarc as the program's side of CUDA.

mod classifying;
mod contexts;
mod cuda;
mod emulator;
mod failures;
mod layouts;
mod traffic;

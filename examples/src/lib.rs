//! Programs that use Canelé as any other would. `canele demo` runs [`stencil`].

pub mod gpu;
pub mod stencil;

/// The result of an example, which may fail in Canelé or in CUDA.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

//! A strict emulated GPU, for developing and testing without one.

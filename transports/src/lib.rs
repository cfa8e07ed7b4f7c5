//! Canelé's drivers, which move bytes between processes.

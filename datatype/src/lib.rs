//! Canelé's datatype engine: layouts, cursors and pack loops.

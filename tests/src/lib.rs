//! Tests that run whole jobs on an installed tree.

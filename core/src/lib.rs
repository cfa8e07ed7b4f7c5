//! A GPU-aware transport library: any buffer, by the fastest right route.

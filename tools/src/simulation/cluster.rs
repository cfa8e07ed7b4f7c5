//! The platform for those who have no file: like hosts, each with a full-duplex link to a switch that never limits.

/// Its figures, in seconds, bytes a second and flops.
#[derive(Debug)]
pub(super) struct Cluster {
    /// From one host to another.
    pub(super) latency: f64,
    pub(super) bandwidth: f64,
    pub(super) speed: f64,
}

impl Default for Cluster {
    fn default() -> Self {
        Self { latency: 1e-6, bandwidth: 12.5e9, speed: 1e9 }
    }
}

impl Cluster {
    /// The text of its platform file.
    pub(super) fn describe(&self, hosts: usize, cores: usize) -> String {
        let Self { latency, bandwidth, speed } = self;
        // A route crosses the links of both its ends.
        let (last, latency) = (hosts - 1, latency / 2.0);
        format!(
            r#"<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="cluster" prefix="node-" suffix="" radical="0-{last}" core="{cores}" speed="{speed:e}f"
    bw="{bandwidth:e}Bps" lat="{latency:e}s" sharing_policy="SPLITDUPLEX" loopback_bw="20GBps" loopback_lat="200ns"/>
</platform>
"#
        )
    }
}

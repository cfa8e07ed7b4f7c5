//! Places on the PCI bus, and how near they are to each other.

use std::path::Path;
use std::{fmt, fs};

/// Where a GPU or a network card is plugged in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each is the number of that name")]
pub struct PciAddress {
    pub domain: u32,
    pub bus: u8,
    pub device: u8,
    pub function: u8,
}

/// What two devices have in common. The greater is the nearer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Nearness {
    /// The host bridge, ports and switches above both.
    bridges: usize,
    has_same_numa_node: bool,
}

impl PciAddress {
    /// Reads the usual form, such as `0000:3b:00.0`.
    pub fn parse(text: &str) -> Option<Self> {
        let [domain, bus, device, function] = text.split([':', '.']).collect::<Vec<_>>()[..] else {
            return None;
        };
        let byte = |text| u8::from_str_radix(text, 16).ok();
        let domain = u32::from_str_radix(domain, 16).ok()?;
        Some(Self { domain, bus: byte(bus)?, device: byte(device)?, function: byte(function)? })
    }

    /// That of the device behind a folder of a class in sysfs, such as `/sys/class/infiniband/mlx5_0`.
    pub fn of_class_member(folder: &Path) -> Option<Self> {
        Self::parse(fs::read_link(folder.join("device")).ok()?.file_name()?.to_str()?)
    }

    /// The same, for the member of a class that has this name.
    pub fn of_device(class: &str, name: &str) -> Option<Self> {
        Self::of_class_member(&Path::new("/sys/class").join(class).join(name))
    }

    /// How near it is to another, by the tree in `sysfs`. One that is not there is near to nothing.
    pub fn nearness(self, other: Self, sysfs: &Path) -> Nearness {
        let folder = |address| sysfs.join(format!("bus/pci/devices/{address}")).canonicalize();
        let (Ok(own), Ok(others)) = (folder(self), folder(other)) else { return Nearness::default() };
        // The path has a folder for the host bridge, such as `pci0000:3a`, and one for each device on the way down.
        let shared = own.iter().zip(&others).take_while(|(own, others)| own == others);
        let is_host_bridge = |name: &str| name.starts_with("pci") && name.contains(':');
        let bridges = shared.skip_while(|(name, _)| !name.to_str().is_some_and(is_host_bridge)).count();
        // A device on no node has -1.
        let node =
            |folder: &Path| fs::read_to_string(folder.join("numa_node")).ok()?.trim().parse::<u32>().ok();
        Nearness { bridges, has_same_numa_node: node(&own).is_some_and(|own| node(&others) == Some(own)) }
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:04x}:{:02x}:{:02x}.{:x}", self.domain, self.bus, self.device, self.function)
    }
}

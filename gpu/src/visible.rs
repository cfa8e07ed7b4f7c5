//! The one GPU that a process has been given, found without the vendor's driver.
//!
//! Most programs choose their device after MPI has started, when the networks are open already. But launchers often
//! leave each rank a single GPU, by a variable or by closing the others' device files, and the kernel tells which.

use std::fs;
use std::path::{Path, PathBuf};

use canele_base::PciAddress;
use rustix::fs::{Access, access};

/// A GPU as the kernel lists it.
#[derive(Clone)]
struct Listed {
    address: PciAddress,
    /// As the variables spell it, in lower case.
    uuid: String,
}

/// Reads a variable of the environment.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Where that GPU is, if there is exactly one. `root` is that of the file system.
pub(crate) fn only_gpu(root: &Path, variable: Variables<'_>) -> Option<PciAddress> {
    let for_cuda = || variable("CUDA_VISIBLE_DEVICES");
    let of_nvidia = select(nvidia(root), for_cuda());
    let of_amd = select(
        select(amd(root), variable("ROCR_VISIBLE_DEVICES")),
        variable("HIP_VISIBLE_DEVICES").or_else(for_cuda),
    );
    if let [only] = &[of_nvidia, of_amd].concat()[..] { Some(only.address) } else { None }
}

/// Those that a list names by place or by the start of a UUID. It ends at the first entry that names none.
fn select(gpus: Vec<Listed>, list: Option<String>) -> Vec<Listed> {
    let Some(list) = list.map(|list| list.to_ascii_lowercase()) else { return gpus };
    let find = |entry: &str| match entry.parse::<usize>() {
        Ok(place) => gpus.get(place),
        Err(_) => gpus.iter().find(|gpu| entry.starts_with("gpu-") && gpu.uuid.starts_with(entry)),
    };
    list.split(',').map(str::trim).map_while(find).cloned().collect()
}

/// In the order of the bus, which is CUDA's for GPUs that are alike.
fn nvidia(root: &Path) -> Vec<Listed> {
    let read = |folder: PathBuf| {
        let text = fs::read_to_string(folder.join("information")).ok()?;
        let address = PciAddress::parse(folder.file_name()?.to_str()?)?;
        let uuid = field(&text, "GPU UUID:").unwrap_or_default().to_ascii_lowercase();
        may_open(root, &format!("dev/nvidia{}", field(&text, "Device Minor:")?))
            .then_some(Listed { address, uuid })
    };
    let mut gpus: Vec<_> = entries(&root.join("proc/driver/nvidia/gpus")).filter_map(read).collect();
    gpus.sort_by_key(|gpu| gpu.address);
    gpus
}

/// In the order of the kernel's nodes, which is ROCm's. Processors are nodes too.
fn amd(root: &Path) -> Vec<Listed> {
    let read = |folder: PathBuf| {
        let text = fs::read_to_string(folder.join("properties")).ok()?;
        let number = |name| field(&text, name)?.parse::<u64>().ok();
        // In place of the function, a GPU that is split has the number of a partition.
        let [slot, bus] = u16::try_from(number("location_id ")?).ok()?.to_le_bytes();
        let address =
            PciAddress { domain: number("domain ").unwrap_or(0) as u32, bus, device: slot >> 3, function: 0 };
        let gpu = Listed { address, uuid: format!("gpu-{:016x}", number("unique_id ").unwrap_or(0)) };
        let node: u32 = folder.file_name()?.to_str()?.parse().ok()?;
        let file = format!("dev/dri/renderD{}", number("drm_render_minor ")?);
        (number("simd_count ")? > 0 && may_open(root, &file)).then_some((node, gpu))
    };
    let mut gpus: Vec<_> = entries(&root.join("sys/class/kfd/kfd/topology/nodes")).filter_map(read).collect();
    gpus.sort_by_key(|(node, _)| *node);
    gpus.into_iter().map(|(_, gpu)| gpu).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}

/// To open it would start the device.
fn may_open(root: &Path, file: &str) -> bool {
    access(root.join(file), Access::READ_OK | Access::WRITE_OK).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(root: &Path, path: &str, text: &str) {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }

    fn only(root: &Path, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| variables.iter().find(|each| each.0 == name).map(|each| each.1.into());
        only_gpu(root, &variable).map(|address| address.to_string())
    }

    #[test]
    fn an_nvidia_gpu_is_known_by_its_place_its_uuid_or_its_device_file() {
        let root = tempfile::tempdir().unwrap();
        let with = |list| only(root.path(), &[("CUDA_VISIBLE_DEVICES", list)]);
        assert_eq!(with("0"), None);
        for (address, uuid, minor) in [("0000:c1:00.0", "GPU-7a1f", 0), ("0000:03:00.0", "GPU-20be", 1)] {
            let text = format!("Model: \t\t A100\nGPU UUID: \t {uuid}-0c\nDevice Minor: \t {minor}\n");
            write(root.path(), &format!("proc/driver/nvidia/gpus/{address}/information"), &text);
            write(root.path(), &format!("dev/nvidia{minor}"), "");
        }
        assert_eq!(
            [with("0"), with("1"), with("GPU-7a")].map(Option::unwrap),
            ["0000:03:00.0", "0000:c1:00.0", "0000:c1:00.0"]
        );
        assert_eq!(
            [with("0,1"), with(""), with("2"), with("-1,0"), only(root.path(), &[])],
            [const { None }; 5]
        );

        fs::remove_file(root.path().join("dev/nvidia1")).unwrap();
        assert_eq!([with("0"), only(root.path(), &[])].map(Option::unwrap), ["0000:c1:00.0"; 2]);
    }

    #[test]
    fn hip_chooses_among_the_amd_gpus_that_rocr_shows() {
        let root = tempfile::tempdir().unwrap();
        for (node, simds, location) in [(0, 0, 0), (4, 440, 0xc100), (9, 440, 0xc600), (10, 440, 0x0908)] {
            let minor = 128 + node;
            let text = format!(
                "simd_count {simds}\nlocation_id {location}\ndomain 1\ndrm_render_minor {minor}\nunique_id {node}\n"
            );
            write(root.path(), &format!("sys/class/kfd/kfd/topology/nodes/{node}/properties"), &text);
            write(root.path(), &format!("dev/dri/renderD{minor}"), "");
        }
        for (variables, gpu) in [
            (&[("ROCR_VISIBLE_DEVICES", "2")][..], Some("0001:09:01.0")),
            (&[("ROCR_VISIBLE_DEVICES", "GPU-0000000000000009")], Some("0001:c6:00.0")),
            (&[("ROCR_VISIBLE_DEVICES", "2,0"), ("HIP_VISIBLE_DEVICES", "1")], Some("0001:c1:00.0")),
            (&[("CUDA_VISIBLE_DEVICES", "1")], Some("0001:c6:00.0")),
            (&[("ROCR_VISIBLE_DEVICES", "2,0")], None),
        ] {
            assert_eq!(only(root.path(), variables).as_deref(), gpu, "{variables:?}");
        }
    }
}

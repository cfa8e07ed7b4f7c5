//! Which card to open. The libraries call each a unit.

use std::path::Path;
use std::{fs, io};

use canele_base::PciAddress;

use crate::selector::Opening;

/// Where the kernel lists the cards.
pub(super) const CLASS: &str = "/sys/class/infiniband";

/// The units in `class` whose names begin with `card` and whose first port is active, in order.
pub(super) fn active(class: &Path, card: &str) -> Vec<u8> {
    let unit = |entry: fs::DirEntry| {
        let unit = entry.file_name().to_str()?.strip_prefix(card)?.parse().ok()?;
        fs::read_to_string(entry.path().join("ports/1/state")).ok()?.starts_with("4:").then_some(unit)
    };
    let mut units: Vec<_> = fs::read_dir(class).into_iter().flatten().flatten().filter_map(unit).collect();
    units.sort_unstable();
    units
}

/// The unit that the attribute or the policy asks for. With none, the library chooses.
pub(super) fn choose(card: &str, opening: &Opening<'_>) -> io::Result<Option<u8>> {
    let Some(text) = opening.attribute("unit") else {
        let units = active(Path::new(CLASS), card);
        let address = |unit| PciAddress::of_class_member(&Path::new(CLASS).join(format!("{card}{unit}")));
        return Ok(opening.pick.among(units.iter().map(address)).map(|place| units[place]));
    };
    let refusal = |_| io::Error::other(format!("unit={text} is not allowed; cards are numbered from 0"));
    text.parse().map(Some).map_err(refusal)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn only_active_cards_of_the_right_kind_are_units() {
        let class = tempfile::tempdir().unwrap();
        for (name, state) in [("hfi1_10", 4), ("hfi1_0", 1), ("hfi1_2", 4), ("mlx5_1", 4)] {
            let port = class.path().join(name).join("ports/1");
            fs::create_dir_all(&port).unwrap();
            fs::write(port.join("state"), format!("{state}: STATE\n")).unwrap();
        }
        assert_eq!(active(class.path(), "hfi1_"), [2, 10]);
    }
}

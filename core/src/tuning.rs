//! What `canele tune` has measured, and the file that keeps it. `docs/tuning.md` gives the format.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fs};

use canele_base::{Rank, Settings};
use canele_datatype::Stores;
use canele_transports::{Costs, Link};

const MAGIC: &str = "canele-tuning";
const VERSION: &str = "1";
const LONGEST: u64 = 64 << 10;
const STORES: [(&str, Stores); 2] = [("plain", Stores::Plain), ("blind", Stores::Blind)];

/// The figures of a machine. For whatever is absent there is a guess.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tuning {
    /// How to write to shared memory where no race has told.
    pub stores: Option<Stores>,
    /// By the name of the link.
    pub links: BTreeMap<String, Costs>,
}

impl Tuning {
    /// Where the profile belongs, unless there is to be none. Machines with different processors may share a home.
    pub fn path(settings: &Settings) -> Option<PathBuf> {
        if let Some(path) = &settings.tuning {
            return (path != "none").then(|| path.into());
        }
        let given = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let directory = given.or_else(|| Some(PathBuf::from(env::var_os("HOME")?).join(".config")))?;
        directory.is_absolute().then(|| directory.join("canele").join(processor() + ".tuning"))
    }

    /// The profile in force, or else a warning that names it.
    pub(crate) fn load(settings: &Settings) -> Result<Self, String> {
        let Some(path) = Self::path(settings).filter(|path| settings.tuning.is_some() || path.exists())
        else {
            return Ok(Self::default());
        };
        Self::text(&path).map_err(|cause| cause.to_string()).and_then(|text| text.parse()).map_err(|cause| {
            format!("{} is ignored: {cause}; run `canele tune` to write it anew", path.display())
        })
    }

    /// What a file has in it, as far as a profile could reach.
    pub fn text(path: &Path) -> io::Result<String> {
        // Opening a pipe would wait for ever.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a plain file"));
        }
        let mut bytes = Vec::new();
        fs::File::open(path)?.take(LONGEST).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    /// Whether `text` looks like a profile, if only a damaged one or one of another format.
    pub fn is_meant_by(text: &str) -> bool {
        text.lines().any(|line| line.trim_start().starts_with(MAGIC))
    }

    pub(crate) fn stores(&self) -> Stores {
        self.stores.unwrap_or_else(Stores::likeliest)
    }

    pub(crate) fn costs(&self, link: &dyn Link, peer: Rank) -> Costs {
        self.links.get(link.name(peer)).copied().unwrap_or_else(|| link.costs())
    }

    /// Takes in a line of the body, if it is one.
    fn add(&mut self, words: &[&str]) -> Option<()> {
        let figure = |word: &str| word.parse().ok().filter(|&figure| figure > 0);
        match *words {
            ["stores", name] => self.stores = Some(STORES.iter().find(|(each, _)| *each == name)?.1),
            ["link", name, "handshake", handshake, "packet", packet, "rate", rate] => {
                let costs =
                    Costs { handshake: figure(handshake)?, packet: figure(packet)?, rate: figure(rate)? };
                self.links.insert(name.into(), costs);
            }
            _ => return None,
        }
        Some(())
    }
}

impl FromStr for Tuning {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lines = (1..).zip(text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()));
        let mut lines = lines.filter(|(_, words)| words.first().is_some_and(|word| !word.starts_with('#')));
        match lines.next().unwrap_or_default().1[..] {
            [MAGIC, VERSION] => {}
            [MAGIC, other] => return Err(format!("its format is {other}, and this Canelé reads {VERSION}")),
            _ => return Err(format!("it does not begin with `{MAGIC} {VERSION}`")),
        }
        let mut lines: Vec<_> = lines.collect();
        if lines.pop().is_none_or(|(_, words)| words != ["end"]) {
            return Err("its last line is not `end`, so it may have been cut short".into());
        }
        lines.into_iter().try_fold(Self::default(), |mut tuning, (number, words)| {
            tuning.add(&words).map(|()| tuning).ok_or(format!("line {number} is not understood"))
        })
    }
}

impl Display for Tuning {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "{MAGIC} {VERSION}\n# Times are in nanoseconds, and rates in MB/s.")?;
        if let Some((name, _)) = STORES.iter().find(|(_, each)| Some(*each) == self.stores) {
            writeln!(out, "stores {name}")?;
        }
        for (name, Costs { handshake, packet, rate }) in &self.links {
            writeln!(out, "link {name} handshake {handshake} packet {packet} rate {rate}")?;
        }
        writeln!(out, "end")
    }
}

/// The kernel's name for this kind of processor, such as `x86-ven0002fam0019mod0011`.
fn processor() -> String {
    let alias = fs::read_to_string("/sys/devices/system/cpu/modalias").unwrap_or_default();
    alias.split(':').nth(2).unwrap_or(env::consts::ARCH).replace([',', '/'], "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As the first release writes it. Every later one must read it.
    const FORMAT_1: &str = "canele-tuning 1\n# Times are in nanoseconds, and rates in MB/s.\nstores blind\n\
                            link shm handshake 450 packet 40 rate 31000\nlink tcp handshake 7000 packet 3500 rate 4200\nend\n";

    #[test]
    fn format_1_is_read_whole_and_written_alike() {
        let tuning: Tuning = FORMAT_1.parse().unwrap();
        assert_eq!(tuning.stores, Some(Stores::Blind));
        assert_eq!(tuning.links["shm"], Costs { handshake: 450, packet: 40, rate: 31_000 });
        assert_eq!(tuning.to_string(), FORMAT_1);
    }

    #[test]
    fn an_indented_profile_is_one() {
        let indented = format!(" {FORMAT_1}");
        assert!(indented.parse::<Tuning>().is_ok() && Tuning::is_meant_by(&indented));
    }

    #[test]
    fn a_profile_that_is_cut_anywhere_is_refused() {
        assert!((0..FORMAT_1.trim_end().len()).all(|len| FORMAT_1[..len].parse::<Tuning>().is_err()));
    }

    #[test]
    fn each_damage_is_named() {
        for (good, bad, fault) in [
            ("tuning 1", "tuning 2", "its format is 2"),
            ("canele-", "", "does not begin with"),
            ("blind", "streamed", "line 3"),
            ("rate 31000", "rate 0", "line 4"),
            ("packet 3500", "packet 99999999999", "line 5"),
            ("end\n", "end\nmore\n", "is not `end`"),
        ] {
            let said = FORMAT_1.replace(good, bad).parse::<Tuning>().unwrap_err();
            assert!(said.contains(fault), "{said}");
        }
    }
}

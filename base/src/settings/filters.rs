//! How `NMAD_TRACE` is spelt.

use std::fmt;

use super::value::Value;

/// What a trace shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TraceFilters(u8);

impl TraceFilters {
    /// Nothing, so that there is no trace.
    pub const NONE: Self = Self(0);
    /// The states of the engine.
    pub const CORE: Self = Self(1);
    /// What links and devices move.
    pub const DRIVER: Self = Self(2);
    /// Sends and receives.
    pub const PACK: Self = Self(4);
    /// An arrow for each message.
    pub const LINK: Self = Self(8);

    const ALL: Self = Self(15);
    const NAMED: [(&str, Self); 4] =
        [("core", Self::CORE), ("driver", Self::DRIVER), ("pack", Self::PACK), ("link", Self::LINK)];

    /// Whether it has that filter.
    pub fn has(self, filter: Self) -> bool {
        self.0 & filter.0 != 0
    }

    fn named(name: &str) -> Option<Self> {
        let mut all = Self::NAMED.into_iter().chain([("all", Self::ALL)]);
        all.find(|(known, _)| name.eq_ignore_ascii_case(known)).map(|(_, filter)| filter)
    }
}

impl fmt::Display for TraceFilters {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> =
            Self::NAMED.iter().filter(|(_, one)| self.has(*one)).map(|(name, _)| *name).collect();
        if names.is_empty() { out.write_str("none") } else { out.write_str(&names.join(",")) }
    }
}

/// A list that begins with a removal starts from NewMadeleine's default, `all,^core`.
impl Value for TraceFilters {
    fn allowed() -> String {
        "a list of core, driver, pack, link, all and none, such as `all,^core`: `^` removes".into()
    }

    fn parse(text: &str) -> Option<Self> {
        let mut bits = if text.starts_with('^') { Self::ALL.0 & !Self::CORE.0 } else { 0 };
        for item in Vec::<String>::parse(text)? {
            match item.strip_prefix('^') {
                Some(name) => bits &= !Self::named(name)?.0,
                None if item.eq_ignore_ascii_case("none") => bits = 0,
                None => bits |= Self::named(&item)?.0,
            }
        }
        Some(Self(bits))
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_count_in_their_order() {
        for (text, meant) in [
            ("all,^core", "driver,pack,link"),
            ("^core,all", "core,driver,pack,link"),
            ("link, core,^link", "core"),
            ("all,none,pack", "pack"),
            ("^link", "driver,pack"),
            ("pack,^all", "none"),
        ] {
            assert_eq!(TraceFilters::parse(text).unwrap().to_string(), meant);
        }
        for text in ["1", "links", "all,^none", "^", ","] {
            assert_eq!(TraceFilters::parse(text), None, "{text}");
        }
    }
}

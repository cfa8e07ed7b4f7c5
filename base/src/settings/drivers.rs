//! How `NMAD_DRIVER` and `PADICO_NETSELECTOR_LIST` are spelt.

use std::fmt::{self, Display, Formatter};

use super::value::{Driver, Value};

impl Driver {
    /// The driver that opens this one's network. Those of InfiniBand differ only in their protocols.
    pub fn network(self) -> Self {
        use Driver::*;
        match self {
            IbBuf | IbLr2 | IbRcache | IbSendrecv | IbSrq | IbSrqRcache | IbCopy | IbCopyRcache => Ibverbs,
            other => other,
        }
    }
}

/// One driver with its attributes, or the first of several rails.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DriverChoice {
    /// The driver.
    pub driver: Driver,
    /// The name and value of each `:name=value`. The driver judges them.
    pub attributes: Vec<(String, String)>,
    /// What follows each `+`.
    pub later_rails: Vec<Self>,
}

impl DriverChoice {
    /// The same with one more attribute.
    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        self.attributes.push((name.into(), value.to_string()));
        self
    }

    /// Each rail by itself.
    pub fn rails(&self) -> impl Iterator<Item = Self> {
        [Self { later_rails: Vec::new(), ..self.clone() }].into_iter().chain(self.later_rails.iter().cloned())
    }
}

impl From<Driver> for DriverChoice {
    fn from(driver: Driver) -> Self {
        Self { driver, attributes: Vec::new(), later_rails: Vec::new() }
    }
}

impl Value for DriverChoice {
    fn allowed() -> String {
        format!("{}, with any `:attribute=value`, or several joined by `+`", Driver::allowed())
    }

    fn parse(text: &str) -> Option<Self> {
        let mut rails = text.split('+').map(str::trim);
        let mut parts = rails.next()?.split(':');
        let mut choice = Self::from(match parts.next()? {
            "tcp_epoll" => Driver::Tcp,
            "ib" => Driver::Ibverbs,
            "bxi" => Driver::Portals4,
            "ofi_rdm" => Driver::Ofi,
            name => Driver::parse(name)?,
        });
        for part in parts {
            match part.split_once('=') {
                Some((name, value)) => choice.attributes.push((name.into(), value.into())),
                // The colon is part of a value, as in an IPv6 address.
                None => choice.attributes.last_mut()?.1.extend([":", part]),
            }
        }
        choice.later_rails = rails.map(Self::parse).collect::<Option<_>>()?;
        Some(choice)
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl Display for DriverChoice {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.driver)?;
        self.attributes.iter().try_for_each(|(name, value)| write!(out, ":{name}={value}"))?;
        self.later_rails.iter().try_for_each(|rail| write!(out, "+{rail}"))
    }
}

const DEFAULTS: &str = "self,shm,psm2,psm,ibverbs,portals4,cxi,tcp_epoll,tcp,control";
const OTHERS: &str = "defaults,cma,local,tcp_posix,ibsrq,ibbuf,ibrcache,iblr2,ibsendrecv,multirail";

/// Rules that allow or forbid drivers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DriverList(Vec<String>);

impl DriverList {
    /// Whether the first rule about `multirail` allows it.
    pub fn has_multirail(&self) -> bool {
        self.0.iter().find(|rule| rule.ends_with("multirail")).is_some_and(|rule| !rule.starts_with('^'))
    }

    /// Whether the first rule about `driver` allows it. `None` if there is none.
    pub fn verdict(&self, driver: Driver) -> Option<bool> {
        // In a list, `tcp` is the driver that comes after `tcp_epoll`.
        let means = |name: &str| match name {
            "tcp_epoll" => driver == Driver::Tcp,
            "tcp" => driver == Driver::TcpPosix,
            _ => Driver::parse(name) == Some(driver),
        };
        self.0.iter().find_map(|rule| {
            let name = rule.strip_prefix('^').unwrap_or(rule);
            // To ask for a protocol is to ask for its network.
            let implies =
                Driver::parse(rule).is_some_and(|named| named != driver && named.network() == driver);
            let applies =
                if name == "defaults" { DEFAULTS.split(',').any(means) } else { means(name) || implies };
            applies.then_some(name == rule)
        })
    }
}

impl Default for DriverList {
    fn default() -> Self {
        Self(vec!["defaults".into()])
    }
}

impl Value for DriverList {
    fn allowed() -> String {
        let names = format!("{OTHERS},{DEFAULTS}").replace(',', ", ");
        format!("names separated by commas, each with `^` to forbid it, from: {names}")
    }

    fn parse(text: &str) -> Option<Self> {
        let rules = Vec::<String>::parse(text)?;
        let is_known = |name: &str| DEFAULTS.split(',').chain(OTHERS.split(',')).any(|known| known == name);
        let is_sound = rules.iter().all(|rule| is_known(rule.strip_prefix('^').unwrap_or(rule)));
        is_sound.then_some(Self(rules))
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl Display for DriverList {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_driver_takes_attributes_whose_values_may_hold_colons() {
        let choice = DriverChoice::parse("tcp_epoll:interface=fd00::/8:port=2").unwrap();
        assert_eq!(choice, DriverChoice::from(Driver::Tcp).with("interface", "fd00::/8").with("port", 2));
        for wrong in ["tcp:lo", "tcp+", "+tcp", "tcp+udp", ":port=1", "udp"] {
            assert_eq!(DriverChoice::parse(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn each_rail_has_its_own_attributes() {
        let choice = DriverChoice::parse("ib:ibv_port=2+ofi+tcp:interface=::1").unwrap();
        let rails: Vec<_> = choice.rails().map(|rail| rail.to_string()).collect();
        assert_eq!(rails, ["ibverbs:ibv_port=2", "ofi", "tcp:interface=::1"]);
        assert_eq!(choice.to_string(), rails.join("+"));
        let lists = ["multirail,defaults", "defaults", "^multirail,multirail"];
        assert_eq!(lists.map(|text| DriverList::parse(text).unwrap().has_multirail()), [true, false, false]);
    }

    #[test]
    fn the_first_rule_about_a_driver_decides() {
        use Driver::*;
        let (yes, no) = (Some(true), Some(false));
        for (text, verdicts) in [
            ("defaults", [yes, None, None, yes, yes]),
            ("cma, defaults,", [yes, yes, None, yes, yes]),
            ("^shm,^tcp_epoll,local,defaults", [no, None, yes, no, yes]),
            ("defaults,^shm,^cma", [yes, no, None, yes, yes]),
            ("self,shm,psm2", [yes, None, None, None, None]),
            ("tcp,^defaults", [no, None, None, no, yes]),
        ] {
            let list = DriverList::parse(text).unwrap();
            assert_eq!(
                [Shm, Cma, Local, Tcp, TcpPosix].map(|driver| list.verdict(driver)),
                verdicts,
                "{text}"
            );
        }
        assert_eq!(["shm,tpc", ", ,"].map(DriverList::parse), [None, None]);
    }
}

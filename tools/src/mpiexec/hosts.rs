//! Lists of hosts, from the command line, a file or Slurm. No name is looked up.

use std::fs;
use std::net::{IpAddr, UdpSocket};
use std::path::Path;

use canele_base::Result;
use canele_launch::MOST_RANKS;

use crate::usage;

/// More than any cluster has. It stops a slip in a range from filling memory. A fuzzer has no time for so many.
pub(super) const MOST_HOSTS: usize = if cfg!(fuzzing) { 1 << 8 } else { 1 << 20 };
/// More than a user's name and a domain name together.
const LONGEST_NAME: usize = 320;

/// A host, and how many ranks it takes before the next host has its turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Host {
    pub(super) name: String,
    pub(super) slots: usize,
}

/// Reads the number of ranks, slots or nodes that `option` is given.
pub(super) fn count(option: &str, text: &str) -> Result<usize> {
    let number = text.parse().ok().filter(|number| (1..=MOST_RANKS).contains(number));
    number.ok_or_else(|| usage(format!("{option} needs a whole number from 1 to {MOST_RANKS}, not `{text}`")))
}

/// Reads entries that commas part, such as `a:2,n[01-04,07]`.
pub(super) fn list(text: &str) -> Result<Vec<Host>> {
    let hosts = entries(text, MOST_HOSTS)?;
    if hosts.is_empty() {
        Err(usage("the list of hosts is empty; name a host, or give no list"))
    } else {
        Ok(hosts)
    }
}

/// What [`list`] reads as `host`.
pub(super) fn entry(host: &Host) -> String {
    format!("{} slots={}", host.name, host.slots)
}

/// Reads a host file.
pub(super) fn file(path: &Path) -> Result<Vec<Host>> {
    let name = path.display();
    let bytes =
        fs::read(path).map_err(|cause| usage(format!("cannot read the host file {name}: {cause}")))?;
    lines(&bytes).map_err(|cause| usage(format!("host file {name}: {cause}")))
}

/// Text in UTF-8, or in the UTF-16 that PowerShell writes, without its byte-order mark.
fn decode(bytes: &[u8]) -> String {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into(),
    };
    text.replace('\u{feff}', "")
}

/// Reads what a host file has in it.
pub(super) fn lines(bytes: &[u8]) -> Result<Vec<Host>> {
    let mut hosts = Vec::new();
    for (line, number) in decode(bytes).replace("\r\n", "\n").split(['\n', '\r']).zip(1..) {
        let found = entries(line.split('#').next().unwrap_or_default(), MOST_HOSTS - hosts.len());
        hosts.extend(found.map_err(|cause| usage(format!("line {number}, `{:.80}`: {cause}", line.trim())))?);
    }
    if hosts.is_empty() { Err(usage("it names no host; write one on each line")) } else { Ok(hosts) }
}

/// There is `room` for so many hosts.
fn entries(text: &str, room: usize) -> Result<Vec<Host>> {
    let mut hosts = Vec::new();
    let mut is_in_range = false;
    let is_separator = |character| {
        is_in_range = character == '[' || is_in_range && character != ']';
        character == ',' && !is_in_range
    };
    for entry in text.split(is_separator) {
        // `slots = 4` is `slots=4`, and `host : 4` is `host:4`. But the colons of `fd00:: slots=4` are the address's.
        let tighten = |text: &str, mark| text.split(mark).map(str::trim).collect::<Vec<_>>().join(mark);
        let has_address = entry.split_whitespace().next().is_some_and(is_address);
        let entry = tighten(&if has_address { entry.into() } else { tighten(entry, ":") }, "=");
        let mut words = entry.split_whitespace();
        let Some(first) = words.next() else { continue };
        let (pattern, mut slots) = split_slots(first)?;
        let mut most = None;
        for word in words {
            match word.split_once('=') {
                Some((key @ ("slots" | "cpu" | "count"), number)) => slots = Some(count(key, number)?),
                Some((key @ ("max_slots" | "max-slots"), number)) => most = Some(count(key, number)?),
                _ => {
                    return Err(usage(format!(
                        "`{word}` is not understood; write HOST, HOST:N or HOST slots=N"
                    )));
                }
            }
        }
        let slots = slots.or(most).unwrap_or(1);
        hosts.extend(expand(pattern, room - hosts.len())?.into_iter().map(|name| Host { name, slots }));
    }
    Ok(hosts)
}

/// Parts `host:4`. An IPv6 address with a count is in brackets.
fn split_slots(word: &str) -> Result<(&str, Option<usize>)> {
    let bracketed = word.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let (pattern, rest) = match bracketed.filter(|(inside, _)| is_address(inside)) {
        Some(parts) => parts,
        None if is_address(word) => (word, ""),
        None => word.split_at(word.find(':').unwrap_or(word.len())),
    };
    let slots = (!rest.is_empty()).then(|| count("HOST:N", rest.strip_prefix(':').unwrap_or(rest)));
    Ok((pattern, slots.transpose()?))
}

/// Whether `text` is an IP address, perhaps with an interface behind `%`.
fn is_address(text: &str) -> bool {
    text.split('%').next().is_some_and(|address| address.parse::<IpAddr>().is_ok())
}

/// The names that `pattern` stands for. A range keeps the width of its first number.
fn expand(pattern: &str, room: usize) -> Result<Vec<String>> {
    let excess =
        || usage(format!("`{pattern:.80}` makes more than {MOST_HOSTS} hosts in all; check the ranges"));
    if longest_name(pattern) > LONGEST_NAME {
        return Err(usage(format!(
            "`{pattern:.80}` is not the name of a host, which has {LONGEST_NAME} letters at most"
        )));
    } else if room == 0 {
        return Err(excess());
    }
    let refusal = || usage(format!("`{pattern}` has a bad range; write it as in n[01-04,07]"));
    let (mut names, mut rest) = (vec![String::new()], pattern);
    while let Some((text, after)) = rest.split_once('[') {
        let (ranges, after) = after.split_once(']').ok_or_else(refusal)?;
        let mut numbers = Vec::new();
        for range in ranges.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let bounds = first.parse::<usize>().ok().zip(last.parse::<usize>().ok());
            let (low, high) = bounds.filter(|(low, high)| low <= high).ok_or_else(refusal)?;
            if (high - low).saturating_add(numbers.len()) >= room / names.len() {
                return Err(excess());
            }
            numbers.extend((low..=high).map(|number| format!("{number:00$}", first.len())));
        }
        let longer =
            names.iter().flat_map(|name| numbers.iter().map(move |number| format!("{name}{text}{number}")));
        (names, rest) = (longer.collect(), after);
    }
    names.iter_mut().for_each(|name| name.push_str(rest));
    // A remote shell would take a leading dash for an option.
    let is_fit = |character: char| character.is_ascii_alphanumeric() || "-._@:%".contains(character);
    if !names[0].chars().all(is_fit) || !names[0].starts_with(|first: char| !"-.@%".contains(first)) {
        return Err(usage(format!("`{}` is not the name of a host", pattern.escape_debug())));
    }
    Ok(names)
}

/// How long a name of `pattern` can be. It has one number of each range.
fn longest_name(pattern: &str) -> usize {
    let widest = |ranges: &str| ranges.split([',', '-']).map(str::len).max().unwrap_or(0);
    let (start, rest) = pattern.split_once('[').unwrap_or((pattern, ""));
    let parts = rest.split('[').map(|part| part.split_once(']').unwrap_or((part, "")));
    start.len() + parts.map(|(ranges, text)| widest(ranges) + text.len()).sum::<usize>()
}

/// The hosts of a Slurm allocation, from its list of nodes and its counts, such as `4(x2),1`.
pub(super) fn allocation(nodes: &str, counts: &str) -> Result<Vec<Host>> {
    let mut hosts = list(nodes)?;
    let mut left = hosts.iter_mut();
    for group in counts.split(',').filter(|group| !group.is_empty()) {
        let (slots, times) = group.trim_end_matches(')').split_once("(x").unwrap_or((group, "1"));
        let (slots, times) = (count("a node's count", slots)?, count("a repetition", times)?);
        left.by_ref().take(times).for_each(|host| host.slots = slots);
    }
    Ok(hosts)
}

/// Whether `host` is this machine, whose name is `own_name`.
pub(super) fn is_this_machine(host: &str, own_name: &str) -> bool {
    if let Ok(address) = host.parse::<IpAddr>() {
        // Only an address of this machine can be bound. Nothing is sent.
        return address.is_loopback() || UdpSocket::bind((address, 0)).is_ok();
    }
    let is_short_for = |short: &str, long: &str| {
        long.split('.').next().is_some_and(|start| start.eq_ignore_ascii_case(short))
    };
    host.eq_ignore_ascii_case(own_name)
        || is_short_for("localhost", host)
        || is_short_for(host, own_name)
        || is_short_for(own_name, host)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(hosts: Result<Vec<Host>>) -> String {
        let each = hosts.unwrap().into_iter().map(|host| format!("{}*{}", host.name, host.slots));
        each.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_file_is_read_as_people_write_it() {
        let text = "\u{feff}# two\r\na:2\r\n\r\n\tb slots = 3 max_slots=9 # three\nme@c\rn[09-10]:4\n::1\n[fe80::1%ib0]:2";
        let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &wide] {
            assert_eq!(shown(lines(bytes)), "a*2 b*3 me@c*1 n09*4 n10*4 ::1*1 fe80::1%ib0*2");
        }
    }

    #[test]
    fn ranges_may_be_several_and_hold_commas() {
        assert_eq!(shown(list("r[1-2]n[9-10,3],x:2")), "r1n9*1 r1n10*1 r1n3*1 r2n9*1 r2n10*1 r2n3*1 x*2");
        assert_eq!(shown(allocation("n[1-3],m", "4(x2),1,2")), "n1*4 n2*4 n3*1 m*2");
    }

    #[test]
    fn the_colons_of_an_address_are_its_own() {
        let hosts = list("fd00:: slots = 2,a : 3").unwrap();
        assert_eq!(shown(list(&hosts.iter().map(entry).collect::<Vec<_>>().join(","))), "fd00::*2 a*3");
        assert!(list("::1 : 4").is_err());
    }

    #[test]
    fn no_list_fills_memory() {
        assert_eq!(shown(entries("a[1-2],b", 3)), "a1*1 a2*1 b*1");
        for text in ["a[1-4]", "a[1-2],b[1-2]", "a[1-3],b"] {
            assert!(entries(text, 3).unwrap_err().to_string().contains("hosts in all"), "{text}");
        }
        for text in [format!("n[{}1-2]", "0".repeat(70_000)), "n".repeat(400) + "[1-9]"] {
            assert!(list(&text).unwrap_err().to_string().contains("letters at most"));
        }
    }

    #[test]
    fn a_wrong_line_is_named() {
        let wrong = [
            "a:0", "a:", ":4", "a:x", "a b", "a slots=", "a slot=4", "n[4-1]", "n[1-", "n[]", "n1]", "-oX",
            "a;b",
        ];
        for line in wrong.into_iter().chain(["n[0-99999999999]", "n[1-9999]m[1-9999]"]) {
            let message = lines(format!("good\r\n\r\n{line}\r\n").as_bytes()).unwrap_err().to_string();
            assert!(message.starts_with(&format!("line 3, `{line}`: ")), "{message}");
        }
        assert!(lines(b"# none\n").unwrap_err().to_string().contains("no host"));
    }

    #[test]
    fn a_name_matches_with_or_without_its_domain() {
        assert!(is_this_machine("Node1", "node1.example") && is_this_machine("node1.example", "node1"));
        assert!(!is_this_machine("node10", "node1") && !is_this_machine("node1.other", "node1.example"));
    }
}

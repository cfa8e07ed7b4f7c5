//! The driver over the stand-in, and over an installed library where there is one.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs, io};

use canele_base::{Backing, Counter, Counters, Region, Result, Settings};

use super::{Endpoint, Installation, Table};
use crate::fabric::LONGEST_MESSAGE;
use crate::fabric::adapter::{Adapter, Snag};
use crate::testing::{job, until};
use crate::{Appetite, Header, Links};

const HEADER: &str = include_str!("stand_in/portals4.h");

/// The stand-in's faults, each of which is the number of an interface.
#[derive(Clone, Copy)]
pub enum Fault {
    None,
    ShortQueues,
    Garbles,
    Unreachable,
    LosesEvents,
    Absent,
}

/// Where the stand-in is installed, and its shim kept: beside the test's executable.
static STAND_IN: LazyLock<PathBuf> = LazyLock::new(|| {
    let build = tempfile::tempdir_in(env::current_exe().unwrap().parent().unwrap()).unwrap();
    let (source, built) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/src/portals/stand_in/library.c"), build.path().join("built"));
    let status = Command::new("cc").args(["-O1", "-shared", "-fPIC", source, "-o"]).arg(&built).status();
    assert!(status.unwrap().success());
    let prefix = build.path().with_file_name("portals-stand-in");
    install(&prefix, HEADER, &built);
    prefix
});

fn install(prefix: &Path, header: &str, library: &Path) {
    ["include", "lib"].iter().for_each(|folder| fs::create_dir_all(prefix.join(folder)).unwrap());
    fs::write(prefix.join("include/portals4.h"), header).unwrap();
    // Another run may have the old one mapped.
    let _ = fs::remove_file(prefix.join("lib/libportals.so"));
    fs::copy(library, prefix.join("lib/libportals.so")).unwrap();
}

fn variables(prefix: &Path) -> [(&'static str, &str); 2] {
    ["PORTALS4_DIR", "CANELE_PORTALS4_CACHE"].map(|name| (name, prefix.to_str().unwrap()))
}

fn job_on(prefix: &Path, size: u32, fault: Fault) -> Result<Vec<Links>> {
    let (driver, [prefix, cache]) = (format!("bxi:iface={}", fault as u8), variables(prefix));
    job(&[size], &[("NMAD_DRIVER", &driver), prefix, cache])
}

pub fn stand_in(size: u32, fault: Fault) -> Vec<Links> {
    job_on(&STAND_IN, size, fault).unwrap()
}

/// The settings for a real library, if there is one. No registry has any, so even CI goes without.
fn installed_settings() -> Option<Settings> {
    let settings = Settings { portals4_dir: env::var("PORTALS4_DIR").ok(), ..Settings::default() };
    if settings.portals4_dir.is_none() && Installation::find(&settings).is_err() {
        // Unlike `eprintln!`, this is shown for a test that passes.
        let _ = io::stderr().write_all(b"a test is skipped: it needs Portals4; see PORTALS4_DIR\n");
        return None;
    }
    Some(settings)
}

pub fn installed(size: u32) -> Option<Vec<Links>> {
    let prefix = installed_settings()?.portals4_dir.unwrap_or_default();
    Some(job(&[size], &[("NMAD_DRIVER", "portals4"), ("PORTALS4_DIR", &prefix)]).unwrap())
}

fn region(bytes: &mut [u8]) -> Region {
    Region { address: bytes.as_mut_ptr() as usize, len: bytes.len(), backing: Backing::Host }
}

fn load(settings: &Settings) -> &'static Table {
    let installation = Installation::find(settings).unwrap();
    Table::load(&installation.library, &installation.shim(settings).unwrap()).unwrap()
}

/// Sends `count` messages of `len` bytes to an endpoint that takes none until one has been refused.
fn flood(settings: &Settings, count: usize, len: usize) {
    let table = load(settings);
    let message = |number: usize| (number as u16).to_le_bytes().repeat(len / 2);
    let (mut messages, mut room): (Vec<_>, _) = ((0..count).map(message).collect(), vec![0; LONGEST_MESSAGE]);
    let [mut sender, mut receiver] = [(); 2].map(|()| Endpoint::open(table, None, 2, true).unwrap());
    sender.connect(1, &receiver.address()).unwrap();
    let (mut begun, mut sent, mut received, mut is_posted) = (0, Vec::new(), Vec::new(), false);
    let mut step = || {
        if let Some(message) = messages.get_mut(begun).filter(|_| begun < sent.len() + 16) {
            // SAFETY: the messages outlive the endpoints.
            match unsafe { sender.send(1, 0, region(message), begun as u32) } {
                Ok(()) => begun += 1,
                Err(snag) => assert!(matches!(snag, Snag::Busy), "{snag:?}"),
            }
        }
        let (mut counters, mut arrivals) = (Counters::default(), Vec::new());
        sender.poll(&mut sent).unwrap();
        sender.count(&mut counters);
        let was_refused = counters[Counter::PortalsRefusals] > 0;
        assert!(was_refused || sent.len() < count, "no put was refused");
        if was_refused && !std::mem::replace(&mut is_posted, true) {
            // SAFETY: the room is read only after its completion.
            unsafe { receiver.receive(0, region(&mut room), 0) }.unwrap();
        }
        // Short messages are to fill the queue of events, and long ones the slabs.
        if was_refused || len > 1000 || sent.is_empty() {
            receiver.poll(&mut arrivals).unwrap();
        }
        if let Some(arrival) = arrivals.pop() {
            let number = u16::from_le_bytes([room[0], room[1]]).into();
            assert!(room[..arrival.outcome.unwrap()] == message(number));
            received.push(number);
            is_posted = false;
        }
        sent.len() == count && received.len() >= count
    };
    // A yield for each message would outlast the test's patience on a loaded machine.
    until(|| (0..1000).any(|_| step()));
    received.sort_unstable();
    assert!(received.into_iter().eq(0..count) && sent.iter().all(|each| each.outcome.is_ok()));
}

fn stand_in_settings() -> Settings {
    Settings::parse(variables(&STAND_IN)).unwrap().0
}

#[test]
fn full_slabs_or_a_full_queue_lose_no_message_and_repeat_none() {
    flood(&stand_in_settings(), 200, LONGEST_MESSAGE);
    flood(&stand_in_settings(), 2000, 16);
}

#[test]
fn an_installed_library_recovers_from_full_slabs() {
    installed_settings().inspect(|settings| flood(settings, 200, LONGEST_MESSAGE));
}

#[test]
fn an_installed_library_recovers_from_a_full_queue() {
    installed_settings().inspect(|settings| flood(settings, 2000, 16));
}

/// The first error of a job whose rank 1 sends to rank 0, which must get nothing.
fn failure(links: &mut [Links]) -> String {
    let sender = links.last_mut().unwrap().link(0);
    sender.connect(0).unwrap();
    assert!(sender.send_bytes(0, Header { kind: 1, narrow: 2, wide: 3 }, &[7; 2000]));
    let mut error = None;
    until(|| {
        error =
            links.iter_mut().find_map(|links| links.poll(|_| -> Appetite { panic!("a packet came") }).err());
        error.is_some()
    });
    error.unwrap().to_string()
}

#[test]
fn each_failure_is_told_with_its_cause() {
    const UNDELIVERABLE: &str =
        "rank 0 cannot be reached by portals4: a put failed with PTL_NI_UNDELIVERABLE";
    std::thread::scope(|scope| {
        for (fault, expected) in [
            (Fault::Garbles, "portals4 failed: the Portals library has garbled a message of 2032 bytes"),
            (
                Fault::LosesEvents,
                "portals4 failed: PtlEQGet failed with PTL_EQ_DROPPED (the event queue overflowed",
            ),
            (Fault::Unreachable, UNDELIVERABLE),
        ] {
            scope.spawn(move || {
                let error = failure(&mut stand_in(2, fault));
                assert!(error.contains(expected), "{error}");
            });
        }
        let mut survivor = stand_in(2, Fault::None).split_off(1);
        let error = failure(&mut survivor);
        assert!(error.contains(UNDELIVERABLE), "{error}");
    });
    let error = job_on(&STAND_IN, 1, Fault::Absent).err().unwrap().to_string();
    assert!(error.contains("PtlNIInit failed with PTL_ARG_INVALID"), "{error}");
}

#[test]
fn a_transfer_that_is_garbled_or_too_long_fails() {
    let table = load(&stand_in_settings());
    for (fault, room, expected) in [(Fault::Garbles, 2000, "garbled"), (Fault::None, 1999, "room for 1999")] {
        let (mut from, mut to, mut ends) = ([7; 2000], vec![0; room], Vec::new());
        let mut endpoint = Endpoint::open(table, Some(fault as u8), 1, true).unwrap();
        endpoint.connect(0, &endpoint.address()).unwrap();
        let deliveries = endpoint.deliveries().unwrap();
        // SAFETY: both buffers outlive the endpoint.
        unsafe {
            let target = deliveries.expect(0, &[region(&mut to)], 0).unwrap();
            until(|| deliveries.deliver(0, &[region(&mut from)], target, 1).is_ok());
        }
        until(|| endpoint.poll(&mut ends).is_ok() && ends.len() == 2);
        let error = ends.into_iter().find(|end| end.ticket == 0).unwrap().outcome.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_header_is_needed_once_and_must_be_the_librarys_own() {
    let with = |header: &str| {
        let prefix = tempfile::tempdir().unwrap();
        install(prefix.path(), header, &STAND_IN.join("lib/libportals.so"));
        prefix
    };
    let refusal = |prefix: &Path| job_on(prefix, 1, Fault::None).err().unwrap().to_string();

    let prefix = with(HEADER);
    let (prefix, header) = (prefix.path(), prefix.path().join("include/portals4.h"));
    job_on(prefix, 2, Fault::None).unwrap();
    fs::remove_file(header).unwrap();
    job_on(prefix, 2, Fault::None).unwrap();
    // A shim serves only the library that it was compiled for.
    fs::File::options()
        .append(true)
        .open(prefix.join("lib/libportals.so"))
        .unwrap()
        .write_all(b"new")
        .unwrap();
    assert!(refusal(prefix).contains("portals4.h is missing. Portals needs a small library"));

    let error = refusal(with(&HEADER.replace("*user_ptr, *start", "*start, *user_ptr")).path());
    assert!(error.contains("portals4.h is not the header of"), "{error}");
    let error = refusal(with(&HEADER.replace("min_free", "least")).path());
    assert!(error.contains("cc fails with") && error.contains("min_free"), "{error}");
    assert!(refusal(&prefix.join("include")).contains("has no libportals.so"));
}

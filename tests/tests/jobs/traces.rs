//! `NMAD_TRACE`, and `canele report`. `ci/traces` has pajeng and a browser read the same files.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use canele_tests::{Job, Outcome, repository, scratch};
use canele_trace::{Activity, Event, Line, Name, Place, Reader, Row};
use serde_json::Value;

/// As tests/c/trace.c has them.
const TYPE_NAME: &[u8] = b"col \"x\"\n</script><b>#\\ \xff\xc3\xa9";
const COMM_NAME: &[u8] = b"' onload='x&amp;\r%";

fn job(case: &str, filters: &str, file: &Path) -> Job {
    Job::cuda("trace").arg(case).env("NMAD_TRACE", filters).env("CANELE_TRACE_FILE", file)
}

fn read(file: &Path) -> Vec<Line> {
    let lines: Vec<_> =
        Reader::new(&fs::read(file).unwrap()[..], "it".into()).unwrap().map(Result::unwrap).collect();
    assert!(lines.is_sorted_by_key(|line| line.time));
    lines
}

fn trace(case: &str, filters: &str, adapt: impl FnOnce(Job) -> Job) -> (Vec<Line>, Outcome) {
    let folder = scratch();
    let file = folder.path().join("job.paje");
    let outcome = adapt(job(case, filters, &file)).run();
    outcome.succeeded().reported(&format!("the trace is in {}", file.display()));
    (read(&file), outcome)
}

/// The route and length of each arrow, all of which must be paired.
fn arrows(lines: &[Line]) -> Vec<(String, u64)> {
    let (mut open, mut all) = (HashMap::new(), Vec::new());
    for line in lines {
        match &line.event {
            Event::Departure { route, from, key, receiver, bytes } => {
                assert!(open.insert(key, (*from, Place::Rank(*receiver))).is_none());
                all.push((route.to_string(), *bytes));
            }
            Event::Arrival { to, key, sender, .. } => {
                assert_eq!(open.remove(key), Some((Place::Rank(*sender), *to)))
            }
            _ => {}
        }
    }
    assert!(open.is_empty());
    all
}

/// The messages and bytes that the totals give.
fn sent(lines: &[Line]) -> (u64, u64) {
    lines.iter().fold((0, 0), |sum, line| match line.event {
        Event::Traffic { messages, bytes, .. } => (sum.0 + messages, sum.1 + bytes),
        _ => sum,
    })
}

fn rows(lines: &[Line]) -> BTreeSet<Row> {
    lines
        .iter()
        .filter_map(|line| if let Place::Lane(lane) = line.place { Some(lane.row) } else { None })
        .collect()
}

fn report(arguments: &[&Path]) -> Outcome {
    Job::tool("canele").arg("report").args(arguments).run()
}

#[test]
fn every_message_has_its_arrow_its_route_and_its_names() {
    for driver in ["shm", "tcp"] {
        let adapt = |job: Job| job.ranks(3).env("NMAD_DRIVER", driver).env("CANELE_GPU_IPC_CACHE", "0");
        let (lines, _) = trace("everything", "all", adapt);
        let arrows = arrows(&lines);
        assert_eq!((arrows.len() as u64, arrows.iter().map(|arrow| arrow.1).sum()), sent(&lines));
        for (way, bytes, count) in
            [("eager", 1000, 18), ("pipelined copy", 400_000, 9), ("staged", 4 << 20, 9)]
        {
            let arrow = (format!("{way} through {driver}"), bytes);
            assert_eq!(arrows.iter().filter(|&each| *each == arrow).count(), count, "{arrow:?}");
        }
        assert_eq!(rows(&lines), Row::ALL.iter().copied().collect());

        let (mut types, mut collective, mut copied) = (HashMap::<_, u64>::new(), 0, 0);
        for line in lines {
            match line.event {
                Event::Datatype { name, bytes, nanoseconds, .. } => {
                    assert!(nanoseconds > 0 || bytes == 0, "{name}");
                    *types.entry(name).or_default() += bytes;
                }
                Event::Communicator { name, messages, .. } if name == COMM_NAME.into() => {
                    collective += messages
                }
                Event::Step { activity: Activity::CopyIn, bytes, .. } if bytes > 1000 => copied += bytes,
                _ => {}
            }
        }
        let moved = [TYPE_NAME, b"pair", b"twin", b"field"].map(|name| types[&Name::from(name)]);
        assert_eq!(moved, [18 * 1000, 18 * 8, 240 * 4, 18 << 22]);
        assert_eq!(copied, 9 << 22);
        assert!(collective >= 30 * 4, "{collective}");
    }
}

#[test]
fn each_filter_brings_its_own_rows() {
    for (filters, meant, has_arrows) in [
        ("link", &[][..], true),
        ("all,^core,^link,^driver", &[Row::Sends, Row::Receives], false),
        ("pack,none,driver,core", &[Row::Core, Row::Network], false),
    ] {
        let (lines, _) = trace("many", filters, |job| job);
        assert_eq!(rows(&lines), meant.iter().copied().collect());
        assert_eq!((arrows(&lines).len(), sent(&lines)), (if has_arrows { 1002 } else { 0 }, (1002, 4000)));
    }
    let folder = scratch();
    for filters in ["", "all,none"] {
        job("many", filters, &folder.path().join("job.paje")).run().succeeded().quietly();
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_long_job_keeps_its_first_events_and_its_whole_totals_and_says_so() {
    let (lines, outcome) = trace("many", "link", |job| job.env("CANELE_TRACE_EVENTS", "101"));
    outcome.reported("1802 later events were dropped");
    assert_eq!(sent(&lines), (1002, 4000));
    assert!((98..=101).contains(&arrows(&lines).len()));
}

#[test]
fn a_file_is_never_replaced_and_a_job_that_could_not_be_traced_does_not_start() {
    let folder = scratch();
    let file = folder.path().join("job.paje");
    fs::write(&file, "notes").unwrap();
    job("many", "link", &file).ranks(1).run().succeeded().reported("job-2.paje");
    assert_eq!(arrows(&read(&folder.path().join("job-2.paje"))).len(), 500);
    assert_eq!(fs::read_to_string(&file).unwrap(), "notes");

    for path in [&file.join("job.paje"), folder.path()] {
        let outcome = job("many", "link", path).run();
        assert_eq!(outcome.failed().reported("set CANELE_TRACE_FILE").stdout, "");
    }
    let only_rank_0 = ["sh", "-c", r#"[ "$PMI_RANK" = 0 ] || unset NMAD_TRACE; exec "$@""#, "sh"];
    job("many", "link", &file).options(only_rank_0).run().failed().reported("NMAD_TRACE is off here");
}

#[test]
fn a_trace_that_cannot_be_written_does_not_fail_its_job() {
    let folder = scratch();
    let job = job("many_with_small_files", "all", &folder.path().join("job.paje"));
    job.env("PIOM_ENABLE_PROGRESSION", "1").run().succeeded().reported("longer than `ulimit -f` allows");
}

/// The sample was written by `everything`, with `CANELE_TRACE_EVENTS=60`. It must always be read.
#[test]
fn a_trace_of_format_1_becomes_a_page_and_a_timeline() {
    let (folder, sample) = (scratch(), repository().join("trace/samples/format-1.paje"));
    let made = |options: &[&str], name: &str| {
        let path = folder.path().join(name);
        let arguments: Vec<_> =
            options.iter().map(Path::new).chain([&*sample, "-o".as_ref(), &path]).collect();
        fs::read_to_string(report(&arguments).succeeded().quietly().stdout.trim_end()).unwrap()
    };

    let page = made(&[], "page.html");
    let shown = "col &quot;x&quot;\n&lt;/script&gt;&lt;b&gt;#\\ \\xffé";
    for text in [shown, "&#39; onload=&#39;x&amp;amp;\\x0d%", "rank 0 to rank 1: 16.2 MiB", "2 ranks dropped"]
    {
        assert!(page.contains(text), "{text} is not in {page}");
    }
    assert!(!page.contains("script>"));

    let timeline: Value = serde_json::from_str(&made(&["--perfetto"], "page.html")).unwrap();
    assert_eq!(fs::read_to_string(folder.path().join("page.html")).unwrap(), page);
    let events = timeline["traceEvents"].as_array().unwrap();
    let count = |key: &str, value: Value| events.iter().filter(|event| event[key] == value).count();
    let arrows = arrows(&read(&sample)).len();
    assert_eq!([count("flow_out", true.into()), count("flow_in", true.into())], [arrows; 2]);
    assert_eq!(count("ph", "B".into()), count("ph", "E".into()));
    assert_eq!(count("name", format!("send {}", Name::from(TYPE_NAME)).into()), 6);
}

#[test]
fn report_refuses_what_is_not_a_whole_trace_and_leaves_nothing() {
    let (folder, whole) =
        (scratch(), fs::read_to_string(repository().join("trace/samples/format-1.paje")).unwrap());
    let file = folder.path().join("job.paje");
    for (text, fault) in [(&whole[..whole.len() - 500], "is cut short"), ("<html>\n", "is not a trace")] {
        fs::write(&file, text).unwrap();
        report(&[&file]).exited(2).reported(fault);
        report(&[&file, "--perfetto".as_ref()]).exited(2).reported(fault);
    }
    fs::write(&file, whole.replace("traffic p1", "traffic p7")).unwrap();
    report(&[&file]).exited(2).reported("is damaged at line");
    report(&[&file, "-o".as_ref(), &file.join("page.html")]).exited(1).reported("name another file with -o");
    report(&[]).exited(2).reported("takes one trace");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

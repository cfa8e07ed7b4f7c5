//! The reader of traces, and both of the things that `canele report` makes of them.

#![no_main]

// `canele` is a program, so its modules are compiled here.
#[path = "../../tools/src/report/html.rs"]
mod html;
#[path = "../../tools/src/report/matrix.rs"]
mod matrix;
#[path = "../../tools/src/report/page.rs"]
mod page;
#[path = "../../tools/src/report/perfetto.rs"]
mod perfetto;
#[path = "../../tools/src/report/summary.rs"]
mod summary;

use std::io::Cursor;

use canele_base::Result;
use canele_fuzz::assert_says;
use canele_trace::{Line, Reader, VERSION};

type Trace = Reader<Cursor<Vec<u8>>>;

fn open(bytes: &[u8]) -> Result<Trace> {
    Reader::new(Cursor::new(bytes.into()), "x.paje".into())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let read = |bytes: &[u8]| open(bytes)?.collect::<Result<Vec<Line>>>();
    let lines = match read(input) {
        Ok(lines) => lines,
        Err(error) => return assert_says(&error, &["x.paje ", "; "]),
    };
    let again: String = lines.iter().map(|line| format!("{line}\n")).collect();
    assert_eq!(read(format!("# canele-trace {VERSION}\n{again}").as_bytes()), Ok(lines));

    let (trace, mut json) = (|| open(input).expect("it has been read"), Vec::new());
    match perfetto::write(trace(), &mut json) {
        Ok(()) => _ = serde_json::from_slice::<serde::de::IgnoredAny>(&json).expect("it is JSON"),
        Err(error) => assert_says(&error, &["x.paje is damaged at line"]),
    }
    match summary::Summary::read(trace()) {
        Ok(summary) => check(&page::of(&summary)),
        Err(error) => assert_says(&error, &["x.paje is damaged at line"]),
    }
});

/// No name becomes markup, and no figure is undefined. The seeds' names have `<q>`, which the page never does.
fn check(page: &str) {
    assert!(!page.contains("<q"), "{page}");
    assert!(!page.contains(":NaN%") && !page.contains(":inf%"), "{page}");
}

use std::fs;

use canele_base::Result;

use crate::*;

fn read(bytes: &[u8]) -> Result<Vec<Line>> {
    Reader::new(bytes, "x.paje".into())?.collect()
}

fn trace_of(lines: &[Line]) -> String {
    prologue(1, "link")
        + &lines.iter().map(|line| format!("{line}\n")).collect::<String>()
        + &epilogue(Time(9))
}

fn mark(title: Name) -> Line {
    Line { time: Time(1_000_000_007), place: Place::Rank(0), event: Event::Mark { title } }
}

#[test]
fn any_name_is_one_quoted_word_and_comes_back_as_it_was() {
    let mut dice = fastrand::Rng::with_seed(9);
    let alphabet = b"\"\\x41 \n\r\t#%\xc3\xa9\xff\xc2\x85\0";
    for _ in 0..2000 {
        let bytes: Vec<_> = (0..dice.usize(..8)).map(|_| alphabet[dice.usize(..alphabet.len())]).collect();
        let line = mark(Name::from(&bytes));
        let text = line.to_string();
        assert!(text.matches('"').count() == 2 && !text.contains("\"\"") && !text.contains(char::is_control));
        assert_eq!(read(trace_of(std::slice::from_ref(&line)).as_bytes()).unwrap()[1], line);
    }
}

#[test]
fn a_name_displays_as_its_text() {
    assert_eq!(Name::from(b"\"caf\xc3\xa9\" \\ \n\x1b\xff").to_string(), "\"café\" \\ \n\\x1b\\xff");
}

#[test]
fn a_lane_of_every_row_comes_back() {
    let lanes = Row::ALL.iter().map(|&row| Place::Lane(Lane { rank: 12, row, number: 3 }));
    let lines: Vec<_> = lanes.map(|place| Line { time: Time(5), place, event: Event::End {} }).collect();
    assert_eq!(read(trace_of(&lines).as_bytes()).unwrap()[1..=lines.len()], lines);
}

#[test]
fn a_trace_that_is_cut_anywhere_is_refused() {
    let whole = trace_of(&[mark("é".into())]);
    for len in whole.find('\n').unwrap() + 1..whole.len() {
        let error = read(&whole.as_bytes()[..len]).unwrap_err().to_string();
        assert!(error.starts_with("x.paje is cut short"), "{len}: {error}");
    }
}

#[test]
fn other_files_are_refused_for_what_they_are() {
    let whole = trace_of(&[mark("m".into())]);
    let damage = format!("is damaged at line {}", whole.lines().count() - 1);
    for (text, fault) in [
        (String::new(), "is not a trace"),
        ("%EventDef PajeDefineContainerType 0\n".into(), "is not a trace"),
        ("\0".repeat(3 << 20), "is not a trace"),
        (whole.replacen("trace 1", "trace 2", 1), "has format 2"),
        (whole.replace("\"m\"", "\"m\" more"), &damage),
        (whole.replace("\"m\"", "\"\\q\""), &damage),
        (whole.replace("1.000000007", "99999999999.000000007"), &damage),
    ] {
        let error = read(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(fault), "{error}");
    }
}

#[test]
fn a_file_that_exists_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let wanted = folder.path().join("a.out.paje");
    fs::write(&wanted, "notes").unwrap();
    for name in ["a.out-2.paje", "a.out-3.paje"] {
        assert_eq!(create_new(&wanted).unwrap().1, folder.path().join(name));
    }
    assert_eq!(fs::read_to_string(wanted).unwrap(), "notes");
    assert!(create_new(folder.path()).is_err());
}

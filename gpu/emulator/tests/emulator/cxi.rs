//! Holds the layer for Slingshot to libfabric's headers, and runs programs that are built with those on it.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::thread;

use crate::program::{Outcome, Program, skip};

const LAYER: &str = "cxi/libfabric.so.1";
const DECLARATIONS: &str = include_str!("../../cxi/fabric.h");

/// A compiler that reads libfabric's headers first, so that their guard hides the layer's own.
fn with_real_headers() -> Command {
    let mut command = Command::new("cc");
    for header in ["rdma/fi_cm.h", "rdma/fi_rma.h", "rdma/fi_tagged.h"] {
        command.args(["-include", header]);
    }
    command
}

fn has_libfabric(test: &str) -> bool {
    let found =
        Outcome::of(with_real_headers().args(["-fsyntax-only", "-x", "c", "/dev/null"])).status.success();
    if !found {
        skip(test, "libfabric and its headers");
    }
    found
}

/// Runs the cases side by side: loading libfabric is mostly a sleep.
fn for_each_case(program: &Program, check: impl Fn(&str) + Sync) {
    for cases in program.cases().chunks(6) {
        thread::scope(|scope| cases.iter().for_each(|case| drop(scope.spawn(|| check(case)))));
    }
}

/// The rule that a case breaks. `gpu` is the emulated GPU's rule for NICs.
fn rule_of(case: &str) -> String {
    case.split_once("__").unwrap().0.replace('_', "-")
}

fn plant(program: &Program, case: &str) {
    program.run(&[case], &[]).succeeded_quietly();
    let outcome = program.run(&[case, "wrong"], &[]);
    let rule = if rule_of(case) == "gpu" { "rule 13".into() } else { format!("cxi rule {}", rule_of(case)) };
    assert_eq!(outcome.status.signal(), Some(libc::SIGABRT), "{outcome:#?}");
    assert!(outcome.stderr.starts_with(&format!("canele emulator: {rule}: ")), "{outcome:#?}");
}

#[test]
fn hips_memory_is_taken_as_fi_hmem_rocr_alone() {
    if has_libfabric("cxi with HIP") {
        let program = Program::build_on(LAYER, "cxi_rules.c", Some(7));
        for_each_case(&program, |case| {
            if ["hmem", "gpu"].contains(&&*rule_of(case)) {
                plant(&program, case);
            }
        });
    }
}

#[test]
fn each_breach_aborts_and_the_same_program_passes_without_it() {
    if !has_libfabric("the rules of cxi") {
        return;
    }
    let program = Program::build_on(LAYER, "cxi_rules.c", None);
    for_each_case(&program, |case| plant(&program, case));

    let manual = include_str!("../../../../docs/emulated-networks.md");
    let table = manual.split_once("### Rules of cxi").unwrap().1.split("\n#").next().unwrap();
    let listed =
        table.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0.to_owned()));
    let tested = program.cases().into_iter().map(|case| rule_of(&case)).filter(|rule| rule != "gpu");
    assert_eq!(listed.collect::<BTreeSet<_>>(), tested.collect());
}

#[test]
fn lawful_programs_get_their_bytes_and_meet_the_hardships() {
    if has_libfabric("the uses of cxi") {
        let program = Program::build_on(LAYER, "cxi_uses.c", None);
        for_each_case(&program, |case| drop(program.run(&[case], &[]).succeeded_quietly()));
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|each: char| !each.is_alphanumeric() && each != '_').filter(|word| !word.is_empty())
}

/// A C expression for each constant that the layer declares, and for the place and size of each field.
fn facts() -> BTreeSet<String> {
    let mut facts: BTreeSet<_> =
        words(DECLARATIONS).filter(|word| word.starts_with("FI_")).map(String::from).collect();
    for definition in DECLARATIONS.split("\nstruct ").skip(1) {
        let (name, body) = definition.split_once(" {").unwrap();
        for declaration in body.split_once("};").unwrap().0.split(';') {
            let fields: Vec<_> = match declaration.split_once("(*") {
                Some((_, function)) => words(function).take(1).collect(),
                None => declaration.split(',').filter_map(|part| words(part).last()).collect(),
            };
            // A union's members are not the structure's.
            for field in fields.iter().filter(|field| !["pci", "reserved", "cuda"].contains(field)) {
                facts.insert(format!("__builtin_offsetof(struct {name}, {field})"));
                facts.insert(format!("sizeof((struct {name} *)0)->{field}"));
            }
        }
    }
    facts
}

#[test]
fn the_layer_declares_what_the_headers_do() {
    if !has_libfabric("the declarations of cxi") {
        return;
    }
    let layer = Path::new(env!("CARGO_MANIFEST_DIR")).join("cxi");
    let directory = tempfile::tempdir().unwrap();
    let (source, binary) = (directory.path().join("facts.c"), directory.path().join("facts"));
    let lines = facts()
        .into_iter()
        .map(|fact| format!("printf(\"{fact} %llu\\n\", (unsigned long long)({fact}));\n"));
    let lines: String = lines.collect();
    fs::write(&source, format!("#include <stdio.h>\n#include \"fabric.h\"\nint main(void) {{\n{lines}}}\n"))
        .unwrap();
    let [ours, theirs] = [Command::new("cc"), with_real_headers()].map(|mut compiler| {
        Outcome::of(compiler.arg("-w").arg("-I").arg(&layer).arg(&source).arg("-o").arg(&binary))
            .succeeded_quietly();
        Outcome::of(&mut Command::new(&binary)).succeeded_quietly()
    });
    assert!(ours.lines().count() > 500);
    ours.lines().zip(theirs.lines()).for_each(|(ours, theirs)| assert_eq!(ours, theirs));

    // The headers give each call in a table its type.
    let sources = fs::read_dir(layer).unwrap().map(|entry| entry.unwrap().path());
    let sources = sources.filter(|path| path.extension().is_some_and(|extension| extension == "c"));
    let flags = ["-D_GNU_SOURCE", "-Werror=incompatible-pointer-types", "-fsyntax-only"];
    let outcome = Outcome::of(with_real_headers().args(flags).args(sources));
    assert!(outcome.status.success(), "{outcome:#?}");
}

//! An installation's man pages and completions, and what it says of a missing part. `ci/dist` tries the packages.

use std::fs;

use canele_tests::{Job, scratch, tool, tree};

#[test]
fn every_name_of_the_command_has_a_man_page_and_completions() {
    let links = fs::read_dir(tree().join("bin")).unwrap().flatten().filter(|file| file.path().is_symlink());
    let names: Vec<_> = links.map(|link| link.file_name().into_string().unwrap()).collect();
    assert!(names.iter().any(|name| name == "mpirun"));
    for name in names {
        for file in [format!("man/man1/{name}.1"), format!("bash-completion/completions/{name}")] {
            let text = fs::read_to_string(tree().join("share").join(&file)).unwrap();
            assert!(text.replace(r"\-", "-").contains(&name), "{file}");
        }
    }
}

#[test]
fn a_man_page_has_every_word_of_the_help() {
    for (name, option) in [("canele", "-h"), ("mpirun", "-h"), ("nm_simgrid_run", "-h"), ("mpicxx", "-help")]
    {
        let (help, page) = (Job::tool(name).arg(option).run(), Job::tool("canele").args(["man", name]).run());
        let page = page.succeeded().stdout.replace(r"\-", "-").replace(r"\*(Aq", "'");
        assert!(!page.contains("]("), "{name} has Markdown");
        let mut rest = &*page;
        for word in help.succeeded().stdout.split_whitespace().skip(1).map(|word| word.trim_end_matches(':'))
        {
            rest = rest.split_once(word).unwrap_or_else(|| panic!("{name} lacks `{word}` before {rest}")).1;
        }
    }
}

#[test]
fn mpiexec_takes_every_option_that_is_offered() {
    const REFUSAL: &str = "is not an option";
    for name in ["mpiexec", "nm_simgrid_run"] {
        Job::tool(name).arg("--no-such-option").run().exited(2).reported(REFUSAL);
        let offers = Job::tool("canele").args(["complete", &format!("{name} -")]).run();
        for offer in offers.succeeded().printed("-np\t").stdout.lines() {
            let outcome = Job::tool(name).args(offer.split('\t').next()).run();
            assert!(!outcome.stderr.contains(REFUSAL), "{outcome}");
        }
    }
}

#[test]
fn an_unknown_shell_or_program_is_refused() {
    Job::tool("canele").args(["completions", "csh"]).run().exited(2).reported("bash, zsh and fish");
    Job::tool("canele").args(["man", "ls"]).run().exited(2).reported("`ls` is not a program of Canelé");
}

#[test]
fn the_command_alone_says_how_to_get_the_library_even_beside_another_mpi() {
    let prefix = scratch();
    for folder in ["bin", "include"] {
        fs::create_dir(prefix.path().join(folder)).unwrap();
    }
    Job::new("cp").without_launcher().arg(tool("canele")).arg(prefix.path().join("bin")).run().succeeded();
    let wrapper = Job::new(prefix.path().join("bin/canele")).without_launcher().args(["cc", "-show"]);
    wrapper.clone().run().exited(1).reported("include/mpi.h is missing").reported("make install PREFIX=DIR");
    fs::write(prefix.path().join("include/mpi.h"), "").unwrap();
    wrapper.run().exited(1).reported("`cargo install` builds the command alone");
}

#[test]
fn the_emulated_slingshot_asks_for_libfabric_where_there_is_none() {
    let demo = Job::tool("canele").args(["demo", "-n", "2", "--emulate-network", "cxi"]);
    demo.env("CANELE_OFI_LIBRARY", "/no/libfabric.so").run().failed().reported("install libfabric");
}

//! `mpiexec` with programs that know nothing of MPI.

use std::fs;
use std::os::unix::fs::symlink;

use canele_tests::{Job, processors, scratch, skip, tool};
use rustix::process::Signal;

const PRINT_PROCESSORS: &str = "sed -n 's/^Cpus_allowed_list:\\s*//p' /proc/self/status";

/// A shell script that may call `$MPIEXEC`.
fn script(text: &str) -> Job {
    Job::shell(text).without_launcher().env("MPIEXEC", tool("mpiexec"))
}

#[test]
fn each_rank_is_told_its_place() {
    let names =
        "$PMI_RANK $PMI_LOCAL_RANK $MPI_LOCALRANKID $OMPI_COMM_WORLD_LOCAL_RANK $PMI_SIZE $MPI_LOCALNRANKS";
    let outcome = Job::shell(&format!("echo {names}")).run();
    assert_eq!(outcome.succeeded().quietly().sorted_lines(), ["0 0 0 0 2 2", "1 1 1 1 2 2"]);
}

#[test]
fn programs_joined_by_a_colon_have_their_own_variables_and_directories() {
    let print = "echo $PMI_RANK $ALL $OWN $(pwd)";
    let job = Job::shell(print).options(["-DALL=a", "-env", "OWN", "b", "-wdir", "/dev"]);
    let outcome = job.args([":", "-n", "1", "-wdir", "/", "sh", "-c", print]).run();
    assert_eq!(outcome.succeeded().sorted_lines(), ["0 a b /dev", "1 a b /dev", "2 a /"]);
}

#[test]
fn a_program_is_found_in_the_current_directory_whatever_the_working_one() {
    let directory = scratch();
    symlink("/bin/sh", directory.path().join("local-shell")).unwrap();
    let run =
        "cd $HERE && $MPIEXEC -n 1 local-shell -c 'echo a' && $MPIEXEC -n 1 -wdir / ./local-shell -c pwd";
    assert_eq!(script(run).env("HERE", directory.path()).run().succeeded().stdout, "a\n/\n");
}

#[test]
fn a_program_that_cannot_run_is_named_once_and_nothing_starts() {
    let outcome = Job::shell("echo started").args([":", "-n", "4", "no-such-program"]).run();
    assert_eq!(outcome.exited(127).reported("no-such-program").stderr.lines().count(), 1);
    assert_eq!(outcome.stdout, "");
    Job::new("/etc/passwd").run().exited(126).reported("/etc/passwd: it is not executable");
    Job::new("true").options(["-wdir", "/no/where"]).run().failed().reported("/no/where");
}

#[test]
fn a_bad_setting_is_reported_once() {
    let job = Job::shell("echo started").ranks(4);
    for job in [job.clone().env("NMAD_GPU_SUPPORT", "maybe"), job.options(["-DNMAD_GPU_SUPPORT=maybe"])] {
        let outcome = job.run();
        outcome.failed().reported("NMAD_GPU_SUPPORT=maybe").reported("yes/no");
        assert_eq!((outcome.stderr.lines().count(), &*outcome.stdout), (1, ""));
    }
}

#[test]
fn ranks_are_bound_apart_unless_they_outnumber_the_processors_or_ask_not_to_be() {
    let [.., first, second] = processors()[..] else { return skip("two processors") };
    let both = ["taskset".into(), "-c".into(), format!("{first},{second}")];
    let job = Job::shell(PRINT_PROCESSORS).under(both);
    let free = job.clone().without_launcher().run().stdout;
    let bound = job.clone().options(["-l"]).run();
    assert_eq!(bound.succeeded().sorted_lines(), [format!("[0] {first}"), format!("[1] {second}")]);
    assert_eq!(job.clone().ranks(3).run().stdout, free.repeat(3));
    assert_eq!(job.clone().options(["--bind-to", "none"]).run().stdout, free.repeat(2));
    assert_eq!(job.env("OMP_NUM_THREADS", "2").run().stdout, free.repeat(2));
    let confined = Job::shell(PRINT_PROCESSORS).under(["taskset", "-c", &second.to_string()]).run();
    assert_eq!(confined.stdout, format!("{second}\n").repeat(2));
}

/// mpich#2336
#[test]
fn a_large_input_reaches_a_rank_0_that_reads_late_and_no_other() {
    let input: String = (0..1_000_000).map(|number| format!("{number:010}\n")).collect();
    let outcome = Job::shell("[ $PMI_RANK = 0 ] && sleep 0.3; cat").ranks(3).stdin(input.clone()).run();
    assert!(input.len() > 10 << 20 && outcome.succeeded().stdout == input);
}

#[test]
fn lines_written_in_pieces_come_out_whole_and_labelled() {
    let pieces = "for i in $(seq 200); do printf a$PMI_RANK; printf b; echo c; done; printf end; echo e >&2";
    let outcome = Job::shell(pieces).ranks(4).options(["--tag-output"]).run();
    let lines = |rank| vec![format!("[{rank}] a{rank}bc"); 200].into_iter().chain([format!("[{rank}] end")]);
    assert_eq!(outcome.succeeded().sorted_lines(), (0..4).flat_map(lines).collect::<Vec<_>>());
    outcome.reported("[3] e\n");
}

#[test]
fn output_without_line_breaks_is_unchanged_and_a_prompt_is_shown() {
    let count = script("$MPIEXEC -n 1 head -c 3000000 /dev/zero | wc -c").run();
    assert_eq!(count.stdout.trim(), "3000000");
    let prompt = "{ $MPIEXEC -n 1 sh -c 'printf ready; sleep 100' & } | { head -c 5; echo; }";
    let mut job = script(prompt).start();
    assert_eq!(job.lines(1), ["ready"]);
    job.kill_all();
}

#[test]
fn logs_take_each_ranks_output() {
    let directory = scratch();
    let logs = directory.path().join("new");
    let job = Job::shell("echo $PMI_RANK >&2").options([format!("--log={}", logs.display())]);
    job.run().succeeded().quietly();
    let read = |entry: fs::DirEntry| fs::read_to_string(entry.path()).unwrap();
    let mut texts: Vec<_> = fs::read_dir(logs).unwrap().flatten().map(read).collect();
    texts.sort();
    assert_eq!(texts, ["0\n", "1\n"]);
}

#[test]
fn a_closed_reader_ends_the_job_and_a_full_disk_fails_it() {
    assert_eq!(script("$MPIEXEC -n 2 yes | head -1").run().succeeded().stdout, "y\n");
    script("$MPIEXEC -n 1 echo lost >/dev/full").run().failed().reported("No space left");
}

#[test]
fn a_death_ends_the_job_even_while_nobody_reads_its_output() {
    // The reader takes nothing until rank 0, whose lock it waits for, has gone.
    let ranks = "if [ $PMI_RANK = 0 ]; then exec flock -F $LOCK sh -c 'touch $LOCK.held; exec yes'; fi; sleep 0.3; exit 3";
    let reader = "until [ -e $LOCK.held ]; do sleep 0.01; done; flock $LOCK cat >/dev/null";
    let directory = scratch();
    let job = script(&format!("$MPIEXEC -n 2 sh -c \"$RANKS\" | {{ {reader}; }}")).env("RANKS", ranks);
    job.env("LOCK", directory.path().join("lock")).run().reported("rank 1 exited with status 3");
}

#[test]
fn a_time_limit_ends_the_job() {
    let job = Job::new("sleep").arg("100");
    job.clone().env("MPIEXEC_TIMEOUT", "0.1").run().exited(124).reported("time limit");
    job.clone().options(["--timeout", "0.1"]).run().exited(124);
    job.env("MPIEXEC_TIMEOUT", "soon").run().failed().reported("MPIEXEC_TIMEOUT");
}

#[test]
fn signals_reach_every_rank() {
    for (signal, name) in [(Signal::INT, "INT"), (Signal::TERM, "TERM"), (Signal::USR1, "USR1")] {
        let trapping = format!("trap 'echo {name}; exit 0' {name}; echo ready; sleep 100 & wait");
        let mut job = Job::shell(&trapping).start();
        job.lines(2);
        job.signal(signal);
        assert_eq!(job.wait().succeeded().sorted_lines(), [name, name, "ready", "ready"]);
        assert_eq!(job.processes(), []);
    }
}

#[test]
fn one_request_to_stop_reaches_a_program_under_a_wrapper() {
    let program = "trap 'echo interrupted; exit 0' INT; echo ready; while :; do sleep 0.05; done";
    let job = Job::shell("trap : INT; sh -c \"$PROGRAM\"; echo after").env("PROGRAM", program).ranks(1);
    for job in [job.clone(), job.on_nodes("a")] {
        let mut job = job.start();
        job.lines(1);
        job.signal(Signal::INT);
        assert_eq!(job.wait().succeeded().stdout, "ready\ninterrupted\nafter\n");
    }
}

#[test]
fn ranks_that_ignore_a_request_to_stop_are_killed_at_the_second() {
    let mut job = Job::shell("trap 'echo ignored' TERM; echo ready; while :; do sleep 0.05; done").start();
    job.lines(2);
    job.signal(Signal::TERM);
    job.lines(4);
    std::thread::sleep(std::time::Duration::from_millis(600));
    job.signal(Signal::TERM);
    job.wait().exited(143).reported("second signal 15");
    assert_eq!(job.processes(), []);
}

#[test]
fn no_descendant_outlives_the_job_however_it_ends() {
    let family =
        "setsid sh -c 'trap \"\" TERM; echo ready; sleep 100' & sleep 100 & [ $PMI_RANK = 0 ] && wait";
    let mut job = Job::shell(&format!("{family}; sleep 0.2; exit 5")).start();
    job.wait().exited(5).reported("rank 1 exited with status 5");
    assert_eq!(job.processes(), []);

    let mut job = Job::shell(&format!("{family}; wait")).start();
    job.lines(2);
    job.signal(Signal::KILL);
    job.wait_until_gone();

    let mut job = Job::shell("setsid sleep 100 & sleep 0.1; kill -KILL $PPID; wait").ranks(1).start();
    job.wait().exited(137).reported("the launcher was killed");
    assert_eq!(job.processes(), []);
}

#[test]
fn many_ranks_start_under_a_low_limit_on_open_files_and_inherit_it() {
    let outcome = script("ulimit -Sn 64; $MPIEXEC -n 160 sh -c 'ulimit -Sn'").run();
    assert_eq!(outcome.succeeded().stdout, "64\n".repeat(160));
    script("ulimit -n 64; $MPIEXEC -n 160 sleep 100").run().failed().reported("limit on open files");
}

//! `mpiexec` across nodes, which a stand-in for ssh starts on this machine.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::thread::sleep;
use std::time::Duration;

use canele_tests::{Job, Running, scratch, tool};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// Like ssh, it hands its words to a shell, in another directory and with a new environment.
const REMOTE_SHELL: &str = r#"#!/bin/sh
node=$1
shift
case $node in
    down) echo "no route to $node" >&2; exit 255 ;;
    mute) exec sleep 100 ;;
    old) echo canele-daemon-version=0.0.0; exec sleep 100 ;;
    noisy) printf 'Welcome!\nto the cluster' ;;
    terminal) sh -c "$*" | sed -u 's/$/\r/'; exit ;;
esac
cd / && exec env -i NODE="$node" HOSTNAME="$node" TEST_JOB_DIRECTORY="$TEST_JOB_DIRECTORY" /bin/sh -c "$*"
"#;

/// Speaks PMI, to test the barrier and the store whichever drivers there are.
const ASK: &str = r#"ask() { echo "cmd=$*" >&$PMI_FD; read -r reply <&$PMI_FD; }; ask init pmi_version=1"#;

pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        let directory = scratch();
        // A file that this process wrote could still be open in another test's fork, and so not run.
        let write = Job::shell("printf %s \"$TEXT\" >\"$FILE\"").without_launcher().env("TEXT", REMOTE_SHELL);
        write.env("FILE", directory.path().join("remote shell")).run().succeeded();
        fs::set_permissions(directory.path().join("remote shell"), PermissionsExt::from_mode(0o755)).unwrap();
        Self(directory)
    }

    pub fn with_shell(&self, job: Job) -> Job {
        job.env("HYDRA_LAUNCHER_EXEC", self.0.path().join("remote shell")).timeout(30)
    }

    /// A job of two ranks, unless it is told otherwise, that run `script` on `hosts`.
    fn job(&self, hosts: &str, script: &str) -> Job {
        self.with_shell(Job::new("bash").args(["-c", script]).options(["-H", hosts]))
    }

    /// A shell script that may call `$MPIEXEC`.
    fn script(&self, text: &str) -> Job {
        let job = Job::shell(text).without_launcher().env("HERE", self.0.path());
        self.with_shell(job.env("MPIEXEC", tool("mpiexec")))
    }
}

/// The keeper and the front of the daemon on node `b`.
fn daemon(job: &mut Running) -> [Pid; 2] {
    let lines = job.lines(2);
    let ids = lines.iter().find_map(|line| line.strip_prefix("b ")).unwrap().split(' ');
    ids.map(|id| Pid::from_raw(id.parse().unwrap()).unwrap()).collect::<Vec<_>>().try_into().unwrap()
}

const NAME_DAEMON: &str = "echo $NODE $PPID $(cut -d' ' -f4 /proc/$PPID/stat); sleep 100 & wait";

#[test]
fn each_rank_is_told_its_place_under_every_name_of_the_command() {
    let site = Site::new();
    let hosts = site.0.path().join("hosts");
    fs::write(&hosts, "\u{feff}# ours\r\nn[01-02] slots=2\r\n\r\nlocalhost\r\n").unwrap();
    let print = "echo $PMI_RANK/$PMI_SIZE ${NODE-here} $MPI_LOCALRANKID/$MPI_LOCALNRANKS";
    for name in ["mpiexec", "mpirun", "mpirun.madmpi", "padico-launch", "scrun"] {
        let outcome = site.with_shell(Job::tool(name).arg("-f").arg(&hosts).args(["sh", "-c", print])).run();
        let places = ["0/5 n01 0/2", "1/5 n01 1/2", "2/5 n02 0/2", "3/5 n02 1/2", "4/5 here 0/1"];
        assert_eq!(outcome.succeeded().quietly().sorted_lines(), places);
    }
    fs::write(&hosts, "a\nb slots=two\n").unwrap();
    Job::tool("mpiexec")
        .arg("-f")
        .arg(&hosts)
        .arg("true")
        .run()
        .exited(2)
        .reported("hosts: line 2, `b slots=two`");
}

#[test]
fn arguments_and_variables_arrive_as_the_same_bytes_and_are_on_no_command_line() {
    let (site, text) = (Site::new(), OsStr::from_bytes(b"a 'b' \"c\" $HOME `id` \\ ; * \n\xff!"));
    let mut given = OsStr::new("-DGIVEN=").to_owned();
    given.push(text);
    let script =
        r#"printf '%s|' "$0" "$1" "$GIVEN" "$INHERITED" | od -An -v -tx1 | tr -d ' \n'; echo " $HOSTNAME""#;
    let job = site.job("a,noisy", script).options([given]).arg(text).arg("").env("INHERITED", text);
    let hex: String = text.as_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
    let line = |node| format!("{hex}7c7c{hex}7c{hex}7c {node}");
    assert_eq!(job.env("HOSTNAME", "head").run().succeeded().sorted_lines(), [line("a"), line("noisy")]);

    let job = site.job("a,b", "echo $SLINGSHOT_VNIS").env("SLINGSHOT_VNIS", "7,8");
    assert_eq!(job.run().succeeded().stdout, "7,8\n7,8\n");

    let mut job = site.job("a,b", NAME_DAEMON).env("TOKEN", "hush-hush").start();
    job.lines(2);
    for process in job.processes() {
        let line = fs::read(format!("/proc/{}/cmdline", process.as_raw_pid())).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&line).contains("hush-hush"));
    }
    job.signal(Signal::KILL);
    job.wait_until_gone();
}

#[test]
fn the_tree_and_the_working_directory_may_have_any_name() {
    let site = Site::new();
    let run = r#"mkdir "$HERE/$NAME" && cd "$HERE/$NAME" && cp "$MPIEXEC" mpiexec && ./mpiexec -H a pwd"#;
    let name = "it's $a (b) \"c\"!";
    site.script(run).env("NAME", name).run().succeeded().printed(&format!("/{name}\n"));
}

#[test]
fn what_one_node_puts_the_others_get_after_each_barrier() {
    let rounds = "for round in 1 2; do ask put key=k$round$PMI_RANK value=$NODE$round; ask barrier_in
        ask get key=k$round$(((PMI_RANK + 2) % 4)); echo -n \"${reply##*=} \"; done
        ask get key=PMI_process_mapping; echo ${reply##*=}; ask finalize";
    let site = Site::new();
    let outcome = site.job("a:2,b:2", &format!("{ASK}; {rounds}")).ranks(4).options(["-l"]).run();
    let line = |rank, node| format!("[{rank}] {node}1 {node}2 (vector,(0,2,2))");
    assert_eq!(outcome.succeeded().sorted_lines(), [line(0, "b"), line(1, "b"), line(2, "a"), line(3, "a")]);
    site.job("a,b", &format!("{ASK}; ask barrier_in; ask finalize")).run().succeeded().quietly();
    let absent = site.job("a,b", &format!("[ $NODE = b ] && exit; {ASK}; ask barrier_in")).run();
    absent.exited(1).reported("on node b, rank 1 exited while others wait");
}

#[test]
fn an_mpi_program_runs_on_ranks_that_are_dealt_out_unevenly() {
    let job = Job::c("mpi_collectives").ranks(4).options(["-H", "a:2,b"]).env("CANELE_TCP_INTERFACES", "lo");
    Site::new().with_shell(job).timeout(60).run().succeeded().quietly();
}

#[test]
fn input_reaches_rank_0_and_output_comes_back_whole() {
    let site = Site::new();
    let input: String = (0..300_000).map(|number| format!("{number:010}\n")).collect();
    let outcome = site.job("a,b", "[ $PMI_RANK = 0 ] && sleep 0.3; cat").ranks(3).stdin(input.clone()).run();
    assert!(outcome.succeeded().stdout == input);

    let pieces = "for i in $(seq 200); do printf a$PMI_RANK; printf b; echo c; done; printf end; echo e >&2";
    let outcome = site.job("a,b", pieces).ranks(4).options(["-l"]).run();
    let lines = |rank| vec![format!("[{rank}] a{rank}bc"); 200].into_iter().chain([format!("[{rank}] end")]);
    assert_eq!(
        outcome.succeeded().reported("[3] e\n").sorted_lines(),
        (0..4).flat_map(lines).collect::<Vec<_>>()
    );

    let logged = site.script("$MPIEXEC -H a,b --log=$HERE/log printenv NODE && cat $HERE/log/*-1.log").run();
    assert_eq!(logged.succeeded().stdout, "b\n");
    assert_eq!(site.script("$MPIEXEC -H a,b yes | head -1").run().succeeded().stdout, "y\n");
    site.script("$MPIEXEC -H a echo lost >/dev/full").run().failed().reported("No space left");
}

#[test]
fn a_slow_reader_loses_no_byte_and_no_node() {
    let run = "$MPIEXEC -H a --node-timeout 2 head -c 5000000 /dev/zero | { sleep 3; wc -c; }";
    assert_eq!(Site::new().script(run).run().quietly().stdout.trim(), "5000000");
}

#[test]
fn a_failure_on_one_node_ends_the_others_and_names_it() {
    let site = Site::new();
    for (act, status, told) in [
        ("exit 3", 3, "on node b, rank 1 exited with status 3"),
        ("kill -SEGV $$", 139, "on node b, rank 1 was killed by signal 11"),
        ("ask abort exitcode=7", 7, "on node b, rank 1 aborted the job with code 7"),
    ] {
        let mut job = site.job("a,b", &format!("{ASK}; [ $NODE = b ] && {act}; sleep 100")).start();
        job.wait().exited(status).reported(told);
        assert_eq!(job.processes(), []);
    }
    site.job("a,b", "sleep 100").options(["--timeout", "0.5"]).run().exited(124);
}

#[test]
fn nothing_starts_unless_every_node_can() {
    let site = Site::new();
    let job = |hosts| site.job(hosts, "echo started");
    for (job, status, told) in [
        (job("a,down"), 1, "cannot start on node down"),
        (job("a,old"), 1, "node old has version 0.0.0"),
        (job("a,terminal"), 1, "garbled"),
        (job("mute").options(["--node-timeout", "0.2"]), 1, "gave no answer in 200ms"),
        (job("a").args([":", "-H", "b", "missing"]), 127, "on node b, cannot run missing"),
        (job("a").options(["-launcher-exec", "no-ssh"]), 1, "cannot run no-ssh to reach node a"),
    ] {
        let mut job = job.start();
        assert_eq!(job.wait().exited(status).reported(told).stdout, "");
        assert_eq!(job.processes(), []);
    }
}

#[test]
fn a_killed_or_silent_daemon_ends_the_job_and_names_its_node() {
    let site = Site::new();
    for (which, signal, told) in [
        (0, Signal::KILL, "lost node b: its daemon died"),
        (1, Signal::KILL, "lost node b: its daemon died"),
        (0, Signal::STOP, "lost node b: it was silent for 2s"),
    ] {
        let mut job = site.job("a,b", NAME_DAEMON).options(["--node-timeout", "2"]).start();
        kill_process(daemon(&mut job)[which], signal).unwrap();
        job.wait().exited(1).reported(told);
        assert_eq!(job.processes(), []);
    }
}

#[test]
fn signals_reach_every_node_and_a_second_request_ends_the_job() {
    let site = Site::new();
    let script = "trap 'echo USR1' USR1; trap 'echo TERM' TERM; echo ready; while :; do sleep 0.05; done";
    let mut job = site.job("a,b", script).start();
    job.lines(2);
    job.signal(Signal::USR1);
    job.lines(4);
    job.signal(Signal::TERM);
    assert_eq!(job.lines(6)[2..], ["USR1", "USR1", "TERM", "TERM"]);
    sleep(Duration::from_millis(600));
    job.signal(Signal::TERM);
    job.wait().exited(143).reported("second signal 15");
    assert_eq!(job.processes(), []);
}

#[test]
fn scores_options_become_settings() {
    let print = ["sh", "-c", "echo $NODE $CANELE_EAGER_LIMIT $NMAD_SHM_CMA"];
    let site = Site::new();
    let job = |name, options: &[&str]| {
        let job = Job::tool(name).args(["-nodelist", "a,b,c"]).args(options).args(print);
        site.with_shell(job.env("SCORE_OPTIONS", "mpi_eager=1,mpi_zerocopy=on")).run()
    };
    assert_eq!(job("scrun", &["-nodes=2x1,mpi_eager=300000"]).sorted_lines(), ["a 300000 on", "b 300000 on"]);
    assert_eq!(job("mpirun", &["-np", "1x2", "-score", "mpi_zerocopy=off"]).sorted_lines(), ["a 1 off"; 2]);
}

#[test]
fn a_slurm_allocation_gives_the_hosts() {
    let site = Site::new();
    let job =
        site.script("$MPIEXEC printenv NODE").env("SLURM_JOB_ID", "1").env("SLURM_JOB_NODELIST", "n[1-3]");
    let outcome = job.env("SLURM_TASKS_PER_NODE", "2,1(x2)").run();
    assert_eq!(outcome.succeeded().sorted_lines(), ["n1", "n1", "n2", "n3"]);
}

#[test]
fn the_demo_takes_hosts_and_runs_under_a_launcher() {
    let site = Site::new();
    for line in [r#""$CANELE" demo -nodelist a,b"#, r#""$MPIEXEC" -H a,b "$CANELE" demo"#] {
        let job = site.script(line).env("CANELE", tool("canele")).env("CANELE_CUDA_LIBRARY", "libnothing.so");
        let outcome = job.env("CANELE_TCP_INTERFACES", "lo").timeout(60).run();
        outcome.succeeded().quietly().printed("through tcp").printed("cells equal");
        assert_eq!(outcome.stdout.matches("runs on the emulator").count(), 1, "{outcome}");
    }
}

//! The watchdog, the monitors, the launcher's options for debugging, and settings that a program makes.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use canele_tests::{Job, Running, has, scratch};

fn case(name: &str) -> Job {
    Job::c("debugging").arg(name)
}

/// Waits until standard error has a line that fits `pattern`, where `*` is any text, and gives all its lines.
#[track_caller]
fn awaits(job: &mut Running, pattern: &str) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    while !lines.iter().any(|line| canele_base::matches(&format!("*canele: {pattern}"), line)) {
        lines = job.reports(lines.len() + 1);
    }
    lines
}

fn watched(job: Job) -> Running {
    job.options(["-DNMAD_PWSEND_TIMEOUT=1", "-DCANELE_STALL_TIME=0.1"]).start()
}

#[test]
fn the_watchdog_says_who_waits_for_whom() {
    let mut job = watched(case("deadlock").ranks(4));
    for line in [
        "rank 0 has waited * s for rank 1: a send of 1048576 bytes with tag 8 in space 0 is offered by rendezvous*",
        "rank 1 has waited * s for rank 0: a receive of up to 4 bytes with tag 7 in space 0 is posted*",
        "rank 1 has a message that no receive has taken: 1048576 bytes from rank 0 with tag 8 in space 0",
        "rank 2 has waited * for a collective in space 0 is posted*",
        "rank 3 has made no call*",
    ] {
        awaits(&mut job, line);
    }
    let mut job = watched(case("abandoned_send").env("NMAD_DRIVER", "tcp").env("NMAD_AUTO_FLUSH", "1"));
    awaits(
        &mut job,
        "rank 1 has waited * 1048576 bytes with tag 5 in space 0 is matched, and has * bytes to go",
    );
}

#[test]
fn it_says_so_of_native_messages_too() {
    let mut job = watched(case("native_deadlock"));
    for line in [
        "rank 0 has waited * s for rank 1: a send of 1048576 bytes with tag 8 in session 0x* is offered*",
        "rank 1 has waited * s for rank 0: a receive of up to 4 bytes with tag 7 in session 0x* is posted*",
        "rank 1 has a message that no receive has taken: 1048576 bytes from rank 0 with tag 8 in session 0x*",
    ] {
        awaits(&mut job, line);
    }
}

#[test]
fn a_sound_job_ends_with_every_monitor_on() {
    let job =
        case("exchange").options(["-iload-MemMonitor", "-iload-ProfMonitor", "-DNMAD_PWSEND_TIMEOUT=1"]);
    job.run().succeeded().reported("rank 1 at 0.").reported("has no counters to print");
}

#[test]
fn the_memory_monitor_prints_series_that_can_be_extracted() {
    let options =
        ["-l", "-iload-MemMonitor", "-DPADICO_MEM_MONITOR_PERIOD=0.02", "-DPADICO_MEM_MONITOR_RUSAGE=1"];
    let mut job = case("hoard").ranks(1).options(options).start();
    let count = awaits(&mut job, "rank 0 at * unexpectedKB=8 *").len();
    let lines = job.reports(count + 1);
    let extract = || Job::tool("padico-mem-monitor-extract").stdin(lines.join("\nother output\n"));
    let table = extract().run().succeeded().stdout.clone();
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split(',').collect()).collect();
    let last = |name| {
        rows[lines.len()][rows[0].iter().position(|each| *each == name).unwrap()].parse::<u64>().unwrap()
    };
    assert!(last("maxrssKB") >= 32 << 10 && last("privateKB") >= 32 << 10 && last("minflt") > 0, "{table}");
    extract().arg("--svg=rssKB").run().succeeded().printed("<polyline").printed(">rank 0<");
    extract().arg("--svg=rss").run().exited(2).reported("use one of maxrssKB, rssKB");
    extract().stdin("nothing\n").run().failed().reported("-iload-MemMonitor");
}

#[test]
fn the_profile_monitor_prints_counters_while_the_job_runs() {
    let options = ["-iload-ProfMonitor", "-DPADICO_PROF_MONITOR_PERIOD=0.02", "-DPUK_PROFILE=*.unexpected"];
    awaits(&mut case("hoard").ranks(1).options(options).start(), "rank 0 at * s: nm_core.unexpected = 1");
}

#[test]
fn newmadeleines_own_patterns_select_counters() {
    let outcome = case("exchange").env("NMAD_DRIVER", "tcp").env("PUK_PROFILE", "nm_drv.*;*.max_mem").run();
    assert!(outcome.succeeded().counter(0, "nm_drv.socket.bytes") > 1000, "{outcome}");
    assert!(
        outcome.counter(0, "nm_core.max_mem") > 1 << 20 && !outcome.stderr.contains("nm_route"),
        "{outcome}"
    );
}

#[test]
fn the_last_of_verbose_and_quiet_holds() {
    let job = case("exchange").env("PIOM_ENABLE_PROGRESSION", "1");
    let verbose = job.clone().options(["-q", "-v", "-mpi"]).run();
    verbose.succeeded().reported("drivers self, shm").reported("the progress thread shares");
    job.options(["-v", "-q"]).env("NMAD_DISPLAY_DRIVERS", "1").run().succeeded().quietly();
}

#[test]
fn a_program_makes_settings_before_it_starts() {
    let c = |name: &str, value: &str| case("exchange").env("SETTING", name).env("VALUE", value);
    let rust = |name: &str, value: &str| {
        Job::new(env!("CARGO_BIN_EXE_rust_api")).args(["barrier", &format!("{name}={value}")])
    };
    for set in [c, rust] {
        let job = set("NMAD_STRATEGY", "default").env("NMAD_STRATEGY", "aggreg").options(["-v"]);
        job.run().succeeded().reported("strategy default");
        set("NMAD_STRATEGY", "fast").run().failed().reported("NMAD_STRATEGY=fast is not allowed");
        set("STRATEGY", "default").run().failed().reported("did you mean NMAD_STRATEGY?");
    }
    case("late_setting").run().failed().reported("set it before MPI_Init");
}

#[test]
fn a_log_is_named_for_its_user_host_and_rank() {
    let logs = scratch();
    let job = Job::new("true").on_nodes("a,b").options(["--log"]).options([logs.path()]);
    job.env("USER", "ada").run().succeeded();
    let names: Vec<_> = fs::read_dir(&logs).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert!(names.iter().any(|name| name.to_string_lossy().ends_with("-ada-b-rank-1.log")), "{names:?}");
}

/// A tmux server of the test's own. It ends with its last console.
struct Tmux<'a>(&'a Path);

impl Tmux<'_> {
    fn serves(&self, job: Job) -> Job {
        let opener =
            format!("tmux -f /dev/null -S {}/socket new-session -d -x 200 -s {{rank}}", self.0.display());
        job.env("CANELE_CONSOLE", opener).options(["-c"])
    }

    fn ask(&self, command: &[&str]) -> Option<String> {
        let output =
            Command::new("tmux").arg("-S").arg(self.0.join("socket")).args(command).output().unwrap();
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
    }

    /// Waits until a rank's console shows `text`, and then presses `keys` there.
    #[track_caller]
    fn answer(&self, rank: u32, text: &str, keys: &[&str]) {
        let (target, deadline) = (format!("={rank}:"), Instant::now() + Duration::from_secs(60));
        loop {
            let screen = self.ask(&["capture-pane", "-p", "-S", "-", "-t", &target]).unwrap_or_default();
            if screen.contains(text) {
                self.ask(&[&["send-keys", "-t", &target], keys].concat());
                return;
            }
            assert!(Instant::now() < deadline, "console {rank} should show {text:?}:\n{screen}");
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.ask(&["kill-server"]);
    }
}

#[test]
fn each_rank_has_a_console_with_its_keys_which_may_outlast_a_failed_job() {
    if !has("tmux") {
        return;
    }
    let folder = scratch();
    let tmux = Tmux(folder.path());
    let script = "trap 'exit 5' INT; echo asking $PMI_RANK; read word; echo got $word >&2; read word";
    let mut job = tmux.serves(Job::shell(script)).options(["-p"]).start();
    tmux.answer(0, "asking 0", &["zero", "Enter"]);
    tmux.answer(1, "asking 1", &["one", "Enter"]);
    tmux.answer(0, "got zero", &[]);
    tmux.answer(1, "got one", &["C-c"]);
    assert_eq!(job.wait().exited(5).stdout, "");
    (0..2).for_each(|rank| tmux.answer(rank, "Press Enter", &["Enter"]));
    job.wait_until_gone();
}

#[test]
fn a_console_shows_the_output_of_a_rank_on_another_node_and_closes_with_the_job() {
    if !has("tmux") {
        return;
    }
    let folder = scratch();
    let tmux = Tmux(folder.path());
    let job = Job::shell("echo rank $PMI_RANK; sleep 100").on_nodes("a,b");
    let mut job = tmux.serves(job).start();
    tmux.answer(1, "rank 1", &[]);
    job.signal(rustix::process::Signal::TERM);
    job.wait_until_gone();
}

#[test]
fn without_a_console_lines_are_labelled_and_a_broken_one_is_named() {
    let job = Job::new("echo").arg("here").options(["-c", "-p"]);
    job.clone().run().succeeded().printed("[1] here").reported("-c needs a display");
    job.clone().env("CANELE_CONSOLE", "false").run().failed().reported("cannot open a console by `false`");
    job.options(["--log=/dev/null"]).run().exited(2).reported("choose one");
    Job::new("/bin/true").options(["-d", "-DPATH=/nowhere"]).run().exited(127).reported("cannot run gdb");
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn gdb_shows_where_a_rank_has_crashed_or_takes_commands_in_its_console() {
    if !(has("gdb") && has("tmux")) {
        return;
    }
    case("exchange").options(["-d"]).run().succeeded();
    case("crash").options(["-d"]).run().failed().printed("SIGSEGV").printed("in crash () at");
    let folder = scratch();
    let tmux = Tmux(folder.path());
    let mut job = tmux.serves(case("crash")).options(["-d"]).start();
    tmux.answer(0, "Starting program", &[]);
    tmux.answer(1, "(gdb)", &["print rank + 40", "Enter"]);
    tmux.answer(1, "$1 = 41", &["signal 0", "Enter"]);
    (0..2).for_each(|rank| tmux.answer(rank, "exited normally", &["quit", "Enter"]));
    job.wait().succeeded();
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn valgrind_finds_an_overrun_and_nothing_in_a_sound_job() {
    if has("valgrind") {
        let checked =
            |name| case(name).options(["--padico-valgrind"]).env("VALGRIND_OPTS", "--error-exitcode=9").run();
        checked("exchange").succeeded().reported("ERROR SUMMARY: 0 errors");
        checked("overrun").exited(9).reported("Invalid write");
    }
}

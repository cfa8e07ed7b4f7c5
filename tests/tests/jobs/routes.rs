//! Every route delivers, and settings choose among them.

use canele_tests::{Job, Outcome};

#[test]
fn bursts_arrive_while_the_library_tries_each_route_by_itself() {
    for ranks in [2, 3] {
        let outcome = Job::c("transport").arg("storm").ranks(ranks).profiled().timeout(120).run();
        outcome.succeeded().quietly();
        assert!(outcome.total("nm_route.iovec") > 0 && outcome.total("nm_route.copy") > 0, "{outcome}");
    }
}

#[test]
fn a_receive_that_is_waiting_takes_only_its_own_message() {
    Job::c("transport").arg("lockstep").env("NMAD_GPU_SUPPORT", "0").run().succeeded().quietly();
}

/// Three messages, each of `count` blocks of `len` bytes.
fn blocks(count: usize, len: usize) -> Job {
    Job::c("transport").args(["blocks".into(), count.to_string(), len.to_string()])
}

/// The one route that a job's three messages took.
#[track_caller]
fn route(job: Job) -> &'static str {
    let outcome = job.profiled().run();
    let count = |route| outcome.succeeded().quietly().total(&format!("nm_route.{route}"));
    let taken: Vec<_> =
        ["short", "eager", "iovec", "copy", "staged"].into_iter().filter(|route| count(*route) > 0).collect();
    assert!(taken.len() == 1 && count(taken[0]) == 3, "{outcome}");
    taken[0]
}

#[test]
fn nmad_shm_cma_chooses_between_iovec_and_copy() {
    for job in [blocks(1, 1 << 20), blocks(100, 1000)] {
        assert_eq!(route(job.clone().env("NMAD_SHM_CMA", "1")), "iovec");
        assert_eq!(route(job.clone().env("NMAD_DRIVER", "cma")), "iovec");
        assert_eq!(route(job.options(["-DNMAD_SHM_CMA=no"])), "copy");
    }
}

#[test]
fn the_iov_threshold_is_the_least_block_that_goes_by_iovec() {
    let job = |len| blocks(1000, len).env("NMAD_SHM_CMA", "1");
    assert_eq!([511, 512].map(|len| route(job(len))), ["copy", "iovec"]);
    assert_eq!([99, 100].map(|len| route(job(len).env("NMAD_DATA_IOV_THRESHOLD", "100"))), ["copy", "iovec"]);
    assert_eq!(route(job(512).env("NMAD_DATA_IOV_THRESHOLD", "513")), "copy");
}

#[test]
fn the_large_threshold_is_the_least_message_that_goes_by_iovec() {
    let job = |len| blocks(1, len).env("NMAD_SHM_CMA", "1").env("CANELE_EAGER_LIMIT", "1K");
    assert_eq!([4095, 4096].map(|len| route(job(len))), ["copy", "iovec"]);
    let raised = |len| route(job(len).env("NMAD_DATA_LARGE_THRESHOLD", "1M"));
    assert_eq!([(1 << 20) - 1, 1 << 20].map(raised), ["copy", "iovec"]);
}

#[test]
fn the_eager_limit_is_the_longest_message_that_does_not_wait() {
    let job = |len| blocks(1, len).env("NMAD_SHM_CMA", "0").env("CANELE_EAGER_LIMIT", "3000");
    assert_eq!([3000, 3001].map(|len| route(job(len))), ["eager", "copy"]);
}

#[test]
fn the_copy_block_size_caps_the_blocks_of_a_copy() {
    let blocks_under = |size| {
        let outcome = blocks(12_500, 80).env("NMAD_DATA_COPY_BLOCKSIZE", size).profiled().run();
        outcome.succeeded().total("nm_core.copy_blocks")
    };
    assert_eq!(blocks_under("1000"), 3 * 1000);
    assert!((3..3 * 250).contains(&blocks_under("0")));
}

/// The lines of standard error that contain `text`, sorted.
fn reports<'a>(outcome: &'a Outcome, text: &str) -> Vec<&'a str> {
    let mut lines: Vec<_> = outcome.succeeded().stderr.lines().filter(|line| line.contains(text)).collect();
    lines.sort_unstable();
    lines
}

#[test]
fn canele_explain_gives_each_route_once_with_its_reason() {
    for (job, cma, reason) in [
        (
            blocks(9216, 16),
            "1",
            "host, 9216 blocks of 16 B, under 512: pack loop, pipelined copy through shm",
        ),
        (blocks(100, 1000), "1", "host, 100 blocks of 1000 B, at least 512: iovec through cma"),
        (blocks(1, 1 << 20), "0", "host, contiguous, cma is off or denied: pipelined copy through shm"),
        (
            blocks(1, 1 << 20).env("DENY", "EPERM"),
            "1",
            "host, contiguous, cma is off or denied: pipelined copy through shm",
        ),
        (blocks(1, 1000), "0", "host, contiguous, small: eager through shm"),
    ] {
        let outcome = job.env("NMAD_SHM_CMA", cma).env("CANELE_EXPLAIN", "1").run();
        let lines = ["0 sends", "1 receives"].map(|who| format!("canele: rank {who} {reason}"));
        assert_eq!(reports(&outcome, ""), lines, "{outcome}");
    }
}

#[test]
fn nmad_display_drivers_names_each_ranks_strategy_and_drivers() {
    let job = blocks(1, 1).env("NMAD_DISPLAY_DRIVERS", "1").env("NMAD_GPU_SUPPORT", "0");
    for (job, ranks, text) in [
        (job.clone(), 2, "strategy aggreg; drivers self, shm, cma;"),
        (
            job.clone().env("NMAD_SHM_CMA", "0").env("NMAD_STRATEGY", "default"),
            3,
            "strategy default; drivers self, shm;",
        ),
        (job, 1, "strategy aggreg; drivers self;"),
    ] {
        let lines: Vec<_> =
            (0..ranks).map(|rank| format!("canele: rank {rank}: {text} GPU support off")).collect();
        assert_eq!(reports(&job.ranks(ranks).run(), ""), lines);
    }
}

#[test]
fn puk_display_env_gives_every_setting_once() {
    let outcome = blocks(1, 1).options(["-DPUK_DISPLAY_ENV=yes", "-DNMAD_DATA_IOV_THRESHOLD=1K"]).run();
    assert_eq!(reports(&outcome, " = ").len(), canele_base::Settings::default().entries().len(), "{outcome}");
    outcome.reported("NMAD_DATA_IOV_THRESHOLD = 1024\n").reported("NMAD_DATA_LARGE_THRESHOLD = 4096\n");
    outcome.reported("NMAD_GPU_SUPPORT = unset\n");
}

#[test]
fn puk_profile_prints_the_counters_that_match_and_puk_display_profile_lists_them() {
    let job = blocks(1, 1 << 20).env("NMAD_SHM_CMA", "1");
    let outcome = job.clone().env("PUK_PROFILE", "nm_route.iov?c;*.cma.bytes").run();
    assert_eq!(reports(&outcome, "").len(), 4, "{outcome}");
    assert_eq!((outcome.total("nm_route.iovec"), outcome.total("nm_drv.cma.bytes")), (3, 3 << 20));
    assert_eq!(reports(&job.clone().env("PUK_DISPLAY_PROFILE", "1").run(), "nm_route.iovec: ").len(), 1);
    assert_eq!(job.run().succeeded().stderr, "");
}

#[test]
fn a_bad_value_stops_the_start_with_or_without_a_launcher() {
    for job in [blocks(1, 1), blocks(1, 1).without_launcher()] {
        let outcome = job.env("NMAD_DATA_IOV_THRESHOLD", "many").run();
        outcome.failed().reported("NMAD_DATA_IOV_THRESHOLD=many").reported("a whole number");
    }
    blocks(1, 1).env("NMAD_DRIVER", "self").run().failed().reported("NMAD_DRIVER=self cannot join 2");
}

#[test]
fn a_misspelt_name_gets_one_warning_with_the_real_one() {
    for job in [blocks(1, 1).ranks(4), blocks(1, 1).without_launcher()] {
        let outcome = job.env("NMAD_SHM_CAM", "1").run();
        let warning = "canele: NMAD_SHM_CAM is not a setting and is ignored; did you mean NMAD_SHM_CMA?";
        assert_eq!(reports(&outcome, ""), [warning]);
    }
}

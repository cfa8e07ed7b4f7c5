//! What GPU programs look for: kinds of memory, the card that is nearest their GPU, and the check of their sends.

use std::fs;
use std::os::unix::fs::symlink;

use canele_tests::{Gpu, Job, confined, passes, scratch};

use crate::cxi::on_cxi;
use crate::ofi::has_library;

/// Jobs of some cases on each vendor's GPU, with what MPI calls its memory.
fn kinds(cases: &[&str]) -> impl Iterator<Item = (Job, &'static str)> {
    Gpu::BOTH.map(|gpu| Job::gpu(gpu, "gpu_kinds").args(cases)).into_iter().zip(["cuda", "rocm"])
}

#[test]
fn kinds_are_requested_at_launch_in_a_session_or_by_a_parent() {
    for (job, gpu) in kinds(&["the_extensions_answer_for_this_run", "requests_are_granted"]) {
        passes(job.clone().env("GRANTED", format!("mpi,system,{gpu}")));
        let job = job.options(["-memory-alloc-kinds", &format!("system,{gpu}:device,tape")]);
        passes(job.env("GRANTED", format!("system,{gpu}:device,mpi,{gpu}")));
    }
    kinds(&["a_spawned_job_gets_its_request"]).for_each(|(job, _)| passes(job));
}

/// ompi#14337
#[test]
fn memory_that_is_asserted_to_be_the_hosts_costs_no_query() {
    let cases = [
        "host_memory_is_asserted_of_a_communicator",
        "an_assertion_of_an_unknown_kind_is_ignored",
        "host_memory_is_asserted_of_a_window_and_a_file",
    ];
    kinds(&cases).for_each(|(job, _)| passes(job));
}

#[test]
fn an_access_to_a_shared_window_costs_a_query_for_each_buffer() {
    kinds(&["an_access_to_a_shared_window_costs_a_query_for_each_buffer"]).for_each(|(job, _)| passes(job));
}

#[test]
fn fields_on_the_host_and_on_two_devices_cost_a_query_each() {
    kinds(&["absolute_addresses_cost_a_query_for_each_block"]).for_each(|(job, _)| passes(job.ranks(3)));
}

#[test]
fn a_rank_takes_the_card_that_shares_a_switch_with_its_gpu() {
    if !has_library() {
        return;
    }
    // The emulator's first GPU is on bus 01, and its cards are on 41 and c1.
    for (beside, apart, policy, card) in
        [("c1", "41", "", Some("cxi1")), ("41", "c1", "", Some("cxi0")), ("c1", "41", "roundrobin", None)]
    {
        let sysfs = scratch();
        let index = sysfs.path().join("bus/pci/devices");
        for (above, bus) in
            [("00/0000:00:01.0", "01"), ("00/0000:00:01.0", beside), ("00/0000:00:02.0", apart)]
        {
            let name = format!("0000:{bus}:00.0");
            let device = sysfs.path().join(format!("devices/pci0000:{above}/{name}"));
            fs::create_dir_all(&device).and(fs::create_dir_all(&index)).unwrap();
            symlink(device, index.join(name)).unwrap();
        }
        let job = on_cxi(Job::cuda("gpu_memory").arg("base_outside_the_allocation")).options(["-v"]);
        let job =
            job.env("DEVICE_FIRST", "1").env("PADICO_MULTINIC_POLICY", policy).env("SYSFS", sysfs.path());
        let Some(job) = confined(job, r#"ip link set lo up; mount --bind "$SYSFS/bus" /sys/bus"#) else {
            return;
        };
        let outcome = job.run();
        let told = outcome.succeeded().stderr.lines().filter_map(|line| line.split_once(": card "));
        let due =
            card.map(|card| vec![format!("{card}, for the GPU at 0000:01:00.0"); 2]).unwrap_or_default();
        assert_eq!(told.map(|(_, card)| card).collect::<Vec<_>>(), due, "{outcome}");
    }
}

mod send_check {
    use super::*;

    fn on_host_and_device(case: &str) -> impl Iterator<Item = Job> {
        [Job::c("send_check")]
            .into_iter()
            .chain(Gpu::BOTH.map(|gpu| Job::gpu(gpu, "send_check")))
            .map(move |job| job.arg(case))
    }

    #[test]
    fn a_change_is_found_however_the_send_starts_and_ends() {
        on_host_and_device("every_way").for_each(|job| passes(job.env("NMAD_ISEND_CHECK", "1")));
    }

    #[test]
    fn a_change_ends_the_job_with_its_rank_peer_and_tag() {
        for job in on_host_and_device("one_mistake") {
            passes(job.clone());
            let outcome = job.env("NMAD_ISEND_CHECK", "1").run();
            outcome.failed().reported("rank 0: MPI_Waitall").reported("from rank 1 to rank 0 with tag 77");
        }
    }

    #[test]
    fn right_programs_pass() {
        for program in ["mpi_point_to_point", "mpi_partitioned", "mpi_requests", "mpi_errors"] {
            passes(Job::c(program).env("NMAD_ISEND_CHECK", "1"));
        }
    }
}

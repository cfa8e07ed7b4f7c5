//! `canele info`.

use canele_tests::Job;

fn info() -> Job {
    Job::tool("canele").arg("info")
}

#[test]
fn it_lists_the_drivers_and_the_gpus() {
    let outcome = info().emulated().env("CANELE_EMULATOR_DEVICES", "3").run();
    outcome.succeeded().quietly().printed("pipelined copy: usable").printed("GPU 2: ");
    for driver in ["  self ", "  shm ", "  cma ", "  local ", "  tcp ", "  tcp_posix "] {
        outcome.printed(driver);
    }
}

#[test]
fn it_says_why_something_is_unusable() {
    for (name, value, why) in [
        ("NMAD_SHM_CMA", "0", "unusable: turned off by NMAD_SHM_CMA=0"),
        ("CANELE_TCP_INTERFACES", "none0", "unusable: no interface that is up matches none0"),
        ("NMAD_GPU_SUPPORT", "0", "none: NMAD_GPU_SUPPORT is off"),
        ("CANELE_CUDA_LIBRARY", "libnothing.so", "libnothing.so"),
        ("CANELE_EMULATOR_DEVICES", "0", "none: the CUDA driver finds no GPU"),
        ("CANELE_EMULATOR_FAIL", "*=34", "none: no usable CUDA driver"),
    ] {
        info().emulated().env(name, value).run().succeeded().printed(why);
    }
}

#[test]
fn it_checks_the_settings() {
    info().env("NMAD_SHM_CMA", "perhaps").run().exited(2).reported("perhaps");
    info().env("NMAD_SHM_CNA", "1").run().succeeded().reported("NMAD_SHM_CMA");
}

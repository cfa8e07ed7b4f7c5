//! Inter-communicators, topologies, sessions, and what is cached on MPI's objects.

use canele_tests::Job;

use crate::nodes::Site;

#[test]
fn inter_communicators_and_the_rarer_constructors() {
    let job = Job::c("mpi_intercommunicators").ranks(5).env("THREADS", "1");
    job.run().succeeded().quietly();
}

#[test]
fn graphs_and_hardware() {
    Job::c("mpi_topologies").ranks(5).run().succeeded().quietly();
}

#[test]
fn only_ranks_of_one_node_share_memory() {
    let (site, job) = (Site::new(), Job::c("mpi_topologies").ranks(5).arg("splitting_follows_the_nodes"));
    site.with_shell(job.options(["-H", "a:3,b:2"])).run().succeeded().quietly();
}

#[test]
fn attributes_hints_and_handlers() {
    let outcome = Job::c("mpi_caching").run();
    outcome.succeeded().quietly().printed("goodbye 1, ended 0\ngoodbye 0, ended 0\ngoodbye 2, ended 0\n");
}

fn sessions(script: &str) -> Job {
    Job::c("mpi_sessions").ranks(3).arg(script)
}

#[test]
fn sessions_come_and_go_with_or_without_the_world() {
    for script in ["(se(s)s)(s)", "[(sw)w]", "(s[w]s)(s)", "(s)[w(s)]", "[(sf]", "(f)"] {
        sessions(script).run().succeeded().quietly();
    }
    // The devices are let go of only as the process exits.
    sessions("(s)").emulated().env("NMAD_GPU_SUPPORT", "1").run().succeeded().quietly();
}

#[test]
fn a_call_with_no_session_open_says_so() {
    sessions("()w").run().failed().reported("MPI_Comm_rank: no session is open");
    sessions("(]").run().failed().reported("MPI_Finalize: MPI_Init has not been called");
    sessions("[](").run().exited(3);
}

#[test]
fn to_exit_with_a_session_open_fails_the_job() {
    sessions("(s").run().failed();
}

#[test]
fn errors_abort_ends_the_job_and_names_the_cause() {
    sessions("(s)").env("MISTAKE", "1").run().exited(6).reported("MPI_Send: dest is 7");
}

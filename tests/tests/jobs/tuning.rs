//! `canele tune`, and the profile that jobs read.

use std::fs;
use std::path::Path;

use canele_tests::{Job, scratch, skip};
use rustix::thread::sched_getcpu;

fn tune(home: &Path) -> Job {
    Job::tool("canele").arg("tune").env("CANELE_TUNING", "").env("XDG_CONFIG_HOME", home)
}

/// Three messages of 200 KB over a socket, which by default are too long to be eager.
fn job(profile: impl AsRef<Path>) -> Job {
    let job = Job::c("transport").args(["blocks", "200", "1000"]);
    job.env("CANELE_TUNING", profile.as_ref()).env("NMAD_DRIVER", "local").profiled()
}

#[test]
fn each_link_is_added_to_the_profile_and_a_damaged_one_is_kept_aside() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return skip("two cores");
    }
    let home = scratch();
    tune(home.path()).run().succeeded().quietly().printed("link shm handshake").printed("stores ");
    let path = fs::read_dir(home.path().join("canele")).unwrap().next().unwrap().unwrap().path();
    let of_shm = fs::read_to_string(&path).unwrap();

    let by_sockets = tune(home.path()).env("NMAD_DRIVER", "local");
    by_sockets.clone().run().succeeded().quietly();
    let of_both = fs::read_to_string(&path).unwrap();
    assert!(of_both.contains("link local") && of_shm.lines().all(|line| of_both.contains(line)), "{of_both}");

    let damaged = of_both.replace("rate", "\0");
    fs::write(&path, &damaged).unwrap();
    job("").env("XDG_CONFIG_HOME", home.path()).run().succeeded().reported(path.to_str().unwrap());
    by_sockets.clone().run().succeeded().reported("is kept as");
    assert_eq!(fs::read_to_string(path.with_extension("tuning.old1")).unwrap(), damaged);

    fs::write(&path, "notes").unwrap();
    by_sockets.run().exited(1).reported("it is not a profile").reported("link local handshake");
    assert_eq!(fs::read_to_string(path).unwrap(), "notes");
}

#[test]
fn a_profile_only_raises_the_eager_limit_and_one_that_cannot_be_used_is_named_once() {
    let folder = scratch();
    let path = folder.path().join("profile");
    let far = "canele-tuning 1\nlink local handshake 32000 packet 4000 rate 4000\nend\n";
    fs::write(&path, far).unwrap();
    assert_eq!(job(&path).run().succeeded().quietly().total("nm_route.eager"), 3);

    fs::write(&path, far.replace("32000", "1")).unwrap();
    let within_the_default = Job::c("transport").args(["blocks", "100", "1000"]).env("NMAD_DRIVER", "local");
    assert_eq!(within_the_default.env("CANELE_TUNING", &path).profiled().run().total("nm_route.eager"), 3);

    fs::write(&path, &far[..far.len() - 7]).unwrap();
    for (path, cause) in
        [(&*path, "cut short"), (folder.path(), "not a plain file"), (&folder.path().join("x"), "No such")]
    {
        let outcome = job(path).run();
        outcome.succeeded().reported(&format!("{} is ignored", path.display())).reported(cause);
        assert_eq!((outcome.stderr.matches("canele tune").count(), outcome.total("nm_route.eager")), (1, 0));
    }
}

#[test]
fn a_job_that_cannot_be_measured_is_refused_with_the_cure() {
    let home = scratch();
    tune(home.path()).env("CANELE_TUNING", "none").run().exited(2).reported("set CANELE_TUNING");
    tune(home.path())
        .under(["taskset", "-c", &sched_getcpu().to_string()])
        .run()
        .failed()
        .reported("a core for each rank");
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}

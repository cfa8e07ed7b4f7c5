//! Work in the background.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use canele::raw::{Buffer, Mode, Runtime, pause, simulation};

use crate::support::{at, settings};

fn runtimes(size: u32) -> Vec<Arc<Runtime>> {
    simulation::runtimes(size, 1, &settings()).into_iter().map(Arc::new).collect()
}

#[test]
fn a_task_answers_while_its_rank_waits_for_something_else() {
    let [server, client] = &runtimes(2)[..] else { unreachable!() };
    let runtime = server.clone();
    let service = server.spawn(async move {
        for round in 0..100 {
            let question = runtime.lock().start_receive(Buffer::EMPTY, at(1, round).into()).unwrap();
            assert_eq!(runtime.ended(question).await.tag, round);
            let answer = runtime.lock().start_send(Buffer::EMPTY, at(1, round), Mode::Synchronous).unwrap();
            runtime.ended(answer).await.into_result().unwrap();
        }
    });
    std::thread::scope(|scope| {
        scope.spawn(|| {
            server.receive_bytes(&mut [], at(1, 1000).into()).unwrap();
            server.wait(service).into_result().unwrap();
        });
        for round in 0..100 {
            client.send_bytes(&[], at(0, round), Mode::Standard).unwrap();
            assert_eq!(client.receive_bytes(&mut [], at(0, round).into()).unwrap().tag, round);
        }
        client.send_bytes(&[], at(0, 1000), Mode::Synchronous).unwrap();
    });
}

#[test]
fn a_task_may_start_another_and_wait_for_it() {
    let runtime = runtimes(1).remove(0);
    let steps = Arc::new(AtomicU32::new(0));
    let (inner_runtime, counted) = (runtime.clone(), steps.clone());
    let outer = runtime.spawn(async move {
        let inner = inner_runtime.spawn(async move {
            for _ in 0..3 {
                pause().await;
                counted.fetch_add(1, Ordering::Relaxed);
            }
        });
        inner_runtime.ended(inner).await;
    });
    assert!(!runtime.lock().is_done(outer));
    runtime.block_on(runtime.ended(outer)).into_result().unwrap();
    assert_eq!(steps.load(Ordering::Relaxed), 3);
}

#[test]
fn leaving_the_job_drops_the_tasks_that_remain() {
    let runtime = runtimes(1).remove(0);
    let held = runtime.clone();
    let task = runtime.spawn(async move {
        let never = held.lock().start_receive(Buffer::EMPTY, at(0, 0).into()).unwrap();
        held.ended(never).await;
    });
    runtime.finalize().unwrap();
    assert_eq!(Arc::strong_count(&runtime), 1);
    assert!(runtime.wait(task).error.is_some());
}

#[test]
fn owned_bytes_arrive_after_their_sender_has_walked_away() {
    let runtime = runtimes(1).remove(0);
    for len in [0, 5, 1 << 20] {
        let bytes: Vec<u8> = (0..len).map(|index| (index % 251) as u8).collect();
        let send = runtime.lock().start_owned_send(bytes.clone(), at(0, 7), Mode::Standard).unwrap();
        runtime.lock().forget(send);
        let receive = runtime.lock().start_owned_receive(vec![0; len + 3], at(0, 7).into()).unwrap();
        assert_eq!(runtime.block_on(runtime.received(receive)).1, bytes);
    }
}

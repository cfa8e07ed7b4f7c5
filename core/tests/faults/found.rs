//! The faults that random runs have found, each in its shortest form.

use std::sync::Arc;

use canele::raw::{Envelope, Mode, Runtime, simulation};
use canele_base::{ErrorKind, Settings};
use canele_gpu::simulated::{Fickle, Mishap};
use canele_transports::{Links, simulated};

use crate::areas::{Area, Shape};
use crate::device::{self, Allocation};
use crate::mappings;

fn at(peer: u32) -> Envelope {
    Envelope { space: 0, peer, tag: 0 }
}

fn on_device(len: usize) -> Area {
    Area::within(Shape::Contiguous.sample(len, 0), 1, Allocation::of)
}

fn job(links: Vec<Links>, gpus: &Arc<Fickle>) -> Vec<Runtime> {
    let settings = Settings { cuda_library: device::DRIVER.clone(), ..Settings::default() };
    simulation::runtimes_over(links, &settings, |_| gpus.gpu(&settings).unwrap())
}

#[test]
fn a_truncation_does_not_hide_that_a_device_has_failed() {
    let _turn = device::take_turn();
    let gpus = Fickle::new(|mishap| mishap == Mishap::Work);
    for (links, source, target, kind) in [
        (simulated::network(2, 0), Area::bytes(100, 0), on_device(99), ErrorKind::Device),
        (simulated::network(2, 0), Area::bytes(50_000, 0), on_device(99), ErrorKind::Device),
        (simulated::network(2, 0), on_device(50_000), Area::bytes(99, 0), ErrorKind::Peer),
        (simulated::fabric(2, 0), on_device(50_000), Area::bytes(99, 0), ErrorKind::Peer),
    ] {
        let job = job(links, &gpus);
        job[0].lock().start_send(source.buffer(), at(1), Mode::Standard).unwrap();
        let receive = job[1].lock().start_receive(target.buffer(), at(0).into()).unwrap();
        let status = (0..10_000).find_map(|_| {
            job[0].poll(|_| Some(()));
            job[1].poll(|engine| engine.take(receive))
        });
        job.iter().for_each(simulation::leave);
        assert_eq!(status.unwrap().error.unwrap().kind(), kind);
    }
}

#[test]
fn the_pinned_pool_is_unmapped_even_if_no_context_could_be_furnished() {
    let _turn = device::take_turn();
    let gpus = Fickle::new(|mishap| mishap == Mishap::Allocation);
    let (job, source) = (job(simulated::network(1, 0), &gpus), on_device(8));
    mappings::watch();
    assert!(job[0].lock().start_send(source.buffer(), at(0), Mode::Standard).is_err());
    simulation::leave(&job[0]);
    assert_eq!((mappings::remaining(), gpus.holdings()), (0, vec![]));
}

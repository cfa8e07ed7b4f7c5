//! Notes, which a task takes without a posted receive.

use canele::raw::{Envelope, Mode, simulation};

use crate::support::{PACKET, at, settings};

#[test]
fn notes_of_any_length_come_in_order_and_past_their_credit() {
    let [target, origin] = &simulation::runtimes(2, 1, &settings())[..] else { unreachable!() };
    let note = |number: usize| vec![number as u8; [0, 20, PACKET / 2, 3 * PACKET][number % 4]];
    // The eager ones alone are more than the 8 MiB of credit.
    const NOTES: usize = 10_000;
    target.lock().open_inbox(0);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let send = |number| {
                origin.lock().start_owned_send(note(number), at(0, Envelope::NOTE_TAG), Mode::Standard)
            };
            let sends: Vec<_> = (0..NOTES).map(|number| send(number).unwrap()).collect();
            origin.send_bytes(&[], at(0, 5), Mode::Standard).unwrap();
            sends.into_iter().for_each(|send| drop(origin.wait(send).into_result().unwrap()));
        });
        assert_eq!(target.receive_bytes(&mut [], at(1, 5).into()).unwrap().tag, 5);
        assert_eq!(target.block_on(target.next_caller(0)), Some(1));
        for number in 0..NOTES {
            assert_eq!(target.block_on(target.next_note(0, 1)).unwrap().unwrap()[..], note(number));
        }
    });
    target.lock().close_inbox(0);
    assert_eq!(target.block_on(target.next_caller(0)), None);
    assert_eq!(target.block_on(target.next_note(0, 1)).unwrap(), None);
}

//! Barrier by dissemination (Hensgen, Finkel and Manber), several peers to a round.
//!
//! Cost: ⌈log₈ p⌉ rounds of at most 7 empty messages from each member. Few rounds matter most where
//! ranks outnumber cores, since a round lasts until every member has had a core.

use super::RADIX;
use crate::collective::schedule::{Schedule, Span};

pub fn barrier(schedule: &mut Schedule) {
    let size = u64::from(schedule.size);
    // This member knows that the `heard` members up to itself have arrived.
    let mut heard = 1;
    while heard < size {
        let distances = (1..u64::from(RADIX)).map(|n| n * heard).take_while(|&distance| distance < size);
        for distance in distances.clone() {
            schedule.send(schedule.after(distance), Span::EMPTY);
        }
        for distance in distances {
            schedule.receive(schedule.before(distance), Span::EMPTY);
        }
        schedule.wait();
        heard *= u64::from(RADIX);
    }
}

//! What must hold of any plan.

use super::stripes::{decode, encode};

const RAILS: usize = 4;

/// A plan is refused, or else its stripes lie end to end on rails that exist, and it survives being sent again.
pub fn plan(bytes: &[u8]) {
    let Some(stripes) = decode(bytes, RAILS) else { return };
    assert!(stripes[0].range.start == 0 && stripes.len() <= RAILS);
    assert!(stripes.iter().all(|stripe| stripe.rail < RAILS && stripe.range.start <= stripe.range.end));
    assert!(stripes.windows(2).all(|pair| pair[0].range.end == pair[1].range.start));
    assert_eq!(decode(bytemuck::cast_slice(&encode(&stripes)), RAILS), Some(stripes));
}

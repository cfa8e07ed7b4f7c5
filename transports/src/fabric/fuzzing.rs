//! What must hold of anything that an adapter or the directory gives a fabric.

use bytemuck::bytes_of;

use super::wire::{Frame, Keys, Label, Signal};

/// A message is sound just when its label and its frames, written again, are the whole of it.
pub fn message(bytes: &[u8]) {
    let Some((label, frames)) = Label::split(bytes) else { return };
    assert!(Signal::decode(label.number).is_none_or(|signal| signal as u16 == label.number));
    let (mut again, mut rest) = (bytes_of(&label).to_vec(), frames);
    while let Some((header, payload, after)) = Frame::split(rest) {
        again.extend([bytes_of(&Frame::new(header, payload.len())), payload].concat());
        rest = after;
    }
    assert!(bytes.starts_with(&again));
    assert_eq!(Frame::are_sound(frames), again == bytes);
}

/// A record that is understood survives being published again.
pub fn record(text: &str) {
    let Some((keys, address)) = Keys::parse(text) else { return };
    assert_eq!(Keys::parse(&keys.record(&address)), Some((keys, address)));
}

//! Small exchanges of values, by which processes set things up.
//!
//! Unlike a collective, a meeting needs no team: any list of processes may hold one. Each exchange is a
//! future, so it serves a blocking call and a task alike, and takes ⌈log₂ size⌉ rounds. A meeting has one
//! tag, so its members must make the same exchanges in the same order, one at a time.

use canele_base::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::argument;
use super::spaces::{Bargain, Spaces};
use super::team::Members;
use crate::message::{Envelope, Mode};
use crate::runtime::Runtime;

/// A value travels after its length. This much goes in one message, and any more in a second.
const HEAD: usize = 512;
const LENGTH: usize = size_of::<u64>();

/// Some processes, and a tag that they use for nothing else.
pub struct Meeting {
    pub(super) members: Members,
    pub(super) size: u32,
    pub(super) index: u32,
    pub(super) space: u32,
    pub(super) tag: u64,
}

impl Meeting {
    /// The highest of the members' values.
    pub async fn highest(&self, runtime: &Runtime, value: u64) -> Result<u64> {
        Ok(self.range(runtime, value).await?.1)
    }

    /// The lowest and the highest of the members' values.
    async fn range(&self, runtime: &Runtime, value: u64) -> Result<(u64, u64)> {
        let mut range = (value, value);
        for distance in self.distances() {
            let (lowest, highest) = self.shift(runtime, distance, encode(&range)).await?;
            range = (range.0.min(lowest), range.1.max(highest));
        }
        Ok(range)
    }

    /// The members' values, in their order.
    pub async fn allgather<T>(&self, runtime: &Runtime, own: T) -> Result<Vec<T>>
    where
        T: Serialize + DeserializeOwned,
    {
        // Those of this member, of the one before it, and so on.
        let mut known = vec![own];
        for distance in self.distances() {
            let news = encode(&known[..distance.min(self.size - distance) as usize]);
            known.extend(self.shift::<Vec<T>>(runtime, distance, news).await?);
        }
        if known.len() != self.size as usize {
            return Err(mismatch());
        }
        known.reverse();
        known.rotate_right(self.index as usize + 1);
        Ok(known)
    }

    /// The value of the member `root`. The others' are dropped.
    pub async fn broadcast<T>(&self, runtime: &Runtime, root: u32, mut value: T) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        let place = self.after(self.size - root);
        for distance in self.distances() {
            if place < distance && distance < self.size - place {
                self.pass(runtime, Some((self.after(distance), encode(&value))), None).await?;
            } else if place / distance == 1 {
                value = decode(&self.pass(runtime, None, Some(self.after(self.size - distance))).await?)?;
            }
        }
        Ok(value)
    }

    /// Takes each value to the member that it is addressed to, and gives those that came here. Nobody need
    /// know who has any for them.
    pub async fn deliver<T>(&self, runtime: &Runtime, mut held: Vec<(u32, T)>) -> Result<Vec<T>>
    where
        T: Serialize + DeserializeOwned,
    {
        for distance in self.distances() {
            let way_left = |to: u32| (to + (self.size - self.index)) % self.size;
            let leaving: Vec<_> = held.extract_if(.., |(to, _)| way_left(*to) & distance != 0).collect();
            held.extend(self.shift::<Vec<_>>(runtime, distance, encode(&leaving)).await?);
        }
        Ok(held.into_iter().map(|(_, value)| value).collect())
    }

    /// Sees a bargain through.
    pub(super) async fn settle(&self, runtime: &Runtime, mut bargain: Bargain) -> Result<Spaces> {
        loop {
            let (lowest, highest) = self.range(runtime, bargain.ticket).await?;
            if let Some(spaces) = bargain.hear(lowest, highest) {
                return Ok(spaces);
            }
        }
    }

    fn distances(&self) -> impl Iterator<Item = u32> + use<> {
        (0..self.size.next_power_of_two().ilog2()).map(|round| 1 << round)
    }

    fn after(&self, distance: u32) -> u32 {
        (self.index + distance) % self.size
    }

    /// Sends to the member so far ahead, and receives from the one as far behind.
    async fn shift<T: DeserializeOwned>(
        &self,
        runtime: &Runtime,
        distance: u32,
        frame: Vec<u8>,
    ) -> Result<T> {
        let (to, from) = (self.after(distance), self.after(self.size - distance));
        decode(&self.pass(runtime, Some((to, frame)), Some(from)).await?)
    }

    /// Sends a frame, receives one, or does both at once.
    async fn pass(
        &self,
        runtime: &Runtime,
        out: Option<(u32, Vec<u8>)>,
        from: Option<u32>,
    ) -> Result<Vec<u8>> {
        let mut sends = [None, None];
        if let Some((to, mut head)) = out {
            let rest = head.split_off(head.len().min(HEAD));
            for (send, part) in sends.iter_mut().zip([head, rest]).filter(|(_, part)| !part.is_empty()) {
                *send = Some(runtime.lock().start_owned_send(part, self.envelope(to), Mode::Standard)?);
            }
        }
        let mut frame = Vec::new();
        if let Some(from) = from {
            frame = self.receive(runtime, from, HEAD).await?;
            let length = u64::from_le_bytes(*frame.first_chunk().ok_or_else(mismatch)?) as usize;
            if length > HEAD {
                frame.extend(self.receive(runtime, from, length - HEAD).await?);
            }
        }
        for send in sends.into_iter().flatten() {
            runtime.ended(send).await.into_result()?;
        }
        Ok(frame)
    }

    async fn receive(&self, runtime: &Runtime, from: u32, most: usize) -> Result<Vec<u8>> {
        let receive = runtime.lock().start_owned_receive(vec![0; most], self.envelope(from).into())?;
        let (status, bytes) = runtime.received(receive).await;
        status.into_result().map(|_| bytes)
    }

    fn envelope(&self, member: u32) -> Envelope {
        Envelope { space: self.space, peer: self.members.rank(member), tag: self.tag }
    }
}

fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    let mut frame = postcard::to_extend(value, vec![0; LENGTH]).expect("plain values have an encoding");
    let length = frame.len() as u64;
    frame[..LENGTH].copy_from_slice(&length.to_le_bytes());
    frame
}

fn decode<T: DeserializeOwned>(frame: &[u8]) -> Result<T> {
    match postcard::take_from_bytes(&frame[LENGTH..]) {
        Ok((value, [])) => Ok(value),
        _ => Err(mismatch()),
    }
}

#[cold]
fn mismatch() -> canele_base::Error {
    argument("another process is in a different call; all must make their collective calls in the same order")
}

#[cfg(test)]
mod tests {
    use crate::collective::Team;
    use crate::collective::tests::on_threads;
    use crate::lock::Threads;

    #[test]
    fn values_of_any_length_reach_every_member() {
        // Some are empty, some fit a head, and some need a rendezvous.
        let value = |member: u32| vec![member as u8; [0, 502, 503, 70_000][member as usize % 4]];
        for size in [1, 2, 3, 6, 8, 11] {
            on_threads(size, |runtime| {
                let (me, meeting) = (runtime.rank(), Team::world(runtime, Threads::any()).meeting());
                runtime.block_on(async {
                    assert_eq!(meeting.range(runtime, me.into()).await, Ok((0, u64::from(size) - 1)));
                    let all = meeting.allgather(runtime, value(me)).await.unwrap();
                    assert!(all == (0..size).map(value).collect::<Vec<_>>());
                    for root in 0..size {
                        assert_eq!(meeting.broadcast(runtime, root, me).await, Ok(root));
                    }
                    let letters = (0..size).filter(|to| (to + me) % 3 > 0).map(|to| (to, (to, me)));
                    let mut came = meeting.deliver(runtime, letters.collect()).await.unwrap();
                    came.sort_unstable();
                    let due = (0..size).filter(|from| (me + from) % 3 > 0).map(|from| (me, from));
                    assert_eq!(came, due.collect::<Vec<_>>());
                });
            });
        }
    }
}

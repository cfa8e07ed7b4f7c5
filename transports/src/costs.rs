//! The cost model of a link: three figures, from which the sizes at which protocols change are worked out.

/// What a link's messages cost. Every driver has a guess, and `canele tune` measures.
///
/// The sizes that follow from it are powers of two, so a little noise seldom changes one. The two ends need not
/// agree on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Costs {
    /// The nanoseconds that an offer and its answer take.
    pub handshake: u32,
    /// The nanoseconds that each packet of a stream takes, besides those of its bytes.
    pub packet: u32,
    /// The bytes that a long message moves in a microsecond.
    pub rate: u32,
}

impl Costs {
    /// Of two cores of one machine.
    pub const SHARED_MEMORY: Self = Self { handshake: 600, packet: 50, rate: 20_000 };
    /// Of the kernel's sockets, over a fast Ethernet.
    pub const SOCKET: Self = Self { handshake: 16_000, packet: 4_000, rate: 4_000 };
    /// Of a fabric of 100 Gb/s.
    pub const FABRIC: Self = Self { handshake: 2_600, packet: 1_300, rate: 12_500 };

    /// The bytes that could have gone in the time that one more packet takes.
    pub fn overhead(self) -> usize {
        self.bytes_in(self.packet.into()).clamp(256, 128 << 10)
    }

    /// The shortest run that is worth a packet or a transfer of its own.
    pub fn worthwhile(self) -> usize {
        4 * self.overhead()
    }

    /// The longest message that is better sent at once: asking first would add half to its time, or more.
    pub fn eager(self) -> usize {
        self.bytes_in(2 * u64::from(self.handshake))
    }

    /// The best size for the slices of a pipeline of `len` bytes. Each has its overhead, and the first overlaps
    /// nothing; the sum is least where the two are equal.
    pub fn slice(self, len: usize) -> usize {
        ((len as f32 * self.overhead() as f32).sqrt() as usize).max(self.worthwhile())
    }

    fn bytes_in(self, nanoseconds: u64) -> usize {
        (nanoseconds.saturating_mul(self.rate.into()) / 1000).min(1 << 30).next_power_of_two() as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_guess_has_its_sizes() {
        let kib =
            |it: Costs| [it.eager(), it.slice(1), it.slice(1 << 20), it.slice(16 << 20)].map(|it| it >> 10);
        assert_eq!(kib(Costs::SHARED_MEMORY), [32, 4, 32, 128]);
        assert_eq!(kib(Costs::SOCKET), [128, 64, 128, 512]);
        assert_eq!(kib(Costs::FABRIC), [64, 64, 128, 512]);
    }

    #[test]
    fn no_figures_give_an_absurd_size() {
        let [free, dear] = [0, u32::MAX].map(|it| Costs { handshake: it, packet: it, rate: it });
        assert_eq!([free.slice(0), dear.slice(0), dear.eager()], [1 << 10, 512 << 10, 1 << 30]);
    }
}

//! The layouts that a one-sided access carries. Each is compared with a model, which only counts and adds.

#![no_main]

// This spares the build of the whole MPI.
#[path = "../../mpi/src/one_sided/layouts.rs"]
mod layouts;

use canele_datatype::{Cursor, Layout};
use layouts::Description;
use serde::Deserialize;

/// A layout that spans or packs to more is only sampled.
const SMALL: usize = 1 << 12;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(description) = postcard::from_bytes::<Description>(input) else { return };
    let layout = match description.layout() {
        Ok(layout) => layout,
        Err(error) => return assert!(error.to_string().contains([',', ';']), "{error}"),
    };
    let model = Model::new(postcard::from_bytes(input).expect("it has the same form"));
    model.compare(&layout);

    // Its normal form is described in proportion, and means the same.
    let again = postcard::to_allocvec(&Description::of(&layout)).expect("a vector takes anything");
    assert!(again.len() <= 1000 * input.len());
    let carried = postcard::from_bytes::<Description>(&again).expect("it was just written").layout();
    model.compare(&carried.expect("what an origin describes, its target accepts"));
});

#[derive(Deserialize)]
enum Entry {
    Run(i64),
    Grid(Vec<(i64, i64)>, usize),
    Runs(Vec<i64>, Vec<i64>),
    Fields(Vec<i64>, Vec<usize>),
}

struct Model {
    entries: Vec<Entry>,
    /// Those of the entries.
    sizes: Vec<i128>,
    offset: i128,
    extent: i128,
}

impl Model {
    fn new((entries, offset, extent): (Vec<Entry>, i64, i64)) -> Self {
        let mut sizes: Vec<i128> = Vec::new();
        for entry in &entries {
            sizes.push(match entry {
                Entry::Run(len) => (*len).into(),
                Entry::Grid(dims, element) => {
                    dims.iter().rfold(sizes[*element], |size, dim| size * i128::from(dim.0))
                }
                Entry::Runs(lengths, _) => lengths.iter().map(|&len| i128::from(len)).sum(),
                Entry::Fields(_, fields) => fields.iter().map(|&field| sizes[field]).sum(),
            });
        }
        Self { entries, sizes, offset: offset.into(), extent: extent.into() }
    }

    /// Where the packed byte with this number lies.
    fn place(&self, byte: usize) -> isize {
        let (mut entry, mut byte) = (self.entries.len() - 1, byte as i128);
        let mut place = self.offset + byte / self.sizes[entry] * self.extent;
        byte %= self.sizes[entry];
        // The position of the part that holds the byte, whose number then counts from that part.
        fn find(byte: &mut i128, mut sizes: impl Iterator<Item = i128>) -> usize {
            let holds = |size| *byte < size || (*byte -= size, false).1;
            sizes.position(holds).expect("the parts make up the whole")
        }
        loop {
            match &self.entries[entry] {
                Entry::Run(_) => break,
                Entry::Runs(lengths, offsets) => {
                    place += i128::from(offsets[find(&mut byte, lengths.iter().map(|&len| len.into()))]);
                    break;
                }
                Entry::Grid(dims, element) => {
                    let mut index = byte / self.sizes[*element];
                    for &(count, stride) in dims.iter().rev() {
                        place += index % i128::from(count) * i128::from(stride);
                        index /= i128::from(count);
                    }
                    (entry, byte) = (*element, byte % self.sizes[*element]);
                }
                Entry::Fields(offsets, fields) => {
                    let index = find(&mut byte, fields.iter().map(|&field| self.sizes[field]));
                    (entry, place) = (fields[index], place + i128::from(offsets[index]));
                }
            }
        }
        (place + byte).try_into().expect("an accepted layout has offsets that fit")
    }

    fn compare(&self, layout: &Layout) {
        assert_eq!(
            (layout.size() as i128, layout.extent() as i128),
            (self.sizes[self.sizes.len() - 1], self.extent)
        );
        assert!(layout.span(1).is_some());
        for count in [1, 3] {
            let Some(span) = layout.span(count).filter(|_| layout.size() > 0) else { continue };
            let len = count * layout.size();
            for start in [0, len / 3, len / 2, len.saturating_sub(8)] {
                let mut byte = start;
                let listed = layout.list(start..len, 8, |offset, run| {
                    let last = offset + (run - 1) as isize;
                    assert!(span.contains(&offset) && span.contains(&last));
                    assert_eq!((offset, last), (self.place(byte), self.place(byte + run - 1)));
                    byte += run;
                });
                assert!(listed > 0 && listed == byte - start);
            }
            if len.max(span.len()) <= SMALL {
                self.copy(layout, count, span);
            }
        }
    }

    /// Packs and unpacks in memory that is just the stated span, so that the sanitizer sees any step outside.
    fn copy(&self, layout: &Layout, count: usize, span: std::ops::Range<isize>) {
        let original: Vec<_> = (0..span.len()).map(|at| (at % 251) as u8 + 1).collect();
        let places: Vec<_> =
            (0..count * layout.size()).map(|byte| self.place(byte).abs_diff(span.start)).collect();
        let (mut source, mut target, mut packed) =
            (original.clone(), vec![0; span.len()], vec![0; places.len()]);
        let cursor = |memory: &mut [u8]| {
            // SAFETY: the memory is the span of so many elements, and outlives the one statement that uses the cursor.
            unsafe {
                Cursor::new(layout, memory.as_mut_ptr().wrapping_offset(span.start.wrapping_neg()), count)
            }
        };
        cursor(&mut source).pack_into(&mut packed);
        assert!(packed.iter().eq(places.iter().map(|&place| &original[place])));
        cursor(&mut target).unpack_from(&packed);
        let mut expected = vec![0; span.len()];
        places.iter().for_each(|&place| expected[place] = original[place]);
        assert_eq!(target, expected);
    }
}

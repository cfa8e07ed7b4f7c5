//! The same bytes give the same node, which stays as small as its description.

use proptest::prelude::*;

use super::{byte, double, int, seeded};
use crate::model::Sample;
use crate::{Cursor, Datatype, Dim, Node, Order, TypeError};

fn assert_same_form(types: &[Datatype]) {
    for other in &types[1..] {
        assert_eq!(other.layout().offset(), types[0].layout().offset());
        assert_eq!(other.layout().node(), types[0].layout().node());
    }
}

#[test]
fn face_of_a_cube_is_one_grid_however_described() -> Result<(), TypeError> {
    let cells: Vec<i64> =
        (0..6).flat_map(|z| (0..5).flat_map(move |y| [80 * z + 10 * y, 80 * z + 10 * y + 1])).collect();
    let bytes: Vec<i64> = cells.iter().map(|cell| 8 * cell).collect();
    let row = Datatype::vector(5, 2, 10, &double())?;
    let face = Datatype::subarray(&[9, 8, 10], &[6, 5, 2], &[0; 3], Order::C, &double())?;
    assert_same_form(&[
        face.clone(),
        Datatype::subarray(&[10, 8, 9], &[2, 5, 6], &[0; 3], Order::Fortran, &double())?,
        Datatype::hvector(6, 1, 640, &row)?,
        Datatype::hindexed_block(1, &[0, 640, 1280, 1920, 2560, 3200], &row)?,
        Datatype::indexed_block(1, &cells, &double())?,
        Datatype::structure(&[8; 60], &bytes, &vec![byte(); 60])?,
    ]);
    let Node::Strided(grid) = face.layout().node() else { panic!("not a grid") };
    assert_eq!(
        grid.dims(),
        [Dim { count: 6, stride: 640, step: 80 }, Dim { count: 5, stride: 80, step: 16 }]
    );
    assert_eq!(grid.element(), &Node::Contiguous(16));
    Ok(())
}

#[test]
fn array_of_structs_is_one_grid_however_described() -> Result<(), TypeError> {
    let record = Datatype::structure(&[3, 1, 1], &[0, 48, 56], &[double(), int(), byte()])?;
    let fields: Vec<i64> = (0..100).flat_map(|i| [64 * i, 64 * i + 48, 64 * i + 56]).collect();
    assert_same_form(&[
        Datatype::contiguous(100, &record)?,
        Datatype::vector(10, 10, 10, &record)?,
        Datatype::indexed_block(1, &Vec::from_iter(0..100), &record)?,
        Datatype::hindexed(&[24, 4, 1].repeat(100), &fields, &byte())?,
    ]);
    Ok(())
}

#[test]
fn adjacent_blocks_merge() -> Result<(), TypeError> {
    assert_same_form(&[
        Datatype::contiguous(6, &int())?,
        Datatype::vector(3, 2, 2, &int())?,
        Datatype::indexed(&[1, 0, 5], &[0, 40, 1], &int())?,
        Datatype::structure(&[2, 2], &[0, 8], &[int(), double()])?,
    ]);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn few_runs_have_the_form_of_their_plain_list(seed: u64) {
        let sample = Sample::any(seed);
        if sample.runs.len() <= 16 {
            let (lens, at): (Vec<_>, Vec<_>) = sample.runs.iter().map(|run| (run.len() as i64, run.start as i64)).unzip();
            let listed = Datatype::hindexed(&lens, &at, &byte()).unwrap();
            prop_assert_eq!(&sample.datatype.layout().repeated(sample.count), listed.layout().node());
        }
    }
}

#[test]
fn ids_are_not_reused() {
    let first = int().layout().id();
    assert!(int().layout().id() > first);
}

#[test]
fn shared_parts_are_not_expanded() -> Result<(), TypeError> {
    let mut tree = byte();
    for _ in 0..50 {
        let step = tree.extent() as i64 + 1;
        tree = Datatype::structure(&[1, 1, 1], &[0, step, 2 * step], &[tree.clone(), tree, byte()])?;
    }
    assert_eq!(tree.layout().blocks(1), (1 << 51) - 1);
    // SAFETY: listing blocks touches no memory.
    let mut cursor = unsafe { Cursor::new(tree.layout(), std::ptr::null_mut(), 1) };
    cursor.seek(tree.size() - 1);
    let mut last = Vec::new();
    cursor.blocks(9, 9, |address, len| last.push((address.addr(), len)));
    assert_eq!(last, [(tree.extent() as usize - 1, 1)]);
    Ok(())
}

#[test]
fn deep_nest_is_built_packed_and_freed_on_a_small_stack() {
    const DEPTH: usize = 50_000;
    let nest = || {
        let (mut nest, mut offsets) = (byte(), vec![0]);
        for level in 0..DEPTH {
            let scalar = if level % 2 == 0 { int() } else { byte() };
            let offset = nest.true_extent() as usize + 1 + level % 3;
            offsets.extend(offset..offset + scalar.size());
            nest = Datatype::structure(&[1, 1], &[0, offset as i64], &[nest, scalar]).unwrap();
        }
        assert_eq!(nest.elements(5), Some(2));
        let mut memory: Vec<u8> = (0..nest.true_extent()).map(|i| (i % 251) as u8).collect();
        let mut packed = vec![0; nest.size()];
        // SAFETY: `memory` spans the type.
        unsafe { Cursor::new(nest.layout(), memory.as_mut_ptr(), 1) }.pack_into(&mut packed);
        assert!(packed.iter().eq(offsets.iter().map(|&offset| &memory[offset])));
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(nest).unwrap().join().unwrap();
}

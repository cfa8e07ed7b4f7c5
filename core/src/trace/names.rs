//! The datatypes and communicators that a rank has used, each with its totals. However many a program makes, their
//! memory is bounded.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::{Index, IndexMut};
use std::sync::{Arc, Weak};

use canele_datatype::Layout;
use canele_trace::Name;

/// The most that are told apart, of either sort. Later ones are counted together.
const MOST_KINDS: usize = 4096;
/// The most communicators that are ever named. Nothing tells when one has gone.
const MOST_SPACES: usize = 1 << 16;
const OTHERS: &str = "others";
const UNNAMED: &str = "unnamed";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Total {
    pub messages: u64,
    pub bytes: u64,
    /// For which the processor or a device has worked on them.
    pub nanoseconds: u64,
}

impl Total {
    pub fn add(&mut self, len: usize) {
        (self.messages, self.bytes) = (self.messages + 1, self.bytes + len as u64);
    }
}

/// Datatypes that agree in all this count as one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Datatype {
    pub name: Name,
    /// Of an element. Both are 0 where they would tell nothing.
    pub size: u64,
    pub blocks: u64,
    pub is_on_device: bool,
    pub is_sent: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Communicator {
    pub name: Name,
    pub is_collective: bool,
}

/// Totals by key, which records refer to by number.
pub(super) struct Tally<K> {
    numbers: HashMap<K, u16>,
    pub entries: Vec<(K, Total)>,
}

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self { numbers: HashMap::new(), entries: Vec::new() }
    }
}

impl<K: Clone + Eq + Hash> Tally<K> {
    /// A key for which there is no more room is counted as one of a few `others`.
    fn number(&mut self, key: K, others: impl FnOnce(K) -> K) -> u16 {
        let has_room = self.entries.len() < MOST_KINDS || self.numbers.contains_key(&key);
        *self.numbers.entry(if has_room { key } else { others(key) }).or_insert_with_key(|key| {
            self.entries.push((key.clone(), Total::default()));
            self.entries.len() as u16 - 1
        })
    }
}

impl<K> Index<u16> for Tally<K> {
    type Output = (K, Total);

    fn index(&self, number: u16) -> &(K, Total) {
        &self.entries[usize::from(number)]
    }
}

impl<K> IndexMut<u16> for Tally<K> {
    fn index_mut(&mut self, number: u16) -> &mut (K, Total) {
        &mut self.entries[usize::from(number)]
    }
}

#[derive(Default)]
pub(super) struct Names {
    pub datatypes: Tally<Datatype>,
    pub communicators: Tally<Communicator>,
    of_layouts: HashMap<u64, (Weak<Layout>, Name)>,
    /// How many of those were alive when the others were last forgotten.
    live_layouts: usize,
    /// By the first space of a pair.
    of_spaces: HashMap<u32, Name>,
}

impl Names {
    pub fn name_layout(&mut self, layout: &Arc<Layout>, name: &[u8]) {
        if self.of_layouts.len() > 2 * self.live_layouts {
            self.of_layouts.retain(|_, (layout, _)| layout.strong_count() > 0);
            self.live_layouts = self.of_layouts.len();
        }
        self.of_layouts.remove(&layout.id());
        self.of_layouts
            .extend((!name.is_empty()).then(|| (layout.id(), (Arc::downgrade(layout), name.into()))));
    }

    pub fn name_space(&mut self, space: u32, name: &[u8]) {
        self.of_spaces.remove(&space);
        if !name.is_empty() && self.of_spaces.len() < MOST_SPACES {
            self.of_spaces.insert(space, name.into());
        }
    }

    pub fn datatype(&mut self, layout: Option<&Layout>, is_on_device: bool, is_sent: bool) -> u16 {
        let named = layout.and_then(|layout| self.of_layouts.get(&layout.id())).map(|(_, name)| name.clone());
        let layout = layout.filter(|layout| named.is_some() || layout.contiguous(2).is_none());
        let name = named.unwrap_or_else(|| if layout.is_some() { UNNAMED } else { "contiguous" }.into());
        let (size, blocks) = layout.map_or((0, 0), |layout| (layout.size() as u64, layout.blocks(1) as u64));
        let others = |key| Datatype { name: OTHERS.into(), size: 0, blocks: 0, ..key };
        self.datatypes.number(Datatype { name, size, blocks, is_on_device, is_sent }, others)
    }

    pub fn communicator(&mut self, space: u32) -> u16 {
        let name = self.of_spaces.get(&(space & !1)).cloned().unwrap_or_else(|| UNNAMED.into());
        let others = |key| Communicator { name: OTHERS.into(), ..key };
        self.communicators.number(Communicator { name, is_collective: space & 1 == 1 }, others)
    }
}

#[cfg(test)]
mod tests {
    use canele_datatype::{Datatype, Primitive};

    use super::*;

    #[test]
    fn types_without_end_take_bounded_memory_and_a_living_one_keeps_its_name() {
        let (mut names, int) = (Names::default(), Datatype::primitive(Primitive::I32));
        names.name_layout(int.layout(), b"lasting");
        let first = names.datatype(Some(int.layout()), false, true);
        for count in 2..2 * MOST_KINDS {
            let passing = Datatype::vector(count as i64, 1, 2, &int).unwrap();
            names.name_layout(passing.layout(), b"passing");
            names.datatype(Some(passing.layout()), false, true);
        }
        assert!(names.of_layouts.len() < 8);
        assert_eq!(names.datatypes.entries.len(), MOST_KINDS + 1);
        assert_eq!(names.datatypes[MOST_KINDS as u16].0.name, OTHERS.into());
        assert_eq!(names.datatype(Some(int.layout()), false, true), first);
    }
}

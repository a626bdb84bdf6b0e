//! A sparse array whose copies share what they have in common.
//!
//! Each block has its own tables, but differs from its neighbours in few entries. In a trie that
//! copies only the path to a change, a block costs its changes, and so does comparing two blocks.

use std::rc::Rc;

const LEAF_BITS: u32 = 5;
const BRANCH_BITS: u32 = 4;
const LEAF: usize = 1 << LEAF_BITS;
const BRANCH: usize = 1 << BRANCH_BITS;

type Link = Option<Rc<Node>>;

#[derive(Clone)]
enum Node {
    Leaf([u32; LEAF]),
    Branch([Link; BRANCH]),
}

/// An entry that was never set is zero.
#[derive(Clone, Default)]
pub struct Table {
    root: Link,
    /// How many bits an index has beyond a leaf's.
    height: u32,
}

fn branch_index(index: usize, height: u32) -> usize {
    (index >> (LEAF_BITS + height)) % BRANCH
}

impl Table {
    pub fn new(length: usize) -> Table {
        let bits = length.next_power_of_two().ilog2();
        Table {
            root: None,
            height: bits.saturating_sub(LEAF_BITS).next_multiple_of(BRANCH_BITS),
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> u32 {
        let (mut link, mut height) = (&self.root, self.height);
        loop {
            match link.as_deref() {
                None => return 0,
                Some(Node::Leaf(entries)) => return entries[index % LEAF],
                Some(Node::Branch(children)) => {
                    height -= BRANCH_BITS;
                    link = &children[branch_index(index, height)];
                }
            }
        }
    }

    /// Leaves the table shared if the entry is there already.
    #[inline]
    pub fn set(&mut self, index: usize, entry: u32) {
        if self.get(index) != entry {
            self.replace(index, entry);
        }
    }

    #[inline]
    pub fn replace(&mut self, index: usize, entry: u32) {
        let (mut link, mut height) = (&mut self.root, self.height);
        loop {
            match Rc::make_mut(link.get_or_insert_with(|| empty_node(height))) {
                Node::Leaf(entries) => return entries[index % LEAF] = entry,
                Node::Branch(children) => {
                    height -= BRANCH_BITS;
                    link = &mut children[branch_index(index, height)];
                }
            }
        }
    }

    /// Visits each index, in order, at which the tables differ, with the two entries.
    /// They have the same length, or one is [`Table::default`].
    pub fn differences(&self, other: &Table, mut visit: impl FnMut(usize, u32, u32)) {
        let height = self.height.max(other.height);
        compare(&self.root, &other.root, 0, height, &mut visit);
    }
}

#[cold]
fn empty_node(height: u32) -> Rc<Node> {
    Rc::new(match height {
        0 => Node::Leaf([0; LEAF]),
        _ => Node::Branch(Default::default()),
    })
}

fn same(one: &Link, other: &Link) -> bool {
    one.as_ref().map(Rc::as_ptr) == other.as_ref().map(Rc::as_ptr)
}

fn entries(link: &Link) -> &[u32; LEAF] {
    match link.as_deref() {
        Some(Node::Leaf(entries)) => entries,
        _ => &[0; LEAF],
    }
}

fn children(link: &Link) -> &[Link; BRANCH] {
    match link.as_deref() {
        Some(Node::Branch(children)) => children,
        _ => const { &[const { None }; BRANCH] },
    }
}

fn compare(
    one: &Link,
    other: &Link,
    first: usize,
    height: u32,
    visit: &mut impl FnMut(usize, u32, u32),
) {
    if same(one, other) {
        return;
    }
    if height == 0 {
        let (one, other) = (entries(one), entries(other));
        let mut unequal =
            (0..LEAF).fold(0, |bits, at| bits | u32::from(one[at] != other[at]) << at);
        while unequal != 0 {
            let at = unequal.trailing_zeros() as usize;
            visit(first + at, one[at], other[at]);
            unequal &= unequal - 1;
        }
        return;
    }
    let height = height - BRANCH_BITS;
    for (at, (one, other)) in children(one).iter().zip(children(other)).enumerate() {
        if !same(one, other) {
            let first = first + (at << (LEAF_BITS + height));
            compare(one, other, first, height, visit);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behaves_as_a_vector() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in [1, 32, 33, 512, 513, 9000] {
            let (mut table, mut vector) = (Table::new(length), vec![0; length]);
            for _ in 0..50 {
                let (old_table, old_vector) = (table.clone(), vector.clone());
                for _ in 0..random.u8(..9) {
                    let (index, entry) = (random.usize(..length), random.u32(..3));
                    table.set(index, entry);
                    vector[index] = entry;
                }
                let mut found = Vec::new();
                old_table.differences(&table, |index, old, new| found.push((index, old, new)));
                let all = (0..length).map(|index| (index, old_vector[index], vector[index]));
                assert_eq!(
                    found,
                    Vec::from_iter(all.filter(|(_, old, new)| old != new))
                );
            }
            assert!((0..length).all(|index| table.get(index) == vector[index]));
        }
    }
}

//! A sparse array whose copies share what they have in common.
//!
//! Each block has its own tables, but differs from its neighbours in few entries. In a trie that
//! copies only the path to a change, a block costs its changes, and so does comparing two blocks.
//! The first entries stay out of the trie, because most tables have no more than those.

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
#[derive(Clone)]
pub struct Table<const NEAR: usize> {
    near: [u32; NEAR],
    root: Link,
    /// How many bits an index has beyond a leaf's.
    height: u32,
}

fn branch_index(index: usize, height: u32) -> usize {
    (index >> (LEAF_BITS + height)) % BRANCH
}

impl<const NEAR: usize> Default for Table<NEAR> {
    fn default() -> Self {
        Table::new(0)
    }
}

impl<const NEAR: usize> Table<NEAR> {
    pub fn new(length: usize) -> Self {
        let bits = length.saturating_sub(NEAR).next_power_of_two().ilog2();
        Table {
            near: [0; NEAR],
            root: None,
            height: bits.saturating_sub(LEAF_BITS).next_multiple_of(BRANCH_BITS),
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> u32 {
        match self.near.get(index) {
            Some(&entry) => entry,
            None => self.get_far(index - NEAR),
        }
    }

    fn get_far(&self, index: usize) -> u32 {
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
        match self.near.get_mut(index) {
            Some(old) => *old = entry,
            None => self.set_far(index - NEAR, entry),
        }
    }

    #[inline(never)]
    fn set_far(&mut self, index: usize, entry: u32) {
        if self.get_far(index) == entry {
            return;
        }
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
    #[inline]
    pub fn differences(&self, other: &Self, mut visit: impl FnMut(usize, u32, u32)) {
        compare_entries(&self.near, &other.near, 0, &mut visit);
        if !same(&self.root, &other.root) {
            let height = self.height.max(other.height);
            compare(&self.root, &other.root, NEAR, height, &mut visit);
        }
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

#[inline]
fn compare_entries<const COUNT: usize>(
    one: &[u32; COUNT],
    other: &[u32; COUNT],
    first: usize,
    visit: &mut (impl FnMut(usize, u32, u32) + ?Sized),
) {
    /// A product with it has the low bits of the other factor's eight bytes in its top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    // In this form the comparisons become vector instructions.
    let mut flags = [0; LEAF];
    for at in 0..COUNT {
        flags[at] = u8::from(one[at] != other[at]);
    }
    let mut unequal = (flags.as_chunks().0.iter().rev()).fold(0, |bits, &eight| {
        bits << 8 | u64::from_le_bytes(eight).wrapping_mul(GATHER) >> 56
    });
    while unequal != 0 {
        let at = unequal.trailing_zeros() as usize % COUNT;
        visit(first + at, one[at], other[at]);
        unequal &= unequal - 1;
    }
}

fn compare(
    one: &Link,
    other: &Link,
    first: usize,
    height: u32,
    visit: &mut dyn FnMut(usize, u32, u32),
) {
    if height == 0 {
        return compare_entries(entries(one), entries(other), first, visit);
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
        for length in [1, 4, 5, 36, 37, 516, 517, 9000] {
            let (mut table, mut vector) = (Table::<4>::new(length), vec![0; length]);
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

//! Which file each address of a process is in.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::files::FileId;

/// A place in a file, which is the same wherever a process has loaded it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    pub file: FileId,
    pub offset: u64,
}

/// By their starts, the end of each mapping and what is at its start. They don't overlap.
#[derive(Clone, Default)]
pub struct Mappings(BTreeMap<u64, (u64, Address)>);

impl Mappings {
    /// The recording doesn't say what is unmapped, so a mapping replaces what it covers.
    pub fn insert(&mut self, range: Range<u64>, first: Address) {
        if range.is_empty() {
            return;
        }
        if let Some(tail) = self.containing(range.end) {
            self.0.insert(range.end, tail);
        }
        self.0.extract_if(range.clone(), |_, _| true).for_each(drop);
        if let Some((_, (end, _))) = self.0.range_mut(..range.start).next_back() {
            *end = range.start.min(*end);
        }
        self.0.insert(range.start, (range.end, first));
    }

    pub fn find(&self, address: u64) -> Option<Address> {
        self.containing(address).map(|(_, found)| found)
    }

    fn containing(&self, address: u64) -> Option<(u64, Address)> {
        let (start, &(end, first)) = self.0.range(..=address).next_back()?;
        let offset = first.offset.checked_add(address - start)?;
        (address < end).then_some((end, Address { offset, ..first }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_mapping_of_an_address_counts() {
        let ranges = [10..40, 15..20, 18..30, 0..12, 35..35, 14..31, 38..45];
        let mut mappings = Mappings::default();
        let mut expected = [None; 50];
        for (file, range) in ranges.into_iter().enumerate() {
            mappings.insert(range.clone(), Address { file, offset: 100 });
            for (offset, address) in (100..).zip(range) {
                expected[address as usize] = Some(Address { file, offset });
            }
            assert!((0..50).map(|address| mappings.find(address)).eq(expected));
        }
    }
}

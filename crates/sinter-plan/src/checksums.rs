//! Keeps the checksums of source files out of a Job.
//!
//! Any edit changes its file's checksum, and with it the cache key of each Job that has a function
//! of that file, if only as a copy. LLVM does nothing with a checksum but write it into line
//! tables, so a Job can hold a stand-in, which is exchanged in the object afterwards.

use hashbrown::{HashMap, HashSet};
use memchr::memmem;
use sinter_bitcode::schema::tables::debug::{file, subprogram, unit};
use sinter_link::{Id, Program};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Partition, Plan};

/// Each stand-in starts so, and ends with a hash of the file's name.
const MARK: u64 = 0x9d3c_51f7_e2a8_406b;

/// The MD5 sums that stand-ins took the place of.
#[derive(Debug, Default)]
pub struct Checksums(HashMap<u128, u128>);

impl Plan<'_> {
    /// Changes what [`Plan::emit`] gave for the partition. The Job must compile to an object.
    pub fn hide_checksums(&self, partition: &Partition, bitcode: &mut [u8]) -> Checksums {
        let (program, facts) = (self.analysis.program, &self.analysis.facts);
        let functions = partition.own.iter().chain(&partition.copies);
        let units: HashSet<Id> = functions
            .filter_map(|&id| {
                program
                    .store()
                    .get(facts[id].subprogram?)?
                    .reference(subprogram::UNIT)
            })
            .collect();
        let mut sources: Vec<_> = units
            .into_iter()
            .filter_map(|unit| source(program, unit))
            .collect();
        sources.sort_unstable();

        let mut hidden = HashMap::new();
        for (name, text, sum) in sources {
            let stand_in = u128::from(MARK) << 64 | u128::from(xxh3_64(name));
            // A second place would be the program's own data.
            let places: Vec<usize> = memmem::find_iter(bitcode, text).take(2).collect();
            if let [at] = places[..]
                && hidden.try_insert(stand_in, sum).is_ok()
            {
                bitcode[at..at + text.len()].copy_from_slice(format!("{stand_in:032x}").as_bytes());
            }
        }
        Checksums(hidden)
    }
}

/// The name of a compile unit's file, and its MD5 sum as text and as a number.
fn source<'p>(program: &Program<'p>, unit: Id) -> Option<(&'p [u8], &'p [u8], u128)> {
    let store = program.store();
    let file = store.get(store.get(unit)?.reference(unit::FILE)?)?;
    let name = program.string(file.reference(file::NAME)?)?;
    let text = program.string(file.reference(file::CHECKSUM)?)?;
    let sum = u128::from_str_radix(str::from_utf8(text).ok()?, 16).ok()?;
    (text.len() == 32).then_some((name, text, sum))
}

impl Checksums {
    /// Mends the Job's object, or its split debug info.
    pub fn restore(&self, object: &mut [u8]) {
        let places: Vec<usize> = memmem::find_iter(object, &MARK.to_be_bytes()).collect();
        for at in places {
            if let Some(bytes) = object[at..].first_chunk_mut()
                && let Some(sum) = self.0.get(&u128::from_be_bytes(*bytes))
            {
                *bytes = sum.to_be_bytes();
            }
        }
    }
}

//! Gives each distinct name of a global or comdat a dense number.

use crate::module::Module;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use xxhash_rust::xxh3::xxh3_64;

/// The number of the empty name, which is no name: nothing links to it.
pub const UNNAMED: u32 = 0;

pub fn hash(name: &[u8]) -> u32 {
    xxh3_64(name) as u32
}

fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

#[derive(Debug)]
pub struct Names<'a> {
    /// Hashes and numbers.
    table: HashTable<(u32, u32)>,
    texts: Vec<&'a [u8]>,
    /// For each module, the numbers of its globals' names and then of its comdats'.
    pub of_module: Vec<Vec<u32>>,
}

impl<'a> Names<'a> {
    pub fn number(modules: &mut [Module<'a>]) -> Self {
        let definitions = modules.iter().map(|module| module.definitions).sum();
        let mut names = Self {
            table: HashTable::with_capacity(definitions),
            texts: vec![b""],
            of_module: Vec::new(),
        };
        for module in modules {
            let mut numbers = std::mem::take(&mut module.name_hashes);
            for (slot, text) in numbers.iter_mut().zip(module.names()) {
                *slot = if text.is_empty() {
                    UNNAMED
                } else {
                    names.insert(*slot, text)
                };
            }
            names.of_module.push(numbers);
        }
        names
    }

    fn insert(&mut self, hash: u32, text: &'a [u8]) -> u32 {
        let same =
            |&(other, number): &(u32, u32)| other == hash && self.texts[number as usize] == text;
        match self.table.entry(widen(hash), same, |entry| widen(entry.0)) {
            Entry::Occupied(entry) => entry.get().1,
            Entry::Vacant(entry) => {
                self.texts.push(text);
                entry.insert((hash, self.texts.len() as u32 - 1)).get().1
            }
        }
    }

    pub fn find(&self, text: &[u8]) -> Option<u32> {
        let hash = hash(text);
        let same =
            |&(other, number): &(u32, u32)| other == hash && self.texts[number as usize] == text;
        self.table.find(widen(hash), same).map(|entry| entry.1)
    }

    pub fn text(&self, number: u32) -> &'a [u8] {
        self.texts[number as usize]
    }

    pub fn count(&self) -> usize {
        self.texts.len()
    }
}

//! Many short lists in one allocation.

use std::marker::PhantomData;
use std::ops::Index;

use index_vec::Idx;

pub struct Lists<K, T> {
    starts: Vec<u32>,
    items: Vec<T>,
    key: PhantomData<K>,
}

impl<K: Idx, T: Copy> Lists<K, T> {
    /// With room for this many lists of one item.
    pub fn with_capacity(keys: usize) -> Self {
        let mut starts = Vec::with_capacity(keys + 1);
        starts.push(0);
        Lists {
            starts,
            items: Vec::with_capacity(keys),
            key: PhantomData,
        }
    }

    /// Adds the list of the next key.
    pub fn push(&mut self, list: impl IntoIterator<Item = T>) {
        self.items.extend(list);
        self.starts.push(self.items.len() as u32);
    }

    /// Sorts items into the lists of `keys` keys, and keeps their order within each.
    pub fn grouped(keys: usize, pairs: impl Iterator<Item = (K, T)> + Clone) -> Self {
        let mut starts = vec![0u32; keys + 2];
        for (key, _) in pairs.clone() {
            starts[key.index() + 2] += 1;
        }
        for index in 2..starts.len() {
            starts[index] += starts[index - 1];
        }
        let mut items = match pairs.clone().next() {
            Some((_, filler)) => vec![filler; starts[keys + 1] as usize],
            None => Vec::new(),
        };
        for (key, item) in pairs {
            let next = &mut starts[key.index() + 1];
            items[*next as usize] = item;
            *next += 1;
        }
        starts.pop();
        Lists {
            starts,
            items,
            key: PhantomData,
        }
    }
}

impl<K: Idx, T> Index<K> for Lists<K, T> {
    type Output = [T];

    fn index(&self, key: K) -> &[T] {
        &self.items[self.starts[key.index()] as usize..self.starts[key.index() + 1] as usize]
    }
}

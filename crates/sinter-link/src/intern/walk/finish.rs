//! Ends a module's walk, with its only use of the table that all modules share.

use super::{Scratch, Walk};
use crate::Id;
use crate::intern::table::Table;
use crate::intern::{LOCAL, ModuleMap};
use crate::store::{Chunk, HEADER, tag};
use sinter_bitcode::Error;

impl Walk<'_, '_> {
    /// Gives every node its id, and copies out the records that no other module has stored.
    pub(super) fn finish(self, table: &Table) -> crate::Result<(ModuleMap, Chunk)> {
        let Self {
            module,
            mut map,
            scratch:
                Scratch {
                    nodes,
                    words,
                    batch,
                    ids,
                    ..
                },
            ..
        } = self;
        for (position, node) in (0..)
            .zip(nodes.iter_mut())
            .filter(|(_, node)| node.kept_as == 0)
        {
            if let Some(digest) = node.digest {
                batch.push(digest, position);
            } else {
                node.kept_as = table.fresh_id(ids)?;
                map.slots[node.slot as usize] = node.kept_as;
            }
        }
        table.resolve(batch, ids, |position, id, is_new| {
            let node = &mut nodes[position as usize];
            map.slots[node.slot as usize] = id;
            node.kept_as = if is_new || node.is_member { id } else { 0 };
        })?;

        let ends = nodes
            .iter()
            .skip(1)
            .map(|next| next.start as usize)
            .chain([words.len()]);
        let kept = nodes
            .iter()
            .zip(ends)
            .filter(|(node, _)| node.kept_as != 0)
            .map(|(node, end)| (node.kept_as, &words[node.start as usize..end]));
        let (count, size) = kept.clone().fold((0, 0), |(count, size), (_, record)| {
            (count + 1, size + record.len())
        });
        let mut chunk = Chunk {
            words: Vec::with_capacity(size),
            starts: Vec::with_capacity(count),
        };
        let mut targets = 0;
        for (id, record) in kept {
            let start = chunk.words.len();
            chunk.starts.push((Id::at(id as usize), start as u32));
            chunk.words.extend_from_slice(record);
            for word in chunk.words[start + HEADER..][..record[1] as usize]
                .iter_mut()
                .filter(|word| **word >= tag::REFERENCE)
            {
                let target = map.slots[(*word & tag::PAYLOAD) as usize];
                targets |= target;
                *word = *word & !tag::PAYLOAD | target;
            }
        }
        if targets & LOCAL != 0 {
            return Err(module.error(Error::malformed(
                "a metadata node refers to a function's local value",
            )));
        }
        Ok((map, chunk))
    }
}

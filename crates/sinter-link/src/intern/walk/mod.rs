//! Walks one module from what it contributes, digesting each record after its operands.
//!
//! A distinct node has no digest, nor has anything that refers to one or lies on a cycle: no other
//! module can hold an equal record, so these skip the shared table.

mod finish;

use super::odr::{self, OdrTypes};
use super::records::{Decoded, Decoder, out_of_range};
use super::table::{Batch, Digest, Table};
use super::{LOCAL, ModuleMap, Seeds, Wanted};
use crate::Id;
use crate::module::{MetadataBlock, Module};
use crate::store::{Chunk, HEADER, tag};
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::global::Kind;
use sinter_bitcode::{Error, Result};
use std::ops::Range;
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

/// During the walk, marks a slot that holds the position of its [`Node`].
const NODE: u32 = 1 << 30;

#[derive(Debug, Clone, Copy)]
struct Node {
    slot: u32,
    /// Where its record starts in the scratch words. It ends where the next one starts.
    start: u32,
    digest: Option<Digest>,
    /// Its digest covers only its name, so the record from the first module to have one counts.
    is_member: bool,
    /// Nonzero if this module stores the record.
    kept_as: u32,
}

/// Buffers that a thread keeps from one module to the next.
#[derive(Debug, Default)]
pub struct Scratch {
    nodes: Vec<Node>,
    words: Vec<u32>,
    operands: Vec<u64>,
    key: Vec<u32>,
    /// Nodes whose operands are being visited, and the words still to look at.
    stack: Vec<(u32, Range<u32>)>,
    deferred: Vec<u32>,
    batch: Batch,
    ids: Range<u32>,
}

struct Walk<'w, 'a> {
    module: &'w Module<'a>,
    decoder: Decoder<'w, 'a>,
    odr: &'w OdrTypes,
    map: ModuleMap,
    scratch: &'w mut Scratch,
}

pub(super) fn walk(
    module: &Module<'_>,
    number: u32,
    seeds: Seeds,
    odr: &OdrTypes,
    table: &Table,
    scratch: &mut Scratch,
) -> crate::Result<(ModuleMap, Chunk)> {
    scratch.nodes.clear();
    scratch.words.clear();
    scratch.stack.clear();
    scratch.deferred.clear();
    let blocks = odr::blocks(module, &seeds.wanted)?;
    let in_file = |cause| module.error(cause);
    let decoder = Decoder::new(module, number).map_err(in_file)?;
    let map = lay_out(module, &decoder, &blocks, &seeds).ok_or_else(super::too_large)?;
    let mut walk = Walk {
        module,
        decoder,
        odr,
        map,
        scratch,
    };
    let owned = walk.seed_claims(&blocks, &seeds, number);
    walk.visit_module(&seeds.wanted, &owned[0])
        .map_err(in_file)?;
    let mut owned = blocks.iter().zip(&owned).skip(1).peekable();
    for (index, body) in module.bodies.iter().enumerate() {
        if seeds.wanted[body.global as usize] == Wanted::Definition {
            let owned = owned
                .next_if(|((of, _), _)| *of == Some(index))
                .map_or(&[][..], |(_, owned)| owned);
            walk.visit_body(index, module.scan(index)?, owned)
                .map_err(in_file)?;
        }
    }
    walk.finish(table)
}

type Blocks<'m> = [(Option<usize>, &'m MetadataBlock)];

fn lay_out(
    module: &Module<'_>,
    decoder: &Decoder<'_, '_>,
    blocks: &Blocks<'_>,
    seeds: &Seeds,
) -> Option<ModuleMap> {
    let mut map = ModuleMap {
        bodies: vec![(0, 0); module.bodies.len()],
        ..ModuleMap::default()
    };
    let mut end = 0;
    let mut take = |length: usize| {
        end += length;
        (end < Id::LIMIT).then(|| ((end - length) as u32, length as u32))
    };
    for space in Space::ALL {
        map.tables[space as usize] = take(decoder.table_length(space))?;
    }
    for &(body, block) in blocks {
        if let Some(body) = body {
            map.bodies[body] = take(block.end() - block.first)?;
        }
    }
    map.slots = vec![0; end];
    for (space, ids) in [(Space::Type, &seeds.types), (Space::Value, &seeds.globals)] {
        map.slots[map.tables[space as usize].0 as usize..][..ids.len()].copy_from_slice(ids);
    }
    Some(map)
}

impl<'w> Walk<'w, '_> {
    /// Fills the slots of merged ODR types and local nodes. Returns the types that each block owns.
    fn seed_claims(&mut self, blocks: &Blocks<'_>, seeds: &Seeds, number: u32) -> Vec<Vec<u32>> {
        let odr = self.odr;
        let mut merged = seeds.claims.iter().enumerate();
        let mut seed = |&(body, block): &(Option<usize>, &MetadataBlock)| {
            let first = body
                .map_or(self.map.tables[Space::Metadata as usize], |body| {
                    self.map.bodies[body]
                })
                .0;
            let slot = |node: u32| (first + node - block.first as u32) as usize;
            (0..)
                .zip(&block.locals)
                .for_each(|(rank, &local)| self.map.slots[slot(local)] = LOCAL | rank);
            let mut owned = Vec::new();
            for (claim, (position, ty)) in block.claims.iter().zip(&mut merged) {
                let Some(ty) = *ty else { continue };
                self.map.slots[slot(claim.number)] = odr.id(ty).index() as u32;
                owned.extend(
                    odr.is_owned_by(ty, number, position)
                        .then_some(slot(claim.number) as u32),
                );
            }
            owned
        };
        blocks.iter().map(&mut seed).collect()
    }

    fn visit_module(&mut self, wanted: &[Wanted], owned: &[u32]) -> Result<()> {
        let module = self.module;
        for ((index, global), &wanted) in (0..)
            .zip(&module.globals)
            .zip(wanted)
            .filter(|(_, wanted)| **wanted != Wanted::Nothing)
        {
            let operands = global
                .operands
                .into_iter()
                .filter(|_| wanted == Wanted::Definition)
                .map(|operand| (Space::Value, operand));
            let properties = [
                (Space::AttributeList, global.attributes),
                (Space::Section, global.section),
                (Space::Collector, global.collector),
            ];
            for (space, reference) in operands
                .chain(properties)
                .filter(|(_, reference)| *reference != 0)
            {
                self.visit(space, reference - 1)?;
            }
            if global.head.kind != Kind::Alias {
                for attachment in module.attachments_of(index) {
                    self.visit(Space::MetadataKind, attachment.kind)?;
                    self.visit(Space::Metadata, attachment.node)?;
                }
            }
        }
        for &node in module.named_metadata.iter().flat_map(|(_, nodes)| nodes) {
            self.visit(Space::Metadata, node)?;
        }
        owned.iter().try_for_each(|&slot| self.visit_owned(slot))
    }

    fn visit_body(
        &mut self,
        index: usize,
        scan: &'w crate::module::Scan,
        owned: &[u32],
    ) -> Result<()> {
        (self.decoder.body, self.decoder.body_slots) =
            (scan.metadata.as_deref(), self.map.bodies[index]);
        scan.uses
            .iter()
            .try_for_each(|local| self.visit(local.space(), local.index()))?;
        owned.iter().try_for_each(|&slot| self.visit_owned(slot))
    }

    #[inline]
    fn visit(&mut self, space: Space, index: u32) -> Result<()> {
        let slot = self
            .map
            .slot(space, index.into(), self.decoder.body_slots)
            .ok_or_else(out_of_range)?;
        if self.map.slots[slot as usize] != 0 {
            return Ok(());
        }
        self.scratch.deferred.push(slot);
        self.drain()
    }

    /// Decodes an ODR type that already has its id. It becomes distinct, as it does in LLVM.
    fn visit_owned(&mut self, slot: u32) -> Result<()> {
        let (start, _) = self.decode(slot)?;
        self.scratch.words[start as usize + HEADER] |=
            u32::from(self.scratch.words[start as usize + HEADER] < tag::WIDE);
        self.scratch.nodes.push(Node {
            slot,
            start,
            digest: None,
            is_member: false,
            kept_as: self.map.slots[slot as usize],
        });
        self.defer_operands(start);
        self.drain()
    }

    #[inline]
    fn decode(&mut self, slot: u32) -> Result<(u32, Decoded<'w>)> {
        let start = self.scratch.words.len();
        let decoded = self.decoder.decode(
            &self.map,
            slot,
            &mut self.scratch.operands,
            &mut self.scratch.words,
        )?;
        if self.scratch.words.len() >= Id::LIMIT {
            return Err(Error::new(format_args!(
                "the module's tables hold more than the limit of {} operands",
                Id::LIMIT
            )));
        }
        Ok((start as u32, decoded))
    }

    fn operand_words(&self, start: u32) -> Range<u32> {
        let first = start + HEADER as u32;
        first..first + self.scratch.words[start as usize + 1]
    }

    fn defer_operands(&mut self, start: u32) {
        for at in self.operand_words(start) {
            let word = self.scratch.words[at as usize];
            if word >= tag::REFERENCE && self.map.slots[(word & tag::PAYLOAD) as usize] == 0 {
                self.scratch.deferred.push(word & tag::PAYLOAD);
            }
        }
    }

    #[inline]
    fn open(&mut self, slot: u32) -> Result<()> {
        let (start, decoded) = self.decode(slot)?;
        let position = self.scratch.nodes.len() as u32;
        self.map.slots[slot as usize] = NODE | position;
        let mut digest = None;
        match decoded {
            Decoded::String(text) => digest = Some(bytemuck::cast(xxh3_128_with_seed(text, 1))),
            Decoded::Distinct => self.defer_operands(start),
            Decoded::Uniqued => self
                .scratch
                .stack
                .push((position, self.operand_words(start))),
        }
        self.scratch.nodes.push(Node {
            slot,
            start,
            digest,
            is_member: false,
            kept_as: 0,
        });
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        while let Some(slot) = self.scratch.deferred.pop() {
            if self.map.slots[slot as usize] == 0 {
                self.open(slot)?;
            }
            while let Some((position, rest)) = self.scratch.stack.last_mut() {
                let words = &self.scratch.words;
                let unvisited = |word: u32| {
                    word >= tag::REFERENCE && self.map.slots[(word & tag::PAYLOAD) as usize] == 0
                };
                if let Some(word) = rest
                    .map(|at| words[at as usize])
                    .find(|&word| unvisited(word))
                {
                    self.open(word & tag::PAYLOAD)?;
                } else {
                    let position = *position as usize;
                    self.scratch.stack.pop();
                    let digest = self.digest(position);
                    if digest.is_none() && self.is_value(position) {
                        return Err(Error::malformed("a constant contains itself"));
                    }
                    self.scratch.nodes[position].digest = digest;
                }
            }
        }
        Ok(())
    }

    fn is_value(&self, position: usize) -> bool {
        let (first, length) = self.map.tables[Space::Value as usize];
        (first..first + length).contains(&self.scratch.nodes[position].slot)
    }

    fn digest(&mut self, position: usize) -> Option<Digest> {
        let Scratch {
            nodes, words, key, ..
        } = &mut *self.scratch;
        let start = nodes[position].start as usize;
        let record = &words[start
            ..nodes
                .get(position + 1)
                .map_or(words.len(), |next| next.start as usize)];
        key.clear();
        let operands = &record[HEADER..];
        let in_odr_type = |scope: u32| {
            scope >= tag::REFERENCE
                && self
                    .odr
                    .contains(self.map.slots[(scope & tag::PAYLOAD) as usize])
        };
        let code = record[0].wrapping_sub((Space::Metadata as u32) << 8);
        let mut length = record[1] as usize;
        match odr::member_key(code, operands).map(|places| places.map(|at| operands[at])) {
            Some(member) if in_odr_type(member[0]) => {
                length = member.len();
                key.extend([record[0], 0].into_iter().chain(member));
                nodes[position].is_member = true;
            }
            _ => key.extend_from_slice(record),
        }
        for at in HEADER..HEADER + length {
            if key[at] >= tag::REFERENCE {
                let target = self.map.slots[(key[at] & tag::PAYLOAD) as usize];
                key[at] &= !tag::PAYLOAD;
                if target & NODE == 0 {
                    key[at] |= target;
                } else {
                    key.extend_from_slice(&nodes[(target & !NODE) as usize].digest?);
                }
            }
        }
        Some(bytemuck::cast(xxh3_128(bytemuck::cast_slice(key))))
    }
}

//! A bitcode file as a tree of records that can be edited and written again. Edits made here keep
//! the container intact, so they reach far deeper into the linker than flipped bits do.
//! The fuzz targets use this file too.

use fastrand::Rng;
use sinter_bitcode::codes::{block, metadata};
use sinter_bitcode::file::{File, MAGIC, begin, write_table};
use sinter_bitcode::stream::{
    Block, BlockInfo, Encoding, Entry, Extent, FIRST_ABBREVIATION, Writer,
};

/// Operands at which sizes, indices and casts go wrong.
pub const EXTREMES: [u64; 5] = [1 << 30, u32::MAX as u64, 1 << 32, 1 << 63, u64::MAX];

#[derive(Clone)]
pub struct Tree {
    pub modules: Vec<Module>,
}

#[derive(Clone)]
pub struct Module {
    pub producer: String,
    /// The module's block, with its nested blocks laid out in line.
    pub items: Vec<Item>,
    pub strtab: Vec<u8>,
}

#[derive(Clone)]
pub enum Item {
    Enter(u32),
    Leave,
    Record(Record),
}

#[derive(Clone)]
pub struct Record {
    pub block: u32,
    pub code: u32,
    pub operands: Vec<u64>,
    pub blob: Option<Vec<u8>>,
}

impl Item {
    pub fn record(block: u32, code: u32, operands: &[u64]) -> Self {
        Self::Record(Record {
            block,
            code,
            operands: operands.to_vec(),
            blob: None,
        })
    }
}

impl Tree {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let mut modules = Vec::new();
        for module in File::read(bytes).ok()?.modules {
            let mut items = Vec::new();
            read_block(module.bytes, module.extent, BlockInfo::NONE, 0, &mut items)?;
            modules.push(Module {
                producer: module.producer,
                items,
                strtab: module.strtab.to_vec(),
            });
        }
        Some(Self { modules })
    }

    pub fn write(&self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        for module in &self.modules {
            let mut writer = begin(&module.producer);
            write_items(&mut writer, &module.items);
            write_table(&mut writer, block::STRTAB, module.strtab.clone());
            bytes.extend(&writer.into_segments().concat()[MAGIC.len()..]);
        }
        bytes
    }

    /// Makes one random edit.
    pub fn mutate(&mut self, rng: &mut Rng) {
        let index = rng.usize(..self.modules.len());
        let Module { items, strtab, .. } = &mut self.modules[index];
        let (at, other) = (rng.usize(..items.len()), rng.usize(..items.len()));
        let end = end_of(items, at);
        match (rng.u8(..16), &mut items[at]) {
            (0, _) if at > 0 => drop(items.drain(at..end)),
            (1, _) => drop(items.splice(at..at, items[at..end].to_vec())),
            (2, _) => drop(items.splice(other..other, items[at..end].to_vec())),
            (3, _) if !strtab.is_empty() => {
                let at = rng.usize(..strtab.len());
                strtab[at] = strtab[rng.usize(..strtab.len())];
            }
            (_, Item::Record(record)) => mutate_record(record, rng),
            (_, Item::Enter(id)) => *id = rng.u32(..28),
            (_, Item::Leave) => {}
        }
    }
}

fn mutate_record(record: &mut Record, rng: &mut Rng) {
    let operands = &mut record.operands;
    let at = rng.usize(..operands.len().max(1));
    match (rng.u8(..12), operands.get_mut(at), &mut record.blob) {
        (0, ..) => record.code = rng.u32(..70),
        (1, ..) => operands.truncate(at),
        (2..=4, _, Some(blob)) if !blob.is_empty() => {
            let at = rng.usize(..blob.len());
            blob[at] = rng.u8(..);
        }
        (2, ..) | (_, None, _) => operands.insert(at, rng.u64(..8)),
        (3, Some(operand), _) => *operand = EXTREMES[rng.usize(..EXTREMES.len())],
        (4, Some(operand), _) => *operand ^= 1 << rng.u32(..34),
        (5..=7, Some(operand), _) => *operand = operand.wrapping_add_signed(rng.i64(-3..=3)),
        (8, Some(operand), _) => *operand = 0,
        (_, Some(operand), _) => *operand = rng.u64(..=operand.saturating_mul(2).max(24)),
    }
}

/// The end of the record or whole block that starts at `start`.
fn end_of(items: &[Item], start: usize) -> usize {
    let mut depth = 0;
    let length = items[start..].iter().position(|item| {
        depth += match item {
            Item::Enter(_) => 1,
            Item::Leave => -1,
            Item::Record(_) => 0,
        };
        depth <= 0
    });
    match length {
        Some(length) if depth == 0 => start + length + 1,
        _ => start,
    }
}

fn read_block(
    bytes: &[u8],
    extent: Extent,
    outer: &BlockInfo,
    depth: usize,
    items: &mut Vec<Item>,
) -> Option<()> {
    let mut block = Block::open(bytes, extent, outer);
    let mut own = None;
    items.push(Item::Enter(extent.id));
    loop {
        match block.next_entry().ok()? {
            Entry::End => break,
            Entry::Block(_) if depth > 8 => return None,
            Entry::Block(inner) if inner.id == block::INFO => {
                own = Some(BlockInfo::read(bytes, inner).ok()?);
            }
            Entry::Block(inner) => {
                read_block(
                    bytes,
                    inner,
                    own.as_ref().unwrap_or(outer),
                    depth + 1,
                    items,
                )?;
            }
            Entry::Record(id) => {
                let mut operands = Vec::new();
                let code = block.read(id, &mut operands).ok()?;
                // An index would be stale once the tree is written again.
                if let (block::METADATA, metadata::INDEX_OFFSET | metadata::INDEX) =
                    (extent.id, code)
                {
                    continue;
                }
                let has_blob = (extent.id, code) == (block::METADATA, metadata::STRINGS);
                items.push(Item::Record(Record {
                    block: extent.id,
                    code,
                    operands,
                    blob: has_blob.then(|| block.blob().to_vec()),
                }));
            }
        }
    }
    items.push(Item::Leave);
    Some(())
}

/// Only records with a blob are abbreviated, each by an abbreviation of its own.
fn write_items(writer: &mut Writer, items: &[Item]) {
    let mut open = Vec::new();
    for item in items {
        match (item, open.last_mut()) {
            (Item::Enter(id), _) => open.push((writer.enter(*id, 6), FIRST_ABBREVIATION)),
            (Item::Leave, Some(_)) => writer.leave(open.pop().unwrap().0),
            (Item::Record(record), Some((_, next_id))) => match &record.blob {
                Some(blob) if *next_id < 64 => {
                    let mut encodings = vec![Encoding::Literal(record.code)];
                    encodings.extend(record.operands.iter().map(|_| Encoding::Vbr(6)));
                    encodings.push(Encoding::Blob);
                    writer.define_abbreviation(&encodings);
                    writer.abbreviated(*next_id, &record.operands);
                    writer.blob(vec![blob.clone()]);
                    *next_id += 1;
                }
                _ => writer.record(record.code, &record.operands),
            },
            (_, None) => {}
        }
    }
}

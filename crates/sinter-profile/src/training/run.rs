//! Splits what a process wrote into its records. See [`protocol`].

use sinter_runtime::protocol::{self, Address, record};

use crate::error::ensure;
use crate::{Error, Result};

pub(super) type Word = [u8; 8];

#[derive(Debug, Default)]
pub struct Run<'r> {
    pub map_id: u64,
    /// The mean number of probes between two bursts.
    pub(super) spacing: u64,
    pub(super) checksum: u64,
    /// Slot and count.
    pub(super) counts: Vec<(u32, u64)>,
    pub(super) callees: Vec<RawCallee>,
    pub(super) addresses: Vec<Address>,
    pub(super) bursts: Vec<&'r [Word]>,
}

#[derive(Debug)]
pub(super) struct RawCallee {
    pub slot: u32,
    pub target: u64,
    pub vtable: u64,
    pub calls: u64,
}

pub(super) fn halves(word: Word) -> (u32, u32) {
    let word = u64::from_le_bytes(word);
    (word as u32, (word >> 32) as u32)
}

impl<'r> Run<'r> {
    pub fn from_bytes(bytes: &'r [u8]) -> Result<Self> {
        let number = |word: &Word| u64::from_le_bytes(*word);
        let (words, odd) = bytes.as_chunks();
        if words.first().map(number) != Some(protocol::RUN_MAGIC) {
            return Err(Error::Foreign);
        }
        let [_, version, map_id, spacing, records @ .., checksum] = words else {
            return Err(Error::Damaged("it ends early"));
        };
        if number(version) > protocol::RUN_VERSION {
            return Err(Error::TooNew(
                number(version).try_into().unwrap_or(u32::MAX),
            ));
        }
        let summed = words[..words.len() - 1].iter().map(number);
        let is_intact = odd.is_empty() && summed.fold(0, protocol::checksum) == number(checksum);
        ensure(is_intact, "its checksum is wrong")?;
        let mut run = Self {
            map_id: number(map_id),
            spacing: number(spacing).max(1),
            checksum: number(checksum),
            ..Self::default()
        };
        let mut rest = records;
        while let Some((&head, tail)) = rest.split_first() {
            rest = match (halves(head), tail) {
                ((record::COUNT, slot), [count, rest @ ..]) => {
                    run.counts.push((slot, number(count)));
                    rest
                }
                ((record::CALLEE, slot), [target, vtable, calls, rest @ ..]) => {
                    run.callees.push(RawCallee {
                        slot,
                        target: number(target),
                        vtable: number(vtable),
                        calls: number(calls),
                    });
                    rest
                }
                ((record::ADDRESS, named), [address, size, rest @ ..]) => {
                    run.addresses.push(Address {
                        address: number(address),
                        number: named,
                        size: halves(*size).0,
                    });
                    rest
                }
                ((record::BURST, length), _) if length as usize <= tail.len() => {
                    let (burst, rest) = tail.split_at(length as usize);
                    run.bursts.push(burst);
                    rest
                }
                _ => return Err(Error::Damaged("its records can't be decoded")),
            };
        }
        Ok(run)
    }
}

//! Checks that the parts of a recording lie inside it.
//!
//! The library that reads it believes every length, and would allocate what a damaged one says.

use anyhow::{Context, Result, bail, ensure};
use linux_perf_data::linux_perf_event_reader::RecordType;
use linux_perf_data::linux_perf_event_reader::constants::PERF_RECORD_MISC_MMAP_BUILD_ID;
use linux_perf_data::{Feature, FeatureSet, UserRecordType};

const DAMAGED: &str = "the recording is cut short or damaged";
const PIPE_HEADER_SIZE: u64 = 16;
/// The first version of an event's attributes, and the place of its ids.
const LEAST_ATTRIBUTE_SIZE: u64 = 64 + 16;
const LONGEST_BUILD_ID: u8 = 20;

struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn take(&mut self, length: u64) -> Result<&'a [u8]> {
        let length = usize::try_from(length).unwrap_or(usize::MAX);
        self.0.split_off(..length).context(DAMAGED)
    }

    fn number(&mut self, length: u64) -> Result<u64> {
        let bytes = self.take(length)?.iter().rev();
        Ok(bytes.fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Reads the offset and size of a section. Returns it, and the rest of the file.
    fn section(&mut self, file: &'a [u8]) -> Result<(&'a [u8], Self)> {
        let mut rest = Bytes(file);
        rest.take(self.number(8)?)?;
        Ok((rest.take(self.number(8)?)?, rest))
    }
}

pub fn check(file: &[u8]) -> Result<()> {
    let header = file.strip_prefix(b"PERFILE2");
    let mut header =
        Bytes(header.context("not a recording that perf made on a little-endian machine")?);
    let size = header.number(8)?;
    ensure!(
        size != PIPE_HEADER_SIZE,
        "perf wrote this to a pipe; have it write a file, with -o"
    );
    ensure!(size <= file.len() as u64, DAMAGED);
    ensure!(header.number(8)? >= LEAST_ATTRIBUTE_SIZE, DAMAGED);
    header.section(file)?;
    let (records, mut table) = header.section(file)?;
    ensure!(
        !records.is_empty(),
        "perf was killed before it finished this recording, or is still running"
    );
    let (old_event_types, _) = header.section(file)?;
    ensure!(old_event_types.is_empty(), DAMAGED);
    let mut features = [0; 4];
    for word in &mut features {
        *word = header.number(8)?;
    }
    for feature in FeatureSet(features).iter() {
        let (section, _) = table.section(file)?;
        match feature {
            Feature::EVENT_DESC => check_events(Bytes(section))?,
            Feature::COMPRESSED => bail!("the recording is compressed; record without -z"),
            Feature::DIR_FORMAT => {
                bail!("the recording is in several files; record without --threads")
            }
            _ => {}
        }
    }
    check_records(Bytes(records))
}

fn check_events(mut events: Bytes) -> Result<()> {
    let (count, size) = (events.number(4)?, events.number(4)?);
    for _ in 0..count {
        events.take(size)?;
        let (ids, name_length) = (events.number(4)?, events.number(4)?);
        events.take(name_length + ids * 8)?;
    }
    Ok(())
}

fn check_records(mut records: Bytes) -> Result<()> {
    while !records.0.is_empty() {
        let kind = RecordType(records.number(4)? as u32);
        let (flags, size) = (records.number(2)? as u16, records.number(2)?);
        let body = records.take(size.checked_sub(8).context(DAMAGED)?)?;
        ensure!(
            kind != UserRecordType::PERF_AUXTRACE.into(),
            "the recording holds a hardware trace; record cycles or cpu-clock"
        );
        if kind == RecordType::MMAP2 && flags & PERF_RECORD_MISC_MMAP_BUILD_ID != 0 {
            ensure!(
                body.get(32)
                    .is_some_and(|&length| length <= LONGEST_BUILD_ID),
                DAMAGED
            );
        }
    }
    Ok(())
}

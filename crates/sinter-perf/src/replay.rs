//! Follows a recording's processes, and counts the stacks of its samples.

use std::collections::{BTreeMap, HashMap};
use std::io::Cursor;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use linux_perf_data::linux_perf_event_reader::constants::{PERF_CONTEXT_MAX, PERF_CONTEXT_USER};
use linux_perf_data::linux_perf_event_reader::{
    CpuMode, EventRecord, Mmap2FileId, PerfEventType, RawData, SampleRecord, SoftwareCounterType,
};
use linux_perf_data::{PerfFileReader, PerfFileRecord};
use sinter_profile::STACK_DEPTH;

use crate::files::Files;
use crate::mappings::{Address, Mappings};
use crate::unwind::Unwinder;

const DAMAGED: &str = "the recording is damaged";
/// With fewer samples, most of a program's branches and calls are guesses.
const ENOUGH_SAMPLES: u64 = 2000;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Stack {
    /// The sample was taken in other code, which these frames had called.
    pub starts_outside: bool,
    /// In imported files, from the innermost. A caller's is inside its call.
    pub addresses: Vec<Address>,
}

#[derive(Default)]
pub struct Replay {
    pub stacks: BTreeMap<Stack, u64>,
    pub samples: u64,
    /// The samples that were taken in imported files, and those of them that have a caller.
    inside: u64,
    with_caller: u64,
    lost: u64,
}

/// The samples of such an event fall where the program spends its time.
fn measures_work(event: &PerfEventType) -> bool {
    use SoftwareCounterType::{CpuClock, TaskClock};
    matches!(
        event,
        PerfEventType::Hardware(..)
            | PerfEventType::DynamicPmu(..)
            | PerfEventType::Software(CpuClock | TaskClock)
    )
}

pub fn replay(recording: &[u8], files: &mut Files) -> Result<Replay> {
    let PerfFileReader {
        mut perf_file,
        mut record_iter,
    } = PerfFileReader::parse_file(Cursor::new(recording)).context(DAMAGED)?;
    let events = perf_file.event_attributes().iter();
    let is_used: Vec<bool> = events
        .map(|event| measures_work(&event.attr.type_))
        .collect();
    ensure!(
        is_used.contains(&true),
        "none of its events measures time; record cycles or cpu-clock"
    );
    let build_ids = perf_file.build_ids().context(DAMAGED)?.into_values();
    let build_ids: HashMap<_, _> = build_ids.map(|file| (file.path, file.build_id)).collect();

    let mut replay = Replay::default();
    let mut unwinder = Unwinder::default();
    let mut processes = HashMap::<i32, Rc<Mappings>>::new();
    while let Some(record) = record_iter.next_record(&mut perf_file).context(DAMAGED)? {
        let PerfFileRecord::EventRecord { attr_index, record } = record else {
            continue;
        };
        let mut map =
            |pid, start: u64, length, offset, path: RawData, build_id: Option<&Vec<u8>>| {
                let path = path.as_slice();
                let build_id = build_id.or(build_ids.get(&*path));
                let file = files.id(&path, build_id.map_or(&[], Vec::as_slice));
                let mappings = Rc::make_mut(processes.entry(pid).or_default());
                mappings.insert(
                    start..start.saturating_add(length),
                    Address { file, offset },
                );
            };
        match record.parse().context(DAMAGED)? {
            EventRecord::Mmap(it) => {
                map(it.pid, it.address, it.length, it.page_offset, it.path, None)
            }
            EventRecord::Mmap2(it) => {
                let build_id = match &it.file_id {
                    Mmap2FileId::BuildId(id) => Some(id),
                    Mmap2FileId::InodeAndVersion(_) => None,
                };
                map(
                    it.pid,
                    it.address,
                    it.length,
                    it.page_offset,
                    it.path,
                    build_id,
                );
            }
            // A new thread keeps its process's id.
            EventRecord::Fork(fork) if fork.pid != fork.ppid => {
                let inherited = processes.get(&fork.ppid).cloned();
                processes.insert(fork.pid, inherited.unwrap_or_default());
            }
            EventRecord::Comm(name) if name.is_execve => drop(processes.remove(&name.pid)),
            EventRecord::Lost(lost) => replay.lost = replay.lost.saturating_add(lost.count),
            EventRecord::Sample(sample) if is_used[attr_index] => {
                replay.samples += 1;
                let mappings = sample.pid.and_then(|pid| processes.get(&pid));
                if let (CpuMode::User, Some(mappings)) = (sample.cpu_mode, mappings) {
                    let addresses = match unwinder.unwind(&sample, mappings, files)? {
                        Some(addresses) => addresses,
                        None => call_chain(&sample, mappings),
                    };
                    replay.count(&addresses, files)?;
                }
            }
            _ => {}
        }
    }
    ensure!(
        replay.samples > 0,
        "the recording has no samples; let the program run longer"
    );
    Ok(replay)
}

/// What the kernel found by following frame pointers. Code without them leads it astray, so the
/// chain ends at the first address that is not mapped.
fn call_chain(sample: &SampleRecord, mappings: &Mappings) -> Vec<Address> {
    let chain = sample.callchain.iter();
    let chain = chain.flat_map(|chain| (0..chain.len()).filter_map(|at| chain.get(at)));
    // The mark is followed by the sample's own address.
    let returns = chain.skip_while(|&mark| mark != PERF_CONTEXT_USER).skip(2);
    let calls = returns
        .take_while(|&address| address < PERF_CONTEXT_MAX)
        .map(|address| address.wrapping_sub(1));
    let addresses = sample.ip.into_iter().chain(calls);
    addresses
        .map_while(|address| mappings.find(address))
        .collect()
}

impl Replay {
    /// Keeps the innermost run of frames that are in imported files.
    fn count(&mut self, addresses: &[Address], files: &mut Files) -> Result<()> {
        let mut stack = Stack {
            starts_outside: false,
            addresses: Vec::new(),
        };
        for (depth, &address) in addresses.iter().enumerate() {
            let file = files.touch(address.file)?;
            file.ticks += u64::from(depth == 0);
            match file.imported() {
                Some(_) => stack.addresses.push(address),
                None if stack.addresses.is_empty() => stack.starts_outside = true,
                None => break,
            }
        }
        if stack.addresses.is_empty() {
            return Ok(());
        }
        if !stack.starts_outside {
            self.inside += 1;
            self.with_caller += u64::from(addresses.len() > 1);
        }
        stack
            .addresses
            .truncate(STACK_DEPTH - usize::from(stack.starts_outside));
        *self.stacks.entry(stack).or_default() += 1;
        Ok(())
    }

    pub fn warnings(&self) -> Vec<String> {
        let Self {
            samples,
            inside,
            lost,
            ..
        } = *self;
        let mut warnings = Vec::new();
        if self.with_caller * 2 < inside {
            warnings.push(
                "most samples have no callers, so contexts and the targets of indirect calls are \
                 missing; record with --call-graph dwarf, or with -g after compiling with \
                 -fno-omit-frame-pointer"
                    .into(),
            );
        }
        if inside < ENOUGH_SAMPLES {
            warnings.push(format!(
                "only {inside} samples are in the program's code; record for longer, or merge several imports"
            ));
        }
        if lost > samples / 10 {
            warnings.push(format!(
                "perf lost {lost} records; record with a lower -F or a larger -m"
            ));
        }
        warnings
    }
}

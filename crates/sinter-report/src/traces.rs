//! Gives the hottest traces the text of their source lines.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hashbrown::HashMap;
use sinter_plan::explain::{Explainer, Source};

use crate::findings::Roster;
use crate::model::{Trace, TraceLine};
use crate::text::readable;

const MOST_TRACES: usize = 25;
const LARGEST_FILE: u64 = 64 << 20;
const LONGEST_LINE: usize = 200;

pub fn list(explainer: &Explainer, roster: &Roster) -> Vec<Trace> {
    let mut files = HashMap::new();
    let mut traces = Vec::new();
    for trace in explainer.traces(MOST_TRACES) {
        let mut lines: Vec<TraceLine> = Vec::new();
        for stretch in &trace.stretches {
            let function = roster.indexes[&stretch.function];
            let source = roster.functions[function as usize].source;
            let mut numbers: Vec<Option<u32>> = stretch.lines.iter().copied().map(Some).collect();
            // The compiler makes blocks that belong to no line.
            let enters = lines.last().is_none_or(|last| last.depth != stretch.depth);
            if numbers.is_empty() && (source.line == 0 || enters) {
                numbers.push(None);
            }
            for line in numbers {
                let last = lines.last().map(|last| (last.depth, last.line));
                if line.is_some() && last == Some((stretch.depth, line)) {
                    continue;
                }
                let text = line.and_then(|line| {
                    let file = files.entry((source.folder, source.file));
                    file.or_insert_with(|| read(source))
                        .get(line as usize - 1)
                        .cloned()
                });
                lines.push(TraceLine {
                    function,
                    depth: stretch.depth,
                    line,
                    block: stretch.block,
                    source: text.unwrap_or_default(),
                    exits: 0,
                });
            }
            lines
                .last_mut()
                .into_iter()
                .for_each(|last| last.exits += stretch.exits);
        }
        traces.push(Trace {
            starts: trace.starts,
            completions: trace.completions,
            share: trace.share,
            lines,
        });
    }
    traces
}

/// The lines of a source file, if it is still there.
fn read(source: Source) -> Vec<String> {
    let path = Path::new(OsStr::from_bytes(source.folder)).join(OsStr::from_bytes(source.file));
    let is_fit = fs::metadata(&path).is_ok_and(|file| file.is_file() && file.len() <= LARGEST_FILE);
    let text = is_fit
        .then(|| fs::read(path).ok())
        .flatten()
        .unwrap_or_default();
    let line = |line: &[u8]| {
        let words = line[..line.len().min(LONGEST_LINE)]
            .trim_ascii()
            .split(|&it| it == b'\t');
        words.map(readable).collect::<Vec<_>>().join(" ")
    };
    text.split(|&letter| letter == b'\n').map(line).collect()
}

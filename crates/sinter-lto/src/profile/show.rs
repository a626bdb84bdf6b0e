//! Prints a profile for people.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{Result, Write};

use sinter_profile::{
    Arrival, Callee, Counts, Function, FunctionId, Name, Place, Profile, Samples, Trace,
};

/// A site's other callees are left out of the summary.
const CALLEES_SHOWN: usize = 4;
/// So are the outer parts of a sampled stack.
const PLACES_SHOWN: usize = 4;
const INDENT_LIMIT: usize = 30;

pub fn summary(profile: &Profile, top: usize, out: &mut impl Write) -> Result<()> {
    if !profile.samples.stacks.is_empty() {
        write_samples(&profile.samples, top, out)?;
        if profile.functions.is_empty() {
            return Ok(());
        }
        writeln!(out)?;
    }
    let counted = || (profile.functions.iter()).filter_map(|it| Some((it, it.counts.as_ref()?)));
    let mut by_blocks: Vec<_> = counted()
        .map(|(it, counts)| (sum(counts.blocks(&it.shape)), it, counts))
        .collect();
    by_blocks.retain(|&(blocks, ..)| blocks > 0);
    by_blocks.sort_by_key(|&(blocks, ..)| Reverse(blocks));
    let all = sum(by_blocks.iter().map(|&(blocks, ..)| blocks));
    writeln!(
        out,
        "{} functions, of which {} ran {all} blocks; {} contexts; {} traces",
        profile.functions.len(),
        by_blocks.len(),
        profile.contexts.len(),
        profile.traces.len()
    )?;

    if !by_blocks.is_empty() {
        writeln!(
            out,
            "\nHottest functions\n{:>8} {:>13}",
            "blocks", "entries"
        )?;
    }
    for &(blocks, function, counts) in by_blocks.iter().take(top) {
        writeln!(
            out,
            "{:>8} {:>13}  {}",
            percent(blocks, all),
            counts.entries,
            name(&function.name)
        )?;
    }

    let sites =
        counted().flat_map(|(function, counts)| counts.calls.iter().map(move |it| (function, it)));
    let mut sites: Vec<_> = sites.collect();
    sites.sort_by_cached_key(|(_, (_, callees))| Reverse(sum(callees.values().copied())));
    if !sites.is_empty() {
        writeln!(out, "\nHottest indirect calls")?;
    }
    for &(function, (&site, callees)) in sites.iter().take(top) {
        let (calls, place) = (sum(callees.values().copied()), site_place(function, site));
        writeln!(
            out,
            "  {calls} calls at {place} in {}",
            name(&function.name)
        )?;
        for (count, text) in callee_lines(profile, callees).iter().take(CALLEES_SHOWN) {
            writeln!(out, "{:>10}  {text}", percent(*count, calls))?;
        }
    }

    let mut traces: Vec<&Trace> = profile.traces.iter().collect();
    traces.sort_by_cached_key(|trace| Reverse(trace.blocks_run()));
    if !traces.is_empty() {
        writeln!(out, "\nHottest traces")?;
    }
    traces
        .iter()
        .take(top)
        .try_for_each(|trace| write_trace(profile, trace, out))
}

fn write_samples(samples: &Samples, top: usize, out: &mut impl Write) -> Result<()> {
    let (all, stacks) = (samples.total(), samples.stacks.len());
    writeln!(
        out,
        "{all} samples of {stacks} call stacks\n\nHottest stacks, from the innermost function"
    )?;
    let place = |place: &Place| {
        let function = demangled(&samples.names[place.name as usize].symbol);
        match place.line {
            0 => function,
            line => format!("{function}:{line}"),
        }
    };
    let mut by_text = BTreeMap::<Vec<String>, u64>::new();
    let frames: Vec<Vec<String>> = (samples.frames.iter())
        .map(|places| match &places[..] {
            [] => vec!["other code".into()],
            _ => places.iter().rev().map(place).collect(),
        })
        .collect();
    for (stack, &ticks) in &samples.stacks {
        let places = stack.iter().flat_map(|&frame| &frames[frame as usize]);
        let count = by_text
            .entry(places.take(PLACES_SHOWN).cloned().collect())
            .or_default();
        *count = count.saturating_add(ticks);
    }
    let mut hottest = Vec::from_iter(by_text);
    hottest.sort_by_key(|&(_, ticks)| Reverse(ticks));
    (hottest.iter().take(top)).try_for_each(|(places, ticks)| {
        writeln!(out, "{:>8}  {}", percent(*ticks, all), places.join(" < "))
    })
}

/// Returns whether any function has this symbol, or this name without its parameters.
pub fn functions(profile: &Profile, wanted: &[u8], out: &mut impl Write) -> Result<bool> {
    let is_wanted = |function: &Function| {
        let text = demangled(&function.name.symbol);
        function.name.symbol == wanted || text.split('(').next().map(str::as_bytes) == Some(wanted)
    };
    let mut found = false;
    for (id, function) in (0..)
        .zip(&profile.functions)
        .filter(|(_, it)| is_wanted(it))
    {
        found = true;
        writeln!(out, "{}, key {:016x}", name(&function.name), function.key)?;
        if let Some(counts) = &function.counts {
            write_counts(profile, function, counts, "  ", out)?;
        }
        for (&block, branch) in &function.branches {
            let (place, misses) = (
                block_place(function, block),
                percent(branch.misses, branch.samples),
            );
            writeln!(
                out,
                "  branch at {place}: {misses} of {} samples mispredicted",
                branch.samples
            )?;
        }
        for context in profile.contexts.iter().filter(|it| it.function == id) {
            write!(out, "  sampled")?;
            for caller in &context.callers {
                let function = &profile.functions[caller.function as usize];
                write!(
                    out,
                    " under {} at {}",
                    name(&function.name),
                    site_place(function, caller.site)
                )?;
            }
            writeln!(out)?;
            write_counts(profile, function, &context.counts, "    ", out)?;
        }
        for trace in profile
            .traces
            .iter()
            .filter(|it| it.steps[0].function == id)
        {
            write_trace(profile, trace, out)?;
        }
    }
    Ok(found)
}

fn write_counts(
    profile: &Profile,
    function: &Function,
    counts: &Counts,
    indent: &str,
    out: &mut impl Write,
) -> Result<()> {
    writeln!(out, "{indent}entries: {}", counts.entries)?;
    let mut edges = 0..;
    for ((number, block), count) in (0..)
        .zip(&function.shape.blocks)
        .zip(counts.blocks(&function.shape))
    {
        let ways = block.successors.iter().zip(&mut edges);
        let ways: String = ways
            .map(|(to, edge)| format!(", {} to block {to}", counts.edge(edge)))
            .collect();
        let line =
            source_line(function, block.line).map_or(String::new(), |it| format!(" at {it}"));
        if count > 0 {
            writeln!(out, "{indent}block {number}{line}: {count}{ways}")?;
        }
    }
    for (&site, callees) in &counts.calls {
        for (count, text) in callee_lines(profile, callees) {
            writeln!(
                out,
                "{indent}call at {}: {count} to {text}",
                site_place(function, site)
            )?;
        }
    }
    Ok(())
}

/// The most called comes first.
fn callee_lines(profile: &Profile, callees: &BTreeMap<Callee, u64>) -> Vec<(u64, String)> {
    let describe = |callee: &Callee| {
        let named = |id: FunctionId| name(&profile.functions[id as usize].name);
        let target = callee
            .function
            .map_or("code outside the program".into(), named);
        match callee.vtable {
            Some(at) => format!(
                "{target} through {}+{}",
                name(&profile.variables[at.variable as usize]),
                at.offset
            ),
            None => target,
        }
    };
    let mut lines: Vec<_> = callees
        .iter()
        .map(|(callee, &count)| (count, describe(callee)))
        .collect();
    lines.sort_by_key(|&(count, _)| Reverse(count));
    lines
}

/// A line for each stretch within one function, indented by the depth of calls.
fn write_trace(profile: &Profile, trace: &Trace, out: &mut impl Write) -> Result<()> {
    let completing = percent(trace.completions(), trace.starts);
    write!(
        out,
        "  trace: {} starts, {completing} complete",
        trace.starts
    )?;
    let mut last = String::new();
    for ((index, step), depth) in (0..).zip(&trace.steps).zip(trace.depths()) {
        let function = &profile.functions[step.function as usize];
        if index == 0 || step.arrival != Arrival::Branch {
            let indent = 4 + 2 * depth.min(INDENT_LIMIT);
            write!(out, "\n{:indent$}{}", "", name(&function.name))?;
            last.clear();
        }
        let (line, place) = match step.arrival {
            Arrival::Return(site) => (
                function.shape.sites[site as usize].line,
                site_place(function, site),
            ),
            _ => (
                function.shape.blocks[step.block as usize].line,
                block_place(function, step.block),
            ),
        };
        // The compiler makes blocks that belong to no line.
        let is_shown = line > 0 || function.file.is_empty();
        if is_shown && place != last {
            write!(
                out,
                "{}{place}",
                if last.is_empty() { " at " } else { ", " }
            )?;
            last = place;
        }
        if let Some(&exits) = trace.exits.get(&index) {
            write!(out, " ({} leave)", percent(exits, trace.starts))?;
        }
    }
    writeln!(out)
}

fn source_line(function: &Function, line: u32) -> Option<String> {
    let file = function.file.rsplit(|&letter| letter == b'/').next()?;
    (line > 0).then(|| format!("{}:{line}", printable(file)))
}

fn block_place(function: &Function, block: u32) -> String {
    let line = function.shape.blocks[block as usize].line;
    source_line(function, line).unwrap_or_else(|| format!("block {block}"))
}

fn site_place(function: &Function, site: u32) -> String {
    let line = function.shape.sites[site as usize].line;
    source_line(function, line).unwrap_or_else(|| format!("site {site}"))
}

fn name(name: &Name) -> String {
    match name.unit.is_empty() {
        true => demangled(&name.symbol),
        false => format!("{} [{}]", demangled(&name.symbol), printable(&name.unit)),
    }
}

fn demangled(symbol: &[u8]) -> String {
    printable(&crate::demangle::demangled(symbol))
}

/// Control characters would command the terminal.
fn printable(text: &[u8]) -> String {
    let escape = |letter: char| match letter.is_control() {
        true => letter.escape_default().to_string(),
        false => letter.to_string(),
    };
    String::from_utf8_lossy(text).chars().map(escape).collect()
}

fn sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

//! Forms traces from the steps that bursts recorded.
//!
//! A trace starts at a hot place: first the targets of backward branches, then the places where
//! traces are left, and then the returns that no trace covers yet. From there it goes wherever most
//! of its executions went, until that is a backward branch, the start of another trace or a place
//! that it has been to, or until few executions are left.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hashbrown::HashMap;

use crate::{Arrival, Step, Trace};

/// A place is hot with this many samples, or with this share of all if that is more.
const HOT_SAMPLES: usize = 8;
const HOT_SHARE: usize = 50_000;
/// At least this share of a trace's starts reach its end.
const LEAST_COMPLETION: f64 = 0.2;
const LENGTH_LIMIT: usize = 256;
/// Past this many steps, bursts are left out.
const STREAM_LIMIT: usize = 4 << 20;

#[derive(Clone, Copy)]
struct Entry {
    step: Step,
    /// The start of a block, or a site that is returned to.
    place: u32,
    is_backward: bool,
    follows_cut: bool,
    /// How often it was repeated.
    times: u32,
}

#[derive(Default)]
pub(super) struct Stream {
    entries: Vec<Entry>,
    place_ids: HashMap<Step, u32>,
    /// The entries at each place.
    places: Vec<Vec<u32>>,
    is_cut: bool,
    is_full: bool,
    /// How many events the entries come from.
    events: usize,
}

/// A trace's first step doesn't say where it was called from.
fn as_start(step: Step) -> Step {
    let arrival = match step.arrival {
        Arrival::Call(_) => Arrival::Branch,
        other => other,
    };
    Step { arrival, ..step }
}

impl Stream {
    pub fn begin_burst(&mut self, events: usize) {
        self.is_full = self.entries.len() >= STREAM_LIMIT;
        self.events += if self.is_full { 0 } else { events };
    }

    pub fn cut(&mut self) {
        self.is_cut = true;
    }

    pub fn push(&mut self, step: Step, is_backward: bool, times: u64) {
        if self.is_full {
            return;
        }
        let place = *self.place_ids.entry(as_start(step)).or_insert_with(|| {
            self.places.push(Vec::new());
            self.places.len() as u32 - 1
        });
        self.places[place as usize].push(self.entries.len() as u32);
        self.entries.push(Entry {
            step,
            place,
            is_backward,
            follows_cut: std::mem::take(&mut self.is_cut),
            times: times.try_into().unwrap_or(u32::MAX),
        });
    }

    /// `probes` is how many ran in all.
    pub fn into_traces(self, probes: f64) -> Vec<Trace> {
        let mut former = Former {
            stream: &self,
            scale: probes / self.events.max(1) as f64,
            hot: HOT_SAMPLES.max(self.entries.len() / HOT_SHARE) as u64,
            is_covered: vec![false; self.entries.len()],
            is_tried: vec![false; self.places.len()],
            is_start: vec![false; self.places.len()],
            exits: Vec::new(),
            traces: Vec::new(),
        };
        let loops = former.hot_places(|entry| entry.is_backward);
        (loops.iter()).for_each(|&place| former.is_start[place as usize] = true);
        former.form_all(loops);
        for place in former.hot_places(|entry| matches!(entry.step.arrival, Arrival::Return(_))) {
            former.form_all(vec![place]);
        }
        former.traces.sort_by_key(|trace| Reverse(trace.starts));
        former.traces
    }

    fn samples(&self, entries: &[u32]) -> u64 {
        let times = |&index: &u32| u64::from(self.entries[index as usize].times);
        entries.iter().map(times).sum()
    }
}

struct Former<'s> {
    stream: &'s Stream,
    /// How many executions a sample stands for.
    scale: f64,
    hot: u64,
    /// By entry, whether it is part of some trace's execution.
    is_covered: Vec<bool>,
    is_tried: Vec<bool>,
    is_start: Vec<bool>,
    /// The places that the latest traces are left for.
    exits: Vec<u32>,
    traces: Vec<Trace>,
}

impl Former<'_> {
    /// The hottest comes first.
    fn hot_places(&self, counts: impl Fn(&Entry) -> bool) -> Vec<u32> {
        let mut samples = vec![0; self.stream.places.len()];
        for entry in self.stream.entries.iter().filter(|entry| counts(entry)) {
            samples[entry.place as usize] += u64::from(entry.times);
        }
        let places = 0..samples.len() as u32;
        let mut places: Vec<u32> = places
            .filter(|&it| samples[it as usize] >= self.hot)
            .collect();
        places.sort_by_key(|&place| Reverse(samples[place as usize]));
        places
    }

    /// Starts traces at these places, then at their exits, and so on.
    fn form_all(&mut self, mut places: Vec<u32>) {
        while !places.is_empty() {
            for place in places {
                if !std::mem::replace(&mut self.is_tried[place as usize], true) {
                    self.form(place);
                }
            }
            places = std::mem::take(&mut self.exits);
            places.sort_by_key(|&place| (Reverse(self.stream.places[place as usize].len()), place));
        }
    }

    fn form(&mut self, place: u32) {
        let stream = self.stream;
        // The latest entry of each execution that is still on the trace.
        let mut live = stream.places[place as usize].clone();
        live.retain(|&index| !self.is_covered[index as usize]);
        if stream.samples(&live) < self.hot {
            return;
        }
        self.is_start[place as usize] = true;
        let starts = stream.samples(&live) as f64 * self.scale;
        let mut trace = Trace {
            steps: vec![as_start(stream.entries[live[0] as usize].step)],
            starts: starts.round() as u64,
            exits: BTreeMap::new(),
        };
        let (mut visited, mut left) = (vec![place], starts);
        loop {
            // Those at the end of a burst have no say, and count as if they did what the rest do.
            let mut ways: BTreeMap<(Step, bool), Vec<u32>> = BTreeMap::new();
            for &index in &live {
                self.is_covered[index as usize] = true;
                if let Some(next) = stream
                    .entries
                    .get(index as usize + 1)
                    .filter(|it| !it.follows_cut)
                {
                    ways.entry((next.step, next.is_backward))
                        .or_default()
                        .push(index);
                }
            }
            let next = |way: &[u32]| stream.entries[way[0] as usize + 1];
            let all: u64 = ways.values().map(|way| stream.samples(way)).sum();
            let share = |way: &[u32]| stream.samples(way) as f64 / all as f64;
            let best = ways
                .values()
                .max_by_key(|way| stream.samples(way))
                .filter(|way| {
                    let next = next(way);
                    !next.is_backward
                        && !self.is_start[next.place as usize]
                        && !visited.contains(&next.place)
                        && visited.len() < LENGTH_LIMIT
                        && 2 * stream.samples(way) >= self.hot
                        && left * share(way) >= starts * LEAST_COMPLETION
                });
            let others = ways.values().filter(|&way| Some(way) != best);
            self.exits.extend(others.map(|way| next(way).place));
            let Some(best) = best else {
                break self.traces.push(trace);
            };
            let staying = left * share(best);
            if let exits @ 1.. = (left.round() - staying.round()) as u64 {
                trace.exits.insert(trace.steps.len() as u32 - 1, exits);
            }
            trace.steps.push(next(best).step);
            visited.push(next(best).place);
            (left, live) = (staying, best.iter().map(|index| index + 1).collect());
        }
    }
}

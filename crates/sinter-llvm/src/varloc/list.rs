//! Fits a source variable's ranges to its scope, outside which no debugger looks.
//!
//! An entry that starts or ends with a span of the scope needs no label of its own, and one that
//! runs on through a gap in the scope saves another entry.

use std::ops;

use sinter_varloc::{Function, Point, Range, ScopeId};

pub struct Entry<'a> {
    pub start: Point,
    pub end: Point,
    /// It gives the location.
    pub range: &'a Range,
}

pub struct List<'a> {
    function: &'a Function,
    /// Where sections start.
    cuts: Vec<Point>,
    spans: &'a [ops::Range<u32>],
    pub entries: Vec<Entry<'a>>,
    /// Only the ends of sections have parted the entries.
    is_unbroken: bool,
}

impl<'a> List<'a> {
    pub fn new(function: &'a Function) -> Self {
        let firsts = function.blocks.iter().filter(|block| block.starts_section);
        List {
            function,
            cuts: Vec::from_iter(firsts.map(|block| Point::before(block.instructions.start))),
            spans: &[],
            entries: Vec::new(),
            is_unbroken: true,
        }
    }

    pub fn begin(&mut self, scope: ScopeId) {
        self.spans = &self.function.scopes[scope].instructions;
        self.entries.clear();
        self.is_unbroken = true;
    }

    /// The range touches the scope, as all of the solver's do.
    #[inline]
    pub fn add(&mut self, range: &'a Range) {
        let spans = self.spans;
        let first = spans.partition_point(|span| Point::before(span.end) <= range.start);
        let last = spans.partition_point(|span| Point::before(span.start) < range.end) - 1;
        let start = range.start.max(Point::before(spans[first].start));
        let end = range.end.min(Point::before(spans[last].end));
        if let Some(previous) = self.entries.last_mut() {
            let is_next = previous.end == start
                || start == Point::before(spans[first].start)
                    && first > 0
                    && previous.end == Point::before(spans[first - 1].end);
            let other = previous.range;
            let continues = is_next
                && (other.variable, other.expression) == (range.variable, range.expression)
                && other.places == range.places;
            self.is_unbroken &= continues;
            let section = |point| self.cuts.partition_point(|&cut| cut <= point);
            if continues && section(previous.start) == section(start) {
                previous.end = end;
                return;
            }
        }
        self.entries.push(Entry { start, end, range });
    }

    /// Whether one location holds in all of the scope, so that no list is needed.
    pub fn is_throughout(&self) -> bool {
        let (spans, entries) = (self.spans, &self.entries);
        self.is_unbroken
            && entries[0].start == Point::before(spans[0].start)
            && entries[entries.len() - 1].end == Point::before(spans[spans.len() - 1].end)
    }
}

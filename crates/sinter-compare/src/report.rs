//! The outcome of a comparison, and the wording of each difference.

use std::fmt::{self, Write};

use crate::graph::{Graph, NodeId};
use crate::matching::Step;
use crate::template::{HOLE, Template};

pub const SIDES: [&str; 2] = ["expected", "actual"];

const MAX_SHOWN: usize = 10;
const MAX_WIDTH: usize = 400;
/// How many steps are shown at each end of a long path.
const PATH_ENDS: usize = 4;

#[derive(Debug, Default)]
pub struct Report {
    /// How many differences there are.
    pub count: usize,
    /// The first few, in words.
    pub shown: Vec<String>,
    /// Discardable symbols that the actual module defines and the expected one only declares.
    /// Their bodies were not compared with anything.
    pub kept: Vec<String>,
    /// How many differences were overlooked in the declarations of C++ members.
    pub in_members: usize,
}

impl Report {
    pub fn is_equal(&self) -> bool {
        self.count == 0
    }

    pub(crate) fn add(&mut self, describe: impl FnOnce() -> String) {
        self.count += 1;
        if self.shown.len() < MAX_SHOWN {
            self.shown.push(describe());
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for difference in &self.shown {
            writeln!(out, "{difference}\n")?;
        }
        match self.count {
            0 => write!(out, "equal")?,
            1 => write!(out, "1 difference")?,
            count => write!(out, "{count} differences")?,
        }
        if let Some(first) = self.kept.first() {
            let count = self.kept.len();
            write!(out, ", apart from {count} kept definitions such as {first}")?;
        }
        if self.in_members > 0 {
            write!(
                out,
                ", apart from {} differences in declarations of members",
                self.in_members
            )?;
        }
        Ok(())
    }
}

/// A node's first line. A list's element is shown as what it refers to.
pub fn summary(graph: &Graph, id: NodeId) -> String {
    match graph.edges(id) {
        &[target] if graph.nodes[id].name.is_empty() => line(graph, target, 0, 0),
        _ => line(graph, id, 0, 0),
    }
}

/// Shows the two nodes of a step where they first differ, and the way there.
pub fn explain(what: &str, graphs: [&Graph; 2], step: Step, steps: &[Step]) -> String {
    let [one, other] = [0, 1].map(|side| template(graphs[side], step.pair[side]));
    let common = one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b);
    let common = if one == other { 0 } else { common.count() };
    let (row, column) = position(&one, common);
    let mut text = format!("{what}:");
    for side in 0..2 {
        let line = line(graphs[side], step.pair[side], row, column);
        let _ = write!(text, "\n  {:8} {line}", SIDES[side]);
    }
    let path: Vec<_> = std::iter::successors(step.from, |&(at, _)| steps[at].from).collect();
    for (index, &(at, edge)) in path.iter().enumerate() {
        if index < PATH_ENDS || index + PATH_ENDS >= path.len() {
            let id = steps[at].pair[0];
            let template = template(graphs[0], id);
            let hole = template.match_indices(HOLE).nth(edge);
            let (row, column) = position(&template, hole.map_or(0, |(at, _)| at));
            let _ = write!(text, "\n    from   {}", line(graphs[0], id, row, column));
        } else if index == PATH_ENDS {
            text.push_str("\n    ...");
        }
    }
    text
}

fn template(graph: &Graph, id: NodeId) -> String {
    let mut template = Template::default();
    graph.fill(id, &mut template);
    template.text
}

fn position(text: &str, offset: usize) -> (usize, usize) {
    let rows = text.as_bytes()[..offset].split(|&byte| byte == b'\n');
    let last = rows.enumerate().last();
    last.map_or((0, 0), |(row, bytes)| (row, bytes.len()))
}

/// One line of a node, cut to the part around `column` if it is long.
fn line(graph: &Graph, id: NodeId, row: usize, column: usize) -> String {
    let node = &graph.nodes[id];
    let line = node.source.lines().nth(row).unwrap_or("");
    let start = column.saturating_sub(MAX_WIDTH / 2);
    let start = if line.len() > MAX_WIDTH { start } else { 0 };
    let shown: String = line.chars().skip(start).take(MAX_WIDTH).collect();
    let before = if start > 0 { "..." } else { "" };
    let after = if line.len() > start + MAX_WIDTH {
        "..."
    } else {
        ""
    };
    format!("{}: {before}{}{after}", node.name, shown.trim())
}

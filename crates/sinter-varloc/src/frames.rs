//! Finds where stack slots can be addressed: not before the prologue, nor in the epilogue, and
//! at another offset while arguments are being pushed.

use index_vec::{IndexVec, index_vec};

use crate::graph::{ENTRY, Graph};
use crate::{BlockId, FrameChange, FrameId, Function, MAX_FRAMES, Step};

/// How far each frame's register has moved, where that is known.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Frames([Option<i32>; MAX_FRAMES]);

impl Frames {
    pub fn moved(&self, frame: FrameId) -> Option<i32> {
        self.0[frame.index()]
    }

    pub fn apply(&mut self, frame: FrameId, change: FrameChange) {
        let moved = &mut self.0[frame.index()];
        *moved = match change {
            FrameChange::Establish => Some(0),
            FrameChange::Move(by) => moved.and_then(|moved| moved.checked_add(by)),
            FrameChange::Lose => None,
        };
    }

    /// Forgets what `other` disagrees with, and says whether there was any.
    fn meet(&mut self, other: &Frames) -> bool {
        let mut changed = false;
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            changed |= own != other && own.take().is_some();
        }
        changed
    }
}

/// The state at the start of each reachable block.
pub fn solve(function: &Function, graph: &Graph) -> IndexVec<BlockId, Option<Frames>> {
    let mut starts: IndexVec<BlockId, Option<Frames>> = index_vec![None; function.blocks.len()];
    let mut on_entry = Frames::default();
    on_entry.0[..function.frames.len()].copy_from_slice(&function.frames.raw);
    starts[ENTRY] = Some(on_entry);
    let mut pending = Vec::from_iter((!function.frames.is_empty()).then_some(ENTRY));
    while let Some(block) = pending.pop() {
        let mut end = starts[block].unwrap_or_default();
        for (_, step) in function.steps_of(block) {
            if let Step::Frame(frame, change) = step {
                end.apply(frame, change);
            }
        }
        for &next in &graph.successors[block] {
            let changed = match &mut starts[next] {
                Some(start) => start.meet(&end),
                start => start.replace(end).is_none(),
            };
            if changed {
                pending.push(next);
            }
        }
    }
    starts
}

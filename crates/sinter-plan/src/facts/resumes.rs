//! Finds whether a function can get to a `resume` with no exception having reached it.

use crate::code::jump_targets;
use sinter_bitcode::codes::inst;

#[derive(Debug, Default)]
pub(super) struct Resumes {
    /// The number of the current block.
    block: u64,
    /// From one block to another, in order of the first. Unwinding is left out.
    jumps: Vec<(u64, u64)>,
    /// Those that end in `resume`.
    blocks: Vec<u64>,
}

impl Resumes {
    pub fn note(&mut self, code: u32, operands: &[u64]) {
        let Some(targets) = jump_targets(code, operands) else {
            return;
        };
        let count = match code {
            inst::INVOKE => 1,
            inst::CLEANUP_RETURN | inst::CATCH_RETURN | inst::CATCH_SWITCH => 0,
            _ => usize::MAX,
        };
        self.blocks
            .extend((code == inst::RESUME).then_some(self.block));
        self.jumps
            .extend(targets.take(count).map(|to| (self.block, to)));
        self.block += 1;
    }

    pub fn is_any_unprompted(&self) -> bool {
        if self.blocks.is_empty() {
            return false;
        }
        let mut is_reached = vec![false; self.block as usize];
        let mut pending = vec![0];
        while let Some(block) = pending.pop() {
            if let Some(reached @ false) = is_reached.get_mut(block as usize) {
                *reached = true;
                let first = self.jumps.partition_point(|&(from, _)| from < block);
                let jumps = self.jumps[first..].iter();
                pending.extend(jumps.map_while(|&(from, to)| (from == block).then_some(to)));
            }
        }
        self.blocks.iter().any(|&block| is_reached[block as usize])
    }
}

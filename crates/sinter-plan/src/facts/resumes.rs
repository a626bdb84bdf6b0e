//! Finds whether a function can get to a `resume` with no exception having reached it.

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
        let (skip, step, count) = match code {
            inst::BRANCH => (0, 1, 2),
            inst::SWITCH => (2, 2, usize::MAX),
            inst::INDIRECT_BRANCH => (2, 1, usize::MAX),
            inst::INVOKE => (2, 1, 1),
            inst::CALL_BRANCH => {
                // The number of indirect targets stands between the default one and them.
                let block = self.block;
                self.jumps.extend(operands.get(2).map(|&to| (block, to)));
                (4, 1, operands.get(3).map_or(0, |&count| count as usize))
            }
            inst::RESUME => {
                self.blocks.push(self.block);
                (0, 1, 0)
            }
            inst::RETURN
            | inst::UNREACHABLE
            | inst::CLEANUP_RETURN
            | inst::CATCH_RETURN
            | inst::CATCH_SWITCH => (0, 1, 0),
            _ => return,
        };
        let targets = operands.iter().skip(skip).step_by(step).take(count);
        self.jumps.extend(targets.map(|&to| (self.block, to)));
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

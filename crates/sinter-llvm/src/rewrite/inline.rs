//! Inlines sequences of calls. Each callee is a fresh copy of its input body, so what one caller
//! inlines into it is in no other copy.

use std::collections::{HashMap, HashSet};

use sinter_job::rewrite::{Frame, Inline, Name};

use super::{Bound, DirectCalls, REWRITTEN, Rewriter};
use crate::Result;
use crate::llvm::ir::{Block, Builder, Opcode, Value};

/// The most that one inlining adds to a stack frame, which the caller may hold through recursion.
const MOST_STACK_BYTES: u64 = 2048;

/// Keeps LLVM from inlining a call, unless the source insists.
pub(super) fn keep(call: Value<'_>) {
    let insists = |at: Value| at.has_attribute("alwaysinline");
    if !(insists(call) || call.callee().is_function() && insists(call.callee())) {
        call.add_attribute("noinline");
    }
}

impl<'m> Rewriter<'_, 'm> {
    pub(super) fn inline(
        &self,
        bound: &Bound<'m>,
        direct_calls: &DirectCalls<'m>,
        inlines: &[Inline<Name>],
    ) -> Result<()> {
        for inline in inlines {
            let calls = match direct_calls.get(&(inline.site, inline.callee)) {
                Some(calls) => calls.clone(),
                None => vec![bound.site(inline.site)?],
            };
            let callee = self.symbol(inline.callee);
            let draft = self.originals[&inline.callee].draft();
            self.rewrite(draft, callee, &inline.frame)?;
            if !inline.frame.restarts.is_empty() {
                draft.erase_unreachable_blocks();
            }
            for call in calls.into_iter().filter(|call| call.callee() == callee) {
                call.set_callee(draft);
                if inline.stays_apart || !call.inline(self.machine, MOST_STACK_BYTES) {
                    // The callee's own body was planned without these calls, so they get this one.
                    let special = draft.clone_function();
                    special.set_name(&[&callee.name()[..], b".specialized"].concat());
                    special.add_attribute(REWRITTEN);
                    call.set_callee(special);
                    keep(call);
                }
            }
            draft.erase_function();
        }
        Ok(())
    }

    /// Sends edges to a call of `whole` with the function's own arguments.
    pub(super) fn restart(&self, bound: &Bound<'m>, whole: Value<'m>, frame: &Frame<Name>) {
        if frame.restarts.is_empty() {
            return;
        }
        let leaving = |&terminator: &Value<'m>| {
            let targets = terminator.successors().into_iter().enumerate();
            targets.map(move |(successor, target)| (terminator, successor, target))
        };
        let edges: Vec<_> = bound.terminators.iter().flat_map(leaving).collect();
        let returning = blocks_that_may_return(bound);
        let mut blocks = [None; 2];
        for &edge in &frame.restarts {
            let (terminator, successor, target) = edges[edge as usize];
            let may_return = returning.contains(&target);
            let new = || self.call_whole(bound.function, whole, frame, may_return);
            let block = *blocks[usize::from(may_return)].get_or_insert_with(new);
            terminator.set_successor(successor, block);
        }
    }

    /// The whole function takes the way that its copy did. Where that never returns, as after a
    /// failed assertion, the caller need keep nothing across the call, and knows that the test held.
    fn call_whole(
        &self,
        copy: Value<'m>,
        whole: Value<'m>,
        frame: &Frame<Name>,
        may_return: bool,
    ) -> Block<'m> {
        let block = copy.append_block();
        let builder = Builder::at_end(block);
        builder.locate_in(copy);
        let call = builder.call(whole, &copy.parameters());
        call.copy_signature_attributes(whole);
        call.add_attribute("noinline");
        if !may_return {
            builder.trap(self.ir);
            return block;
        } else if frame.weights.is_none() {
            call.add_attribute("cold");
        }
        // The call that this stands for may have been a jump, in a chain of any length.
        call.allow_tail_call();
        builder.ret(call);
        block
    }
}

fn blocks_that_may_return<'m>(bound: &Bound<'m>) -> HashSet<Block<'m>> {
    let mut predecessors: HashMap<Block, Vec<Block>> = HashMap::new();
    let mut pending = Vec::new();
    for (&block, terminator) in bound.blocks.iter().zip(&bound.terminators) {
        pending.extend((terminator.opcode() == Some(Opcode::LLVMRet)).then_some(block));
        for successor in terminator.successors() {
            predecessors.entry(successor).or_default().push(block);
        }
    }
    let mut found = HashSet::new();
    while let Some(block) = pending.pop() {
        found.insert(block);
        pending.extend(predecessors.remove(&block).unwrap_or_default());
    }
    found
}

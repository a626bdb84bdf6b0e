//! Inlines sequences of calls. Each callee is a fresh copy of its input body, so what one caller
//! inlines into it is in no other copy.

use sinter_job::rewrite::{Inline, Name};

use super::{Bound, DirectCalls, REWRITTEN, Rewriter};
use crate::Result;
use crate::llvm::ir::{Builder, Value};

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
    pub(super) fn restart(&self, bound: &Bound<'m>, whole: Value<'m>, edges: &[u32]) {
        if edges.is_empty() {
            return;
        }
        let block = bound.function.append_block();
        let builder = Builder::at_end(block);
        builder.locate_in(bound.function);
        let call = builder.call(whole, &bound.function.parameters());
        call.copy_signature_attributes(whole);
        call.add_attribute("noinline");
        // The call that this stands for may have been a jump, in a chain of any length.
        call.allow_tail_call();
        builder.ret(call);

        let leaving = |terminator: &Value<'m>| {
            let terminator = *terminator;
            (0..terminator.successors().len()).map(move |successor| (terminator, successor))
        };
        let all = (0..).zip(bound.terminators.iter().flat_map(leaving));
        for (_, (terminator, successor)) in
            all.filter(|(edge, _)| edges.binary_search(edge).is_ok())
        {
            terminator.set_successor(successor, block);
        }
    }
}

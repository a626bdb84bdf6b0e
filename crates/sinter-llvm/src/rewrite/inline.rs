//! Inlines sequences of calls. Each callee is a fresh copy of its input body, so what one caller
//! inlines into it is in no other copy.

use sinter_job::rewrite::{Inline, Name};

use super::{Bound, DirectCalls, Rewriter};
use crate::Result;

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
            self.rewrite(draft, &inline.frame)?;
            for call in calls.into_iter().filter(|call| call.callee() == callee) {
                call.set_callee(draft);
                if !call.inline(self.machine) {
                    call.set_callee(callee);
                }
            }
            draft.erase_function();
        }
        Ok(())
    }
}

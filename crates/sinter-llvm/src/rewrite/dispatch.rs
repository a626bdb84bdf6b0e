//! Turns indirect calls into guarded direct ones.

use sinter_job::rewrite::{Dispatch, Name};

use super::{Bound, DirectCalls, Rewriter};
use crate::Result;

impl<'m> Rewriter<'_, 'm> {
    pub(super) fn dispatch(
        &self,
        bound: &Bound<'m>,
        dispatches: &[Dispatch<Name>],
    ) -> Result<DirectCalls<'m>> {
        let mut direct_calls = DirectCalls::new();
        for dispatch in dispatches {
            let call = bound.site(dispatch.site)?;
            for (at, target) in dispatch.targets.iter().enumerate() {
                let later = dispatch.targets[at + 1..].iter().map(|later| later.weight);
                let rest = later.fold(dispatch.fallback, u64::saturating_add);
                let weights = self.ir.branch_weights(&[target.weight, rest]);
                let function = self.symbol(target.function);
                if function.is_function() {
                    let direct = call.guard(function, weights);
                    let key = (dispatch.site, target.function);
                    direct_calls.entry(key).or_default().extend(direct);
                }
            }
        }
        Ok(direct_calls)
    }
}

//! Infers across modules which functions never unwind, and which only read memory or touch none.
//!
//! Each function starts with what its own instructions do, and effects spread from callees to
//! callers until nothing changes, so recursion needs no special care. A function's landing pads
//! are dead if none of its calls unwinds. Only a body that all references get is trusted.

use crate::attributes::{self, Effect, Traits};
use crate::facts::Edge;
use crate::fuel::{Decision, Fuel};
use crate::plan::Analysis;
use crate::table::PerSymbol;
use sinter_bitcode::codes::attribute::{MUST_PROGRESS, NO_RETURN, NO_UNWIND, WILL_RETURN};
use sinter_bitcode::schema::global::Kind;
use sinter_link::Id;
use sinter_link::store::Store;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Effects {
    memory: Effect,
    may_unwind: bool,
}

impl Effects {
    fn stated(traits: &Traits) -> Self {
        Self {
            memory: traits.effect(true),
            may_unwind: !traits.has(NO_UNWIND),
        }
    }

    fn at_most(self, other: Self) -> Self {
        Self {
            memory: self.memory.min(other.memory),
            may_unwind: self.may_unwind && other.may_unwind,
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            memory: self.memory.max(other.memory),
            may_unwind: self.may_unwind || other.may_unwind,
        }
    }

    /// Adds the attributes of a function that has these effects, and had `list`.
    pub fn apply(self, store: &mut Store<'_>, list: Option<Id>, traits: &Traits) -> Id {
        // Reading memory is no progress, so a function that must make progress has to return.
        let returns =
            self.memory <= Effect::Read && traits.has(MUST_PROGRESS) && !traits.has(NO_RETURN);
        let flags: Vec<u32> = [
            (!self.may_unwind).then_some(NO_UNWIND),
            returns.then_some(WILL_RETURN),
        ]
        .into_iter()
        .flatten()
        .collect();
        attributes::strengthen(
            store,
            list,
            &flags,
            if traits.has_writable {
                Effect::Write
            } else {
                self.memory
            },
        )
    }
}

/// The effects of the functions that have fewer than their attributes say.
pub fn infer(analysis: &Analysis<'_>, fuel: &mut Fuel) -> PerSymbol<Option<Effects>> {
    let Analysis {
        program,
        facts,
        standings,
        liveness,
        ..
    } = analysis;
    let stated = |id: Id| Effects::stated(&facts[id].traits);
    let is_trusted = |id: Id| {
        let head = program.symbol(id).head;
        head.kind == Kind::Function
            && head.provides_symbol()
            && standings[id].is_exact()
            && !standings[id].is_replaceable
            && !facts[id].traits.forbids_optimization()
    };
    let mut effects = PerSymbol::compute(program, |id| match is_trusted(id) {
        true => stated(id).at_most(Effects {
            memory: facts[id].effect,
            may_unwind: facts[id].may_unwind,
        }),
        false if standings[id].is_redefined => Effects::stated(&Traits::default()),
        false => stated(id),
    });

    let mut callers: PerSymbol<Vec<(Id, &Edge)>> = PerSymbol::filled(program, Vec::new());
    for &id in liveness
        .symbols
        .iter()
        .filter(|&&id| effects[id] != stated(id) && is_trusted(id))
    {
        facts[id]
            .edges
            .iter()
            .filter(|edge| edge.calls > 0)
            .for_each(|edge| callers[edge.target].push((id, edge)));
    }
    let mut pending = liveness.symbols.clone();
    while let Some(callee) = pending.pop() {
        for &(caller, edge) in &callers[callee] {
            let through = effects[callee].at_most(Effects {
                // The edge's limit comes in part from a body that the call may not get.
                memory: if standings[callee].is_redefined {
                    Effect::Write
                } else {
                    edge.effect
                },
                may_unwind: edge.may_unwind,
            });
            let new = effects[caller].and(through).at_most(stated(caller));
            if std::mem::replace(&mut effects[caller], new) != new {
                pending.push(caller);
            }
        }
    }

    let mut improved = PerSymbol::filled(program, None);
    for &id in liveness
        .symbols
        .iter()
        .filter(|&&id| effects[id] != stated(id) && is_trusted(id))
    {
        improved[id] = fuel
            .allows(Decision::InferEffects, id)
            .then_some(effects[id]);
    }
    improved
}

//! Finds the integer arguments that are the same at every call of a function.

use crate::fuel::{Decision, Fuel};
use crate::plan::Analysis;
use hashbrown::HashMap;
use sinter_bitcode::codes::ty;
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::global::Kind;
use sinter_link::Id;

/// For some functions, the position and the bits of each such argument.
pub type ConstantArguments = HashMap<Id, Vec<(u32, u64)>>;

pub fn find(analysis: &Analysis<'_>, fuel: &mut Fuel) -> ConstantArguments {
    let Analysis {
        program,
        facts,
        liveness,
        ..
    } = analysis;
    let mut agreed: HashMap<Id, Vec<Option<i64>>> = HashMap::new();
    for edge in liveness
        .symbols
        .iter()
        .flat_map(|&id| &facts[id].edges)
        .filter(|edge| edge.calls > 0 && !liveness.escapes[edge.target])
    {
        let all = agreed
            .entry(edge.target)
            .or_insert_with(|| edge.arguments.clone());
        all.iter_mut()
            .enumerate()
            .for_each(|(at, all)| *all = all.filter(|_| Some(&*all) == edge.arguments.get(at)));
    }

    let mut result = ConstantArguments::new();
    for &id in &liveness.symbols {
        let (symbol, store) = (program.symbol(id), program.store());
        if symbol.head.kind != Kind::Function
            || !symbol.head.provides_symbol()
            || facts[id].traits.forbids_optimization()
        {
            continue;
        }
        // A function type's references are its result and then its parameters.
        let parameters = store
            .get(symbol.ty)
            .into_iter()
            .flat_map(|ty| ty.references().skip(1));
        for ((position, parameter), value) in (0..)
            .zip(parameters)
            .zip(agreed.get(&id).into_iter().flatten())
        {
            if let Some(value) = value
                && let Some(width @ 1..=64) = store
                    .get_as(parameter, Space::Type, ty::INTEGER)
                    .and_then(|integer| integer.number(0))
                && fuel.allows(Decision::FixArgument, id)
            {
                result
                    .entry(id)
                    .or_default()
                    .push((position, *value as u64 & u64::MAX >> (64 - width)));
            }
        }
    }
    result
}

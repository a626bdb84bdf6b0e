//! Which archive members a native linker would load.

use crate::module::Module;
use crate::names::{Names, UNNAMED};
use sinter_bitcode::schema::global::Linkage;
use std::collections::VecDeque;

/// As in lld, a member serves references from before its archive and after it, and the first
/// member that defines a name is the one loaded.
pub fn loaded_modules(
    modules: &[Module<'_>],
    names: &Names<'_>,
    entry: Option<&[u8]>,
    is_lazy: impl Fn(u32) -> bool,
) -> Vec<bool> {
    let mut loaded: Vec<bool> = (0..modules.len() as u32)
        .map(|module| !is_lazy(module))
        .collect();
    if !loaded.contains(&false) {
        return loaded;
    }
    let symbols = |module: usize| {
        let all = modules[module].globals.iter().zip(&names.of_module[module]);
        all.filter(|(global, name)| {
            **name != UNNAMED
                && !global.head.linkage.is_local()
                && global.head.linkage != Linkage::Appending
        })
        .map(|(global, &name)| (global.head, name as usize))
    };
    let mut offers = vec![None; names.count()];
    for module in (0..modules.len()).rev().filter(|&module| !loaded[module]) {
        symbols(module)
            .filter(|(head, _)| head.provides_symbol())
            .for_each(|(_, name)| offers[name] = Some(module));
    }
    let withdraw = |offers: &mut [Option<usize>], module| {
        symbols(module)
            .filter(|(head, _)| head.provides_symbol())
            .for_each(|(_, name)| offers[name] = None);
    };
    let mut queue: VecDeque<usize> = (0..modules.len())
        .filter(|&module| loaded[module])
        .collect();
    queue
        .iter()
        .for_each(|&module| withdraw(&mut offers, module));
    let mut wanted: Vec<usize> = Vec::new();
    wanted.extend(entry.and_then(|name| Some(names.find(name)? as usize)));
    loop {
        for name in wanted.drain(..) {
            let Some(offer) = offers[name] else { continue };
            // A member is loaded whole, even if it holds several modules.
            let input = modules[offer].input;
            let members = modules.partition_point(|m| m.input < input)
                ..modules.partition_point(|m| m.input <= input);
            loaded[members.clone()].fill(true);
            for member in members {
                withdraw(&mut offers, member);
                queue.push_back(member);
            }
        }
        let Some(module) = queue.pop_front() else {
            return loaded;
        };
        let strong = symbols(module).filter(|(head, _)| head.linkage != Linkage::ExternalWeak);
        wanted.extend(strong.map(|(_, name)| name));
    }
}

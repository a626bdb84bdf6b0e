//! Lays out an AArch64 program's globals in groups that each fit into a page.
//! [`sinter_job::pages`] says what becomes of them.
//!
//! A Job is told only which of the globals that it mentions go together, and how many bytes of its
//! own it may add to each group. So a change of the layout leaves most Jobs as they were.

mod groups;
mod items;
mod uses;

use crate::fuel::{Decision, Fuel};
use crate::guided::Evidence;
use crate::objects::Resolutions;
use crate::partition::{Layout, Partition};
use crate::plan::{Analysis, Improvements};
use crate::table::PerSymbol;
use crate::{PlanOptions, lists};
use hashbrown::{HashMap, HashSet};
use items::Items;
use sinter_bitcode::schema::global::Visibility;
use sinter_job::pages::{Group, Load, PageSlice};
use sinter_job::rewrite::Name;
use sinter_link::Id;

/// What the linker's options mean for merging globals.
#[derive(Debug, Default, Clone)]
pub struct MergeOptions {
    /// If the linker removes unused sections, the names that it surely keeps.
    pub gc_roots: Option<Vec<Vec<u8>>>,
    /// It also keeps all that may be exported.
    pub exports_all: bool,
}

#[derive(Debug)]
pub struct Pages {
    items: Items,
    /// The group of each item.
    groups: Vec<usize>,
    /// For a group and a partition, the load of the items that only that partition uses.
    rooms: HashMap<(usize, u32), Load>,
    contended: HashSet<Id>,
    skipped: HashSet<Id>,
}

impl Pages {
    pub fn plan(
        analysis: &Analysis<'_>,
        improvements: &Improvements,
        layout: &Layout,
        (resolutions, options, evidence): (&Resolutions<'_>, &PlanOptions, Option<&Evidence<'_>>),
        fuel: &mut Fuel,
    ) -> Option<Self> {
        let Analysis {
            program, liveness, ..
        } = analysis;
        let merge = options
            .merge_globals
            .as_ref()
            .filter(|_| !fuel.is_spent())?;
        let mut items = Items::find(analysis, &improvements.constants.unchanged, layout);
        let uses = uses::gather(analysis, improvements, evidence, &items);
        items.remove(&uses.contended);

        let kept = surely_kept(analysis, resolutions, merge);
        let mut skipped = HashSet::new();
        for &id in liveness
            .symbols
            .iter()
            .filter(|&&id| program.body(id).is_some())
        {
            if kept.as_ref().is_some_and(|kept| !kept[id])
                || !fuel.allows(Decision::MergeGlobals, id)
            {
                skipped.insert(id);
            }
        }

        let groups = groups::form(&items.list, &uses.regions);
        let mut rooms: HashMap<(usize, u32), Load> = HashMap::new();
        for (item, &group) in items.list.iter().zip(&groups) {
            if let Some(partition) = item.private_to {
                let room = rooms.entry((group, partition)).or_default();
                *room = *room + item.load;
            }
        }
        Some(Self {
            items,
            groups,
            rooms,
            contended: uses.contended,
            skipped,
        })
    }

    /// Adds the symbols that the slice names to `named`. `copies` are in input order.
    pub fn slice(
        &self,
        analysis: &Analysis<'_>,
        partition: &Partition,
        copies: &[Id],
        named: &mut Vec<Id>,
    ) -> PageSlice {
        let mut name = |id: Id| {
            named.push(id);
            Name(named.len() as u32 - 1)
        };
        let definitions = || partition.own.iter().chain(copies).copied();
        let used = definitions().flat_map(|id| &analysis.facts[id].edges);
        let (mut slice, mut seen) = (PageSlice::default(), HashSet::new());
        let mut positions: HashMap<usize, usize> = HashMap::new();
        for id in definitions()
            .chain(used.map(|edge| edge.target))
            .filter(|&id| seen.insert(id))
        {
            let Some(number) = self.items.of(id) else {
                continue;
            };
            let (item, group) = (&self.items.list[number], self.groups[number]);
            if item.private_to.is_none() {
                let position = *positions.entry(group).or_insert_with(|| {
                    let room = self.rooms.get(&(group, partition.number));
                    slice.groups.push(Group {
                        area: item.area,
                        members: Vec::new(),
                        room: room.copied().unwrap_or_default(),
                    });
                    slice.groups.len() - 1
                });
                slice.groups[position].members.push(name(id));
            } else if analysis.standings[id].is_external {
                slice.movable.push(name(id));
            }
        }
        let contended = partition
            .own
            .iter()
            .filter(|&id| self.contended.contains(id));
        slice.contended = contended.map(|&id| name(id)).collect();
        let skipped = definitions().filter(|id| self.skipped.contains(id));
        slice.skipped = skipped.map(name).collect();
        slice
    }
}

/// What `--gc-sections` can't remove, if that is on. Any other function ties nothing, since the
/// linker could not take its data out of a page again.
fn surely_kept(
    analysis: &Analysis<'_>,
    resolutions: &Resolutions<'_>,
    options: &MergeOptions,
) -> Option<PerSymbol<bool>> {
    let roots = options.gc_roots.as_ref()?;
    let Analysis {
        program,
        facts,
        liveness,
        ..
    } = analysis;
    let is_root = |&id: &Id| {
        let symbol = program.symbol(id);
        let resolution = resolutions[program.module(symbol.origin.module).input].get(symbol.name());
        let may_be_exported = resolution.is_some_and(|known| known.visible_outside)
            && symbol.head.visibility != Visibility::Hidden;
        lists::is_constructor_list(symbol)
            || analysis.standings[id].is_external
                && (options.exports_all && may_be_exported
                    || roots.iter().any(|root| root == symbol.name()))
    };
    let mut pending: Vec<Id> = liveness.symbols.iter().copied().filter(is_root).collect();
    let mut kept = PerSymbol::filled(program, false);
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut kept[id], true) {
            pending.extend(facts[id].edges.iter().map(|edge| edge.target));
        }
    }
    Some(kept)
}

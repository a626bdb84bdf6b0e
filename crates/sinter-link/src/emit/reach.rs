//! Finds everything that a selection reaches, and numbers it.
//!
//! Records are listed after their operands, which is the order that LLVM reads fastest. Distinct
//! nodes break that order: they come first, and may refer forward at little cost.

use super::contents::{Contents, Form, MISSING};
use super::{NamedMetadata, Selection};
use crate::error::quoted;
use crate::module::FIXED_SYNC_SCOPES;
use crate::store::{Operand, Record, tag};
use crate::{Error, Id, Program, Result, Symbol};
use hashbrown::{HashMap, HashSet};
use sinter_bitcode::codes::{constant, metadata, ty};
use sinter_bitcode::schema::Space;

struct Search<'p, S> {
    contents: Contents<'p>,
    selection: &'p S,
    stack: Vec<(Id, usize)>,
    /// Distinct nodes, of which those from `next_distinct` on have operands yet to be visited.
    distinct: Vec<Id>,
    next_distinct: usize,
    /// The nodes that wrap values. They come first, so that nothing refers forward to one.
    values: Vec<Id>,
    units: Vec<Id>,
    /// What gets the number of something else, and the flags to add to it.
    redirects: Vec<(Id, Id, u32)>,
    block_addresses: Vec<Id>,
    /// Constants found to need a symbol that is not written.
    incomplete: HashSet<Id>,
}

impl<'p> Contents<'p> {
    pub fn gather(program: &'p Program<'p>, selection: &'p impl Selection) -> Result<Self> {
        let mut search = Search {
            contents: Self::new(program, selection.roots().len()),
            selection,
            stack: Vec::new(),
            distinct: Vec::new(),
            next_distinct: 0,
            values: Vec::new(),
            units: Vec::new(),
            redirects: Vec::new(),
            block_addresses: Vec::new(),
            incomplete: HashSet::new(),
        };
        search.find_code()?;
        search.find_metadata();
        Ok(search.number())
    }
}

impl<'p, S: Selection> Search<'p, S> {
    fn find_code(&mut self) -> Result<()> {
        self.selection
            .roots()
            .iter()
            .for_each(|&root| self.visit(root));
        let mut position = 0;
        while let Some((id, symbol)) = self.contents.symbols.get(position) {
            position += 1;
            let body = symbol
                .head
                .defined
                .then(|| self.contents.program.body(*id))
                .flatten();
            let parts = [
                Some(symbol.ty),
                symbol.attributes,
                symbol.section,
                symbol.collector,
            ];
            let origin = symbol.origin;
            parts
                .into_iter()
                .chain(symbol.operands)
                .flatten()
                .for_each(|part| self.visit(part));
            if let Some(body) = body {
                self.contents.bodies.push(body);
                body.uses()
                    .filter(|used| !used.is_weak)
                    .for_each(|used| self.visit(used.id));
            }
            if self.contents.numbers.get(Id::ABSENT) != 0 {
                return Err(Error::in_file(
                    self.contents.program.module(origin.module).name,
                    "a definition uses a global that was not linked",
                ));
            }
        }
        self.check_block_addresses()
    }

    fn check_block_addresses(&self) -> Result<()> {
        if self.block_addresses.is_empty() {
            return Ok(());
        }
        let symbols: HashMap<Id, &Symbol<'_>> = self
            .contents
            .symbols
            .iter()
            .map(|(id, symbol)| (*id, &**symbol))
            .collect();
        let mut functions = self
            .block_addresses
            .iter()
            .filter_map(|&address| symbols.get(&self.contents.record(address).reference(2)?));
        functions
            .find(|function| !function.head.defined)
            .map_or(Ok(()), |function| {
                let cause = format_args!(
                    "a block of {} has its address taken, but that definition is not linked",
                    quoted(function.name())
                );
                Err(Error::in_file(
                    self.contents.program.module(function.origin.module).name,
                    cause,
                ))
            })
    }

    fn find_metadata(&mut self) {
        for position in 0..self.contents.symbols.len() {
            for at in 0..self.contents.symbols[position].1.attachments.len() {
                let (kind, node) = self.contents.symbols[position].1.attachments[at];
                self.visit(kind);
                self.visit(node);
            }
        }
        for position in 0..self.contents.bodies.len() {
            for used in self.contents.bodies[position]
                .uses()
                .filter(|used| used.is_weak)
            {
                if used.space == Space::Metadata || self.is_complete(used.id) {
                    self.visit(used.id);
                } else if self.contents.numbers.insert(used.id) {
                    self.incomplete.insert(used.id);
                    let ty = self.type_of(used.id);
                    let poison = self.contents.store.add(
                        Space::Value,
                        constant::POISON,
                        &[Operand::Required(ty)],
                    );
                    self.redirect(used.id, poison, 0);
                }
            }
            self.visit_distinct();
        }
        let mut named = self.selection.named_metadata(&mut self.contents.store);
        named
            .iter()
            .flat_map(|list| &list.nodes)
            .for_each(|&node| self.visit(node));
        self.visit_distinct();
        self.list_units(&mut named);
        self.contents.named = named;
    }

    fn list_units(&self, named: &mut Vec<NamedMetadata>) {
        if !self.units.is_empty() && !named.iter().any(|list| list.name == NamedMetadata::UNITS) {
            named.push(NamedMetadata {
                name: NamedMetadata::UNITS.to_vec(),
                nodes: Vec::new(),
            });
        }
        if let Some(list) = named
            .iter_mut()
            .find(|list| list.name == NamedMetadata::UNITS)
        {
            let listed: HashSet<Id> = list.nodes.iter().copied().collect();
            list.nodes
                .extend(self.units.iter().filter(|unit| !listed.contains(*unit)));
        }
    }

    fn visit_distinct(&mut self) {
        while let Some(&node) = self.distinct.get(self.next_distinct) {
            self.next_distinct += 1;
            self.stack.push((node, 0));
            self.descend(0);
        }
    }

    #[inline]
    fn visit(&mut self, id: Id) {
        if self.contents.numbers.get(id) == 0 {
            let depth = self.stack.len();
            self.open(id);
            self.descend(depth);
        }
    }

    /// Visits the operands of the records on the stack above `depth`, and then lists each record.
    fn descend(&mut self, depth: usize) {
        while let Some(&(id, next)) = self.stack[depth..].last() {
            let Contents {
                store,
                numbers,
                tables,
                ..
            } = &mut self.contents;
            let record = store.get(id).expect("only records are stacked");
            let target = |word: u32| Id::at((word & tag::PAYLOAD) as usize);
            let rest = &record.words()[next..];
            if let Some(at) = rest
                .iter()
                .position(|&word| word >= tag::REFERENCE && numbers.get(target(word)) == 0)
            {
                let operand = target(rest[at]);
                *self.stack.last_mut().expect("it is not empty") = (id, next + at + 1);
                self.open(operand);
                continue;
            }
            self.stack.pop();
            if record.is(Space::Metadata, metadata::VALUE) {
                self.values.push(id);
            } else if !record.is_distinct() && (!is_reentered(record) || numbers.insert(id)) {
                tables[record.space as usize].push(id);
            }
        }
    }

    /// Sees something for the first time.
    fn open(&mut self, id: Id) {
        let Contents { store, numbers, .. } = &mut self.contents;
        let Some(record) = store.get(id) else {
            return self.open_symbol(id);
        };
        if !is_reentered(record) {
            numbers.set(id, 1);
        }
        match (record.space, record.code) {
            (Space::Metadata, metadata::STRINGS) => return self.contents.strings.push(id),
            (Space::Metadata, code) if record.is_distinct() => {
                let revised = self.selection.revise(id, store);
                self.units
                    .extend((code == metadata::COMPILE_UNIT).then_some(id));
                self.redirects
                    .extend(revised.map(|revised| (id, revised, 0)));
                return self.distinct.push(revised.unwrap_or(id));
            }
            (Space::Metadata, metadata::VALUE) => {
                let [ty, value] =
                    [0, 1].map(|at| record.reference(at).expect("the schema says so"));
                if !self.is_complete(value) {
                    let store = &mut self.contents.store;
                    let poison =
                        store.add(Space::Value, constant::POISON, &[Operand::Required(ty)]);
                    let node = store.add(
                        Space::Metadata,
                        metadata::VALUE,
                        &[Operand::Required(ty), Operand::Required(poison)],
                    );
                    return self.redirect(id, node, MISSING);
                }
            }
            (Space::Value, constant::BLOCK_ADDRESS) => self.block_addresses.push(id),
            _ => {}
        }
        self.stack.push((id, 0));
    }

    fn open_symbol(&mut self, id: Id) {
        self.contents.numbers.set(id, 1);
        if id == Id::ABSENT {
            return;
        }
        match self.selection.stand_in(id) {
            other if other != id => self.redirect(id, other, 0),
            _ => {
                let form = match self.selection.symbol(id, &mut self.contents.store) {
                    Some(changed) => Form::Changed(Box::new(changed)),
                    None => Form::Same(self.contents.program.symbol(id)),
                };
                self.contents.symbols.push((id, form));
            }
        }
    }

    fn redirect(&mut self, from: Id, to: Id, flags: u32) {
        self.redirects.push((from, to, flags));
        self.visit(to);
    }

    /// Whether a value can be written with the symbols that the output has anyway.
    fn is_complete(&mut self, value: Id) -> bool {
        let Contents { store, numbers, .. } = &self.contents;
        let (mut pending, mut seen) = (Vec::new(), HashSet::new());
        let mut next = Some(value);
        while let Some(id) = next {
            let missing = match store.get(id) {
                _ if self.incomplete.contains(&id) => true,
                _ if numbers.get(id) != 0 => false,
                None => id == Id::ABSENT || numbers.get(self.selection.stand_in(id)) == 0,
                // If no code has this address, its function may have no body here.
                Some(record) if record.code == constant::BLOCK_ADDRESS => true,
                Some(_) => {
                    pending.extend(store.values_in(id).filter(|&inner| seen.insert(inner)));
                    false
                }
            };
            if missing {
                self.incomplete.insert(value);
                return false;
            }
            next = pending.pop();
        }
        true
    }

    /// The type of a value in a debug record, which only versions with opaque pointers have.
    fn type_of(&mut self, value: Id) -> Id {
        let Contents { store, program, .. } = &mut self.contents;
        store
            .get(value)
            .and_then(|record| record.reference(0))
            .unwrap_or_else(|| {
                let space = program
                    .as_symbol(value)
                    .map_or(0, |symbol| symbol.head.address_space);
                store.add(Space::Type, ty::POINTER, &[Operand::Number(space.into())])
            })
    }

    fn number(self) -> Contents<'p> {
        let Self {
            mut contents,
            values,
            distinct,
            redirects,
            ..
        } = self;
        let Contents {
            symbols,
            tables,
            strings,
            numbers,
            ..
        } = &mut contents;
        let nodes = &mut tables[Space::Metadata as usize];
        nodes.splice(..0, values.into_iter().chain(distinct));

        (1..)
            .zip(symbols.iter())
            .for_each(|(number, (id, _))| numbers.set(*id, number));
        (1..)
            .zip(strings.iter())
            .for_each(|(number, &id)| numbers.set(id, number));
        for (space, table) in Space::ALL.into_iter().zip(tables) {
            let before = match space {
                Space::Value => symbols.len() as u32,
                Space::Metadata => strings.len() as u32,
                Space::SyncScope => FIXED_SYNC_SCOPES,
                _ => 0,
            };
            (before + 1..)
                .zip(table.iter())
                .for_each(|(number, &id)| numbers.set(id, number));
        }
        redirects
            .into_iter()
            .for_each(|(from, to, flags)| numbers.set(from, numbers.get(to) | flags));
        contents
    }
}

/// Only a named struct may be referred to before it is written. Any other type on a cycle is
/// entered again from inside that struct, so that it is listed first.
#[inline]
fn is_reentered(record: Record<'_>) -> bool {
    record.space == Space::Type && record.code != ty::NAMED_STRUCT
}

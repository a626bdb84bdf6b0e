//! The debug nodes that a partition has in place of the program's.

use super::{DebugInfo, list};
use sinter_bitcode::codes::metadata;
use sinter_bitcode::schema::tables::debug::{composite, subprogram, unit};
use sinter_link::store::{Operand, Store};
use sinter_link::{Id, Program};

impl DebugInfo {
    /// What a partition has in place of a compile unit or a class.
    pub fn revise(
        &self,
        program: &Program<'_>,
        partition: u32,
        id: Id,
        store: &mut Store<'_>,
    ) -> Option<Id> {
        match store.get(id)?.code {
            metadata::COMPILE_UNIT => Some(self.revise_unit(partition, id, store)),
            metadata::COMPOSITE_TYPE if *self.class_homes.get(&id)? != partition => {
                Some(declare_class(program, id, store))
            }
            _ => None,
        }
    }

    fn revise_unit(&self, partition: u32, unit: Id, store: &mut Store<'_>) -> Id {
        let tuple = |store: &mut Store<'_>, nodes: Vec<Id>| {
            if nodes.is_empty() {
                Operand::NULL
            } else {
                Operand::Optional(store.add_tuple(nodes))
            }
        };
        let variables = [
            self.variables.get(&(partition, unit)),
            self.ambiguous.get(&unit),
        ]
        .into_iter()
        .flatten()
        .flatten()
        .copied()
        .collect();
        let mut changes = vec![(unit::GLOBALS, tuple(store, variables))];
        if self.unit_homes.get(&unit) != Some(&partition) {
            changes.extend(
                [
                    unit::ENUMS,
                    unit::RETAINED_TYPES,
                    unit::IMPORTS,
                    unit::MACROS,
                ]
                .map(|at| (at, Operand::NULL)),
            );
        } else if let Some(classes) = self.unit_classes.get(&unit) {
            let retained = list(store, unit, unit::RETAINED_TYPES)
                .chain(classes.iter().copied())
                .collect();
            changes.push((unit::RETAINED_TYPES, tuple(store, retained)));
        }
        store.add_changed(unit, |operands| {
            changes
                .into_iter()
                .for_each(|(at, operand)| operands[at] = operand)
        })
    }

    /// Whether a variable keeps this attachment where it is only declared.
    pub fn follows_declaration(&self, node: Id) -> bool {
        self.ambiguous_entries.contains(&node)
    }

    /// An attachment for the declaration of a function, without which calls of it have no
    /// entries for a debugger to recover arguments from. It holds only the names, so that an edit
    /// of the function's file doesn't change its callers' Jobs.
    pub fn declare_function(&self, definition: Id, store: &mut Store<'_>) -> Option<(Id, Id)> {
        let kind = self.attachment_kind?;
        let declaration = store.add_changed(definition, |operands| {
            for (at, operand) in operands.iter_mut().enumerate() {
                *operand = match (at, *operand) {
                    (0, Operand::Number(flags)) => Operand::Number(flags & !1),
                    (subprogram::KIND_FLAGS, Operand::Number(flags)) => {
                        Operand::Number(flags & subprogram::OPTIMIZED)
                    }
                    (subprogram::NAME | subprogram::LINKAGE_NAME, name) => name,
                    _ => Operand::NULL,
                };
            }
        });
        Some((kind, declaration))
    }
}

fn declare_class(program: &Program<'_>, class: Id, store: &mut Store<'_>) -> Id {
    // With simplified names, only the template parameters tell instances apart.
    let name = store
        .get(class)
        .and_then(|class| program.string(class.reference(composite::NAME)?));
    let name_is_complete = name.is_some_and(|name| name.contains(&b'<'));
    store.add_changed(class, |operands| {
        if let Operand::Number(flags) = &mut operands[composite::FLAGS] {
            *flags |= composite::DECLARATION;
        }
        let dropped = [
            composite::FILE,
            composite::LINE,
            composite::ELEMENTS,
            composite::VTABLE_HOLDER,
        ];
        for at in dropped
            .into_iter()
            .chain(name_is_complete.then_some(composite::TEMPLATE_PARAMETERS))
        {
            operands[at] = Operand::NULL;
        }
    })
}

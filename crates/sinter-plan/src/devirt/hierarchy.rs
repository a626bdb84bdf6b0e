//! The classes of the program, and the vtables that their objects can have.
//!
//! An object has a vtable pointer for each of its polymorphic parts, and each of those points to a
//! *point* inside some vtable. The compiler says which classes each point serves. That covers
//! multiple and virtual inheritance, and the vtables that are used during construction. Thunks are
//! functions like any other.

use super::bodies::Bodies;
use super::layout::WORD;
use super::mangling::{self, Role};
use crate::attributes;
use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;
use sinter_bitcode::codes::attribute;
use sinter_bitcode::schema::global::Linkage;
use sinter_link::{Id, Program};

/// The functions that stand in a slot which must never be called.
const TRAPS: [&[u8]; 2] = [b"__cxa_pure_virtual", b"__cxa_deleted_virtual"];

/// How far the makers of a class are counted.
const MOST_MAKERS: usize = 8;

#[derive(Debug)]
pub struct Point {
    pub table: Id,
    pub offset: i64,
    pub classes: Vec<u32>,
    pub slots: Vec<Id>,
    /// How likely a finished object is to have it. It is zero for a class that is never
    /// instantiated, whose vtable may still be seen while another is constructed or destroyed.
    pub weight: u32,
}

#[derive(Debug, Default)]
pub struct Class<'a> {
    /// Mangled. A class that no other file can see has none.
    pub name: Option<&'a [u8]>,
    pub points: Vec<u32>,
    /// Without its virtual bases, if one of its methods tells.
    pub size: Option<u64>,
    /// Its namespace is mostly a library's, which is likely to have made its objects.
    pub is_foreign: bool,
    /// A vtable that could derive from it says nothing of its classes.
    pub is_incomplete: bool,
}

/// What the attributes of a method, or of a call, say of its C++ type.
#[derive(Debug, Default, Clone, PartialEq, Eq, Hash)]
pub struct Signature {
    /// The size of the class that declares it.
    pub this_size: Option<u64>,
    /// The sizes of what the result and the other parameters refer to.
    pub references: Vec<(u64, u64)>,
}

#[derive(Debug, Default)]
pub struct Hierarchy<'a> {
    pub points: Vec<Point>,
    pub classes: Vec<Class<'a>>,
    by_metadata: HashMap<Id, u32>,
    by_name: HashMap<&'a [u8], u32>,
    by_identifier: HashMap<&'a [u8], Vec<u32>>,
    by_address: HashMap<(Id, i64), u32>,
    /// The points of instantiated classes, by the offset and the type of a slot.
    by_slot: HashMap<(i64, Id), Vec<u32>>,
    signatures: HashMap<Id, Signature>,
}

impl Signature {
    pub fn read(bodies: &Bodies<'_>, list: Option<Id>) -> Self {
        let this = bodies.this_position(list) as u64 + 1;
        let store = bodies.program.store();
        let mut references = attributes::holders(store, list, attribute::DEREFERENCEABLE);
        let own = references.iter().position(|&(slot, _)| slot == this);
        Self {
            this_size: own.map(|at| references.remove(at).1),
            references,
        }
    }
}

impl Point {
    pub fn slot(&self, offset: i64) -> Option<Id> {
        let index = usize::try_from(offset / WORD).ok();
        self.slots
            .get(index.filter(|_| offset % WORD == 0)?)
            .copied()
    }
}

pub fn is_trap(bodies: &Bodies<'_>, function: Id) -> bool {
    TRAPS.contains(&bodies.program.symbol(function).name())
}

pub fn is_vtable(program: &Program<'_>, variable: Id) -> bool {
    matches!(
        program.symbol(variable).name(),
        [b'_', b'Z', b'T', b'V' | b'C', ..]
    )
}

impl<'a> Hierarchy<'a> {
    /// Knows the live vtables alone, so no guess can bring dead code back.
    pub fn new(bodies: &Bodies<'a>) -> Self {
        let program = bodies.program;
        let live = &bodies.analysis.liveness.symbols;
        let tables: Vec<_> = (live.par_iter())
            .filter(|&&id| is_vtable(program, id) && program.symbol(id).head.provides_symbol())
            .map(|&id| (id, read_points(bodies, id)))
            .collect();
        let mut hierarchy = Self::default();
        let mut untyped = HashSet::new();
        let mut modules = Vec::new();
        for (table, points) in tables {
            let module = program.module(program.symbol(table).origin.module).input;
            untyped.extend(points.is_none().then_some(module));
            for (point, classes) in points.into_iter().flatten() {
                hierarchy.add(bodies, point, &classes);
            }
            modules.resize(hierarchy.classes.len(), module);
        }
        let foreign = foreign_namespaces(bodies);
        for (class, module) in hierarchy.classes.iter_mut().zip(modules) {
            class.is_incomplete = match class.name {
                Some(_) => !untyped.is_empty(),
                None => untyped.contains(&module),
            };
            let namespace = class.name.and_then(|name| mangling::path(name).next());
            class.is_foreign = namespace.is_some_and(|name| foreign.contains(name));
        }
        hierarchy.measure(bodies);
        hierarchy
    }

    fn add(&mut self, bodies: &Bodies<'a>, mut point: Point, classes: &[Id]) {
        let (program, number) = (bodies.program, self.points.len() as u32);
        for &metadata in classes {
            let class = *self.by_metadata.entry(metadata).or_insert_with(|| {
                // Splitting a module for ThinLTO gives such a class a number and the module's hash.
                let is_shared = |name: &&[u8]| !name.first().is_some_and(u8::is_ascii_digit);
                let (class, name) = (
                    self.classes.len() as u32,
                    program.string(metadata).filter(is_shared),
                );
                self.by_name.extend(name.map(|name| (name, class)));
                if let Some(own) = name.and_then(|name| mangling::path(name).last()) {
                    self.by_identifier.entry(own).or_default().push(class);
                }
                self.classes.push(Class {
                    name,
                    ..Class::default()
                });
                class
            });
            self.classes[class as usize].points.push(number);
            point.classes.push(class);
        }
        for (index, &function) in (0..).zip(&point.slots).filter(|_| point.weight > 0) {
            let symbol = program.symbol(function);
            let slot = (index * WORD, symbol.ty);
            self.by_slot.entry(slot).or_default().push(number);
        }
        for &function in &point.slots {
            let read = || Signature::read(bodies, program.symbol(function).attributes);
            self.signatures.entry(function).or_insert_with(read);
        }
        self.by_address.insert((point.table, point.offset), number);
        self.points.push(point);
    }

    /// A class is as large as the largest that has a method in its own vtable.
    fn measure(&mut self, bodies: &Bodies<'_>) {
        for point in &self.points {
            let name = bodies.program.symbol(point.table).name();
            let Some(&class) = self.by_name.get(&[b"_ZTS", &name[4..]].concat()[..]) else {
                continue;
            };
            let sizes = point
                .slots
                .iter()
                .map(|slot| self.signatures[slot].this_size);
            let size = &mut self.classes[class as usize].size;
            *size = sizes.max().flatten().max(*size);
        }
    }

    pub fn point(&self, number: u32) -> &Point {
        &self.points[number as usize]
    }

    pub fn class(&self, number: u32) -> &Class<'a> {
        &self.classes[number as usize]
    }

    /// The class that a type test names, unless no live vtable serves it.
    pub fn tested_class(&self, metadata: Id) -> Option<u32> {
        self.by_metadata.get(&metadata).copied()
    }

    pub fn named_class(&self, name: &[u8]) -> Option<u32> {
        self.by_name.get(name).copied()
    }

    /// The classes of this name, in any namespace and with any template arguments.
    pub fn classes_called(&self, identifier: &[u8]) -> &[u32] {
        self.by_identifier
            .get(identifier)
            .map_or(&[], Vec::as_slice)
    }

    pub fn point_at(&self, table: Id, offset: i64) -> Option<&Point> {
        Some(self.point(*self.by_address.get(&(table, offset))?))
    }

    pub fn points_with_slot(&self, offset: i64, ty: Id) -> &[u32] {
        self.by_slot.get(&(offset, ty)).map_or(&[], Vec::as_slice)
    }

    /// Of a function that is in some point's slots.
    pub fn signature(&self, function: Id) -> &Signature {
        &self.signatures[&function]
    }
}

/// The points of a vtable, each with the metadata of its classes. `None` if it doesn't say.
fn read_points(bodies: &Bodies<'_>, table: Id) -> Option<Vec<(Point, Vec<Id>)>> {
    let (program, store) = (bodies.program, bodies.program.store());
    let mut points: Vec<(Point, Vec<Id>)> = Vec::new();
    let mut slot_offsets = HashSet::new();
    let is_type = |kind: Id| store.is_named(kind, b"type");
    let attachments = &program.symbol(table).attachments;
    let kind = attachments
        .iter()
        .map(|it| it.0)
        .find(|&kind| is_type(kind))?;
    for &(_, node) in attachments.iter().filter(|it| it.0 == kind) {
        let node = store.tuple(node)?;
        let offset = store.integer(store.wrapped_value(node.reference(0)?)?)?;
        let class = node.reference(1)?;
        // Pointers to members have entries of their own, at each slot.
        if slot_offsets.contains(&offset)
            || program
                .string(class)
                .is_some_and(|name| name.ends_with(b".virtual"))
        {
            continue;
        } else if let Some((_, classes)) = points.iter_mut().find(|it| it.0.offset == offset) {
            classes.push(class);
        } else if bodies
            .initial_function(table, offset.checked_sub(WORD)?)
            .is_some()
        {
            slot_offsets.insert(offset);
        } else {
            let slots = (offset..i64::MAX).step_by(WORD as usize);
            let point = Point {
                table,
                offset,
                classes: Vec::new(),
                slots: slots
                    .map_while(|at| bodies.initial_function(table, at))
                    .collect(),
                weight: 0,
            };
            points.push((point, vec![class]));
        }
    }
    let mut slots = points.iter().flat_map(|it| &it.0.slots);
    if !slots.any(|&function| program.symbol(function).name() == TRAPS[0]) {
        let weight = weigh(bodies, table);
        points.iter_mut().for_each(|it| it.0.weight = weight);
    }
    // A sanitizer may have made the type info an alias, which passes for a slot.
    (!points.is_empty()).then_some(points)
}

/// A class that more functions make is likelier. Destructors and the constructors of other classes
/// may use its vtable without there ever being a finished object of it.
fn weigh(bodies: &Bodies<'_>, table: Id) -> u32 {
    let role = |id: Id| mangling::role(bodies.program.symbol(id).name());
    if !bodies.program.symbol(table).name().starts_with(b"_ZTV") {
        return 0;
    }
    let sets_vtable = |id: Id| {
        let mut edges = bodies.analysis.facts[id].edges.iter();
        edges.any(|edge| is_vtable(bodies.program, edge.target))
    };
    let (mut makers, mut may_be_made) = (0, bodies.analysis.standings[table].is_root);
    for &user in &bodies.users[table] {
        match role(user) {
            Role::Destructor => {}
            Role::Other => makers += 1,
            Role::Constructor => {
                let callers = bodies.users[user].iter().take(8 * MOST_MAKERS);
                let is_maker = |&&id: &&Id| role(id) != Role::Constructor || !sets_vtable(id);
                makers += callers.filter(is_maker).count();
                may_be_made = true;
            }
        }
    }
    match makers.min(MOST_MAKERS) as u32 {
        0 => may_be_made.into(),
        makers => 4 << makers.ilog2().div_ceil(2),
    }
}

/// The outermost namespaces and classes from which more is imported than defined.
fn foreign_namespaces<'a>(bodies: &Bodies<'a>) -> HashSet<&'a [u8]> {
    let mut imports: HashMap<&[u8], i32> = HashMap::new();
    for &id in &bodies.analysis.liveness.symbols {
        let symbol = bodies.program.symbol(id);
        let change = match symbol.head.linkage {
            _ if !symbol.head.provides_symbol() => 1,
            Linkage::External => -1,
            _ => continue,
        };
        if let Some(namespace) = mangling::path(symbol.name()).next() {
            *imports.entry(namespace).or_default() += change;
        }
    }
    let foreign = imports.into_iter().filter(|&(_, count)| count > 0);
    foreign.map(|(namespace, _)| namespace).collect()
}

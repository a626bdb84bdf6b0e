//! Guesses the classes of a virtual call's object, where nothing shows what reaches it.
//!
//! A call compiled with plain `-flto` names no class. But its slot, its type and the sizes in its
//! attributes fit few vtables, the other calls on the same object must fit too, and mangled names
//! and alias tags hint at the object's static type. A hint that fits nothing is ignored.

use super::bodies::{Bodies, Body};
use super::hierarchy::{Hierarchy, Point, Signature};
use super::mangling;
use super::site::Site;
use super::tags::Tag;
use crate::code::Value;
use hashbrown::{HashMap, HashSet};
use sinter_bitcode::codes::inst;
use sinter_link::Id;
use std::sync::{Arc, RwLock};

/// With more points than this to choose from, none is likely.
const MOST_POINTS: usize = 512;
/// How many other calls, values and uses are asked for hints.
const MOST_HINTS: usize = 8;
/// How many phis and returns are looked through.
const HINT_DEPTH: u32 = 3;
/// A class with nothing but a vtable pointer.
const INTERFACE_SIZE: u64 = 8;

pub struct Guesser<'g> {
    bodies: &'g Bodies<'g>,
    hierarchy: &'g Hierarchy<'g>,
    fits: &'g Fits,
    body: &'g Body,
    calls: HashMap<Value, Vec<Call>>,
    /// The direct callees that each object is passed to.
    takers: HashMap<Value, Vec<Id>>,
}

/// What a call asks of a vtable.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Call {
    offset: i64,
    ty: Id,
    signature: Signature,
}

/// The points of the whole program that fit each kind of call. There are far fewer kinds than calls.
#[derive(Debug, Default)]
pub struct Fits(RwLock<HashMap<Call, Arc<[u32]>>>);

impl<'g> Guesser<'g> {
    pub fn new(
        bodies: &'g Bodies<'g>,
        hierarchy: &'g Hierarchy<'g>,
        fits: &'g Fits,
        body: &'g Body,
        sites: &[Site],
    ) -> Self {
        let mut guesser = Self {
            bodies,
            hierarchy,
            fits,
            body,
            calls: HashMap::new(),
            takers: HashMap::new(),
        };
        for site in sites {
            if let (Some(receiver), Some(offset)) = (site.receiver, site.virtual_offset) {
                let call = guesser.call(site, offset);
                let known = guesser.calls.entry(receiver).or_default();
                known.extend((known.len() < MOST_HINTS && !known.contains(&call)).then_some(call));
            }
        }
        for &at in &body.code.sites {
            let callee = bodies.callee(&body.code, body.instruction(at));
            for value in body
                .values(at)
                .iter()
                .filter(|&value| guesser.calls.contains_key(value))
            {
                guesser.takers.entry(*value).or_default().extend(callee);
            }
        }
        guesser
    }

    fn call(&self, site: &Site, offset: i64) -> Call {
        let signature = Signature::read(self.bodies, self.body.instruction(site.at).attributes);
        Call {
            offset,
            ty: site.ty,
            signature,
        }
    }

    /// The points that a call of the slot at this offset may see.
    pub fn points(&self, site: &Site, offset: i64) -> Vec<&'g Point> {
        let (hierarchy, call) = (self.hierarchy, self.call(site, offset));
        let Some(receiver) = site.receiver else {
            return Vec::new();
        };
        let mut declared = Vec::new();
        self.declared_classes(self.body, receiver, HINT_DEPTH, &mut declared);
        let fitting = |numbers: &[u32]| -> Vec<&'g Point> {
            let numbers = if numbers.len() <= MOST_POINTS {
                numbers
            } else {
                &[]
            };
            let points = numbers.iter().map(|&number| hierarchy.point(number));
            points.filter(|point| self.fits(point, &call)).collect()
        };
        let named = site.slot.and_then(|slot| slot.class);
        let mut points = match named.map(|class| hierarchy.tested_class(class)) {
            Some(Some(class)) if !hierarchy.class(class).is_foreign => {
                fitting(&hierarchy.class(class).points)
            }
            Some(_) => return Vec::new(),
            None => match declared[..] {
                [class] => {
                    Some(fitting(&hierarchy.class(class).points)).filter(|it| !it.is_empty())
                }
                _ => None,
            }
            .unwrap_or_else(|| fitting(&self.all_that_fit(&call))),
        };
        let is_one_of =
            |point: &Point, classes: &[u32]| point.classes.iter().any(|it| classes.contains(it));
        narrow(&mut points, |point| self.fits_closely(point, &call));
        narrow(&mut points, |point| is_one_of(point, &declared));
        if named.is_none() {
            for other in self.calls.get(&receiver).into_iter().flatten() {
                // A call that only some of the family can take follows a cast.
                let has_slot = |point: &Point| point.slot(other.offset).is_some();
                narrow(&mut points, |point| {
                    self.fits_closely(point, other)
                        || !has_slot(point) && other.signature.this_size > call.signature.this_size
                });
            }
            let takers = self
                .takers
                .get(&receiver)
                .into_iter()
                .flatten()
                .take(MOST_HINTS);
            let mentioned: Vec<u32> = takers
                .chain([&self.body.id])
                .flat_map(|&id| self.mentioned(id))
                .collect();
            let family = |point: &Point| self.most_basic(point.classes.iter().copied());
            let families: HashSet<_> = points
                .iter()
                .filter(|point| is_one_of(point, &mentioned))
                .map(|point| family(point))
                .collect();
            narrow(&mut points, |point| families.contains(&family(point)));
            points.retain(|point| {
                let declarer = self.most_basic(
                    self.declarers(point, &call)
                        .filter(|&it| self.has_size(it, &call)),
                );
                declarer.is_none_or(|class| !hierarchy.class(class).is_foreign)
            });
        }
        points
    }

    fn all_that_fit(&self, call: &Call) -> Arc<[u32]> {
        let Fits(known) = self.fits;
        if let Some(numbers) = known.read().expect("no guesser panics").get(call) {
            return numbers.clone();
        }
        let mut numbers = self
            .hierarchy
            .points_with_slot(call.offset, call.ty)
            .to_vec();
        numbers.retain(|&number| self.fits(self.hierarchy.point(number), call));
        narrow(&mut numbers, |number| {
            self.fits_closely(self.hierarchy.point(number), call)
        });
        let mut known = known.write().expect("no guesser panics");
        known.entry(call.clone()).or_insert(numbers.into()).clone()
    }

    fn most_basic(&self, classes: impl Iterator<Item = u32>) -> Option<u32> {
        classes.max_by_key(|&class| self.hierarchy.class(class).points.len())
    }

    fn has_size(&self, class: u32, call: &Call) -> bool {
        let size = self.hierarchy.class(class).size.unwrap_or(INTERFACE_SIZE);
        call.signature.this_size == Some(size)
    }

    /// The classes at a point that may have the size of the one whose method is called.
    fn declarers(&self, point: &Point, call: &Call) -> impl Iterator<Item = u32> {
        let wanted = call.signature.this_size;
        point.classes.iter().copied().filter(move |&class| {
            let size = self.hierarchy.class(class).size;
            wanted.is_none() || size.is_none() || size == wanted
        })
    }

    fn fits(&self, point: &Point, call: &Call) -> bool {
        let Some(function) = point.slot(call.offset).filter(|_| point.weight > 0) else {
            return false;
        };
        let own_size = self.hierarchy.signature(function).this_size;
        self.bodies.program.symbol(function).ty == call.ty
            && own_size.is_none_or(|size| Some(size) >= call.signature.this_size)
            && self.declarers(point, call).next().is_some()
    }

    /// A method loses the attributes of the parameters that it doesn't use.
    fn fits_closely(&self, point: &Point, call: &Call) -> bool {
        let wanted = call.signature.this_size;
        let has_size = |class| self.has_size(class, call);
        self.fits(point, call)
            && point.slot(call.offset).is_some_and(|function| {
                let own = self.hierarchy.signature(function);
                own.references
                    .iter()
                    .all(|it| call.signature.references.contains(it))
                    && (own.this_size == wanted || self.declarers(point, call).any(has_size))
            })
    }

    /// The classes that a function's name mentions.
    fn mentioned(&self, function: Id) -> impl Iterator<Item = u32> {
        let identifiers = mangling::identifiers(self.bodies.program.symbol(function).name());
        let classes = identifiers.flat_map(|name| self.hierarchy.classes_called(name));
        classes.copied().take(4 * MOST_HINTS)
    }

    /// Adds the classes that the source may have declared a value to point to.
    fn declared_classes(&self, body: &Body, value: Value, depth: u32, classes: &mut Vec<u32>) {
        let (bodies, program) = (self.bodies, self.bodies.program);
        match value {
            Value::Argument(position) => {
                let symbol = program.symbol(body.id);
                let path =
                    mangling::path(symbol.name()).filter(|_| symbol.name().starts_with(b"_ZN"));
                let own = path
                    .map(|name| self.hierarchy.classes_called(name))
                    .filter(|it| !it.is_empty())
                    .last();
                let own = own.unwrap_or_default();
                if position as usize == bodies.this_position(symbol.attributes) && !own.is_empty() {
                    classes.extend(own.iter().take(4 * MOST_HINTS));
                } else {
                    classes.extend(self.mentioned(body.id));
                }
            }
            Value::Instruction(at) => match body.instruction(at) {
                own if own.code == inst::LOAD => {
                    let name = Tag::of(program, body, at).and_then(|tag| tag.pointee(program));
                    classes.extend(name.and_then(|name| self.hierarchy.named_class(name)));
                }
                _ if depth == 0 => {}
                own if matches!(own.code, inst::PHI | inst::SELECT) => {
                    for &value in body.values(at).iter().take(MOST_HINTS / 2) {
                        self.declared_classes(body, value, depth - 1, classes);
                    }
                }
                own if own.is_call() => {
                    let is_small = |&id: &Id| bodies.analysis.facts[id].size < 100;
                    let callee = bodies
                        .callee(&body.code, own)
                        .filter(is_small)
                        .and_then(|id| bodies.get(id));
                    for (callee, at) in callee
                        .iter()
                        .flat_map(|it| it.with_code(inst::RETURN).take(1).map(move |at| (it, at)))
                    {
                        for &value in callee.values(at) {
                            self.declared_classes(callee, value, depth - 1, classes);
                        }
                    }
                }
                _ => {}
            },
            _ => {}
        }
        classes.dedup();
    }
}

/// Keeps the points that pass a test, unless none does.
fn narrow<P: Copy>(points: &mut Vec<P>, test: impl Fn(P) -> bool) {
    let passed: Vec<P> = points
        .iter()
        .copied()
        .filter(|&point| test(point))
        .collect();
    if !passed.is_empty() {
        *points = passed;
    }
}

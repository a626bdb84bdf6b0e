//! Adds profiles up.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use crate::error::ensure;
use crate::{
    Callee, Caller, Context, Counts, Function, FunctionId, Name, Profile, Result, SamplesBuilder,
    Step, Trace, Vtable,
};

/// Functions are the same if their names and keys are. The sum doesn't depend on the order in
/// which profiles are added, except for the order of its functions and variables.
#[derive(Debug, Default)]
pub struct Merger {
    functions: Vec<Function>,
    function_ids: HashMap<(Name, u64), FunctionId>,
    variables: Vec<Name>,
    variable_ids: HashMap<Name, u32>,
    contexts: BTreeMap<(FunctionId, Vec<Caller>), Context>,
    traces: BTreeMap<Vec<Step>, Trace>,
    samples: SamplesBuilder,
}

/// Takes one profile's numbers and counts to those of the sum.
struct Translation {
    functions: Vec<FunctionId>,
    variables: Vec<u32>,
    weight: u64,
}

impl Merger {
    /// Adds `weight` times a profile that passes [`Profile::check`]. Counts saturate. Returns
    /// the numbers that its functions have in the sum.
    pub fn add(&mut self, profile: &Profile, weight: u64) -> Result<Vec<FunctionId>> {
        let functions = profile.functions.iter().map(|it| self.function_id(it));
        let functions = functions.collect::<Result<_>>()?;
        let variables = profile.variables.iter().map(|it| self.variable_id(it));
        let to = Translation {
            functions,
            variables: variables.collect(),
            weight,
        };
        for (function, &id) in profile.functions.iter().zip(&to.functions) {
            to.add_function(&mut self.functions[id as usize], function);
        }
        for context in &profile.contexts {
            let callers = context.callers.iter().map(|&caller| Caller {
                function: to.function(caller.function),
                ..caller
            });
            let key = (to.function(context.function), callers.collect());
            let sum = self.contexts.entry(key).or_default();
            to.add_counts(&mut sum.counts, &context.counts);
        }
        for trace in &profile.traces {
            let steps = trace.steps.iter().map(|&step| Step {
                function: to.function(step.function),
                ..step
            });
            let sum = self.traces.entry(steps.collect()).or_default();
            to.add(&mut sum.starts, trace.starts);
            to.add_map(&mut sum.exits, &trace.exits);
        }
        self.samples.add(&profile.samples, weight);
        Ok(to.functions)
    }

    pub fn finish(self) -> Profile {
        let contexts = self.contexts.into_iter();
        let contexts = contexts.map(|((function, callers), sum)| Context {
            function,
            callers,
            ..sum
        });
        let traces = self.traces.into_iter();
        let mut traces: Vec<_> = traces.map(|(steps, sum)| Trace { steps, ..sum }).collect();
        traces.sort_by_key(|trace| Reverse(trace.starts));
        Profile {
            functions: self.functions,
            variables: self.variables,
            contexts: contexts.collect(),
            traces,
            samples: self.samples.finish(),
        }
    }

    fn function_id(&mut self, function: &Function) -> Result<FunctionId> {
        let (name, key) = (&function.name, function.key);
        let next = self.functions.len() as FunctionId;
        let id = *self.function_ids.entry((name.clone(), key)).or_insert(next);
        if id == next {
            self.functions.push(Function {
                name: name.clone(),
                key,
                ..Function::default()
            });
        }
        let (sum, shape) = (&mut self.functions[id as usize], &function.shape);
        if shape.blocks.is_empty() {
            return Ok(id);
        }
        let agrees = sum.shape.is_like(shape);
        let is_new = sum.shape.blocks.is_empty();
        ensure(is_new || agrees, "functions with one key differ in shape")?;
        if is_new || sum.file.is_empty() && !function.file.is_empty() {
            (sum.shape, sum.file) = (shape.clone(), function.file.clone());
        }
        Ok(id)
    }

    fn variable_id(&mut self, name: &Name) -> u32 {
        *self.variable_ids.entry(name.clone()).or_insert_with(|| {
            self.variables.push(name.clone());
            self.variables.len() as u32 - 1
        })
    }
}

impl Translation {
    fn function(&self, id: FunctionId) -> FunctionId {
        self.functions[id as usize]
    }

    fn add(&self, sum: &mut u64, count: u64) {
        *sum = sum.saturating_add(count.saturating_mul(self.weight));
    }

    fn add_map(&self, sums: &mut BTreeMap<u32, u64>, counts: &BTreeMap<u32, u64>) {
        for (&key, &count) in counts {
            self.add(sums.entry(key).or_default(), count);
        }
    }

    fn add_counts(&self, sum: &mut Counts, counts: &Counts) {
        self.add(&mut sum.entries, counts.entries);
        self.add_map(&mut sum.edges, &counts.edges);
        for (&site, callees) in &counts.calls {
            let sums = sum.calls.entry(site).or_default();
            for (callee, &count) in callees {
                let callee = Callee {
                    function: callee.function.map(|id| self.function(id)),
                    vtable: callee.vtable.map(|vtable| Vtable {
                        variable: self.variables[vtable.variable as usize],
                        ..vtable
                    }),
                };
                self.add(sums.entry(callee).or_default(), count);
            }
        }
    }

    fn add_function(&self, sum: &mut Function, function: &Function) {
        if let Some(counts) = &function.counts {
            self.add_counts(sum.counts.get_or_insert_default(), counts);
        }
        for (&block, branch) in &function.branches {
            let sum = sum.branches.entry(block).or_default();
            self.add(&mut sum.samples, branch.samples);
            self.add(&mut sum.misses, branch.misses);
        }
        sum.first_run = sum.first_run.into_iter().chain(function.first_run).min();
    }
}

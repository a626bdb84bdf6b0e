//! Gives each call the planner's reasons together with the choice of LLVM's inliner.
//!
//! LLVM names a call by its caller, its callee and its place in the source. Calls that agree in all
//! three, as they do without debug info, are paired in order.

use std::collections::VecDeque;

use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;
use sinter_job::{Ground, Inlinings};
use sinter_plan::explain::{Explainer, Function, Handling, Obstacle, Sight};

use crate::findings::{Lookup, Roster};
use crate::model::{Call, Calls, Outcome};
use crate::reasons::{Verdict, Why};

/// One choice of LLVM's inliner.
#[derive(Clone, Copy)]
pub struct Choice<'c> {
    callee: u32,
    place: (u32, u32),
    verdict: Verdict<'c>,
}

/// How many calls stay for each of the reasons that a flag can remove.
#[derive(Default)]
pub struct Tally {
    pub indirect: usize,
    pub guarded: usize,
    pub too_costly: usize,
    pub replaceable: usize,
    pub other_features: usize,
}

/// Adds one Job's choices to the lists of their callers.
pub fn sort_choices<'c>(
    inlinings: &'c Inlinings,
    lookup: &Lookup,
    job: usize,
    roster: &Roster,
    choices: &mut [Vec<Choice<'c>>],
) {
    let functions: Vec<_> = inlinings
        .texts
        .iter()
        .map(|name| lookup.find(name))
        .collect();
    let function = |text: u32| *functions.get(text as usize)?;
    let is_special = |name: &[u8]| name.split(|&it| it == b'.').any(|it| it == b"specialized");
    for call in &inlinings.calls {
        // Other Jobs may have copies of the caller, but those aren't what is compiled.
        if let (Some(caller), Some(callee)) = (function(call.caller), function(call.callee))
            && roster.functions[caller as usize].host == Some(job as u32)
            && !is_special(inlinings.text(call.caller))
            && !is_special(inlinings.text(call.callee))
        {
            choices[caller as usize].push(Choice {
                callee,
                place: (call.line, call.column),
                verdict: Verdict {
                    is_inlined: call.is_inlined,
                    ground: match call.ground {
                        Ground::Cost { cost, threshold } => Ground::Cost { cost, threshold },
                        Ground::Rule(text) => Ground::Rule(inlinings.text(text)),
                    },
                },
            });
        }
    }
}

pub fn explain(explainer: &Explainer, roster: &Roster, choices: &[Vec<Choice>]) -> (Calls, Tally) {
    let of_function = |(function, choices): (&Function, &Vec<_>)| {
        let planned = explainer.calls(function.id).into_iter().map(|call| {
            let callee = call.callee.and_then(|id| roster.indexes.get(&id).copied());
            let runs = call.runs.map(|runs| runs.round() as u64);
            (
                Call(call.depth, call.line, callee, runs, 0),
                call.place,
                call.handling,
            )
        });
        pair(planned, choices)
    };
    let paired: Vec<_> = roster
        .functions
        .par_iter()
        .zip(choices)
        .map(of_function)
        .collect();

    let (mut calls, mut indexes, mut counts) = (Calls::default(), HashMap::new(), Vec::new());
    for rows in paired {
        let mut numbered = Vec::with_capacity(rows.len());
        for (mut call, why) in rows {
            call.4 = *indexes.entry(why).or_insert_with(|| {
                calls.reasons.push(why.reason());
                counts.push(0);
                counts.len() as u32 - 1
            });
            counts[call.4 as usize] += 1;
            numbered.push(call);
        }
        calls.rows.push(numbered);
    }
    let mut tally = Tally::default();
    for (why, index) in indexes {
        let index = index as usize;
        tally.add(why, calls.reasons[index].outcome, counts[index]);
    }
    (calls, tally)
}

/// The choices that fit no call of the input follow at the end: inlining has brought those calls.
fn pair<'c>(
    planned: impl Iterator<Item = (Call, (u32, u32), Handling)>,
    choices: &[Choice<'c>],
) -> Vec<(Call, Why<'c>)> {
    let mut waiting: HashMap<_, VecDeque<usize>> = HashMap::new();
    for (index, choice) in choices.iter().enumerate() {
        waiting
            .entry((choice.callee, choice.place))
            .or_default()
            .push_back(index);
    }
    let mut is_paired = vec![false; choices.len()];
    let mut rows = Vec::new();
    for (call, place, handling) in planned {
        let callee = call.2.filter(|_| matches!(handling, Handling::Left { .. }));
        let index = callee.and_then(|callee| waiting.get_mut(&(callee, place))?.pop_front());
        index.into_iter().for_each(|index| is_paired[index] = true);
        let why = Why {
            handling: Some(handling),
            verdict: index.map(|index| choices[index].verdict),
        };
        rows.push((call, why));
    }
    // A pass may have merged a call's place with another's.
    let mut left: HashMap<u32, Vec<usize>> = HashMap::new();
    for index in (0..choices.len())
        .rev()
        .filter(|&it| !is_paired[it] && choices[it].place.0 == 0)
    {
        left.entry(choices[index].callee).or_default().push(index);
    }
    for (call, why) in &mut rows {
        if let (Some(Handling::Left { sight, .. }), None) = (why.handling, why.verdict)
            && sight == Sight::Visible
            && let Some(index) = call.2.and_then(|callee| left.get_mut(&callee)?.pop())
        {
            (why.verdict, is_paired[index]) = (Some(choices[index].verdict), true);
        }
    }
    // The inliner refuses a call again each time that it comes back to it.
    let key = |choice: &Choice<'c>| (choice.callee, choice.place, choice.verdict);
    let (paired, others) = (choices.iter().zip(is_paired)).partition::<Vec<_>, _>(|it| it.1);
    let mut seen: HashSet<_> = paired.iter().map(|it| key(it.0)).collect();
    for (choice, _) in others {
        if choice.verdict.is_inlined || seen.insert(key(choice)) {
            let why = Why {
                handling: None,
                verdict: Some(choice.verdict),
            };
            rows.push((Call(0, 0, Some(choice.callee), None, 0), why));
        }
    }
    rows
}

impl Tally {
    fn add(&mut self, why: Why, outcome: Outcome, count: usize) {
        let sight = match why.handling {
            Some(Handling::Left { sight, .. }) => Some(sight),
            _ => None,
        };
        let sum = match (why.handling, why.verdict.map(|verdict| verdict.ground)) {
            (Some(Handling::Indirect(_)), _) => &mut self.indirect,
            (Some(Handling::Devirtualized { has_fallback, .. }), _) if has_fallback => {
                &mut self.guarded
            }
            _ if outcome != Outcome::Called => return,
            _ if sight == Some(Sight::Replaceable) => &mut self.replaceable,
            (_, Some(Ground::Rule(b"conflicting attributes"))) => &mut self.other_features,
            (_, Some(Ground::Cost { .. })) => &mut self.too_costly,
            _ if matches!(sight, Some(Sight::Obstacle(Obstacle::Cost { .. }))) => {
                &mut self.too_costly
            }
            _ => return,
        };
        *sum += count;
    }
}

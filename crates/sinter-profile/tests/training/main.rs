//! Compares what is recovered from probes with what made-up programs really did.

mod hostile;
mod machine;

use fastrand::Rng;
use machine::{Machine, Program, generate};
use sinter_profile::training::{Entry, Map, Recovery, Run};
use sinter_profile::{Arrival, Counts, Error, Merger, Profile, Step};

const PROGRAMS: u64 = 300;

fn recover(map: &Map, run: &[u8]) -> Profile {
    let map = Map::from_bytes(&map.to_bytes()).unwrap();
    let mut recovery = Recovery::new(&map);
    recovery.add(Run::from_bytes(run).unwrap()).unwrap();
    Profile::from_bytes(&recovery.finish().to_bytes()).unwrap()
}

/// Gives `check` the profile of one burst that holds the whole run.
fn for_each_program(misleading: bool, mut check: impl FnMut(u64, &Program, &Machine, Profile)) {
    for seed in 0..PROGRAMS {
        let mut rng = Rng::with_seed(seed);
        let program = generate(&mut rng, misleading);
        let machine = Machine::run(&program, &mut rng);
        let run = machine.save([&machine.events[..]].into_iter());
        check(seed, &program, &machine, recover(&program.map, &run));
    }
}

fn counts(profile: &Profile) -> Vec<Counts> {
    let functions = profile.functions.iter();
    functions.map(|it| it.counts.clone().unwrap()).collect()
}

#[test]
fn counts_are_exact_whatever_was_expected() {
    let mut ways = [0; 3];
    for misleading in [false, true] {
        for_each_program(misleading, |seed, program, machine, profile| {
            assert_eq!(counts(&profile), machine.counts, "seed {seed}");
            for (function, counts) in program.map.functions.iter().zip(&machine.counts) {
                ways[function.placement.entry as usize] += u32::from(counts.entries > 0);
            }
        });
    }
    assert!(ways.iter().all(|&functions| functions > 100), "{ways:?}");
}

#[test]
fn no_probe_is_spare() {
    for_each_program(false, |seed, program, _, _| {
        for function in &program.map.functions {
            let (shape, placement) = (&function.shape, &function.placement);
            let exits = shape.blocks.iter().filter(|it| it.successors.is_empty());
            let cycles = shape.edges().count() + exits.count() + 1 - shape.blocks.len();
            if shape.sites.is_empty() && shape.edges().all(|(from, to)| from != to) {
                let saved = usize::from(placement.entry == Entry::Silent);
                assert_eq!(placement.probes.len(), cycles - saved, "seed {seed}");
            }
        }
    });
}

#[test]
fn a_burst_gives_every_context_exactly() {
    for_each_program(false, |seed, program, machine, profile| {
        let contexts = profile.contexts.into_iter();
        let mut found: std::collections::BTreeMap<_, _> = contexts
            .map(|it| ((it.function, it.callers), it.counts))
            .collect();
        let mut expected = machine.contexts.clone();
        // The burst starts and ends in this one.
        let outermost = (program.map.functions.len() as u32 - 1, Vec::new());
        for contexts in [&mut found, &mut expected] {
            contexts.remove(&outermost).unwrap();
        }
        assert_eq!(found, expected, "seed {seed}");
    });
}

#[test]
fn short_bursts_invent_next_to_nothing() {
    let (mut sampled, mut invented, mut real) = (0, 0, 0);
    for_each_program(false, |_, program, machine, _| {
        let profile = recover(&program.map, &machine.save(machine.events.chunks(100)));
        let mut sums = vec![Counts::default(); machine.counts.len()];
        for context in &profile.contexts {
            for (&edge, count) in &context.counts.edges {
                *sums[context.function as usize]
                    .edges
                    .entry(edge)
                    .or_default() += count;
            }
        }
        for (sum, exact) in sums.iter().zip(&machine.counts) {
            real += exact.edges.values().sum::<u64>();
            for (&edge, &count) in &sum.edges {
                sampled += count;
                invented += count.saturating_sub(exact.edge(edge));
            }
        }
    });
    assert!(
        sampled > real * 9 / 10 && invented < real / 1000,
        "{sampled}, {invented} of {real}"
    );
}

#[test]
fn traces_are_paths_that_ran() {
    let (mut traces, mut through_calls) = (0, 0);
    for_each_program(false, |seed, _, machine, profile| {
        for trace in &profile.traces {
            let (first, rest) = trace.steps.split_first().unwrap();
            let starts = |step: &Step| match step.arrival {
                Arrival::Call(_) => {
                    (step.function, 0, Arrival::Branch)
                        == (first.function, first.block, first.arrival)
                }
                _ => step == first,
            };
            let runs = |length: usize| {
                let windows = machine.steps.windows(length + 1);
                windows
                    .filter(|it| starts(&it[0]) && it[1..] == rest[..length])
                    .count() as u64
            };
            assert!(trace.starts <= runs(0), "seed {seed}: {trace:?}");
            // One execution may be cut off by the end of the burst or of the outermost call.
            let completions = trace.completions();
            assert!(
                completions > 0 && completions <= runs(rest.len()) + 4,
                "seed {seed}: {trace:?}"
            );
            traces += 1;
            through_calls += rest
                .iter()
                .filter(|it| it.arrival != Arrival::Branch)
                .take(1)
                .count();
        }
    });
    assert!(
        traces > 1000 && through_calls > 500,
        "{traces}, {through_calls}"
    );
}

#[test]
fn merging_weighs_and_keeps_versions_apart() {
    let mut rng = Rng::with_seed(3);
    let program = generate(&mut rng, false);
    let machine = Machine::run(&program, &mut rng);
    let profile = recover(&program.map, &machine.save(machine.events.chunks(100)));
    let merge = |parts: &[(&Profile, u64)]| {
        let mut merger = Merger::default();
        parts
            .iter()
            .for_each(|(part, weight)| _ = merger.add(part, *weight).unwrap());
        merger.finish()
    };
    let five = merge(&[(&profile, 5)]);
    assert_eq!(merge(&[(&profile, 2), (&profile, 3)]), five);
    assert_eq!(counts(&five)[0].entries, 5 * machine.counts[0].entries);
    assert_eq!(five.traces[0].starts, 5 * profile.traces[0].starts);
    assert_eq!(counts(&merge(&[(&five, u64::MAX)]))[0].entries, u64::MAX);

    let mut edited = profile.clone();
    edited.functions[0].key += 1;
    let both = merge(&[(&profile, 1), (&edited, 1)]);
    assert_eq!(both.functions.len(), profile.functions.len() + 1);
    assert_eq!(counts(&both)[0].entries, machine.counts[0].entries);
    both.check().unwrap();
}

#[test]
fn any_damage_is_noticed() {
    let mut rng = Rng::with_seed(2);
    let program = generate(&mut rng, false);
    let machine = Machine::run(&program, &mut rng);
    let run = machine.save(machine.events.chunks(30).take(2));
    type Reader = fn(&[u8]) -> Option<Error>;
    let files: [(Vec<u8>, Reader); 3] = [
        (recover(&program.map, &run).to_bytes(), |it| {
            Profile::from_bytes(it).err()
        }),
        (program.map.to_bytes(), |it| Map::from_bytes(it).err()),
        (run, |it| Run::from_bytes(it).err()),
    ];
    for (mut bytes, read) in files {
        assert_eq!(read(&bytes), None);
        for at in 0..bytes.len() {
            let bit = 1 << rng.u8(..8);
            bytes[at] ^= bit;
            assert!(read(&bytes).is_some(), "byte {at}");
            bytes[at] ^= bit;
            assert!(read(&bytes[..at]).is_some(), "length {at}");
        }
        bytes[8] = 200;
        assert_eq!(read(&bytes), Some(Error::TooNew(200)));
        assert_eq!(read(&bytes[1..]), Some(Error::Foreign));
    }
}

#[test]
fn nonsense_with_a_right_checksum_does_no_harm() {
    const HEADER: usize = 20;
    let mut accepted = [0; 2];
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let program = generate(&mut rng, true);
        let machine = Machine::run(&program, &mut rng);
        let run = machine.save(machine.events.chunks(100).take(3));
        let (profile, map) = (
            recover(&program.map, &run).to_bytes(),
            program.map.to_bytes(),
        );
        let mut spoil = |bytes: &[u8], changes: usize| {
            let mut bytes = bytes.to_vec();
            for _ in 0..changes {
                *rng.choice(&mut bytes).unwrap() = [rng.u8(..4), rng.u8(..)][rng.usize(..2)];
            }
            bytes
        };
        for round in 0..50 {
            let (map, run) = (spoil(&map[HEADER..], round % 3), spoil(&run, round % 5));
            accepted[0] += u32::from(hostile::read_run(&map, &run));
            accepted[1] += u32::from(hostile::read_profile(&spoil(&profile[HEADER..], 1)));
        }
    }
    assert!(
        accepted.iter().all(|count| (400..1900).contains(count)),
        "{accepted:?}"
    );
}

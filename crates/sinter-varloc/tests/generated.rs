//! The solver against the checker, on generated and saved functions.

use sinter_varloc::{Function, Place, Point, Range, Schedule, check, generate, solve};

fn ranges(function: &Function, schedule: Schedule) -> Vec<Range> {
    let mut ranges = Vec::new();
    solve(function, schedule, |range| ranges.push(range));
    ranges
}

/// Returns how many claims the checker confirmed.
fn solve_and_check(function: &Function, seed: u64) -> u64 {
    let found = ranges(function, Schedule::Ejecting);
    assert_eq!(
        found,
        ranges(function, Schedule::Shuffled(seed)),
        "seed {seed}"
    );
    let mut ends = vec![Point::before(0); function.variables.len()];
    let sections = function.blocks.iter().filter(|block| block.starts_section);
    let cuts = Vec::from_iter(sections.map(|block| Point::before(block.instructions.start)));
    for range in &found {
        let last = std::mem::replace(&mut ends[range.variable.index()], range.end);
        assert!(
            last <= range.start && range.start < range.end,
            "seed {seed}"
        );
        let spans = |&cut: &Point| range.start < cut && cut < range.end;
        assert!(!cuts.iter().any(spans), "seed {seed}");
    }
    check(function, &found, seed).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"))
}

/// `SINTER_VARLOC_SEEDS` asks for a longer run.
#[test]
fn tangled_functions_pass_the_checker() {
    let seeds = std::env::var("SINTER_VARLOC_SEEDS").map_or(1500, |text| text.parse().unwrap());
    let confirmed: u64 = (0..seeds)
        .map(|seed| solve_and_check(&generate::tangled(seed), seed))
        .sum();
    assert!(confirmed > 20 * seeds, "{confirmed}");
}

#[test]
fn the_checker_refuses_a_range_that_is_too_long_or_misplaced() {
    let function = generate::chain(2);
    let found = ranges(&function, Schedule::Ejecting);
    let mut tried = 0;
    for range in &found {
        let [Place::Register(mut part)] = range.places[..] else {
            continue;
        };
        let mut early = range.clone();
        early.start = Point::before(0);
        part.cell += 6;
        let mut misplaced = range.clone();
        misplaced.places[0] = Place::Register(part);
        for wrong in [early, misplaced] {
            assert!(check(&function, &[wrong], 0).is_err(), "{range:?}");
            tried += 1;
        }
    }
    assert!(tried > 20);
}

#[test]
fn a_short_chain_passes_the_checker() {
    assert!(solve_and_check(&generate::chain(40), 0) > 10_000);
}

#[test]
fn a_huge_function_gets_an_answer_of_its_own_size() {
    let function = generate::chain(5000);
    assert!(function.blocks.len() > 20_000 && function.assignments.len() >= 100_000);
    let mut counts = vec![0; function.variables.len()];
    solve(&function, Schedule::Ejecting, |range| {
        counts[range.variable.index()] += 1
    });
    assert!(counts.iter().all(|count| (1..=5).contains(count)));
}

/// Functions that the bridge saved from real links.
#[test]
fn saved_functions_pass_the_checker() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/saved");
    let mut count = 0;
    for entry in std::fs::read_dir(folder).unwrap() {
        let json = std::fs::read(entry.unwrap().path()).unwrap();
        assert!(solve_and_check(&serde_json::from_slice(&json).unwrap(), 0) > 0);
        count += 1;
    }
    assert!(count > 0);
}

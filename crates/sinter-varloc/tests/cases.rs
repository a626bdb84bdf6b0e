//! What the solver must find. The checker can tell only that what it finds is right.

use sinter_varloc::*;

/// Solves a function, and shows where each variable is at each instruction.
///
/// Blocks are separated by `|`, and steps by `;`. `a` to `d` are registers, of which `a` is an
/// argument and calls spoil `a` and `b`; `s` is a slot. `x` is a variable with halves `lo` and `hi`.
///
/// | Step | Meaning |
/// |---|---|
/// | `def a`, `mov a b`, `mov4 a b`, `call`, `nop`, `push`, `leave` | An instruction |
/// | `name 1 a` | Labels what `a` holds |
/// | `sub 2 1` | Label 2 is label 1 |
/// | `x 1 b k` | Assigns an expression over label 1, register `b` and a constant |
/// | `to 1 2` | The block's successors |
fn locate(text: &str, variable: &str) -> String {
    let function = parse(text);
    let mut ranges = Vec::new();
    solve(&function, Schedule::Ejecting, |range| ranges.push(range));
    check(&function, &ranges, 0).unwrap();
    ranges.retain(|range| Some(range.variable) == variable_named(variable));
    let letter = |cell: CellId| &CELLS[cell.index()..=cell.index()];
    let at = |point| {
        let range = ranges
            .iter()
            .find(|range| (range.start..range.end).contains(&point));
        let show = |place: &Place| match *place {
            Place::Register(part) | Place::Slot { part, moved: 0 } => letter(part.cell).to_owned(),
            Place::Slot { part, moved } => format!("{}{moved}", letter(part.cell)),
            Place::Entry { cell, .. } => letter(cell).to_uppercase(),
            Place::Constant(_) | Place::Frame { .. } => "k".to_owned(),
        };
        range.map_or("-".to_owned(), |range| {
            range.places.iter().map(show).collect()
        })
    };
    let points = (0..function.instruction_count()).map(|instruction| {
        let (before, during) = (
            at(Point::before(instruction)),
            at(Point::during(instruction)),
        );
        if before == during {
            before
        } else {
            format!("{before}/{during}")
        }
    });
    Vec::from_iter(points).join(" ")
}

const CELLS: &str = "abcds";

fn variable_named(word: &str) -> Option<VariableId> {
    ["x", "lo", "hi"]
        .iter()
        .position(|name| *name == word)
        .map(VariableId::new)
}

fn parse(text: &str) -> Function {
    let cell = |word: &str| CellId::new(CELLS.find(word).unwrap());
    let part = |word| Part {
        cell: cell(word),
        offset: 0,
        bytes: 8,
    };
    let label = |word: &str| word.parse().ok().map(|number| Label(number, 0));
    let mut function = Function::default();
    let frame = function.frames.push(Some(0));
    let call = function.calls.push(vec![(cell("a"), 0), (cell("b"), 0)]);
    function.cells.extend([
        Cell::Argument,
        Cell::Register,
        Cell::Register,
        Cell::Register,
        Cell::Slot(frame),
    ]);
    let scope = function.scopes.push(Scope::default());
    let fragments = [0..64, 0..32, 32..64];
    function.variables.extend(fragments.map(|bits| Variable {
        scope,
        source: 0,
        bits,
    }));
    for steps in text.split('|') {
        let block = function.start_block(false);
        for step in steps.split(';') {
            let words = Vec::from_iter(step.split_whitespace());
            let mut instruction = |effect: Option<Step>| {
                function.push(Step::Instruction);
                effect.into_iter().for_each(|effect| function.push(effect));
            };
            let copy = |to, from, bytes| {
                Some(Step::Copy {
                    to: cell(to),
                    from: cell(from),
                    bytes,
                })
            };
            match words[..] {
                ["nop"] => instruction(None),
                ["def", to] => instruction(Some(Step::Define(cell(to)))),
                ["mov", to, from] => instruction(copy(to, from, 8)),
                ["mov4", to, from] => instruction(copy(to, from, 4)),
                ["call"] => instruction(Some(Step::Call(call))),
                ["push"] => instruction(Some(Step::Frame(frame, FrameChange::Move(-8)))),
                ["leave"] => instruction(Some(Step::Frame(frame, FrameChange::Lose))),
                ["name", number, of] => function.name(label(number).unwrap(), part(of)),
                ["sub", from, to] => function.substitutions.push(Substitution {
                    from: label(from).unwrap(),
                    to: label(to).unwrap(),
                    narrowed: None,
                }),
                ["to", ref targets @ ..] => {
                    let targets = targets
                        .iter()
                        .map(|word| BlockId::new(word.parse().unwrap()));
                    function.edges.extend(targets.map(|to| (block, to)));
                }
                _ => {
                    let operands =
                        function.add_operands(words[1..].iter().map(|&word| match label(word) {
                            Some(label) => Operand::Reference(label),
                            None if word == "k" => Operand::Constant(0),
                            None => Operand::Cell(part(word)),
                        }));
                    function.assign(Assignment {
                        variable: variable_named(words[0]).unwrap(),
                        expression: 0,
                        operands,
                        bytes: if words[0] == "x" { 8 } else { 4 },
                        allows_entry_value: true,
                    });
                }
            }
        }
    }
    let all = 0..function.instruction_count();
    function.scopes[scope].instructions.push(all);
    function
}

#[test]
fn follows_spills_and_reloads() {
    let text = "x b; mov s b; def b; mov c s; def s; def c; nop";
    assert_eq!(locate(text, "x"), "b b s s c -");
}

#[test]
fn a_narrow_copy_carries_only_narrow_variables() {
    assert_eq!(locate("x b; mov4 c b; def b; nop", "x"), "b b -");
    assert_eq!(locate("lo b; mov4 c b; def b; nop", "lo"), "b b c");
}

#[test]
fn a_call_spoils_registers_before_it_returns() {
    assert_eq!(locate("x b; call; nop", "x"), "b/- -");
    assert_eq!(locate("x b; mov c b; call; nop", "x"), "b c c");
    assert_eq!(locate("x a; call; nop", "x"), "a/A A");
}

#[test]
fn slots_move_with_the_frame() {
    assert_eq!(
        locate("x s; push; push; call; leave; nop", "x"),
        "s - s-16 s-16 -"
    );
}

#[test]
fn a_result_may_be_assigned_before_it_is_computed() {
    assert_eq!(
        locate("sub 2 1; x 2; nop; def c; name 1 c; nop", "x"),
        "- - c"
    );
}

#[test]
fn an_expression_needs_all_its_operands() {
    assert_eq!(
        locate("x b k c; mov d b; def b; def c; nop", "x"),
        "bkc bkc dkc -"
    );
}

#[test]
fn a_fragment_ends_only_what_it_overlaps() {
    let text = "x b; nop; lo c; nop; hi d; nop; x k; nop";
    assert_eq!(
        ["x", "lo", "hi"].map(|name| locate(text, name)),
        ["b - - k", "- c c -", "- - d -"]
    );
}

#[test]
fn a_join_keeps_a_variable_that_one_cell_holds_on_all_paths() {
    let diamond = |right| format!("to 1 2 | def c; x c; to 3 | {right}; to 3 | nop");
    assert_eq!(locate(&diamond("def d; x d; mov c d"), "x"), "- - d c");
    assert_eq!(locate(&diamond("def d; x d; nop"), "x"), "- - d -");
}

#[test]
fn duplicated_names_are_merged() {
    let text = "to 1 2 | def c; name 1 c; to 3 | def c; name 1 c; to 3 | x 1; nop";
    assert_eq!(locate(text, "x"), "- - c");
}

#[test]
fn a_loop_carries_a_variable_or_loses_it() {
    let looping = |body| format!("x c; to 1 | nop; {body}; to 1 2 | nop");
    assert_eq!(
        locate(&looping("mov s c; def c; mov c s"), "x"),
        "c c c s s"
    );
    assert_eq!(locate(&looping("def c; x c"), "x"), "c c c");
    assert_eq!(locate(&looping("def c"), "x"), "- - -");
}

#[test]
fn an_irreducible_loop_is_no_obstacle() {
    let text = "x c; to 1 2 | def d; to 2 | def c; x c; to 1 3 | nop";
    assert_eq!(locate(text, "x"), "c c c");
}

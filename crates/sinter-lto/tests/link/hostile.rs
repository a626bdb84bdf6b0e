//! Damaged and hostile bitcode, under a memory cap. Any of it may be refused or linked; none may
//! cause a panic, a hang or a huge allocation.

use std::collections::HashSet;
use std::env;
use std::panic::catch_unwind;

use fastrand::Rng;
use sinter_bitcode::codes::{block, constant, metadata, module, ty};
use sinter_link::{Input, Options, Program, Role, emit};
use sinter_testkit::Run;

use crate::support::{Folder, assert_has, samples, seeds};
use crate::tree::{EXTREMES, Item, Tree};

/// 512 MiB of data and two minutes of processor time.
const LIMITS: &str = "ulimit -d 524288; ulimit -t 120; export RAYON_NUM_THREADS=2";

/// Runs the calling test again in a process with limits, and there runs `body`.
fn with_limits(body: impl FnOnce()) {
    const MARK: &str = "SINTER_TEST_IS_LIMITED";
    if env::var_os(MARK).is_some() {
        return body();
    }
    let folder = Folder::new();
    let mut again = folder.shell(&format!("{LIMITS}; exec \"$@\""));
    again.arg(env::current_exe().unwrap()).env(MARK, "1");
    again.args(["--exact", std::thread::current().name().unwrap()]);
    assert_has(&again.run(), &["1 passed"]);
}

/// Whether the bytes link, before or after the intact file that they were made from.
fn links(folder: &Folder, damaged: &[u8], intact: &[u8], variant: u64) -> bool {
    let link = || {
        let mut inputs = [("damaged", damaged), ("intact", intact)].map(|(name, bytes)| Input {
            name: name.to_owned(),
            bytes,
            role: Role::File,
        });
        inputs.rotate_left(usize::from(variant % 4 == 3));
        let options = Options {
            allow_multiple_definition: true,
            internalize: variant.is_multiple_of(5),
            only_needed: variant.is_multiple_of(7),
            ..Options::default()
        };
        let linked = Program::link(&inputs, &options);
        let bitcode = linked.and_then(|program| emit(&program, &program.everything()));
        bitcode.map(|bitcode| bitcode.into_vec()).is_ok()
    };
    catch_unwind(link).unwrap_or_else(|_| {
        folder.write("damaged.bc", damaged);
        folder.write("intact.bc", intact);
        panic!("variant {variant} of damaged.bc and intact.bc");
    })
}

fn assembled_samples(folder: &Folder) -> Vec<Vec<u8>> {
    let mut files = Vec::new();
    for (major, (name, text)) in [22, 15].into_iter().flat_map(|major| {
        let samples = samples(major).into_iter();
        samples.map(move |sample| (major, sample))
    }) {
        if major == 22 || ["constants-old", "typed-pointers", "debug-info"].contains(&&*name) {
            folder.write("sample.ll", text);
            folder.tool_of(major, "llvm-as", "sample.ll").run();
            files.push(folder.read("sample.bc"));
        }
    }
    files
}

#[test]
fn seeded_mutations() {
    with_limits(|| {
        let folder = Folder::new();
        let files = assembled_samples(&folder);
        let trees: Vec<_> = files.iter().map(|file| Tree::read(file).unwrap()).collect();
        let mut outcomes = [0, 0];
        for seed in seeds(2000) {
            let mut rng = Rng::with_seed(seed);
            let sample = rng.usize(..files.len());
            let mut damaged = files[sample].clone();
            if rng.u8(..4) == 0 {
                let at = rng.usize(..damaged.len());
                damaged[at] ^= 1 << rng.u8(..8);
            } else {
                let mut tree = trees[sample].clone();
                (0..rng.u8(1..4)).for_each(|_| tree.mutate(&mut rng));
                damaged = tree.write();
            }
            outcomes[usize::from(links(&folder, &damaged, &files[sample], seed))] += 1;
        }
        // Otherwise the mutations are too mild or too wild to test much.
        let [refused, linked] = outcomes;
        assert!(refused < 9 * linked && linked < 9 * refused, "{outcomes:?}");
    });
}

#[test]
fn huge_operands_in_every_kind_of_record() {
    with_limits(|| {
        let folder = Folder::new();
        let mut tried = HashSet::new();
        for file in assembled_samples(&folder) {
            let tree = Tree::read(&file).unwrap();
            assert!(links(&folder, &tree.write(), &file, 1));
            for (at, item) in tree.modules[0].items.iter().enumerate() {
                let Item::Record(record) = item else { continue };
                for operand in 0..record.operands.len().min(24) {
                    if !tried.insert((record.block, record.code, operand)) {
                        continue;
                    }
                    for value in [EXTREMES[0], EXTREMES[1 + tried.len() % 4]] {
                        let (mut tree, mut record) = (tree.clone(), record.clone());
                        record.operands[operand] = value;
                        tree.modules[0].items[at] = Item::Record(record);
                        links(&folder, &tree.write(), &file, 1);
                    }
                }
            }
        }
        assert!(tried.len() > 500, "{}", tried.len());
    });
}

/// A code and its operands.
type Record = (u32, Vec<u64>);

const DEPTH: u64 = 100_000;

/// Links a module that has these items after its version record.
fn link_crafted(items: impl IntoIterator<Item = Item>) -> Result<(), String> {
    let folder = Folder::new();
    let mut all = vec![
        Item::Enter(block::MODULE),
        Item::record(block::MODULE, module::VERSION, &[2]),
    ];
    all.extend(items);
    all.push(Item::Leave);
    let modules = vec![crate::tree::Module {
        producer: "LLVM22.1.0".to_owned(),
        items: all,
        strtab: vec![b'g'; DEPTH as usize],
    }];
    folder.write("crafted.bc", Tree { modules }.write());
    let script = format!("{LIMITS}; exec $0 link crafted.bc -o /dev/null");
    let output = folder.shell(&script).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr).into_owned();
    match output.status.code() {
        Some(0) => Ok(()),
        Some(1) if message.contains("crafted.bc") => Err(message),
        _ => panic!("{}: {message}", output.status),
    }
}

fn block_of(id: u32, records: impl IntoIterator<Item = Record>) -> Vec<Item> {
    let records = records
        .into_iter()
        .map(|(code, operands)| Item::record(id, code, &operands));
    [Item::Enter(id)]
        .into_iter()
        .chain(records)
        .chain([Item::Leave])
        .collect()
}

/// The types `i64`, `ptr` and then `more`.
fn types(more: impl IntoIterator<Item = Record>) -> Vec<Item> {
    let mut records = vec![(ty::INTEGER, vec![64]), (ty::POINTER, vec![0])];
    records.extend(more);
    records.insert(0, (ty::COUNT, vec![records.len() as u64]));
    block_of(block::TYPES, records)
}

/// The external variable `g`, which is value 0.
fn variable(ty: u64, initializer: u64) -> Vec<Item> {
    let operands = [0, 1, ty, 2, initializer + 1, 0, 0, 0];
    vec![Item::record(block::MODULE, module::VARIABLE, &operands)]
}

#[test]
fn deep_types() {
    // As a tree, the second would have 2 to the 100,000 leaves.
    let shapes: [fn(u64) -> Record; 3] = [
        |inner| (ty::ARRAY, vec![1, inner]),
        |inner| (ty::STRUCT, vec![0, inner, inner]),
        |inner| (ty::NAMED_STRUCT, vec![0, inner, inner]),
    ];
    for shape in shapes {
        let zero = [
            (constant::SET_TYPE, vec![DEPTH + 1]),
            (constant::NULL, vec![]),
        ];
        let items = [
            types((1..=DEPTH).map(shape)),
            variable(DEPTH + 1, 1),
            block_of(block::CONSTANTS, zero),
        ];
        link_crafted(items.concat()).unwrap();
    }
}

#[test]
fn deep_and_cyclic_constants() {
    let sums = |last: Record| {
        let sums = (1..DEPTH).map(|value| (constant::BINARY, vec![0, value + 1, value + 1]));
        let records = [(constant::SET_TYPE, vec![0])]
            .into_iter()
            .chain(sums)
            .chain([last]);
        link_crafted(
            [
                types([]),
                variable(0, 1),
                block_of(block::CONSTANTS, records),
            ]
            .concat(),
        )
    };
    sums((constant::INTEGER, vec![2])).unwrap();
    assert_has(
        &sums((constant::BINARY, vec![0, 1, 1])).unwrap_err(),
        &["contains itself"],
    );
}

#[test]
fn long_chains_and_cycles_of_metadata_link() {
    for code in [metadata::TUPLE, metadata::DISTINCT_TUPLE] {
        for last in [vec![], vec![1]] {
            let chain = (1..DEPTH).map(|next| (code, vec![next + 1, next + 1]));
            let root = [
                (code, last),
                (metadata::NAME, vec![b'n'.into()]),
                (metadata::NAMED, vec![0]),
            ];
            link_crafted(block_of(block::METADATA, chain.chain(root))).unwrap();
        }
    }
}

/// Variables whose initializer is the one constant, a zero. `name` gives the length of each name.
fn link_variables(count: u64, ty: Record, linkage: u64, name: impl Fn(u64) -> u64) -> String {
    let variable = |n| {
        Item::record(
            block::MODULE,
            module::VARIABLE,
            &[0, name(n), 2, 2, count + 1, linkage, 0, 0],
        )
    };
    let zero = [(constant::SET_TYPE, vec![2]), (constant::NULL, vec![])];
    let items = [
        types([ty]),
        (0..count).map(variable).collect(),
        block_of(block::CONSTANTS, zero),
    ];
    link_crafted(items.concat()).unwrap_err()
}

#[test]
fn a_small_file_cannot_stand_for_a_huge_program() {
    const APPENDING: u64 = 2;
    let array = |length| (ty::ARRAY, vec![length, 0]);
    let long_names = link_variables(20_000, array(1), 0, |n| DEPTH - n);
    assert_has(&long_names, &["names", "limit of 64"]);
    let many_lists = link_variables(100, array(1), APPENDING, |n| n + 1);
    assert_has(&many_lists, &["limit of 64 appending"]);
    for (count, length) in [(1, 1 << 40), (60, 1 << 20)] {
        let long_lists = link_variables(count, array(length), APPENDING, |n| n + 1);
        assert_has(&long_lists, &["limit of 1048576 implicit"]);
    }

    let folder = Folder::new();
    let flags = (1..1000).map(|n| format!("!{n} = !{{i32 5, !\"flag{n}\", !0}}\n"));
    let numbers: Vec<_> = (1..1000).map(|n| format!("!{n}")).collect();
    let text = format!(
        "!llvm.module.flags = !{{{}}}\n!0 = !{{{}null}}\n{}",
        numbers.join(", "),
        "null, ".repeat(100_000),
        flags.collect::<String>()
    );
    folder.assemble("flags", &text);
    let script = format!("{LIMITS}; exec $0 link flags.bc flags.bc");
    assert_has(
        &folder.shell(&script).fails(),
        &["flags.bc", "append more than the limit"],
    );
}

#[test]
fn long_chains_and_cycles_of_aliases_are_refused() {
    for (count, end) in [(DEPTH, 0), (2, 1)] {
        let alias = |n: u64| {
            let target = if n == 1 { end * count } else { n - 1 };
            Item::record(
                block::MODULE,
                module::ALIAS,
                &[0, 0, 0, 0, target, 3, 0, 0, 0, 0, 1, 0, 0],
            )
        };
        let items = [types([]), variable(0, 0), (1..=count).map(alias).collect()];
        assert_has(
            &link_crafted(items.concat()).unwrap_err(),
            &["aliases", "limit of 1000"],
        );
    }
}

#[test]
fn deeply_nested_blocks() {
    for id in [block::MODULE, block::FUNCTION, block::METADATA, 99] {
        let enters = (0..DEPTH).map(|_| Item::Enter(id));
        // Ending cleanly is the whole requirement: a block that nothing needs may be skipped.
        let _ = link_crafted(enters.chain((0..DEPTH).map(|_| Item::Leave)));
    }
}

#[test]
fn bitcode_from_a_newer_llvm() {
    let folder = Folder::with_two_modules();
    let mut tree = Tree::read(&folder.read("b.bc")).unwrap();
    tree.modules[0].producer = "LLVM99.1.0".to_owned();
    folder.write("future.bc", tree.write());
    for files in ["future.bc", "a.bc future.bc"] {
        folder.assert_refused(files, &["future.bc", "99", "22", "newer"]);
    }
}

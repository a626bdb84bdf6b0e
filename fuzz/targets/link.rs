//! The bitcode reader, the linker and the writer. Mutations mostly edit whole records.
#![no_main]

#[allow(dead_code)]
#[path = "../../crates/sinter-lto/tests/link/tree.rs"]
mod tree;

use fastrand::Rng;
use libfuzzer_sys::{fuzz_crossover, fuzz_mutator, fuzz_target, fuzzer_mutate};
use sinter_link::{Input, Options, Program, Role, emit};
use tree::Tree;

fuzz_target!(
    init: {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread();
        pool.build_global().unwrap();
    },
    |bytes: &[u8]| {
        // The file is linked alone, or with itself in some role, as its checksum decides.
        let mut rng = Rng::with_seed(bytes.iter().map(|&byte| u64::from(byte)).sum());
        let roles: &[Role] = match rng.u8(..6) {
            0 => &[Role::File, Role::File],
            1 => &[Role::File, Role::Override],
            2 => &[Role::File, Role::Member { archive: 0 }, Role::Member { archive: 0 }],
            _ => &[Role::File],
        };
        let inputs = roles.iter().map(|&role| Input { name: String::new(), bytes, role });
        let inputs: Vec<_> = inputs.collect();
        let options = Options {
            allow_multiple_definition: rng.u8(..8) != 0,
            only_needed: rng.u8(..4) == 0,
            internalize: rng.u8(..4) == 0,
            lazy_archives: rng.bool(),
            disable_debug_info_type_map: rng.u8(..4) == 0,
        };
        if let Ok(program) = Program::link(&inputs, &options) {
            program.why_live(b"member");
            if let Ok(bitcode) = emit(&program, &program.everything()) {
                assert!(Tree::read(&bitcode.into_vec()).is_some(), "the output is unreadable");
            }
        }
    }
);

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut rng = Rng::with_seed(seed.into());
    let edited = (rng.u8(..8) != 0).then(|| {
        let mut tree = Tree::read(&data[..size])?;
        tree.mutate(&mut rng);
        store(&tree, &mut data[..max_size])
    });
    edited.flatten().unwrap_or_else(|| fuzzer_mutate(data, size, max_size))
});

// Makes a file that holds one module of each parent, so that different modules meet.
fuzz_crossover!(|one: &[u8], other: &[u8], out: &mut [u8], seed: u32| {
    let mut rng = Rng::with_seed(seed.into());
    let modules = [one, other].map(|file| rng.choice(Tree::read(file)?.modules));
    let modules = modules.into_iter().flatten().collect();
    store(&Tree { modules }, out).unwrap_or(0)
});

fn store(tree: &Tree, out: &mut [u8]) -> Option<usize> {
    let bytes = tree.write();
    out.get_mut(..bytes.len())?.copy_from_slice(&bytes);
    Some(bytes.len())
}

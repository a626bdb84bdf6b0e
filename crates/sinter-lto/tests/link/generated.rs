//! Seeded modules from llvm-stress and Csmith.

use sinter_testkit::Run;

use crate::support::{Folder, seeds};

#[test]
fn llvm_stress() {
    for seed in seeds(4) {
        let folder = Folder::for_llvm([22, 19, 16, 15][seed as usize % 4]);
        let mut files = String::new();
        for part in seed * 4..seed * 4 + 4 {
            let text = folder
                .tool("llvm-stress", &format!("-size=400 -seed={part}"))
                .run();
            folder.assemble(&format!("m{part}"), &text);
            files += &format!(" m{part}.bc");
        }
        folder.assert_like_llvm_link(&files);
    }
}

#[test]
fn csmith() {
    for seed in seeds(2) {
        let folder = Folder::for_llvm([22, 19, 22, 16, 22, 15][seed as usize % 6]);
        let mut files = String::new();
        for (part, flags) in (seed * 3..).zip(["-O0 -g", "-O2 -g", "-O1"]) {
            let arguments = format!("--seed {part} --max-funcs 3 -o m{part}.c");
            folder.command("csmith", &arguments).run();
            let arguments = format!("{flags} -w -I/usr/include/csmith -emit-llvm -c m{part}.c");
            folder
                .tool("clang", &format!("{arguments} -Dmain=main{part}"))
                .run();
            files += &format!(" m{part}.bc");
        }
        folder.assert_like_llvm_link(&files);
    }
}

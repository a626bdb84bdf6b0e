//! What the build says of an LLVM that is missing, wrong or incomplete.

#[path = "../build/locate.rs"]
mod locate;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use locate::Llvm;

#[test]
fn the_problem_and_the_remedy_are_named() {
    let prefix = tempfile::tempdir().unwrap();
    let prefix = prefix.path();
    let install = |name: &str, version: &str, shared: &str| {
        let script = format!(
            "#!/bin/sh\ncase $1 in\n--version) echo {version} ;;\n\
             --includedir) echo \"${{0%/bin/*}}/include\" ;;\n--link-shared) {shared} ;;\nesac\n"
        );
        let path = prefix.join("bin").join(name);
        fs::create_dir_all(prefix.join("bin")).unwrap();
        fs::write(&path, script).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    };
    let assert_refused = |problem: &str| {
        let message = Llvm::locate(Some(prefix)).err().unwrap();
        for part in [problem, "install llvm-22-dev", locate::PREFIX] {
            assert!(message.contains(part), "{message}");
        }
    };

    assert_refused("there is no llvm-config in");
    for version in ["19.1.7", "23.1.0"] {
        install("llvm-config", version, "true");
        assert_refused(&format!("llvm-config is of LLVM {version}"));
    }
    install("llvm-config-22", "22.1.8", "false");
    assert_refused("llvm-config-22 has no headers");
    fs::create_dir_all(prefix.join("include/llvm/IR")).unwrap();
    fs::write(prefix.join("include/llvm/IR/Module.h"), "").unwrap();
    assert_refused("llvm-config-22 has no shared library");
    install("llvm-config-22", "22.1.8", "echo -lLLVM-22");
    let llvm = Llvm::locate(Some(prefix)).unwrap();
    assert_eq!(llvm.libraries().unwrap(), "-lLLVM-22");
}

//! Each bad input gets an error that names it and the cause.

use sinter_testkit::Run;

use crate::support::Folder;

#[test]
fn missing_empty_and_foreign_files() {
    let folder = Folder::with_two_modules();
    folder.write("empty.bc", "");
    folder.write("picture.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
    folder.write("folder/notes.txt", "Not IR at all.\n");
    folder.write("native.c", "int x;");
    folder.tool("clang", "-c native.c").run();
    folder.assert_refused("a.bc absent.bc other.bc", &["absent.bc", "No such file"]);
    folder.assert_refused("a.bc empty.bc", &["empty.bc", "is empty"]);
    folder.assert_refused("a.bc picture.png", &["picture.png", "not a bitcode file"]);
    folder.assert_refused("a.bc folder", &["folder", "directory"]);
    folder.assert_refused("a.bc folder/notes.txt", &["notes.txt", "not bitcode"]);
    folder.assert_refused("a.bc native.o", &["native.o", "without bitcode", "-flto"]);
}

#[test]
fn truncated_files() {
    let folder = Folder::with_two_modules();
    folder.tool("llvm-ar", "rc lib.a b.bc").run();
    for file in ["b.bc", "lib.a"] {
        let bytes = folder.read(file);
        for length in (9..bytes.len() - 4).step_by(37) {
            folder.write("cut", &bytes[..length]);
            folder.assert_refused("a.bc cut", &["cut", "truncated"]);
        }
    }
    folder.write("magic.bc", b"BC\xc0\xde");
    folder.assert_refused("a.bc magic.bc", &["magic.bc"]);
}

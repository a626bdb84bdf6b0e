//! Archives, wrappers and objects with embedded bitcode, for each object format.

use std::fs;

use sinter_testkit::Run;

use crate::support::{Folder, assert_has, assert_lacks};

#[test]
fn archives_of_every_flavour() {
    let folder = Folder::with_two_modules();
    let long = "a_member_with_a_name_too_long_for_its_header.bc";
    folder.write(long, folder.read("b.bc"));
    for format in ["gnu", "bsd", "darwin", "coff"] {
        let arguments = format!("--format={format} rc {format}.a a.bc {long}");
        folder.tool("llvm-ar", &arguments).run();
        folder.assert_like(&format!("{format}.a"), "a.bc b.bc");
    }
    folder.write("empty.a", "!<arch>\n");
    folder.assert_like_llvm_link("empty.a");
    folder.assert_like_llvm_link("a.bc empty.a b.bc");
}

#[test]
fn two_members_with_one_name() {
    let folder = Folder::with_two_modules();
    folder.write("one/x.bc", folder.read("a.bc"));
    folder.write("two/x.bc", folder.read("b.bc"));
    folder.tool("llvm-ar", "qc lib.a one/x.bc two/x.bc").run();
    folder.assert_like("lib.a", "a.bc b.bc");
}

#[test]
fn a_thin_archive_from_another_folder() {
    let folder = Folder::with_two_modules();
    folder.write("lib/inside/a.bc", folder.read("a.bc"));
    folder
        .tool("llvm-ar", "rcT lib/thin.a lib/inside/a.bc b.bc")
        .run();
    folder.assert_like("lib/thin.a", "a.bc b.bc");
    fs::remove_file(folder.path("b.bc")).unwrap();
    folder.assert_refused("lib/thin.a", &["lib/thin.a", "b.bc", "No such file"]);
}

#[test]
fn members_that_are_not_bitcode() {
    let folder = Folder::with_two_modules();
    folder.write("notes.txt", "words");
    folder.write("c.c", "int embedded;");
    folder.tool("clang", "-fembed-bitcode -c c.c").run();
    folder.tool("llvm-ar", "rc lib.a b.bc c.o notes.txt").run();
    folder.assert_refused("a.bc lib.a", &["lib.a(notes.txt)", "--ignore-non-bitcode"]);
    folder.assert_like_llvm_link("--ignore-non-bitcode a.bc lib.a");
    assert_lacks(&folder.text("actual.bc"), &["@embedded"]);
    folder.tool("llvm-ar", "d lib.a notes.txt").run();
    assert_has(&folder.linked("a.bc lib.a"), &["@embedded"]);
}

#[test]
fn embedded_bitcode_in_each_object_format() {
    let folder = Folder::new();
    folder.write("a.c", "int b(void); int a(void) { return b(); }");
    folder.write("b.c", "int b(void) { return 42; }");
    for (target, flags) in [
        ("x86_64-linux-gnu", "-fembed-bitcode"),
        ("armv7-linux-gnueabi", "-flto -ffat-lto-objects"),
        ("powerpc64-linux-gnu", "-flto=thin -ffat-lto-objects"),
        ("arm64-apple-macos12", "-fembed-bitcode"),
        ("x86_64-pc-windows-msvc", "-fembed-bitcode"),
        ("wasm32-unknown-unknown", "-fembed-bitcode"),
    ] {
        folder
            .tool("clang", &format!("--target={target} {flags} -c a.c b.c"))
            .run();
        assert_has(&folder.linked("a.o b.o"), &["i32 @a() #", "ret i32 42"]);
    }
    folder.tool("clang", "-fembed-bitcode=marker -c b.c").run();
    folder.assert_refused("b.o", &["b.o", "without bitcode"]);
}

#[test]
fn a_native_link_of_objects_with_embedded_bitcode() {
    let folder = Folder::new();
    folder.write("a.c", "int first = 1;");
    folder.write("b.c", "int second = 2;");
    folder.tool("clang", "-fembed-bitcode -c a.c b.c").run();
    folder.tool("ld.lld", "-r a.o b.o -o both.o").run();
    assert_has(&folder.linked("both.o"), &["@first", "@second"]);
}

//! Every kind of record, in each dialect: the modules in `ir/`, alone and merged.

use sinter_compare::Options;
use sinter_testkit::Run;

use crate::support::{Folder, assert_has, assert_same_module, samples};

fn alone_and_merged(major: u32) {
    let folder = Folder::for_llvm(major);
    let mut files = Vec::new();
    for (name, text) in samples(major) {
        folder.assemble(&name, &text);
        let file = format!("{name}.bc");
        if major == 22 || name == "typed-pointers" {
            folder.assert_like_llvm_link(&file);
        }
        if name != "typed-pointers" {
            files.push(file);
        }
    }
    for _ in ["forwards", "backwards"] {
        folder.assert_like_llvm_link(&files.join(" "));
        folder
            .tool("opt", "-passes=verify -disable-output actual.bc")
            .run();
        files.reverse();
    }
    let bitcode = folder.read("actual.bc");
    assert_eq!(sinter_bitcode::llvm_major(&bitcode), Some(major));

    // The result must do as an input too, and so must llvm-link's, which has use-list orders.
    folder.write("ours.bc", bitcode);
    folder.write("theirs.bc", folder.read("expected.bc"));
    folder.assert_like("ours.bc", "theirs.bc");
    folder.assert_like_llvm_link("theirs.bc");
}

#[test]
fn llvm_15() {
    alone_and_merged(15);
}

#[test]
fn llvm_16() {
    alone_and_merged(16);
}

#[test]
fn llvm_19() {
    alone_and_merged(19);
}

#[test]
fn llvm_22() {
    alone_and_merged(22);
}

#[test]
fn what_llvm_link_loses_is_kept() {
    let mentioned = "@local = internal global i8 1
        @discardable = linkonce_odr global i8 2
        !mentions = !{!0, !1}
        !0 = !{ptr @local, ptr @discardable}
        !1 = !DIObjCProperty(name: \"property\", setter: \"set:\", getter: \"get\")";
    let signed = "@signed = global ptr ptrauth (ptr @signed, i32 2, i64 1234, ptr @signed)";
    let attached = "@dispatched = ifunc void (), ptr @resolver, !note !{}
        define ptr @resolver() {\nret ptr null\n}";
    for (major, text) in [(22, mentioned), (19, signed), (22, attached)] {
        let folder = Folder::for_llvm(major);
        folder.assemble("a", text);
        assert_same_module(
            &folder.text("a.bc"),
            &folder.linked("a.bc"),
            Options::STRICT,
        );
    }
}

#[test]
fn a_file_may_hold_several_modules() {
    let folder = Folder::new();
    let mut files = String::new();
    for (name, text) in samples(22).iter().take(6) {
        folder.assemble(name, text);
        files += &format!(" {name}.bc");
    }
    // With -b each module keeps a string table of its own; without it they share one.
    for flag in ["", "-b"] {
        folder
            .tool("llvm-cat", &format!("{flag} {files} -o all.bc"))
            .run();
        folder.assert_like("all.bc", &files);
    }
}

#[test]
fn typed_pointers_are_cast_where_a_declaration_has_another_type() {
    let folder = Folder::for_llvm(15);
    folder.assemble(
        "user",
        "%list = type { i32, %list* }
         %handle = type opaque
         @table = external global [0 x %list*]
         @address = global void (...)* @callee
         @llvm.global_ctors = appending global [1 x { i32, void ()*, i8* }]
             [{ i32, void ()*, i8* } { i32 1, void ()* @user, i8* null }]
         declare void @callee(...)
         declare %list* @open(%handle*)
         define void @user() {
           %list = call %list* @open(%handle* null)
           store %list* %list, %list** getelementptr ([0 x %list*], [0 x %list*]* @table, i64 0, i64 1)
           call void (...) @callee(i32 1)
           ret void
         }",
    );
    folder.assemble(
        "provider",
        "%list = type { i32, %list* }
         %handle = type { %list*, i8 }
         @table = global [2 x %list*] zeroinitializer
         @llvm.global_ctors = appending global [0 x { i32, void ()*, i8* }] zeroinitializer
         define void @callee(i32 %a) {
           ret void
         }
         define %list* @open(%handle* %handle) {
           %field = getelementptr %handle, %handle* %handle, i32 0, i32 0
           %list = load %list*, %list** %field
           ret %list* %list
         }",
    );
    for order in ["user.bc provider.bc", "provider.bc user.bc"] {
        folder.assert_like_llvm_link(order);
        assert_has(&folder.linked(order), &["bitcast (void (i32)* @callee"]);
    }
}

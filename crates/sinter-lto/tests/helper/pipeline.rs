//! What a Job makes of its slice of the Plan.

use super::*;

#[test]
fn constant_arguments_are_folded() {
    let mut job = job_from_text(
        "declare void @take(i8, double, ptr)
         define void @f(i8 %a, double %b, ptr %c) {\n call void @take(i8 %a, double %b, ptr %c)\n ret void\n}",
    );
    let constants = [
        ("f", 0, u64::MAX),
        ("f", 1, 1.5f64.to_bits()),
        ("f", 2, 0),
        ("absent", 0, 0),
    ];
    job.plan.constant_arguments = constants
        .map(|(name, index, bits)| (name.into(), index, bits))
        .into();
    let text = optimized(&Options::default(), &job);
    assert!(
        text.contains("@take(i8 -1, double 1.500000e+00, ptr null)"),
        "{text}"
    );

    job.plan.constant_arguments = vec![("f".into(), 3, 0)];
    assert_says(
        run(&Options::default(), &job).unwrap_err(),
        "argument 3 of f",
    );
}

const ONE_VISIBLE_SUBCLASS: &str = "
struct Base { virtual int f(); };
int Base::f() { return 7; }
int call(Base *base) { return base->f(); }
Base *make() { return new Base; }";

#[test]
fn only_a_whole_program_is_devirtualized() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["-fwhole-program-vtables", "-fvisibility=hidden"];
    let mut job = job_from_source(folder.path(), ONE_VISIBLE_SUBCLASS, &flags);
    let calls_indirectly = |options: &Options, job: &Job| {
        let text = optimized(options, job);
        assert!(!text.contains("call i1 @llvm.type.test"), "{text}");
        text.contains("call noundef i32 %")
    };
    for opt_level in 0..=3 {
        assert!(calls_indirectly(
            &Options {
                opt_level,
                ..Options::default()
            },
            &job
        ));
    }
    job.plan.whole_program = true;
    assert!(!calls_indirectly(&Options::default(), &job));
}

#[test]
fn integrity_checks_are_lowered_or_refused_but_never_dropped() {
    let folder = tempfile::tempdir().unwrap();
    for more in ["-fno-whole-program-vtables", "-fwhole-program-vtables"] {
        let flags = [
            "-fsanitize=cfi-vcall",
            "-fno-sanitize-ignorelist",
            "-fvisibility=hidden",
            more,
        ];
        let source = format!(
            "{ONE_VISIBLE_SUBCLASS} struct Other : Base {{ int f(); }}; int Other::f() {{ return *(int *)this; }}"
        );
        let mut job = job_from_source(folder.path(), &source, &flags);
        assert_says(run(&Options::default(), &job).unwrap_err(), "whole program");
        job.plan.whole_program = true;
        assert!(optimized(&Options::default(), &job).contains("call void @llvm.ubsantrap"));
    }
}

#[test]
fn copies_are_inlined_except_into_optnone() {
    let job = job_from_text(
        "define available_externally i32 @next(i32 %x) {\n %y = add i32 %x, 1\n ret i32 %y\n}
         define i32 @f() {\n %y = call i32 @next(i32 41)\n ret i32 %y\n}
         define i32 @g(i32 %a) noinline optnone {\n %x = add i32 %a, 0\n %y = call i32 @next(i32 %x)\n ret i32 %y\n}",
    );
    let text = optimized(&Options::default(), &job);
    for expected in ["ret i32 42", "i32 %a, 0", "call i32 @next"] {
        assert!(text.contains(expected), "{text}");
    }
    assert!(!text.contains("available_externally"), "{text}");
}

#[test]
fn thin_inputs_are_vectorized_unless_built_for_least_size() {
    let folder = tempfile::tempdir().unwrap();
    let source =
        "int sum(int *p, int n) { int s = 0; for (int i = 0; i < n; i++) s += p[i]; return s; }";
    for (level, expected) in [("-O2", true), ("-Oz", false)] {
        let mut job = job_from_source(folder.path(), source, &["-flto=thin", level]);
        job.plan.inputs_optimized = false;
        assert_eq!(
            optimized(&Options::default(), &job).contains("<4 x i32>"),
            expected
        );
    }
}

#[test]
fn coroutines_are_lowered() {
    let folder = tempfile::tempdir().unwrap();
    let source = "#include <coroutine>
        struct Task { struct promise_type {
          Task get_return_object() { return {this}; }
          std::suspend_never initial_suspend() { return {}; }
          std::suspend_never final_suspend() noexcept { return {}; }
          void return_void() {}
          void unhandled_exception() {}
        } *promise; };
        struct Event : std::suspend_always { void await_suspend(std::coroutine_handle<>); };
        Task wait() { co_await Event(); }";
    for (flag, inputs_optimized) in [("-flto=full", true), ("-flto=thin", false)] {
        let mut job = job_from_source(folder.path(), source, &["-std=c++20", flag]);
        job.plan.inputs_optimized = inputs_optimized;
        assert!(optimized(&Options::default(), &job).contains("@_Z4waitv.resume"));
    }
}

#[test]
fn context_sensitive_profiling_instruments() {
    let folder = tempfile::tempdir().unwrap();
    let job = job_from_source(
        folder.path(),
        "int f(int x) { return x; }",
        &["-fcs-profile-generate"],
    );
    let options = Options {
        cs_profile_generate: true,
        cs_profile: Some("out.profraw".into()),
        ..Options::default()
    };
    assert!(optimized(&options, &job).contains("@__profc__Z1fi"));
}

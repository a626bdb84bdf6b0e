//! A Job's options, against `llc` and lld.

use sinter_job::{Emit, Relocation, Remarks, Severity, VarLocations};

use super::*;

const PROGRAM: &str = r#"
extern "C" int printf(const char *, ...);
struct Shape { virtual int area() const = 0; };
struct Square : Shape { int side = 3; int area() const override { return side * side; } };
thread_local int calls;
static char buffer[4096];
__attribute__((noinline)) int measure(const Shape &shape, int count) {
  __builtin_memset(buffer, count, count);
  if (++calls > 9) throw count;
  return shape.area() + buffer[count / 2];
}
int main(int count, char **) {
  try { printf("%d\n", measure(Square(), count)); } catch (int) { return 1; }
}
"#;

fn with_arguments(arguments: &[&str]) -> Options {
    Options {
        llvm_args: arguments.iter().map(Into::into).collect(),
        ..Options::default()
    }
}

#[test]
fn without_optimization_the_object_is_llcs() {
    let folder = tempfile::tempdir().unwrap();
    for target in ["--target=x86_64-linux-gnu", "--target=aarch64-linux-gnu"] {
        let job = job_from_source(folder.path(), PROGRAM, &["-g", target]);
        let mut llc = llvm("llc");
        llc.current_dir(&folder).args([
            "-O2",
            "-filetype=obj",
            "-relocation-model=pic",
            "input.bc",
        ]);
        llc.args([
            "-function-sections",
            "-data-sections",
            "-addrsig",
            "-o",
            "llc.o",
        ])
        .run();
        let options = Options {
            passes: Some("no-op-module".into()),
            relocation: Relocation::Pic,
            var_locations: VarLocations::Llvm,
            ..Options::default()
        };
        let ours = run(&options, &job).unwrap().object;
        assert!(
            ours == fs::read(folder.path().join("llc.o")).unwrap(),
            "{target}"
        );
    }
}

#[test]
fn a_whole_program_job_gives_llds_object() {
    let folder = tempfile::tempdir().unwrap();
    job_from_source(folder.path(), PROGRAM, &["-g"]);
    let mut link = llvm("clang++");
    link.current_dir(&folder)
        .args(["-flto", "-O2", "-fuse-ld=lld", "-pie", "-Wl,--save-temps"]);
    link.args(["-xnone", "input.o", "-o", "out"]);
    fs::rename(
        folder.path().join("input.bc"),
        folder.path().join("input.o"),
    )
    .unwrap();
    link.run();
    let mut job = job(fs::read(folder.path().join("out.0.2.internalize.bc")).unwrap());
    job.plan.whole_program = true;
    let options = Options {
        relocation: Relocation::Pic,
        var_locations: VarLocations::Llvm,
        ..Options::default()
    };
    assert!(
        run(&options, &job).unwrap().object == fs::read(folder.path().join("out.lto.o")).unwrap()
    );
}

#[test]
fn an_output_does_not_depend_on_the_workers_earlier_jobs() {
    let folder = tempfile::tempdir().unwrap();
    let flags: [&[&str]; 3] = [
        &["-g"],
        &["-ffast-math", "-mavx2"],
        &["--target=aarch64-linux-gnu"],
    ];
    let jobs = flags.map(|flags| job_from_source(folder.path(), PROGRAM, flags));
    let mut pool = pool();
    pool.threads = Some(1);
    let (together, _) = run_all(&pool, &Options::default(), &jobs).unwrap();
    assert!(together == jobs.map(|job| run(&Options::default(), &job).unwrap()));
}

#[test]
fn side_outputs_come_when_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    let job = job_from_source(folder.path(), PROGRAM, &["-g"]);
    let plain = run(&Options::default(), &job).unwrap();
    assert!(
        plain
            == Output {
                object: plain.object.clone(),
                var_locations: plain.var_locations,
                inlinings: plain.inlinings.clone(),
                ..Output::default()
            }
    );

    let options = Options {
        dwo_dir: Some("debug-parts".into()),
        remarks: Some(Remarks {
            passes: "asm-printer".into(),
            hotness_threshold: Some(0),
            ..Remarks::default()
        }),
        time_trace: Some(0),
        statistics: true,
        ident: Some("made by a test".into()),
        ..with_arguments(&["-pass-remarks-analysis=prologepilog"])
    };
    let output = run(&options, &job).unwrap();
    assert!(contains(&output.object, "debug-parts/0.dwo") && contains(&output.dwo, "Square"));
    assert!(contains(&output.object, "made by a test"));
    assert!(
        contains(&output.remarks, "InstructionCount") && !contains(&output.remarks, "StackSize")
    );
    assert!(contains(&output.time_trace, "\"codegen\""));
    assert!(output.statistics.starts_with(b"{"));
    assert_eq!(output.diagnostics[0].severity, Severity::Remark);
    assert!(output.diagnostics[0].message.contains("stack bytes"));
}

#[test]
fn target_options_reach_code_generation() {
    let job = job_from_text(
        "@t = thread_local global float 0.0
         define float @f(float %x) {\n %y = load float, ptr @t\n %z = fadd float %x, %y\n ret float %z\n}",
    );
    let has = |options: Options, text| {
        contains(
            &run(
                &Options {
                    emit: Emit::Assembly,
                    ..options
                },
                &job,
            )
            .unwrap()
            .object,
            text,
        )
    };
    let plain = Options::default;
    assert!(
        !has(plain(), "vaddss") && !has(plain(), "__emutls") && !has(plain(), "__tls_get_addr")
    );
    assert!(has(
        Options {
            cpu: "haswell".into(),
            ..plain()
        },
        "vaddss"
    ));
    assert!(has(with_arguments(&["-mattr=+avx"]), "vaddss"));
    assert!(has(with_arguments(&["-emulated-tls"]), "__emutls"));
    assert!(has(
        Options {
            relocation: Relocation::Pic,
            ..plain()
        },
        "__tls_get_addr"
    ));
}

#[test]
fn llvms_errors_fail_the_job() {
    let job = &small_jobs(1)[0];
    assert_says(
        run(&with_arguments(&["-no-such-option"]), job).unwrap_err(),
        "-no-such-option",
    );
    let options = Options {
        passes: Some("no-such-pass".into()),
        ..Options::default()
    };
    assert_says(run(&options, job).unwrap_err(), "no-such-pass");
    let options = Options {
        sample_profile: Some("absent.prof".into()),
        ..Options::default()
    };
    assert_says(run(&options, job).unwrap_err(), "absent.prof");
    let options = Options {
        pass_plugins: vec!["absent.so".into()],
        ..Options::default()
    };
    assert_says(run(&options, job).unwrap_err(), "absent.so");

    let assembly = job_from_text(
        "define void @f() {\n call void asm sideeffect \"bogus\", \"\"()\n ret void\n}",
    );
    assert_says(run(&Options::default(), &assembly).unwrap_err(), "bogus");
    let fatal = job_from_text(
        "declare void @llvm.aarch64.clrex()\ndefine void @f() {\n call void @llvm.aarch64.clrex()\n ret void\n}",
    );
    assert_says(
        run(&Options::default(), &fatal).unwrap_err(),
        "llvm.aarch64.clrex",
    );
}

//! Links small programs with `--sinter-report`, and reads their pages in Chromium.

use std::fs;
use std::process::Command;

use serde_json::json;
use sinter_testkit::browser::Browser;
use sinter_testkit::{LLVM_MAJOR, Run, llvm_tool, path_with};
use tempfile::TempDir;

const PRELUDE: &str = r#"
    compile() { clang -O2 -g -flto -c "$@"; }
    link() { clang++ -O2 -flto --ld-path="$SINTER_LD" "$@"; }
    report() { link -Wl,--sinter-report=report.html "$@"; }
"#;

struct Project {
    folder: TempDir,
    browser: Browser,
}

impl Project {
    fn new(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.with_file_name("")).unwrap();
            fs::write(path, text).unwrap();
        }
        let browser = Browser::start().unwrap();
        Self { folder, browser }
    }

    fn run(&self, script: &str) -> String {
        let mut bash = Command::new("bash");
        bash.arg("-euc").arg([PRELUDE, script].concat());
        bash.env(
            "PATH",
            path_with([llvm_tool(LLVM_MAJOR, "clang").with_file_name("")]),
        );
        bash.env("SINTER_LD", env!("CARGO_BIN_EXE_sinter-ld"));
        bash.env("SINTER_SLOT_DIR", self.folder.path().join("slots"));
        bash.env_remove("SINTER_CACHE_DIR");
        bash.current_dir(&self.folder).run()
    }

    /// Runs a script that writes `report.html`, and returns the text of its first view.
    fn report(&mut self, script: &str) -> String {
        self.run(script);
        self.browser
            .open(&self.folder.path().join("report.html"))
            .unwrap();
        self.browser
            .wait_for("document.querySelector('canvas')?.dataset.drawnAt")
            .unwrap();
        self.after("")
    }

    /// The text of the view that a script leads to. A table has a line for each row.
    fn after(&mut self, script: &str) -> String {
        self.browser.evaluate(script).unwrap();
        let main = "document.querySelector('main')";
        self.browser
            .wait_for(&format!("{main}.dataset.route === location.hash"))
            .unwrap();
        let lines = format!(
            "[...{main}.querySelectorAll('h2, p, li, summary, tr, .tile, section > div > ul')]
                .map((it) => it.innerText.replace(/\\s+/g, ' ').trim()).join('\\n')"
        );
        let text = self.browser.evaluate(&lines).unwrap();
        assert_eq!(self.browser.complaints, [""; 0]);
        text.as_str().unwrap().to_owned()
    }

    /// Follows the first link whose text starts so.
    fn click(&mut self, text: &str) -> String {
        let text = json!(text);
        self.after(&format!(
            "[...document.links].find((it) => it.innerText.startsWith({text})).click()"
        ))
    }

    fn search(&mut self, query: &str) -> String {
        self.browser
            .evaluate("document.querySelector('#search').select()")
            .unwrap();
        self.browser
            .ask("Input.insertText", json!({"text": query}))
            .unwrap();
        self.after("")
    }

    /// The page of the function whose name starts so.
    fn function(&mut self, name: &str) -> String {
        self.search(name);
        self.click(name)
    }

    /// Clicks near the treemap's top left corner, where its largest part is.
    fn click_treemap(&mut self) -> String {
        let corner =
            "document.querySelector('canvas[data-drawn-at]')?.getBoundingClientRect().toJSON()";
        let corner = self.browser.wait_for(corner).unwrap();
        let [x, y] = ["x", "y"].map(|axis| corner[axis].as_f64().unwrap() + 30.0);
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.browser.ask("Input.dispatchMouseEvent", event).unwrap();
        }
        self.after("")
    }
}

/// Some line must have all the parts.
#[track_caller]
fn has(text: &str, parts: &[&str]) {
    let fits = |line: &str| parts.iter().all(|part| line.contains(part));
    assert!(text.lines().any(fits), "no line has {parts:?} in:\n{text}");
}

#[track_caller]
fn lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}

const MAIN: &str = "#include <cstdio>
#include \"lib/lib.h\"
int main(int argc, char **) {
    long sum = tiny(argc);
    sum += pinned(argc);
    Shape *shape = make(argc);
    for (int i = 0; i < 3000000; i++)
        sum += churn(sum + i) + shape->area();
    if (argc > 5) sum += churn(hook());
    printf(\"%ld\\n\", sum);
    assert(argc < 9);
}
";
const HEADER: &str = "#include <cassert>
struct Shape { virtual int area() = 0; };
Shape *make(int); int tiny(int), pinned(int); long churn(long); extern int (*hook)();
";
const LIBRARY: &str = "#include <dlfcn.h>
#include \"lib.h\"
struct Square : Shape { int side = 3; int area() override { return side * side; } };
Shape *make(int) { return new Square; }
int (*hook)() = (int (*)())dlsym(nullptr, \"rand\");
int tiny(int x) { return x + 1; }
__attribute__((noinline)) int pinned(int x) { return x * 7; }
#define MIX(n) x = (x ^ (x >> n)) * (2 * n + 12345);
#define MIX4(n) MIX(n) MIX(n + 1) MIX(n + 2) MIX(n + 3)
long churn(long seed) {
    unsigned long x = seed; // the mixing starts
    MIX4(1) MIX4(5) MIX4(9) MIX4(13) MIX4(17) MIX4(21) MIX4(25) MIX4(29) MIX4(33)
    return x >> 40;
}
";
const PROGRAM: [(&str, &str); 3] = [
    ("main.cpp", MAIN),
    ("lib/lib.h", HEADER),
    ("lib/lib.cpp", LIBRARY),
];

#[test]
fn calls_have_their_reasons_even_from_the_cache() {
    let mut project = Project::new(&PROGRAM);
    let overview = project.report(
        "compile main.cpp lib/lib.cpp
         link main.o lib.o -o plain
         link main.o lib.o -Wl,--thinlto-cache-dir=cache -o app
         report main.o lib.o -Wl,--thinlto-cache-dir=cache -o app
         cmp plain app",
    );
    has(&overview, &["1 of 1", "came from the cache"]);
    has(&overview, &["--sinter-profile-use", "no profile"]);
    has(&overview, &["-DNDEBUG", "1 call of"]);
    lacks(&overview, "--thinlto-cache-dir");
    let main = project.function("main");
    has(&main, &["4 tiny(int)", "LLVM inlined it", "threshold"]);
    has(&main, &["5 pinned(int) not inlined", "noinline"]);
    has(
        &main,
        &["8 churn(long) not inlined", "or more, against a threshold"],
    );
    has(&main, &["8 through a pointer devirtualized"]);
    has(&main, &["8 Square::area() inlined"]);
    has(
        &main,
        &[
            "9 through a pointer indirect",
            "nothing in the program suggests",
        ],
    );
    has(&main, &["10 printf not inlined", "native code"]);
    let tiny = project.click("tiny(int)");
    has(&tiny, &["LLVM inlined or removed every call"]);
    has(&tiny, &["4 main inlined"]);
    has(
        &project.click("Calls"),
        &["not inlined The callee is too large 2"],
    );
    has(
        &project.click("The callee is too large"),
        &["main churn(long)"],
    );
    has(&project.click("Time"), &["lld resolves symbols", "s"]);

    let overview = project.report(
        "link main.o lib.o -Wl,--sinter-partition-size=1 -o plain
         report main.o lib.o -Wl,--sinter-partition-size=1 -o app
         cmp plain app",
    );
    has(&overview, &["--thinlto-cache-dir"]);
    let main = project.function("main");
    has(
        &main,
        &[
            "churn(long) not inlined",
            "another Job",
            "against a limit of",
        ],
    );
    has(
        &main,
        &["pinned(int) not inlined", "another Job", "noinline"],
    );
}

#[test]
fn the_treemap_has_real_sizes_and_zooms() {
    let source = |name: &str, steps: usize| {
        let steps = "x = x * 31 + (x >> 3);".repeat(steps);
        format!(
            "__attribute__((noinline)) static int helper(int x) {{ {steps} return x; }}
             int {name}(int x) {{ return helper(x) + helper(x + 5); }}"
        )
    };
    let main =
        "int large(int), small(int); int main(int n, char **v) { return large(n) + small(n); }";
    let (large, small) = (source("large", 40), source("small", 3));
    let mut project = Project::new(&[
        ("a/large.c", &large),
        ("a/small.c", &small),
        ("main.c", main),
    ]);
    project.report(
        "compile main.c a/*.c
         link main.o small.o large.o -o whole
         report main.o small.o large.o -s -o app",
    );
    let sizes = project.run("llvm-nm --size-sort -S -t d whole | awk '/ helper/ { print $2 + 0 }'");
    let sizes: Vec<String> = sizes.lines().map(|size| format!("{size} B")).collect();
    has(&project.click_treemap(), &["small.c", &sizes[0]]);
    has(&project.click_treemap(), &["helper", &sizes[1]]);
    has(&project.click_treemap(), &["a/large.c:1", &sizes[1]]);
}

#[test]
fn each_miss_of_the_cache_has_its_cause() {
    let mut project = Project::new(&PROGRAM);
    let link = "compile main.cpp lib/lib.cpp
        link main.o lib.o -Wl,--thinlto-cache-dir=cache,--sinter-partition-size=1 -o app";
    let mut after = |change: &str, flags: &str| {
        project.report(&format!(
            "{change}\n{link} -Wl,--sinter-report=report.html {flags}"
        ));
        project.click("Cache")
    };
    has(&after("", ""), &["first link"]);

    let edited = after("sed -i 's/x \\* 7/x * 9/' lib/lib.cpp", "");
    has(&edited, &["Edited: pinned(int) 1 "]);
    lacks(&edited, "churn");
    // The link before this one asks for no report.
    let earlier = format!("sed -i 's/x >> 40/x >> 41/' lib/lib.cpp; {link}");
    let copied = after(
        &format!("{earlier}; sed -i 's/x + 1/x + 2/' lib/lib.cpp"),
        "",
    );
    has(&copied, &["copied here for inlining: tiny(int)"]);
    lacks(&copied, "churn");
    has(
        &after("sed -i 's/%ld/%li/' main.cpp", ""),
        &["Edited: main 1 "],
    );
    has(
        &after("sed -i 's/^long churn/\\n&/' lib/lib.cpp", ""),
        &["other source lines: churn(long)"],
    );
    has(
        &after("rm cache/sinter-job-*", ""),
        &["Nothing changed", "pruned"],
    );

    let optioned = after("", "-Wl,-mllvm,-align-all-functions=6");
    has(
        &optioned,
        &["-mllvm was", "and is", "-align-all-functions=6"],
    );
    has(&optioned, &["An option changed"]);
    let helper = "cp \"${SINTER_LD%ld}llvm\" helper; export SINTER_LLVM_HELPER=$PWD/helper";
    has(&after(helper, ""), &["Sinter or LLVM was replaced"]);
}

#[test]
fn a_profile_gives_heat_traces_and_the_planners_reasons() {
    let mut project = Project::new(&PROGRAM);
    let overview = project.report(
        "compile main.cpp lib/lib.cpp
         link main.o lib.o -Wl,--sinter-profile-generate=runs -o app && ./app
         link main.o lib.o -Wl,--sinter-profile-use=runs -o plain
         report main.o lib.o -Wl,--sinter-profile-use=runs -o app
         cmp plain app",
    );
    has(&overview, &["main main.cpp", "100%"]);
    lacks(&overview, "--sinter-profile-use");
    let hottest = "const canvas = document.querySelector('canvas');
        [...canvas.getContext('2d').getImageData(60, 60, 1, 1).data].join()";
    assert_eq!(project.browser.evaluate(hottest).unwrap(), "200,40,30,255");
    let traces = project.click("Traces");
    has(
        &traces,
        &["main.cpp:8 sum += churn(sum + i) + shape->area();"],
    );
    has(&traces, &["lib.cpp:12 MIX4(1)"]);
    let main = project.function("main");
    has(
        &main,
        &[
            "8 churn(long) 3,000,000 inlined",
            "the planner inlined the callee",
        ],
    );
    lacks(&main, "9 churn");
    let main = project.after("document.querySelector('button:not([hidden])').click()");
    has(&main, &["9 churn(long) 0 not inlined", "never ran"]);
    has(
        &main,
        &[
            "5 pinned(int) 1 not inlined",
            "The planner left it",
            "noinline",
        ],
    );
}

#[test]
fn names_are_demangled_and_stay_text() {
    let markup = "</script><img src=x onerror=alert(1)><!--'&amp;";
    let names = [
        (markup, markup),
        (r"a\22quote\5C", "a\"quote\\"),
        (r"bad\FF\FEbytes\07", r"bad\xff\xfebytes\u{7}"),
        ("_ZN5space3BoxIiE4openEv", "space::Box<int>::open()"),
        ("_ZN4rust6legacy17h0123456789abcdefE", "rust::legacy"),
        ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
    ];
    let mut module = format!(
        "source_filename = \"<b>\\FF/{markup}.c\"\ntarget triple = \"{}-unknown-linux-gnu\"\n",
        std::env::consts::ARCH
    );
    for (number, (symbol, _)) in names.iter().enumerate() {
        module += &format!("define i32 @\"{symbol}\"() {{ ret i32 {number} }}\n");
    }
    let mut project = Project::new(&[("names.ll", &module)]);
    project.report("compile -w names.ll; report -shared names.o -o '<i>\"out'");
    for (_, name) in names {
        let page = project.function(name);
        assert_eq!(page.lines().next(), Some(name));
        has(&page, &[&format!("<b>\\xff/{markup}.c")]);
    }
    has(&project.search("_ZN5space3"), &["space::Box<int>::open()"]);
    has(&project.search("no such name"), &["0 functions"]);
    let head =
        "[document.querySelector('h1').innerText, document.querySelectorAll('img, h1 i').length]";
    assert_eq!(
        project.browser.evaluate(head).unwrap(),
        json!(["Sinter <i>\"out", 0])
    );
}

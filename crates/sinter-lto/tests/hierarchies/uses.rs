//! Makes the code that uses a hierarchy. Each scene gets an object in some way, hands it on in some
//! way, and calls it in some way.

use std::fmt::Write;

use fastrand::Rng;

use super::classes::{Hierarchy, Home};

const SCENES: usize = 28;

const LOADER: &str = r#"
extern "C" void *dlopen(const char *, int), *dlsym(void *, const char *);
static void *make_later(int made, int base, void *place) {
    return ((Maker *)dlsym(dlopen("./plugin.so", 2), "make_in_Plugin"))(made, base, place);
}
#define make_in_Plugin make_later
"#;

const HELPERS: &str = "
template <class T> T *same(T *old, T *made) { return old == made ? __builtin_launder(old) : made; }
template <class T, class M> APART unsigned through(T *it, M member) { return (it->*member)(5); }
";

struct Scene<'s> {
    hierarchy: &'s Hierarchy,
    rng: &'s mut Rng,
    number: usize,
    /// The class that the object is known as.
    base: usize,
}

/// The text of two files, of which the first has `main`.
pub fn generate(hierarchy: &Hierarchy, rng: &mut Rng, loads_plugin: bool) -> (String, String) {
    let mut helpers = HELPERS.to_owned();
    let mut main =
        if loads_plugin { LOADER } else { "" }.to_owned() + "volatile unsigned one = 1;\n";
    let is_usable = |&at: &usize| {
        hierarchy.0[at].home < Home::Plugin
            && hierarchy
                .concrete(at)
                .any(|made| hierarchy.0[made].home < Home::Plugin)
    };
    let bases: Vec<usize> = (0..hierarchy.0.len()).filter(is_usable).collect();
    for number in 0..SCENES {
        let base = bases[rng.usize(..bases.len())];
        Scene {
            hierarchy,
            rng,
            number,
            base,
        }
        .write(&mut main, &mut helpers);
    }
    let scenes: String = (0..SCENES)
        .map(|number| format!("scene{number}(); "))
        .collect();
    (main + &format!("int main() {{ {scenes}}}\n"), helpers)
}

impl Scene<'_> {
    /// An expression that makes an object in `room`. The early scenes leave the plugin unloaded.
    fn make(&mut self) -> String {
        let is_ready =
            |&at: &usize| self.hierarchy.0[at].home < Home::Plugin || self.number > SCENES / 3;
        let ready: Vec<usize> = self
            .hierarchy
            .concrete(self.base)
            .filter(is_ready)
            .collect();
        let (made, base) = (ready[self.rng.usize(..ready.len())], self.base);
        match self.hierarchy.0[made].home {
            Home::Program | Home::Library if self.rng.u32(..3) > 0 => {
                format!("(C{base} *)new (room) C{made}")
            }
            home => format!("(C{base} *)make_in_{home:?}({made}, {base}, room)"),
        }
    }

    fn method(&mut self) -> usize {
        let methods = Vec::from_iter(&self.hierarchy.0[self.base].methods);
        *methods[self.rng.usize(..methods.len())]
    }

    fn write(&mut self, main: &mut String, helpers: &mut String) {
        let (n, class) = (self.number, format!("C{}", self.base));
        let ([a, b], [first, second, third]) = (
            [(); 2].map(|()| self.method()),
            [(); 3].map(|()| self.make()),
        );
        // A replacement is at the old object's address whenever the layouts allow.
        _ = writeln!(
            main,
            "APART {class} *replace{n}({class} *it, void *room) {{ it->~{class}(); return {third}; }}"
        );
        let calls = match self.rng.u32(..7) {
            0 => format!("note(it->m{a}(n));"),
            1 => format!("unsigned x = it->m{a}(n); note(it->m{b}(x) + it->m{a}(2));"),
            2 => format!(
                "unsigned x = 0; for (unsigned i = 0; i < 3 * n; i++) x += it->m{a}(i); note(x);"
            ),
            3 => format!(
                "for (unsigned i = 0; i < 4 * n; i++) {{ if (i == 2) it = same(it, replace{n}(it, room)); note(it->m{a}(i)); }}"
            ),
            4 => format!(
                "unsigned x = it->m{a}(n); it = same(it, replace{n}(it, room)); note(it->m{a}(x));"
            ),
            5 => format!("note(through(it, &{class}::m{a}));"),
            _ => format!(
                "try {{ if (it->m{a}(n) % 2) throw it; note(0); }} catch ({class} *caught) {{ note(caught->m{b}(n)); }}"
            ),
        };
        let global = format!("global{n}");
        let (shared, parameter, fetch, pass) = match self.rng.u32(..5) {
            0 => (
                String::new(),
                format!("{class} &given"),
                "&given",
                "*it".to_owned(),
            ),
            1 => (
                String::new(),
                format!("{class} *given"),
                "given",
                "it".to_owned(),
            ),
            2 => (
                format!("struct Holder{n} {{ int n; {class} *held; }};"),
                format!("const Holder{n} &given"),
                "given.held",
                format!("Holder{n}{{0, it}}"),
            ),
            3 => (
                format!("inline {class} *global{n};"),
                "int".to_owned(),
                &global[..],
                format!("({global} = it, 0)"),
            ),
            _ => (
                String::new(),
                format!("{class} *volatile given"),
                "given",
                "it".to_owned(),
            ),
        };
        let user = format!("APART void use{n}({parameter}, unsigned n, void *room)");
        _ = writeln!(helpers, "{shared}\n{class} *replace{n}({class} *, void *);");
        _ = writeln!(
            helpers,
            "{user} {{\n    {class} *it = {fetch};\n    {calls}\n    it->~{class}();\n}}"
        );
        _ = writeln!(main, "{shared}\n{user};");
        let made = match self.rng.u32(..3) {
            0 => format!("one == {} ? {first} : {second}", self.rng.u32(..2)),
            _ => first,
        };
        let local = match self.rng.u32(..6) {
            0 => self.local_classes(main),
            _ => String::new(),
        };
        let apart = if self.rng.bool() { "APART" } else { "" };
        _ = writeln!(
            main,
            "{apart} static {class} *make{n}(void *room) {{ return {made}; }}"
        );
        _ = writeln!(
            main,
            "APART void scene{n}() {{\n    void *room[64];\n    {class} *it = make{n}(room);"
        );
        _ = writeln!(main, "    use{n}({pass}, one, room);{local}\n}}");
    }

    /// Declares classes that only this file can see, and returns a use of them.
    fn local_classes(&mut self, main: &mut String) -> String {
        let (n, count) = (self.number, self.rng.usize(1..4));
        _ = writeln!(
            main,
            "namespace {{\nstruct L{n} {{ virtual unsigned get() {{ return 9; }} }};"
        );
        let mut made = format!("new (room) L{n}");
        for at in 0..count {
            let body = if self.rng.bool() {
                format!("unsigned get() {{ return {at}; }}")
            } else {
                String::new()
            };
            _ = writeln!(main, "struct L{n}_{at} : L{n} {{ {body} }};");
            made = format!("one == {at} ? (L{n} *)new (room) L{n}_{at} : {made}");
        }
        main.push_str("}\n");
        format!("\n    L{n} *volatile local = {made};\n    note(local->get());")
    }
}

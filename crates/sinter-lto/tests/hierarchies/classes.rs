//! Makes a hierarchy with multiple and virtual inheritance, and the code that defines it.

use std::collections::BTreeSet;
use std::fmt::Write;

use fastrand::Rng;

const CLASSES: usize = 12;
const METHODS: usize = 5;

const PRELUDE: &str = r#"
#define SHOWN __attribute__((visibility("default")))
#define APART __attribute__((noinline))
inline void *operator new(unsigned long, void *place) noexcept { return place; }
extern "C" int printf(const char *, ...);
SHOWN void note(unsigned);
// Makes a class in `place`, and returns the part of it that is the base.
typedef void *Maker(int made, int base, void *place);
extern "C" SHOWN Maker make_in_Library, make_in_Program, make_in_Plugin;
"#;

/// A class derives only from those whose home comes no later.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Home {
    Library,
    Program,
    Plugin,
}

pub struct Class {
    pub home: Home,
    /// Each with whether it is virtual.
    bases: Vec<(usize, bool)>,
    /// Itself and all its bases, each of which it has just once.
    pub ancestors: BTreeSet<usize>,
    pub methods: BTreeSet<usize>,
    /// The methods that it declares, each with its body. An interface's have none.
    own: Vec<(usize, String)>,
    pub is_interface: bool,
    is_inline: bool,
    /// Its constructor and destructor make virtual calls.
    is_nosy: bool,
}

pub struct Hierarchy(pub Vec<Class>);

impl Hierarchy {
    pub fn generate(rng: &mut Rng) -> Self {
        let mut hierarchy = Self(Vec::new());
        for number in 0..CLASSES {
            let class = hierarchy.class(rng, number);
            hierarchy.0.push(class);
        }
        hierarchy
    }

    fn class(&self, rng: &mut Rng, number: usize) -> Class {
        let mut class = Class {
            home: match number {
                0..3 => Home::Library,
                3..9 => Home::Program,
                _ => Home::Plugin,
            },
            bases: Vec::new(),
            ancestors: BTreeSet::from([number]),
            methods: BTreeSet::new(),
            own: Vec::new(),
            is_interface: false,
            is_inline: rng.bool(),
            is_nosy: rng.u32(..3) == 0,
        };
        // clang may emit an inline class's vtable in every file, and the program lacks its bases.
        class.is_inline &= class.home != Home::Plugin;
        let tries = if number == 0 {
            0
        } else {
            rng.usize(usize::from(class.home == Home::Plugin)..3)
        };
        for _ in 0..tries {
            let (at, is_virtual) = (rng.usize(..number), rng.u32(..3) == 0);
            let base = &self.0[at];
            // A base that is reached twice must be a virtual base itself both times.
            let is_clear = |common: &usize| {
                self.0[*common].bases.is_empty()
                    && self.is_only_virtual(*common, at, is_virtual)
                    && class
                        .bases
                        .iter()
                        .all(|it| self.is_only_virtual(*common, it.0, it.1))
            };
            if !class.ancestors.contains(&at)
                && class.ancestors.intersection(&base.ancestors).all(is_clear)
            {
                class.bases.push((at, is_virtual));
                class.ancestors.extend(&base.ancestors);
                class.methods.extend(&base.methods);
            }
        }
        class.is_interface = class.bases.is_empty() && ![0, 3].contains(&number) && rng.bool();
        let must_override =
            class.bases.len() > 1 || class.bases.iter().any(|it| self.0[it.0].is_interface);
        let first = rng.usize(..METHODS);
        for method in 0..METHODS {
            let is_wanted = rng.u32(..4) == 0 || class.bases.is_empty() && method == first;
            if is_wanted || must_override && class.methods.contains(&method) {
                let lower = rng.choice(class.methods.range(..method).collect::<Vec<_>>());
                let body = match (rng.u32(..4), lower) {
                    (0, _) => format!("return {};", rng.u32(..1000)),
                    (1, Some(lower)) => format!("return m{lower}(x + f{number}) * 3;"),
                    (2, _) => format!("return f{number} += x;"),
                    _ => format!("return x * {} + f{number};", rng.u32(2..99)),
                };
                class.methods.insert(method);
                class.own.push((method, body));
            }
        }
        class
    }

    /// Whether every path from a base to `ancestor` ends with virtual inheritance.
    fn is_only_virtual(&self, ancestor: usize, base: usize, is_virtual: bool) -> bool {
        let mut above = self.0[base].bases.iter();
        (base != ancestor || is_virtual)
            && above.all(|it| self.is_only_virtual(ancestor, it.0, it.1))
    }

    /// The classes with this base that can have objects.
    pub fn concrete(&self, base: usize) -> impl Iterator<Item = usize> {
        (0..CLASSES)
            .filter(move |&at| !self.0[at].is_interface && self.0[at].ancestors.contains(&base))
    }

    pub fn header(&self) -> String {
        let mut text = PRELUDE.to_owned();
        for (number, class) in self.0.iter().enumerate() {
            let base = |&(at, is_virtual): &(usize, bool)| {
                format!("{}C{at}", if is_virtual { "virtual " } else { "" })
            };
            let bases: Vec<String> = class.bases.iter().map(base).collect();
            let colon = if bases.is_empty() { "" } else { ":" };
            _ = writeln!(
                text,
                "struct SHOWN C{number} {colon} {} {{",
                bases.join(", ")
            );
            _ = writeln!(
                text,
                "    C{number}(); virtual ~C{number}(); unsigned f{number} = {number};"
            );
            for (method, _) in &class.own {
                let pure = if class.is_interface { " = 0" } else { "" };
                _ = writeln!(text, "    virtual unsigned m{method}(unsigned){pure};");
            }
            text += "};\n";
            if class.is_inline {
                text += &self.definitions(number, "inline ");
            }
        }
        text
    }

    fn definitions(&self, number: usize, prefix: &str) -> String {
        let (class, mut text) = (&self.0[number], String::new());
        let mut look = String::new();
        if let Some(method) = class
            .methods
            .last()
            .filter(|_| class.is_nosy && !class.is_interface)
        {
            _ = writeln!(
                text,
                "APART inline void look(C{number} *it) {{ note(it->m{method}(1)); }}"
            );
            look += "look(this);";
        }
        _ = writeln!(text, "{prefix}C{number}::C{number}() {{ {look} }}");
        _ = writeln!(text, "{prefix}C{number}::~C{number}() {{ {look} }}");
        for (method, body) in class.own.iter().filter(|_| !class.is_interface) {
            _ = writeln!(
                text,
                "{prefix}unsigned C{number}::m{method}(unsigned x) {{ {body} }}"
            );
        }
        text
    }

    pub fn source(&self, home: Home) -> String {
        let (mut text, mut cases) = (String::new(), String::new());
        for (number, class) in self.0.iter().enumerate().filter(|it| it.1.home == home) {
            if !class.is_inline {
                text += &self.definitions(number, "");
            }
            for base in class.ancestors.iter().filter(|_| !class.is_interface) {
                _ = writeln!(
                    cases,
                    "    if (made == {number} && base == {base}) return (C{base} *)new (place) C{number};"
                );
            }
        }
        if home == Home::Library {
            text += "void note(unsigned value) { printf(\"%u\\n\", value); }\n";
        }
        _ = writeln!(
            text,
            "void *make_in_{home:?}(int made, int base, void *place) {{\n{cases}    return 0;\n}}"
        );
        text
    }
}

//! The triple, data layout and module assembly of the program.

use super::Program;
use crate::error::quoted;
use crate::module::Module;

#[derive(Debug, Default)]
pub(crate) struct Target {
    pub triple: Vec<u8>,
    pub data_layout: Vec<u8>,
}

/// The architecture, vendor, system and environment.
fn parts(triple: &[u8]) -> [&[u8]; 4] {
    let mut parts = triple.splitn(4, |&letter| letter == b'-');
    [(); 4].map(|()| parts.next().unwrap_or_default())
}

/// Splits a name such as `macosx14.2` into its letters and its version.
fn versioned(part: &[u8]) -> (&[u8], Vec<u32>) {
    let (name, version) = part.split_at(
        part.iter()
            .position(u8::is_ascii_digit)
            .unwrap_or(part.len()),
    );
    (
        name,
        String::from_utf8_lossy(version)
            .split('.')
            .map(|number| number.parse().unwrap_or(0))
            .collect(),
    )
}

fn compatible(first: &[u8], second: &[u8]) -> bool {
    let key = |triple| {
        let [architecture, vendor, system, environment] = parts(triple);
        let architecture = match architecture {
            b"arm64" => b"aarch64".as_slice(),
            b"amd64" => b"x86_64",
            b"i486" | b"i586" | b"i686" => b"i386",
            other => other
                .strip_prefix(b"thumb")
                .or(other.strip_prefix(b"arm"))
                .unwrap_or(other),
        };
        (
            architecture,
            vendor,
            versioned(system).0,
            if vendor == b"apple" {
                b"".as_slice()
            } else {
                versioned(environment).0
            },
        )
    };
    key(first) == key(second)
}

/// CUDA's libdevice has a placeholder for a triple, and links with any NVPTX module.
fn is_libdevice(triple: &[u8]) -> bool {
    matches!(
        parts(triple),
        [b"nvptx" | b"nvptx64", b"nvidia", b"gpulibs", _]
            | [b"nvptx" | b"nvptx64", b"unknown", b"unknown", _]
    )
}

impl Target {
    /// The first module to say decides, except that the latest version of an Apple system wins.
    pub(super) fn merge<'m>(
        modules: impl Iterator<Item = &'m Module<'m>>,
        warnings: &mut Vec<String>,
    ) -> Self {
        let mut target = Self::default();
        let (mut triple_from, mut layout_from) = ("", "");
        for module in modules {
            if target.triple.is_empty() {
                (target.triple, triple_from) = (module.triple.clone(), module.name);
            }
            if target.data_layout.is_empty() {
                (target.data_layout, layout_from) = (module.data_layout.clone(), module.name);
            }
            let same_triple = module.triple == target.triple || module.triple.is_empty();
            if same_triple && module.data_layout == target.data_layout
                || is_libdevice(&module.triple) && target.triple.starts_with(b"nvptx")
            {
                continue;
            }
            let mut warn = |what: &str, ours: &[u8], from: &str, theirs: &[u8]| {
                warnings.push(format!(
                    "linking modules of different {what}: {} has {} and {from} has {}",
                    module.name,
                    quoted(theirs),
                    quoted(ours)
                ));
            };
            if module.data_layout != target.data_layout {
                warn(
                    "data layouts",
                    &target.data_layout,
                    layout_from,
                    &module.data_layout,
                );
            }
            if !same_triple && !compatible(&module.triple, &target.triple) {
                warn(
                    "target triples",
                    &target.triple,
                    triple_from,
                    &module.triple,
                );
            } else if parts(&module.triple)[1] == b"apple"
                && versioned(parts(&module.triple)[2]).1 > versioned(parts(&target.triple)[2]).1
            {
                (target.triple, triple_from) = (module.triple.clone(), module.name);
            }
        }
        target
    }

    /// Mach-O's number for the processor, if the target's tools want a wrapper header.
    pub(crate) fn wrapper_cpu_type(&self) -> Option<u32> {
        let [architecture, _, system, environment] = parts(&self.triple);
        let darwin = [
            &b"darwin"[..],
            b"macos",
            b"macosx",
            b"ios",
            b"tvos",
            b"watchos",
            b"xros",
            b"visionos",
            b"driverkit",
            b"bridgeos",
        ];
        (darwin.contains(&versioned(system).0) || environment.ends_with(b"macho")).then_some(
            match architecture {
                b"x86_64" | b"x86_64h" => 0x0100_0007,
                b"i386" | b"i686" => 7,
                b"powerpc" => 18,
                b"powerpc64" => 0x0100_0012,
                _ if architecture.starts_with(b"armv") || architecture.starts_with(b"thumb") => 12,
                _ => u32::MAX,
            },
        )
    }
}

impl Program<'_> {
    /// Appends a module's assembly to `text`, in a form that what came before can't disturb.
    pub fn append_assembly(&self, module: u32, text: &mut Vec<u8>) {
        let module = &self.modules[module as usize];
        if module.assembly.is_empty() {
            return;
        } else if module.triple.starts_with(b"thumb") {
            text.extend(b".text\n.balign 2\n.thumb\n");
        } else if module.triple.starts_with(b"arm") && !module.triple.starts_with(b"arm64") {
            text.extend(b".text\n.balign 4\n.arm\n");
        }
        text.extend(&module.assembly);
        if !text.ends_with(b"\n") {
            text.push(b'\n');
        }
    }
}

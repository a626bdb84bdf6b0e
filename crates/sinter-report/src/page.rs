//! Writes the page.
//!
//! All that comes from the link is in it as gzipped JSON in base 64, which keeps a large program's
//! page small, and can hold nothing that HTML would act on. The script shows it only as text.

use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

use crate::model::{Measures, Overview};
use crate::text::readable;
use crate::{Findings, Setup, advice, sizes};

const FRAME: &str = include_str!("../page/frame.html");
const STYLE: &str = include_str!("../page/style.css");
const SCRIPTS: [&str; 11] = [
    include_str!("../page/data.js"),
    include_str!("../page/elements.js"),
    include_str!("../page/treemap.js"),
    include_str!("../page/sizes.js"),
    include_str!("../page/overview.js"),
    include_str!("../page/time.js"),
    include_str!("../page/cache.js"),
    include_str!("../page/traces.js"),
    include_str!("../page/calls.js"),
    include_str!("../page/functions.js"),
    include_str!("../page/main.js"),
];

pub fn write(
    findings: &Findings,
    setup: &Setup,
    measures: &Measures,
    mut to: impl Write,
) -> io::Result<()> {
    let sections = sizes::sections(&setup.output);
    let overview = Overview {
        output: readable(setup.output.as_os_str().as_bytes()),
        version: env!("CARGO_PKG_VERSION"),
        measures,
        plan_steps: &findings.plan_steps,
        jobs: &findings.jobs,
        cache: &findings.cache,
        sections: &sections,
        advice: &advice::give(findings, setup, measures, &sections),
        has_profile: findings.stats.profile.is_some(),
        traces: &findings.traces,
        files: &findings.files,
        functions: &findings.functions,
    };
    let (overview, (details, calls)) = rayon::join(
        || pack(&overview),
        || rayon::join(|| pack(&findings.details), || pack(&findings.calls)),
    );
    write!(to, "{FRAME}<style>\n{STYLE}</style>\n")?;
    for (name, data) in [
        ("overview", overview),
        ("details", details),
        ("calls", calls),
    ] {
        writeln!(
            to,
            "<script type=\"text/plain\" id=\"{name}-data\">{}</script>",
            data?
        )?;
    }
    writeln!(
        to,
        "<script type=\"module\">\n{}</script>",
        SCRIPTS.join("\n")
    )
}

fn pack(part: &impl Serialize) -> io::Result<String> {
    let packer = GzEncoder::new(Vec::new(), Compression::fast());
    let mut json = BufWriter::with_capacity(1 << 16, packer);
    serde_json::to_writer(&mut json, part)?;
    Ok(BASE64_STANDARD.encode(json.into_inner()?.finish()?))
}

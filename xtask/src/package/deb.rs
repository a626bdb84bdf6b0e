//! Builds the Debian package.

use anyhow::{Context, Result};
use sinter_testkit::{LLVM_MAJOR, Run};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::manuals::{self, PROGRAMS};
use crate::sinter::{Choice, Sinter};
use crate::{files, setup, tools};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Runs in the package's tree. `$SOURCE` is the workspace.
const FINISH: &str = r#"
ln -s sinter-ld usr/bin/ld.sinter
strip --remove-section=.comment usr/bin/sinter*
doc=usr/share/doc/sinter-lto
mkdir -p $doc DEBIAN
cp -r "$SOURCE/README.md" "$SOURCE/ARCHITECTURE.md" "$SOURCE/docs" $doc
cp "$SOURCE/CHANGELOG.md" $doc/changelog
{
    echo 'Sinter is under the Apache License 2.0, in /usr/share/common-licenses/Apache-2.0,'
    echo 'or at your option under this:'
    echo
    cat "$SOURCE/LICENSE-MIT"
} >$doc/copyright
gzip -9n $doc/changelog usr/share/man/man1/*
ln -s sinter-ld.1.gz usr/share/man/man1/ld.sinter.1.gz
find usr -type f -exec md5sum {} + | sort -k 2 >DEBIAN/md5sums
"#;

/// dpkg-shlibdeps wants a source package around it, and can't tell whose libLLVM is.
const LIBRARIES: &str = r#"
mkdir debian
touch debian/control
dpkg-query --show --showformat='libLLVM 22.1 libllvm22 (>= ${Version})\n' libllvm22 >debian/shlibs.local
dpkg-shlibdeps -O tree/usr/bin/sinter*
"#;

/// Builds the package, and says where it is.
pub fn run(choice: &Choice) -> Result<()> {
    setup::for_packages()?;
    println!("{}", build(&Sinter::get(choice)?)?.display());
    Ok(())
}

/// Returns the path of the package, which is in the target folder.
pub fn build(sinter: &Sinter) -> Result<PathBuf> {
    let work = tempfile::tempdir()?;
    let tree = work.path().join("tree");
    fs::create_dir_all(tree.join("usr/bin"))?;
    for (name, _) in PROGRAMS {
        let program = sinter.path().with_file_name(name);
        fs::copy(&program, tree.join("usr/bin").join(name))
            .with_context(|| format!("cannot copy {}", program.display()))?;
    }
    manuals::write(sinter, &tree.join("usr/share"))?;
    let mut finish = tools::shell(&tree, FINISH)?;
    finish.env("SOURCE", files::workspace()).try_run()?;

    let ask = |script| tools::shell(work.path(), script)?.try_run();
    let architecture = ask("dpkg --print-architecture")?.trim().to_owned();
    let control = control(&architecture, &ask(LIBRARIES)?, &tree)?;
    fs::write(tree.join("DEBIAN/control"), control)?;
    ask("chmod -R u=rwX,go=rX tree")?;
    let package = files::target()?.join(format!("sinter-lto_{VERSION}_{architecture}.deb"));
    let mut dpkg = Command::new("dpkg-deb");
    dpkg.args(["--root-owner-group", "-Zgzip", "--build"]);
    dpkg.arg(tree).arg(&package).try_run()?;
    Ok(package)
}

fn control(architecture: &str, libraries: &str, tree: &Path) -> Result<String> {
    let libraries = libraries.trim().trim_start_matches("shlibs:Depends=");
    let size = tools::shell(tree, "du -sk --apparent-size usr | cut -f 1")?.try_run()?;
    let variable = |name| std::env::var(name).ok();
    let name = variable("DEBFULLNAME").unwrap_or_else(|| "Sinter's authors".to_owned());
    let address = variable("DEBEMAIL").unwrap_or_else(|| "root@localhost".to_owned());
    Ok(format!(
        "\
Package: sinter-lto
Version: {VERSION}
Architecture: {architecture}
Maintainer: {name} <{address}>
Installed-Size: {}
Depends: {libraries}, lld-{LLVM_MAJOR}
Recommends: clang-{LLVM_MAJOR}
Suggests: slurm-client
Section: devel
Priority: optional
Description: parallel, incremental link-time optimizer for LLVM bitcode
 Sinter stands in for ld.lld in a link with link-time optimization
 (clang -flto -fuse-ld=sinter), for llvm-link, and for lli.
",
        size.trim()
    ))
}

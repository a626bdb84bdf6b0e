//! Parses all inputs in parallel, and checks that they are in one dialect.

use super::Module;
use super::parse::InfoCache;
use crate::error::in_order;
use crate::{Error, Input, Result};
use rayon::prelude::*;
use sinter_bitcode::VERSIONS;
use sinter_bitcode::file::{File, ModuleLocation};

pub fn load<'a>(inputs: &'a [Input<'a>], hide_debug_info: bool) -> Result<Vec<Module<'a>>> {
    let files =
        in_order(inputs.par_iter().map(|input| {
            File::read(input.bytes).map_err(|cause| Error::in_file(&input.name, cause))
        }))?;
    let mut locations = Vec::with_capacity(files.len());
    let mut module_counts = Vec::with_capacity(files.len());
    for (input, file) in files.into_iter().enumerate() {
        module_counts.push(file.modules.len());
        locations.extend(file.modules.into_iter().map(|location| (input, location)));
    }
    check_versions(inputs, &locations)?;

    let mut modules: Vec<Module<'a>> = locations.par_iter().map(|_| Module::default()).collect();
    let work = modules.par_iter_mut().zip(locations);
    in_order(
        work.map_init(InfoCache::default, |cache, (module, (input, location))| {
            (module.name, module.input) = (&inputs[input].name, input);
            module.hides_debug_info = hide_debug_info;
            module
                .parse(location, module_counts[input], cache)
                .map_err(|cause| module.error(cause))
        }),
    )?;

    let typed = modules
        .iter()
        .find(|module| module.types.has_typed_pointers);
    let opaque = modules
        .iter()
        .find(|module| module.types.has_opaque_pointers);
    if let (Some(typed), Some(opaque)) = (typed, opaque) {
        return Err(Error::upgrade(format!(
            "{} has typed pointers and {} has opaque ones",
            typed.name, opaque.name
        )));
    }
    Ok(modules)
}

fn check_versions(inputs: &[Input<'_>], locations: &[(usize, ModuleLocation<'_>)]) -> Result<()> {
    let versions: Vec<(&str, Option<u32>)> = locations
        .iter()
        .map(|(input, location)| (inputs[*input].name.as_str(), location.llvm_major()))
        .collect();
    let newest = *VERSIONS.end();
    if let Some((file, Some(version))) =
        versions.iter().find(|(_, version)| *version > Some(newest))
    {
        return Err(Error::in_file(
            file,
            format_args!(
                "written by LLVM {version}, but this Sinter reads up to LLVM {newest}; \
                 rebuild the file with LLVM {newest} or older, or use a newer Sinter"
            ),
        ));
    }
    for &(file, version) in &versions {
        let message = match (version, versions[0]) {
            (None, _) => format!("{file} doesn't say which LLVM wrote it"),
            (Some(version), _) if !VERSIONS.contains(&version) => {
                format!("{file} is from LLVM {version}")
            }
            (Some(version), (first_file, Some(first))) if version != first => {
                format!("{first_file} is from LLVM {first} and {file} from LLVM {version}")
            }
            _ => continue,
        };
        return Err(Error::upgrade(message));
    }
    Ok(())
}

//! What a release has written must open in all later ones.

use std::fs;
use std::path::Path;

use sinter_profile::training::{Map, Recovery, Run};
use sinter_profile::{Function, Profile};

fn saved(version: u32, extension: &str) -> Vec<u8> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/version-{version}"));
    let mut paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let path = paths.find(|path| path.extension().unwrap() == extension);
    fs::read(path.unwrap()).unwrap()
}

fn function<'p>(profile: &'p Profile, name: &str) -> &'p Function {
    let mut functions = profile.functions.iter();
    functions
        .find(|it| it.name.symbol == name.as_bytes())
        .unwrap()
}

fn check_shapes(profile: &Profile) {
    let counts = |name| function(profile, name).counts.as_ref().unwrap();
    let entries = ["main", "scaled", "square", "triangle"].map(|name| counts(name).entries);
    assert_eq!(entries, [1, 3000, 2000, 1000]);
    let triangle = function(profile, "triangle");
    assert_eq!(
        (&*triangle.name.unit, &*triangle.file),
        (&b"shapes.c"[..], &b"shapes.c"[..])
    );
    assert!(counts("triangle").blocks(&triangle.shape).contains(&4000));
    assert_eq!(function(profile, "scaled").shape.sites[0].line, 17);
    let callees = &counts("scaled").calls[&0];
    let offsets: Vec<u32> = callees.keys().map(|it| it.vtable.unwrap().offset).collect();
    assert_eq!((offsets, callees.values().sum()), (vec![0, 8], 3000u64));
    assert!(profile.contexts.iter().any(|it| it.callers.len() == 2));
    assert!(profile.traces.iter().any(|it| it.steps.len() > 4));
    assert!(!triangle.branches.is_empty());
}

#[test]
fn a_profile_of_version_1_opens() {
    let profile = Profile::from_bytes(&saved(1, "profile")).unwrap();
    check_shapes(&profile);
    assert!(profile.samples.total() > 0);
    assert!(
        profile
            .samples
            .names
            .iter()
            .any(|it| it.symbol == b"triangle")
    );
}

#[test]
fn a_run_of_version_1_opens() {
    let (map, run) = (saved(1, "sinter-map"), saved(1, "sinter-run"));
    let run = Run::from_bytes(&run).unwrap();
    assert_eq!(run.map_id, Map::id(&map));
    let map = Map::from_bytes(&map).unwrap();
    let mut recovery = Recovery::new(&map);
    recovery.add(run).unwrap();
    check_shapes(&recovery.finish());
}

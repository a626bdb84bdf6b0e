//! Symbol tables say what `llvm-nm` says, and a stub has the table of its original.

use std::fs;

use sinter_bitcode::symtab::SymbolTable;
use sinter_testkit::{Run, llvm};

/// CFI with ThinLTO splits this into two modules, which share one table.
const SOURCE: &str = r#"
#pragma comment(lib, "wanted")
asm(".globl from_assembly\nfrom_assembly: jmp to_assembly");
struct Base { virtual int get(); };
int Base::get() { return 1; }
static int local() { return 2; }
extern "C" int elsewhere(Base *);
extern "C" __attribute__((used, section("named"))) int kept() { return elsewhere(new Base) + local(); }
"#;

/// The bitcode, and what `llvm-nm` lists of it: whether each symbol is undefined, and its name.
fn compiled() -> (Vec<u8>, Vec<(bool, String)>) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.cpp"), SOURCE).unwrap();
    let flags = "--target=x86_64-linux-gnu -flto=thin -fwhole-program-vtables -fvisibility=hidden";
    let mut clang = llvm("clang");
    clang.args(flags.split(' ')).args(["-c", "a.cpp"]);
    clang.current_dir(&folder).run();
    let object = folder.path().join("a.o");
    let listing = llvm("llvm-nm").args(["-gpP"]).arg(&object).run();
    let symbol = |line: &str| {
        let (name, rest) = line.split_once(' ').unwrap();
        (rest.starts_with(['U', 'w']), name.to_owned())
    };
    let symbols = listing.lines().map(symbol).collect();
    (fs::read(object).unwrap(), symbols)
}

fn listed(table: &SymbolTable) -> Vec<(bool, String)> {
    let symbols = table.symbols.iter();
    let name = |bytes| String::from_utf8_lossy(bytes).into_owned();
    symbols
        .map(|symbol| (symbol.is_undefined(), name(symbol.name)))
        .collect()
}

#[test]
fn a_table_and_its_stub_list_what_llvm_lists() {
    let (bitcode, expected) = compiled();
    let table = SymbolTable::read(&bitcode).unwrap().unwrap();
    assert_eq!(listed(&table), expected);
    assert_eq!(table.source, b"a.cpp");
    assert_eq!(table.dependent_libraries, [b"wanted"; 2]);
    let traits = |name: &[u8]| {
        let symbol = table.symbols.iter().find(|one| one.name == name).unwrap();
        [symbol.is_assembly(), symbol.is_used()]
    };
    assert_eq!(traits(b"from_assembly"), [true, false]);
    assert_eq!(traits(b"to_assembly"), [true, true]);
    assert_eq!(traits(b"kept"), [false, true]);

    for (stub, expected) in [(table.stub(), expected), (table.empty_stub(), vec![])] {
        let again = SymbolTable::read(&stub).unwrap().unwrap();
        assert_eq!((listed(&again), again.triple), (expected, table.triple));
    }
}

#[test]
fn a_damaged_table_is_refused_or_gives_a_readable_stub() {
    let stub = SymbolTable::read(&compiled().0).unwrap().unwrap().stub();
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..5000 {
        let mut damaged = stub.clone();
        damaged[random.usize(..stub.len())] = random.u8(..);
        match SymbolTable::read(&damaged) {
            Ok(Some(table)) => assert!(matches!(SymbolTable::read(&table.stub()), Ok(Some(_)))),
            _ => refused += 1,
        }
    }
    assert!(refused > 500, "{refused}");
}

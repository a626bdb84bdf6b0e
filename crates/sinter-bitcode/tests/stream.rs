//! What the writer writes, the reader reads back and skips exactly.

use sinter_bitcode::codes::block;
use sinter_bitcode::file::{self, File};
use sinter_bitcode::stream::{Block, BlockInfo, RecordIndex, Shape, Shapes, Writer};

static SHAPES: Shapes = Shapes::new(&[
    Shape::Exact(1, 2),
    Shape::Exact(2, 0),
    Shape::Text {
        code: 3,
        scalars: 1,
        bits: 7,
    },
    Shape::Text {
        code: 3,
        scalars: 1,
        bits: 8,
    },
]);

fn random_records(seed: u64) -> Vec<(u32, Vec<u64>)> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..200)
        .map(|_| {
            let widest = random.choice([7, 8, 21, 64]).unwrap();
            let length = random.choice([0, 1, 2, 9, 30]).unwrap();
            let operands = (0..length)
                .map(|_| random.u64(..) >> (64 - random.u32(1..=widest)))
                .collect();
            (random.choice([1, 2, 3, 40, 500]).unwrap(), operands)
        })
        .collect()
}

fn write(records: &[(u32, Vec<u64>)]) -> Vec<u8> {
    let mut writer = file::begin("LLVM22.0.0");
    let mark = writer.enter(block::MODULE, SHAPES.width());
    SHAPES.define(&mut writer);
    for run in records.chunks(7) {
        let mut piece = Writer::new(SHAPES.width());
        run.iter()
            .for_each(|(code, operands)| SHAPES.write(&mut piece, *code, operands));
        writer.append(&piece);
    }
    writer.leave(mark);
    file::write_table(&mut writer, block::STRTAB, b"names".to_vec());
    writer.into_segments().concat()
}

#[test]
fn records_survive_a_round_trip() {
    for seed in 0..100 {
        let records = random_records(seed);
        let bytes = write(&records);
        let module = File::read(&bytes).unwrap().modules.remove(0);
        assert_eq!(
            (module.llvm_major(), module.strtab),
            (Some(22), &b"names"[..])
        );

        let index = RecordIndex::scan(&bytes, module.extent, BlockInfo::NONE).unwrap();
        let mut block = Block::open(&bytes, module.extent, BlockInfo::NONE);
        let mut operands = Vec::new();
        for (at, expected) in records.iter().enumerate() {
            let code = block.read_next(&mut operands).unwrap().unwrap();
            assert_eq!((code, &operands), (expected.0, &expected.1), "seed {seed}");
            let code = index
                .read(&bytes, BlockInfo::NONE, at, &mut operands)
                .unwrap();
            assert_eq!((code, &operands), (expected.0, &expected.1), "seed {seed}");
        }
        assert_eq!(block.read_next(&mut operands), Ok(None));
    }
}

#[test]
fn every_truncation_is_an_error() {
    let bytes = write(&random_records(0)[..20]);
    for length in 0..bytes.len() {
        assert!(
            File::read(&bytes[..length]).is_err(),
            "{length} of {} bytes",
            bytes.len()
        );
    }
}

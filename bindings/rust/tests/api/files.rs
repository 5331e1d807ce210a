use rmpi::prelude::*;
use rmpi::{Class, File};

use crate::class;

#[rmpi::test(ranks = [1, 3])]
fn columns_of_padded_items_make_one_matrix(world: &Comm) -> rmpi::Result<()> {
    const ROWS: usize = 50;
    let (rank, size) = (world.rank(), world.size());
    let path = std::env::temp_dir().join(format!("rmpi-matrix-{}", world.all_reduce_one(std::process::id(), Max)?));
    let item = |at: usize| (at as u32, at.is_multiple_of(3));
    assert_eq!(class(File::<u8>::open(world, &path)), Class::NoSuchFile);

    let mut file = File::create(world, &path)?;
    file.select_block([ROWS, size], [ROWS, 1], [0, rank])?;
    let column = Vec::from_iter((0..ROWS).map(|row| item(row * size + rank)));
    file.write_at_all(0, &column[..ROWS - 1])?;
    file.write_at(ROWS - 1, &column[ROWS - 1])?;
    file.sync()?;
    assert_eq!(file.size()?, ROWS * size);
    file.close()?;

    let (mut file, mut flags) = (File::open(world, &path)?, File::<bool>::open(world, &path)?);
    if rank == 0 {
        assert_eq!(std::fs::metadata(&path).unwrap().len() as usize, 5 * ROWS * size);
        std::fs::remove_file(&path).unwrap();
    }
    let mut all = vec![(0, false); ROWS * size + 4];
    assert_eq!(file.read_at_all(0, &mut all)?, ROWS * size);
    assert!(all[..ROWS * size].iter().copied().eq((0..ROWS * size).map(item)));
    assert_eq!(class(file.write_at(0, &item(0))), Class::ReadOnly);
    assert_eq!(class(flags.read_at(0, &mut [false; 20])), Class::Type);
    assert_eq!(class(flags.select_block([4], [3], [2])), Class::Arg);
    file.close()
}

//! Heat spreads over a square plate whose edges are held at zero. Each rank holds a band of rows, and exchanges its
//! outermost ones with its neighbours while it computes the inner ones.

use rmpi::prelude::*;

const SIDE: usize = 96;
const STEPS: usize = 50;

type Row = [f64; SIDE];

fn hot_spot(y: usize) -> Row {
    std::array::from_fn(|x| if x.abs_diff(SIDE / 2) < 8 && y.abs_diff(SIDE / 2) < 8 { 100.0 } else { 0.0 })
}

fn relax(above: &Row, row: &Row, below: &Row) -> Row {
    let at = |x: usize| row.get(x).copied().unwrap_or(0.0);
    std::array::from_fn(|x| (above[x] + below[x] + at(x.wrapping_sub(1)) + at(x + 1)) / 4.0)
}

/// The whole plate after all steps, on rank 0.
fn simulate(world: &Comm) -> rmpi::Result<Vec<Row>> {
    assert!(world.size() <= SIDE, "every rank needs a row");
    let grid = world.grid([world.size()], [false])?;
    let [up, down] = grid.shift(0, 1)?;
    let rows_of = |rank| rank * SIDE / grid.size()..(rank + 1) * SIDE / grid.size();
    let mut band: Vec<Row> = rows_of(grid.rank()).map(hot_spot).collect();
    let (mut next, last) = (band.clone(), band.len() - 1);
    let (mut above, mut below) = ([0.0; SIDE], [0.0; SIDE]);
    for _ in 0..STEPS {
        grid.scope(|scope| {
            scope.recv(&mut above, up, 0)?;
            scope.recv(&mut below, down, 0)?;
            scope.send(&band[0], up, 0)?;
            scope.send(&band[last], down, 0)?;
            (1..last).for_each(|y| next[y] = relax(&band[y - 1], &band[y], &band[y + 1]));
            Ok(())
        })?;
        for y in [0, last] {
            next[y] = relax(band.get(y.wrapping_sub(1)).unwrap_or(&above), &band[y], band.get(y + 1).unwrap_or(&below));
        }
        std::mem::swap(&mut band, &mut next);
    }
    let counts: Vec<_> = (0..grid.size()).map(|rank| rows_of(rank).len()).collect();
    let mut plate = vec![[0.0; SIDE]; if grid.rank() == 0 { SIDE } else { 0 }];
    grid.gather_v(&band, &mut plate, &counts, 0)?;
    Ok(plate)
}

fn main() {
    rmpi::run(|world| {
        if let Some(middle) = simulate(world)?.get(SIDE / 2) {
            println!("after {STEPS} steps, the centre is at {:.3}", middle[SIDE / 2]);
        }
        Ok(())
    });
}

#[rmpi::test(ranks = [2, 5])]
fn bands_give_the_bits_of_one_rank_alone(world: &Comm) -> rmpi::Result<()> {
    let plate = simulate(world)?;
    let alone = simulate(&world.split(world.rank(), 0)?)?;
    assert!((1.0..100.0).contains(&alone[SIDE / 2][SIDE / 2]));
    assert!(world.rank() > 0 || plate == alone);
    Ok(())
}

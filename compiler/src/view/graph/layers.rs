//! Layered layout, after Sugiyama: ranks, then an order within each rank, then positions.
//!
//! All edges from one cell share a lane through the ranks that they cross, and no lane is longer than
//! [`LONGEST_EDGE`], so the work is linear in the size of the scene.

use super::scene::{Cell, Kind, Scene, add};

/// In ranks. A longer edge could not be followed by eye.
const LONGEST_EDGE: usize = 32;
const CELL_GAP: f32 = 16.0;
const RANK_GAP: f32 = 20.0;
/// How little a cell off the longest paths pulls, so that those paths stay straight.
const LIGHT: f32 = 1e-4;

/// A cell or a piece of a lane. The first slots are the scene's cells, in their order.
#[derive(Clone, Default)]
pub(super) struct Slot {
    pub(super) rank: usize,
    /// Of its middle.
    pub(super) x: f32,
    width: f32,
    weight: f32,
    above: Vec<usize>,
    /// Each with the place of the edge among that slot's inputs, from 0 to 1.
    below: Vec<(usize, f32)>,
    /// The next piece of the lane of its result.
    pub(super) lane: Option<usize>,
}

pub(super) struct Layers {
    pub(super) slots: Vec<Slot>,
    /// The top and the bottom of each rank.
    pub(super) bands: Vec<(f32, f32)>,
    pub(super) width: f32,
    pub(super) height: f32,
}

/// Each cell's rank, and whether it lies on a longest path.
pub(super) type Ranks = Vec<(usize, bool)>;

/// Puts each cell as low as its users allow. Edges that come out too long are replaced by references.
pub(super) fn rank(scene: &mut Scene) -> Ranks {
    let has_ports = scene.iter().any(|cell| matches!(cell.kind, Kind::Port(_)));
    let mut earliest: Vec<usize> = Vec::with_capacity(scene.len());
    for cell in scene.iter() {
        let first = usize::from(has_ports && !matches!(cell.kind, Kind::Port(_)));
        earliest.push(
            cell.inputs
                .iter()
                .map(|input| earliest[*input] + 1)
                .max()
                .unwrap_or(first),
        );
    }
    let last_inside = scene
        .iter()
        .zip(&earliest)
        .filter(|(cell, _)| cell.kind != Kind::Exit)
        .map(|(_, rank)| rank + 1);
    let exit = last_inside.max().unwrap_or(0);
    let mut latest = vec![usize::MAX; scene.len()];
    for (index, cell) in scene.iter().enumerate().rev() {
        match cell.kind {
            Kind::Exit => latest[index] = exit,
            Kind::Port(_) => latest[index] = 0,
            _ if latest[index] == usize::MAX => latest[index] = earliest[index],
            _ => {}
        }
        for input in &cell.inputs {
            latest[*input] = latest[*input].min(latest[index].saturating_sub(1));
        }
    }
    let mut ranks: Ranks = latest
        .iter()
        .zip(&earliest)
        .map(|(late, early)| (*late, late == early))
        .collect();
    for index in 0..scene.len() {
        for place in 0..scene[index].inputs.len() {
            let source = scene[index].inputs[place];
            if latest[index] - latest[source] > LONGEST_EDGE {
                let Cell { node, ty, .. } = &scene[source];
                let name = if node.name.is_empty() {
                    &node.title
                } else {
                    &node.name
                };
                let reference = Cell::new(Kind::Reference, &format!("↑ {name}"), "", node.span)
                    .typed(ty.clone());
                scene[index].inputs[place] = add(scene, reference);
                ranks.push((latest[index] - 1, false));
            }
        }
    }
    ranks
}

/// Places cells of the given widths and heights.
pub(super) fn place(scene: &Scene, ranks: &Ranks, sizes: &[(f32, f32)]) -> Layers {
    let mut slots = connect(scene, ranks, sizes);
    let mut rows = vec![Vec::new(); ranks.iter().map(|(rank, _)| rank + 1).max().unwrap_or(0)];
    slots
        .iter()
        .enumerate()
        .for_each(|(index, slot)| rows[slot.rank].push(index));
    order(&mut slots, &mut rows);
    for _ in 0..3 {
        rows.iter()
            .rev()
            .for_each(|row| align(&mut slots, row, false));
        rows.iter().for_each(|row| align(&mut slots, row, true));
    }

    let left = slots
        .iter()
        .map(|slot| slot.x - slot.width / 2.0)
        .fold(f32::INFINITY, f32::min);
    slots
        .iter_mut()
        .for_each(|slot| slot.x = (slot.x - left).round());
    let width = slots
        .iter()
        .map(|slot| slot.x + slot.width / 2.0)
        .fold(0.0, f32::max);
    let mut bands = Vec::with_capacity(rows.len());
    let mut height = 0.0;
    for row in &rows {
        // An edge that goes far to the side needs more room to turn.
        let reach = |slot: &Slot| {
            slot.above
                .iter()
                .map(|from| (slots[*from].x - slot.x).abs())
                .fold(0.0, f32::max)
        };
        let sideways = row
            .iter()
            .map(|index| reach(&slots[*index]))
            .fold(0.0, f32::max);
        let top = if bands.is_empty() {
            0.0
        } else {
            height + RANK_GAP + (sideways / 10.0).min(60.0).round()
        };
        height = top
            + row
                .iter()
                .filter_map(|index| sizes.get(*index))
                .map(|size| size.1)
                .fold(0.0, f32::max);
        bands.push((top, height));
    }
    Layers {
        slots,
        bands,
        width,
        height,
    }
}

fn connect(scene: &Scene, ranks: &Ranks, sizes: &[(f32, f32)]) -> Vec<Slot> {
    let slot = |(&(rank, critical), &(width, _))| Slot {
        rank,
        width,
        weight: if critical { 1.0 } else { LIGHT },
        ..Slot::default()
    };
    let mut slots: Vec<Slot> = ranks.iter().zip(sizes).map(slot).collect();
    for (target, cell) in scene.iter().enumerate() {
        for (place, source) in cell.inputs.iter().enumerate() {
            let mut from = *source;
            while slots[from].rank + 1 < slots[target].rank {
                from = slots[from].lane.unwrap_or_else(|| {
                    let next = slots.len();
                    slots.push(Slot {
                        rank: slots[from].rank + 1,
                        weight: LIGHT,
                        above: vec![from],
                        ..Slot::default()
                    });
                    slots[from].lane = Some(next);
                    slots[from].below.push((next, 0.5));
                    next
                });
            }
            slots[from]
                .below
                .push((target, (place as f32 + 0.5) / cell.inputs.len() as f32));
            slots[target].above.push(from);
        }
    }
    slots
}

/// Sorts each row by the mean place of its neighbours. The last sweep goes up, which puts operands in their order.
fn order(slots: &mut [Slot], rows: &mut [Vec<usize>]) {
    for down in [false, true, false] {
        for step in 0..rows.len() {
            let row = &mut rows[if down { step } else { rows.len() - 1 - step }];
            let key = |slot: &Slot| {
                let (sum, count) = match down {
                    true => (
                        slot.above.iter().map(|from| slots[*from].x).sum::<f32>(),
                        slot.above.len(),
                    ),
                    false => (
                        slot.below
                            .iter()
                            .map(|(to, place)| slots[*to].x + place - 0.5)
                            .sum(),
                        slot.below.len(),
                    ),
                };
                if count == 0 {
                    slot.x
                } else {
                    sum / count as f32
                }
            };
            let mut keyed: Vec<_> = row
                .iter()
                .map(|index| (key(&slots[*index]), *index))
                .collect();
            keyed.sort_by(|a, b| a.0.total_cmp(&b.0));
            for (place, (_, index)) in keyed.into_iter().enumerate() {
                row[place] = index;
                slots[index].x = place as f32 - row.len() as f32 / 2.0;
            }
        }
    }
}

/// Moves a row's slots as near to their neighbours as they can get without overlapping.
///
/// With the room that each needs subtracted, that is an isotonic regression: adjacent violators are pooled.
fn align(slots: &mut [Slot], row: &[usize], down: bool) {
    struct Pool {
        start: usize,
        weight: f32,
        x: f32,
    }
    let mut offsets = Vec::with_capacity(row.len());
    let mut pools: Vec<Pool> = Vec::new();
    let mut edge = 0.0;
    for (start, index) in row.iter().enumerate() {
        let slot = &slots[*index];
        let neighbours: Vec<&Slot> = if down && !slot.above.is_empty() {
            slot.above.iter().map(|index| &slots[*index]).collect()
        } else {
            slot.below.iter().map(|(index, _)| &slots[*index]).collect()
        };
        let (sum, total) = neighbours.iter().fold((0.0, 0.0), |(sum, total), n| {
            (sum + n.x * n.weight, total + n.weight)
        });
        let offset = edge + slot.width / 2.0;
        edge += slot.width + CELL_GAP;
        offsets.push(offset);
        let mut pool = Pool {
            start,
            weight: slot.weight,
            x: if total > 0.0 { sum / total } else { slot.x } - offset,
        };
        while let Some(left) = pools.pop_if(|left| left.x > pool.x) {
            let weight = left.weight + pool.weight;
            pool = Pool {
                start: left.start,
                weight,
                x: (left.x * left.weight + pool.x * pool.weight) / weight,
            };
        }
        pools.push(pool);
    }
    let mut end = row.len();
    for pool in pools.iter().rev() {
        (pool.start..end).for_each(|place| slots[row[place]].x = pool.x + offsets[place]);
        end = pool.start;
    }
}

use serde::{Deserialize, Serialize};

use tirlab_ir::{Tensor, join};

/// The corner of a tensor that is shown as a table.
const TABLE: (usize, usize) = (32, 16);
/// The most cells of a heat map in each direction. A larger tensor is sampled.
const HEAT_MAP: usize = 256;

/// A tensor as a matrix: its last dimension runs across, and all the others run down.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Values {
    pub name: String,
    pub ty: String,
    pub summary: String,
    pub rows: usize,
    pub columns: usize,
    /// The first rows, each with its leading coordinates, and their first columns.
    pub table: Vec<(String, Vec<String>)>,
    pub heat_columns: usize,
    /// Each value over the largest finite magnitude.
    pub heat: Vec<f32>,
}

impl Values {
    pub(super) fn new(name: &str, tensor: &Tensor) -> Values {
        let (dtype, shape) = (tensor.dtype(), tensor.shape());
        let lanes = usize::from(dtype.lanes);
        let columns = shape.last().unwrap_or(&1) * lanes;
        let rows = tensor.len().checked_div(columns).unwrap_or(0);
        let numbers = || tensor.scalars().map(|value| value.to_f64(dtype));
        let (least, most, sum, finite) = numbers().filter(|number| number.is_finite()).fold(
            (f64::MAX, f64::MIN, 0.0, 0),
            |(least, most, sum, count), n| (n.min(least), n.max(most), sum + n, count + 1),
        );
        let mut summary = Vec::new();
        if finite > 0 {
            summary.push(format!(
                "min {}, max {}, mean {}",
                short(least),
                short(most),
                short(sum / finite as f64)
            ));
        }
        if finite < tensor.len() {
            summary.push(format!("{} not finite", tensor.len() - finite));
        }

        let row = |row: usize| {
            let mut position = tensor.coordinates(row * columns / lanes);
            position.pop();
            let cells =
                (0..columns.min(TABLE.1)).filter_map(|column| tensor.get(row * columns + column));
            (
                join(position),
                cells.map(|value| value.display(dtype)).collect(),
            )
        };
        let largest = least.abs().max(most.abs()).max(f64::MIN_POSITIVE);
        let samples = |extent: usize| {
            let count = extent.min(HEAT_MAP);
            (0..count).map(move |sample| (sample as u64 * extent as u64 / count as u64) as usize)
        };
        let heat = samples(rows).flat_map(|row| {
            samples(columns).filter_map(move |column| tensor.get(row * columns + column))
        });
        Values {
            name: name.to_owned(),
            ty: format!("{dtype}[{}]", join(shape)),
            summary: join(summary),
            rows,
            columns,
            table: (0..rows.min(TABLE.0)).map(row).collect(),
            heat_columns: columns.min(HEAT_MAP),
            heat: heat
                .map(|value| (value.to_f64(dtype) / largest) as f32)
                .collect(),
        }
    }
}

/// About four significant digits.
fn short(number: f64) -> String {
    match number.abs() {
        size if size < 1e9 && number.fract() == 0.0 => format!("{number}"),
        size if (1e-3..1e4).contains(&size) => {
            format!("{number:.*}", (3.0 - size.log10().floor()) as usize)
        }
        _ => format!("{number:.3e}"),
    }
}

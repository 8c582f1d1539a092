use serde::{Deserialize, Serialize};

use tirlab_ir::{Tensor, join};

/// The corner of a tensor that is shown as a table.
const TABLE: (usize, usize) = (32, 16);
/// The most cells of a heat map in each direction: the page gives it 160 pixels, and a cell needs two to be seen.
const HEAT_MAP: usize = 80;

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
    /// Each cell's most extreme value, over the largest finite magnitude. A value that is not finite wins its cell.
    pub heat: Vec<f32>,
}

impl Values {
    pub(super) fn new(name: &str, tensor: &Tensor) -> Values {
        let (dtype, shape) = (tensor.dtype(), tensor.shape());
        let lanes = usize::from(dtype.lanes);
        let columns = shape.last().unwrap_or(&1) * lanes;
        let rows = tensor.len().checked_div(columns).unwrap_or(0);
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
        Values {
            name: name.to_owned(),
            ty: format!("{dtype}[{}]", join(shape)),
            summary: summary(tensor),
            rows,
            columns,
            table: (0..rows.min(TABLE.0)).map(row).collect(),
            heat_columns: columns.min(HEAT_MAP),
            heat: heat_map(tensor, rows, columns),
        }
    }
}

fn numbers(tensor: &Tensor) -> impl Iterator<Item = f64> {
    tensor.scalars().map(|value| value.to_f64(tensor.dtype()))
}

fn summary(tensor: &Tensor) -> String {
    let (mut least, mut most, mut sum, mut finite) = (f64::MAX, f64::MIN, 0.0, 0);
    for number in numbers(tensor).filter(|number| number.is_finite()) {
        (least, most) = (least.min(number), most.max(number));
        sum += number;
        finite += 1;
    }
    let mut parts = Vec::new();
    if finite > 0 {
        let [least, most, mean] = [least, most, sum / finite as f64].map(short);
        parts.push(format!("min {least}, max {most}, mean {mean}"));
    }
    if finite < tensor.len() {
        parts.push(format!("{} not finite", tensor.len() - finite));
    }
    join(parts)
}

/// Every value counts towards a cell. Sampling would miss a lone NaN, and could land on a regular pattern's zeros.
fn heat_map(tensor: &Tensor, rows: usize, columns: usize) -> Vec<f32> {
    // In 64 bits, since the product can pass a browser's 32.
    let cell_of = |place: usize, extent: usize| {
        (place as u64 * extent.min(HEAT_MAP) as u64 / extent as u64) as usize
    };
    let width = columns.min(HEAT_MAP);
    let mut cells = vec![0.0_f64; rows.min(HEAT_MAP) * width];
    let mut largest = f64::MIN_POSITIVE;
    for (index, number) in numbers(tensor).enumerate() {
        let row = cell_of(index / columns, rows);
        let cell = &mut cells[row * width + cell_of(index % columns, columns)];
        if number.is_nan() || number.abs() > cell.abs() {
            *cell = number;
        }
        if number.is_finite() {
            largest = largest.max(number.abs());
        }
    }
    cells.iter().map(|cell| (cell / largest) as f32).collect()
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

//! `scatter_nd` against a plain loop, and each rule of its verification.

use fastrand::Rng;
use tirlab::ir::{DType, Scalar, Tensor};
use tirlab_tests::{assert_rejected, assert_runs, assert_traps, ints, tensor};

use super::{BODY_LINE, params, program};

const MODES: [&str; 5] = ["update", "add", "mul", "min", "max"];

#[rustfmt::skip]
const DTYPES: [DType; 13] = [
    DType::BOOL, DType::I8, DType::I16, DType::I32, DType::I64, DType::U8, DType::U16, DType::U32, DType::U64,
    DType::F16, DType::BF16, DType::F32, DType::F64,
];

/// Small whole numbers, so that every type holds every result exactly or wraps it as integers do.
fn random(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Tensor {
    let least = if dtype.is_float() || dtype.is_signed() {
        -2
    } else {
        0
    };
    Tensor::from_fn(dtype, shape.to_vec(), |_| Scalar::Int(rng.i64(least..=2))).unwrap()
}

fn plain_loop(data: &Tensor, indices: &Tensor, updates: &Tensor, mode: &str) -> Tensor {
    let (grid, depth) = indices.shape().split_at(indices.shape().len() - 1);
    let (depth, slice) = (depth[0], data.shape()[depth[0]..].iter().product::<usize>());
    let (mut result, coordinates, updates) = (data.to_f64s(), indices.to_i64s(), updates.to_f64s());
    for position in 0..grid.iter().product() {
        let point = coordinates[position * depth..][..depth]
            .iter()
            .zip(data.shape());
        let start = slice
            * point.fold(0, |flat, (index, size)| {
                flat * size + index.rem_euclid(*size as i64) as usize
            });
        for (old, new) in result[start..][..slice]
            .iter_mut()
            .zip(&updates[position * slice..])
        {
            *old = match mode {
                "add" => *old + new,
                "mul" => *old * new,
                "min" => old.min(*new),
                "max" => old.max(*new),
                _ => *new,
            };
        }
    }
    tensor(data.dtype(), data.shape(), &result)
}

fn check(
    rng: &mut Rng,
    dtype: DType,
    mode: &str,
    (indexed, grid, slice): (&[usize], &[usize], &[usize]),
    symbolic: bool,
) {
    let index_dtype = rng
        .choice([DType::I16, DType::I32, DType::I64, DType::U8, DType::U64])
        .unwrap();
    let indices = Tensor::from_fn(index_dtype, [grid, &[indexed.len()]].concat(), |at| {
        let size = indexed[at % indexed.len()] as i64;
        Scalar::Int(rng.i64(if index_dtype.is_signed() { -size } else { 0 }..size))
    });
    let inputs = [
        random(rng, dtype, &[indexed, slice].concat()),
        indices.unwrap(),
        random(rng, dtype, &[grid, slice].concat()),
    ];
    let symbols = |letter: char, sizes: &[usize]| {
        (0..sizes.len())
            .map(|axis| format!("'{letter}{axis}', "))
            .collect::<String>()
    };
    let (x, y, s, depth) = (
        symbols('x', indexed),
        symbols('y', grid),
        symbols('s', slice),
        indexed.len(),
    );
    let loose = format!(
        "a: R.Tensor([{x}{s}], '{dtype}'), b: R.Tensor([{y}{depth}], '{index_dtype}'), c: R.Tensor([{y}{s}], '{dtype}')"
    );
    let text = program(
        &if symbolic { loose } else { params(&inputs) },
        &format!("R.scatter_nd(a, b, c, reduction='{mode}')"),
    );
    println!("{text}");
    assert_runs(
        text,
        &inputs,
        &[plain_loop(&inputs[0], &inputs[1], &inputs[2], mode)],
    );
}

#[test]
fn every_mode_and_dtype_matches_a_plain_loop() {
    let rng = &mut Rng::with_seed(13755);
    for dtype in DTYPES {
        for mode in MODES {
            let mut sizes = |least: usize| {
                (0..rng.usize(0..=2))
                    .map(|_| rng.usize(least..=3))
                    .collect::<Vec<_>>()
            };
            let (indexed, grid, slice) = (sizes(1), sizes(0), sizes(0));
            let symbolic = rng.bool();
            check(rng, dtype, mode, (&indexed, &grid, &slice), symbolic);
        }
    }
}

/// Large enough to be vectorized and shared among threads, with many duplicates.
#[test]
fn duplicates_apply_in_order_with_threads() {
    let rng = &mut Rng::with_seed(6162);
    for (mode, symbolic) in [("update", false), ("add", false), ("update", true)] {
        check(rng, DType::F32, mode, (&[5], &[40], &[1027]), symbolic);
        check(rng, DType::I32, mode, (&[3, 2], &[9000], &[]), symbolic);
    }
}

#[test]
fn an_index_out_of_range_traps_even_if_its_flat_offset_fits() {
    for (point, mentions) in [
        ([0, 3], ["axis 1", "size is 3"]),
        ([-3, 0], ["axis 0", "size is 2"]),
    ] {
        let inputs = [
            tensor(DType::I32, &[2, 3], &[0; 6]),
            tensor(DType::I64, &[1, 2], &point),
            ints(&[7]),
        ];
        assert_traps(
            program(&params(&inputs), "R.scatter_nd(a, b, c)"),
            &inputs,
            BODY_LINE,
            &mentions,
        );
    }
}

#[test]
fn a_huge_unsigned_index_does_not_pass_for_a_negative_one() {
    let inputs = [
        ints(&[1, 2]),
        Tensor::from_fn(DType::U64, vec![1, 1], |_| Scalar::Int(-1)).unwrap(),
        ints(&[7]),
    ];
    assert_traps(
        program(&params(&inputs), "R.scatter_nd(a, b, c)"),
        &inputs,
        BODY_LINE,
        &["out of range"],
    );
}

#[test]
fn each_rule_has_its_own_message() {
    for (indices, updates, mode, mentions) in [
        (
            "(6, 1), 'float32'",
            "(6, 5), 'float32'",
            "add",
            &["integers", "`indices`", "float32"][..],
        ),
        (
            "(), 'int64'",
            "(5,), 'float32'",
            "add",
            &["an axis of coordinates"],
        ),
        (
            "(6, 'm'), 'int64'",
            "(6,), 'float32'",
            "add",
            &["not a literal"],
        ),
        (
            "(6, 3), 'int64'",
            "(6,), 'float32'",
            "add",
            &["3 coordinates", "only 2 axes"],
        ),
        (
            "(6, 1), 'int64'",
            "(6,), 'float32'",
            "add",
            &["`updates` of rank 2"],
        ),
        (
            "(6, 1), 'int64'",
            "(7, 5), 'float32'",
            "add",
            &["as many updates as indices", "7 and 6"],
        ),
        (
            "(6, 1), 'int64'",
            "(6, 4), 'float32'",
            "add",
            &["axis 1 of `updates`", "4 and 5"],
        ),
        (
            "(6, 1), 'int64'",
            "(6, 5), 'int32'",
            "add",
            &["element type", "float32", "int32"],
        ),
        (
            "(6, 1), 'int64'",
            "(6, 5), 'float32'",
            "mull",
            &["update, add, mul, min, max", "did you mean `mul`"],
        ),
    ] {
        let params = format!(
            "a: R.Tensor((4, 5), 'float32'), b: R.Tensor({indices}), c: R.Tensor({updates})"
        );
        assert_rejected(
            program(&params, &format!("R.scatter_nd(a, b, c, '{mode}')")),
            BODY_LINE,
            mentions,
        );
    }
}

//! Results too tall for the cache are made and used a strip at a time. Expected values come from plain loops.

use super::{check, check_with, constant, kernels, program, values};

fn final_text(compilation: &tirlab::pipeline::Compilation) -> String {
    compilation.result().unwrap().to_string()
}

fn softmax(row: &[f64]) -> Vec<f64> {
    let total: f64 = row.iter().map(|score| score.exp()).sum();
    row.iter().map(|score| score.exp() / total).collect()
}

#[test]
fn attention_is_one_kernel() {
    let lines = [
        "s = R.matmul(q, R.permute_dims(k, axes=[0, 2, 1]))",
        "y = R.matmul(R.nn.softmax(s), k)",
    ];
    // Strips that divide the rows, a prime number of rows, and a symbolic one.
    for (heads, rows, length) in [(2, "288", 288), (5, "163", 163), (4, "\"n\"", 37)] {
        let (width, shape) = (10, format!("{heads}, {rows}, 10"));
        let compilation = check_with(
            &program(&[("q", &shape), ("k", &shape)], &lines),
            37,
            |_, inputs| {
                let (q, k) = (inputs[0].to_f64s(), inputs[1].to_f64s());
                let attend = |(at, query): (usize, &[f64])| {
                    let keys: Vec<&[f64]> = k
                        .chunks(width)
                        .skip(at / length * length)
                        .take(length)
                        .collect();
                    let score = |key: &&[f64]| key.iter().zip(query).map(|(a, b)| a * b).sum();
                    let weights = softmax(&keys.iter().map(score).collect::<Vec<_>>());
                    let mixed = |column: usize| {
                        keys.iter()
                            .zip(&weights)
                            .map(|(key, weight)| key[column] * weight)
                            .sum()
                    };
                    (0..width).map(mixed).collect::<Vec<f64>>()
                };
                q.chunks(width).enumerate().flat_map(attend).collect()
            },
        );
        assert_eq!(kernels(&compilation), 1, "{shape}");
    }
}

#[test]
fn a_depthwise_convolution_feeds_a_pointwise_one_with_no_padded_copy() {
    let (size, channels, filters) = (64, 40, 9);
    let layout = "data_layout=\"NHWC\", kernel_layout=\"OHWI\"";
    let each = constant(&[channels, 3, 3, 1]);
    let lines = [
        &*format!(
            "d = R.nn.relu(R.nn.conv2d(x, {each}, padding=[1, 1], groups={channels}, {layout}))"
        ),
        &*format!(
            "y = R.nn.conv2d(d, {}, {layout})",
            constant(&[filters, 1, 1, channels])
        ),
    ];
    let text = program(&[("x", &format!("1, {size}, {size}, {channels}"))], &lines);
    let compilation = check_with(&text, 0, |_, inputs| {
        let (image, each, mix) = (
            inputs[0].to_f64s(),
            values(channels * 9),
            values(filters * channels),
        );
        let pixel = |at: usize| {
            let tap = |channel: usize, tap: usize| {
                let y = (at / size + tap / 3).checked_sub(1).filter(|y| *y < size)?;
                let x = (at % size + tap % 3).checked_sub(1).filter(|x| *x < size)?;
                Some(image[(y * size + x) * channels + channel] * each[channel * 9 + tap])
            };
            let apart: Vec<f64> = (0..channels)
                .map(|channel| {
                    (0..9)
                        .filter_map(|at| tap(channel, at))
                        .sum::<f64>()
                        .max(0.0)
                })
                .collect();
            mix.chunks(channels)
                .map(move |filter| filter.iter().zip(&apart).map(|(a, b)| a * b).sum::<f64>())
        };
        (0..size * size).flat_map(pixel).collect()
    });
    assert_eq!(kernels(&compilation), 1);
    assert!(!final_text(&compilation).contains("pad"));
}

#[test]
fn a_softmax_of_many_rows_fetches_the_next_while_it_computes() {
    // Rows that go through each stage together, with a ragged last group, and long ones with a tail.
    for (rows, width) in [(1024, 72), (1021, 96), (64, 1032), (64, 1037)] {
        let text = program(
            &[("x", &format!("{rows}, {width}"))],
            &["y = R.nn.softmax(x)"],
        );
        let compilation = check_with(&text, 0, |_, inputs| {
            inputs[0]
                .to_f64s()
                .chunks(width)
                .flat_map(softmax)
                .collect()
        });
        assert!(
            !final_text(&compilation).contains("reduce_lanes"),
            "a row of {width} was left serial"
        );
        let is_wide = compilation.compiler().default_target().starts_with("wide");
        assert_eq!(
            final_text(&compilation).contains("tirlab.prefetch"),
            is_wide,
            "{rows} by {width}"
        );
    }
}

#[test]
fn a_prefetch_is_only_a_hint_however_wrong_its_numbers() {
    let text = "@T.prim_func
def main(A: T.Buffer((64,), 'float32'), B: T.Buffer((64,), 'float32')):
    for i in T.serial(8, annotations={'tirlab.prefetch': [0, 9000000000, 99, 7, 0, 1, -1, -1, -1, 1]}):
        for j in T.vectorized(8):
            B[i * 8 + j] = A[i * 8 + j] + T.float32(1)
";
    check(text, 0);
}

/// `check_with` also fails if any stage was refused its nest or its threads.
#[test]
fn a_chain_that_strips_do_not_suit_keeps_its_nests_and_threads() {
    let lines = [
        "s = R.matmul(q, R.permute_dims(k, axes=[0, 2, 1]))",
        "y = R.matmul(R.nn.softmax(s), v)",
    ];
    for [q, k, v] in [
        ["1, 384, 10", "1, 384, 10", "3, 384, 10"],
        ["4, 192, 10", "4, \"n\", 10", "4, \"n\", 10"],
    ] {
        let text = program(&[("q", q), ("k", k), ("v", v)], &lines);
        let compilation = check_with(&text, 37, |compilation, inputs| {
            let mut options = compilation.options().clone();
            options.no_auto_schedule = true;
            let unscheduled =
                tirlab_tests::compile_with(&text, &options).load(tirlab::pipeline::Engine::Native);
            unscheduled.unwrap().run(inputs).unwrap()[0].to_f64s()
        });
        assert!(!super::remarks(&compilation).any(|text| text.contains("not fused")));
    }
}

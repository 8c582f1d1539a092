//! Random graphs give one answer at every stage and on every engine.
//!
//! Values stay near 1, and nothing discontinuous follows a sum, so rounding cannot explain a difference.

use tirlab::pipeline::{Compilation, Engine, Options};
use tirlab_tests::Choices;
use tirlab_tests::{
    WIDEST, assert_close, assert_passes_agree, compile_with, expect, for_each_case,
};

/// The value that seeded inputs give the symbolic size `n`. No literal extent has it, so the two are told apart.
const SYMBOLIC: usize = 8;

/// The extents to draw from, and the most elements in the input. No later value has more than four times as many.
#[derive(Clone, Copy)]
struct Scale(&'static [usize], usize);

/// The interpreter runs every stage of these in a moment.
const SMALL: Scale = Scale(&[1, 2, 3, 4, 5, 7, 9, 16, 17], 300);
/// Enough for tiles, cache blocks, strips and threads.
const LARGE: Scale = Scale(
    &[1, 3, 6, 16, 24, 31, 48, 56, 64, 100, 144, 197, 256],
    200_000,
);

#[derive(Clone)]
struct Value {
    name: String,
    shape: Vec<usize>,
}

struct Graph {
    random: Choices,
    scale: Scale,
    is_symbolic: bool,
    params: Vec<String>,
    lines: Vec<String>,
    values: Vec<Value>,
}

impl Graph {
    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())].clone()
    }

    fn extent(&mut self) -> usize {
        self.pick(self.scale.0)
    }

    fn is_open(&self, shape: &[usize]) -> bool {
        self.is_symbolic && shape.contains(&SYMBOLIC)
    }

    fn param(&mut self, shape: &[usize]) -> String {
        let name = format!("p{}", self.params.len());
        let extent = |extent: &usize| {
            if self.is_open(&[*extent]) {
                "\"n\", ".to_owned()
            } else {
                format!("{extent}, ")
            }
        };
        self.params.push(format!(
            "{name}: R.Tensor(({}), \"float32\")",
            shape.iter().map(extent).collect::<String>()
        ));
        name
    }

    /// A parameter or, as often, a constant, which takes the paths that pack weights.
    fn weight(&mut self, shape: &[usize]) -> String {
        fn nested(random: &mut Choices, shape: &[usize]) -> String {
            match shape {
                [] => format!("{:?}", f64::from(random.i8(-8..8)) / 8.0),
                [extent, rest @ ..] => {
                    format!(
                        "[{}]",
                        (0..*extent)
                            .map(|_| nested(random, rest))
                            .collect::<Vec<_>>()
                            .join(",")
                    )
                }
            }
        }
        if self.is_open(shape) || shape.iter().product::<usize>() > 20_000 || self.random.bool() {
            return self.param(shape);
        }
        format!("R.const({}, \"float32\")", nested(&mut self.random, shape))
    }

    fn binary(&mut self, x: &Value) -> String {
        let alike: Vec<Value> = self
            .values
            .iter()
            .filter(|value| value.shape == x.shape)
            .cloned()
            .collect();
        let other = if self.random.bool() {
            self.pick(&alike).name
        } else {
            let tail = &x.shape[self.random.usize(..=x.shape.len())..];
            let shape: Vec<usize> = tail
                .iter()
                .map(|extent| if self.random.u8(..4) == 0 { 1 } else { *extent })
                .collect();
            self.weight(&shape)
        };
        format!(
            "R.{}({}, {other})",
            self.pick(&["add", "subtract", "multiply", "maximum", "minimum"]),
            x.name
        )
    }

    fn window(
        &mut self,
        x: &Value,
        [batch, channels, height, width]: [usize; 4],
    ) -> Option<(String, Vec<usize>)> {
        let (size, stride) = (self.pick(&[1, 2, 3, 3]), self.pick(&[1, 1, 2]));
        let padding = self.random.usize(..=size / 2);
        let slide = |extent: usize| Some((extent + 2 * padding).checked_sub(size)? / stride + 1);
        let options = format!("strides=[{stride}, {stride}], padding=[{padding}, {padding}]");
        let (call, filters) = match self.random.u8(..4) {
            0 => (
                format!(
                    "R.nn.{}_pool2d({}, pool_size=[{size}, {size}], {options})",
                    self.pick(&["max", "avg"]),
                    x.name
                ),
                channels,
            ),
            1 => (
                format!(
                    "R.nn.conv2d({}, {}, groups={channels}, {options})",
                    x.name,
                    self.weight(&[channels, 1, size, size])
                ),
                channels,
            ),
            _ => {
                let filters = self.extent();
                (
                    format!(
                        "R.nn.conv2d({}, {}, {options})",
                        x.name,
                        self.weight(&[filters, channels, size, size])
                    ),
                    filters,
                )
            }
        };
        Some((
            format!("R.tanh({call} * {})", shrinking(channels * size)),
            vec![batch, filters, slide(height)?, slide(width)?],
        ))
    }

    /// The text of one more operator on `x` and the shape of its result, unless the one drawn does not fit `x`.
    fn operator(&mut self, x: &Value) -> Option<(String, Vec<usize>)> {
        let (name, mut shape) = (&x.name, x.shape.clone());
        let axis = self.random.choice(0..shape.len())?;
        let (extent, last, is_fixed) = (
            shape[axis],
            shape[shape.len() - 1],
            !self.is_open(&shape[axis..=axis]),
        );
        let text = match self.random.u8(..18) {
            0 | 1 => format!(
                "R.{}({name})",
                self.pick(&[
                    "nn.relu", "tanh", "sigmoid", "negative", "abs", "nn.gelu", "nn.silu", "erf",
                    "sin"
                ])
            ),
            2..=4 => self.binary(x),
            5 | 6 => {
                let columns = self.extent();
                *shape.last_mut()? = columns;
                let transposed = self.random.bool();
                let weight = if transposed {
                    format!("R.permute_dims({})", self.weight(&[columns, last]))
                } else {
                    self.weight(&[last, columns])
                };
                format!(
                    "R.nn.relu(R.matmul({name}, {weight}) * {})",
                    shrinking(last)
                )
            }
            7 => {
                let keeps = self.random.bool();
                shape.splice(axis..=axis, keeps.then_some(1));
                format!(
                    "R.{}({name}, axis=[{axis}], keepdims={})",
                    self.pick(&["mean", "max", "min", "variance"]),
                    u8::from(keeps)
                )
            }
            8 => format!(
                "R.nn.{}({name}, axis={axis})",
                self.pick(&["softmax", "log_softmax"])
            ),
            9 => format!(
                "R.nn.layer_norm({name}, {}, {}, axes=[-1], epsilon=0.5)",
                self.weight(&[last]),
                self.weight(&[last])
            ),
            10 => {
                let mut order: Vec<usize> = (0..shape.len()).collect();
                self.random.shuffle(&mut order);
                shape = order.iter().map(|axis| x.shape[*axis]).collect();
                format!("R.permute_dims({name}, axes={order:?})")
            }
            11 if !self.is_open(&shape) => {
                shape = vec![
                    shape[..axis].iter().product(),
                    shape[axis..].iter().product(),
                ];
                format!("R.reshape({name}, {shape:?})")
            }
            12 if is_fixed => {
                shape[axis] *= 2;
                format!("R.concat(({name}, R.negative({name})), axis={axis})")
            }
            13 if is_fixed => {
                let (begin, step) = (self.random.usize(..extent), self.random.usize(1..4));
                shape[axis] = (extent - begin).div_ceil(step);
                format!(
                    "R.strided_slice({name}, axes=[{axis}], begin=[{begin}], end=[{extent}], strides=[{step}])"
                )
            }
            14 | 15 if !self.is_open(&shape[1..]) => return self.window(x, shape.try_into().ok()?),
            16 if shape.len() > 1 => {
                let (length, batch) = (
                    self.extent(),
                    if self.random.bool() {
                        &shape[..shape.len() - 2]
                    } else {
                        &[]
                    },
                );
                let [keys, values] = [[last, length], [length, last]]
                    .map(|end| self.weight(&[batch, &end].concat()));
                format!(
                    "R.matmul(R.nn.softmax(R.matmul({name}, {keys}) * {}), {values})",
                    shrinking(last)
                )
            }
            17 if shape.len() == 4 && !self.is_open(&shape[1..]) => {
                let channels = shape[1];
                let [each, mix] = [[channels, 1, 3, 3], [channels, channels, 1, 1]]
                    .map(|shape| self.weight(&shape));
                let apart = format!(
                    "R.tanh(R.nn.conv2d({name}, {each}, groups={channels}, padding=[1, 1]))"
                );
                format!("R.nn.conv2d({apart}, {mix}) * {}", shrinking(channels))
            }
            _ => return None,
        };
        Some((text, shape))
    }
}

/// A factor that brings a sum of this many products back near 1.
fn shrinking(terms: usize) -> String {
    format!(
        "R.const({:?}, \"float32\")",
        1.0 / (terms as f32 + 4.0).sqrt()
    )
}

fn random_graph(random: &Choices, scale: Scale) -> String {
    let mut random = random.clone();
    let is_symbolic = random.u8(..4) == 0;
    let mut graph = Graph {
        random,
        scale,
        is_symbolic,
        params: Vec::new(),
        lines: Vec::new(),
        values: Vec::new(),
    };
    let rank = graph.pick(&[1, 2, 2, 3, 4, 4]);
    let mut shape: Vec<usize> = (0..rank).map(|_| graph.extent()).collect();
    while shape.iter().product::<usize>() > scale.1 {
        shape[graph.random.usize(..rank)] = graph.random.usize(1..5);
    }
    if graph.is_symbolic {
        shape[if rank == 4 {
            0
        } else {
            graph.random.usize(..rank)
        }] = SYMBOLIC;
    }
    let name = graph.param(&shape);
    graph.values.push(Value { name, shape });
    for step in 0..graph.random.usize(3..12) {
        let x = graph.values[graph.values.len().saturating_sub(graph.random.usize(1..3))].clone();
        let open_axes =
            |shape: &[usize]| shape.iter().filter(|extent| **extent == SYMBOLIC).count();
        let fits = |shape: &[usize]| {
            shape.iter().product::<usize>() <= 4 * scale.1
                && open_axes(shape) <= open_axes(&x.shape)
        };
        if let Some((text, shape)) = graph.operator(&x).filter(|(_, shape)| fits(shape)) {
            graph.lines.push(format!("        v{step} = {text}\n"));
            graph.values.push(Value {
                name: format!("v{step}"),
                shape,
            });
        }
    }
    let (last, other) = (
        graph.values[graph.values.len() - 1].name.clone(),
        graph.pick(&graph.values.clone()).name,
    );
    let body = format!(
        "{}        out = ({last}, {other})\n        R.output(out)\n",
        graph.lines.concat()
    );
    format!(
        "@R.function\ndef main({}):\n    with R.dataflow():\n{body}    return out\n",
        graph.params.join(", ")
    )
}

#[test]
fn random_graphs_agree_at_every_stage_and_on_every_engine() {
    for_each_case(40, |random| {
        assert_passes_agree(random_graph(random, SMALL))
    });
}

/// The interpreter would take minutes, so the reference is each operator's loops, compiled as they were written.
#[test]
fn large_random_graphs_agree_with_their_unscheduled_loops() {
    for_each_case(4, |random| {
        let (text, mut options) = (random_graph(random, LARGE), Options::default());
        let scheduled = compile_with(&text, &options);
        options.target = Some(WIDEST.to_owned());
        let widest = compile_with(&text, &options);
        (options.target, options.no_auto_schedule) = (None, true);
        let inputs = expect(&scheduled, scheduled.seeded_inputs());
        let run = |program: &Compilation, engine| {
            expect(
                program,
                program.load(engine).and_then(|code| code.run(&inputs)),
            )
        };
        let expected = run(&compile_with(&text, &options), Engine::Native);
        for engine in [Engine::Native, Engine::Wasm] {
            assert_close(
                &run(&scheduled, engine),
                &expected,
                &format!("{engine:?} on\n{text}"),
            );
        }
        assert_close(
            &run(&widest, Engine::Native),
            &expected,
            &format!("`{WIDEST}` on\n{text}"),
        );
    });
}

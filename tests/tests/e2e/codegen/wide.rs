//! Random loop nests with more live vectors, pointers and branches than there are registers.

use tirlab::ir::{DType, Scalar, Tensor};
use tirlab_tests::Choices;
use tirlab_tests::{assert_close, for_each_case};

use super::{GENERATORS, INTERPRETER, run_as_written};

const ELEMENTS: usize = 2048;

struct Nest {
    random: Choices,
    dtype: DType,
    lanes: usize,
    accumulators: usize,
    text: String,
}

impl Nest {
    /// Stays below 600. Counters are below 3, and `N` holds numbers below 4.
    fn index(&mut self, loops: usize) -> String {
        let mut sum = self.random.usize(..40).to_string();
        for level in 0..loops {
            sum += &match self.random.u32(..4) {
                0 => String::new(),
                1 => format!(" + i{level} * n{} * 5", self.random.usize(..3)),
                2 => format!(" + (i{level} * 7 + n0) // 3"),
                _ => format!(" + i{level} * {}", self.random.usize(1..40)),
            };
        }
        sum
    }

    fn ramp(&mut self, loops: usize) -> String {
        format!(
            "T.Ramp({}, {}, {})",
            self.index(loops),
            [1, 1, 1, 2, 3][self.random.usize(..5)],
            self.lanes
        )
    }

    fn accumulator(&mut self) -> String {
        let shift = if self.random.u32(..8) == 0 {
            self.random.usize(..self.lanes)
        } else {
            0
        };
        format!(
            "acc[T.Ramp({}, 1, {})]",
            self.random.usize(..self.accumulators) * self.lanes + shift,
            self.lanes
        )
    }

    fn value(&mut self, loops: usize, depth: u32) -> String {
        if depth == 0 {
            return match self.random.u32(..6) {
                0 | 1 => self.accumulator(),
                2 | 3 => format!("A[{}]", self.ramp(loops)),
                4 => format!(
                    "T.Broadcast(T.min(A[{}], acc[{}]), {})",
                    self.index(loops),
                    self.random.usize(..self.lanes),
                    self.lanes
                ),
                _ => format!(
                    "T.Broadcast(T.Cast(\"{1}\", ({0}) % 5), {2})",
                    self.index(loops),
                    self.dtype,
                    self.lanes
                ),
            };
        }
        let [a, b, c] = [depth - 1, depth - 1, 0].map(|depth| self.value(loops, depth));
        match self.random.u32(..5) {
            0 => format!("({a} - {b})"),
            1 => format!("({c} + {a} * {b})"),
            2 => format!("T.max({a}, {b})"),
            3 => format!("T.Select({a} <= {c}, {b}, {c})"),
            _ => format!("({a} + {b})"),
        }
    }

    fn statements(&mut self, indent: usize, loops: usize) {
        for _ in 0..self.random.usize(1..6) {
            self.text += &"    ".repeat(indent);
            match self.random.u32(if indent < 5 { 0..8 } else { 3..8 }) {
                0 | 1 => {
                    self.text += &format!(
                        "for i{loops} in range({}):\n",
                        ["2", "3", "n1", "n2"][self.random.usize(..4)]
                    );
                    self.statements(indent + 1, loops + 1);
                }
                2 => {
                    let index = self.index(loops);
                    self.text += &format!("if A[{index}] < acc[0]:\n");
                    self.statements(indent + 1, loops);
                    if self.random.bool() {
                        self.text += &format!("{}else:\n", "    ".repeat(indent));
                        self.statements(indent + 1, loops);
                    }
                }
                choice => {
                    let target = if choice == 3 {
                        format!("B[{}]", self.ramp(loops))
                    } else {
                        self.accumulator()
                    };
                    let depth = self.random.u32(..3);
                    // Small whole numbers keep every sum and product exact, fused or not.
                    let (value, dtype) = (self.value(loops, depth), self.dtype);
                    self.text +=
                        &format!("{target} = T.max(T.min({value}, T.{dtype}(9)), T.{dtype}(-9))\n");
                }
            }
        }
    }
}

#[test]
fn random_nests_agree_with_the_interpreter() {
    for_each_case(16, |random| {
        let mut random = random.clone();
        let dtype = [DType::F32, DType::F32, DType::I32, DType::I16][random.usize(..4)];
        let (lanes, accumulators) = (
            [4, 5, 8, 8, 11, 16, 16, 29][random.usize(..8)],
            random.usize(1..32),
        );
        let mut numbers = |dtype, count, range: std::ops::Range<i64>| {
            Tensor::from_fn(dtype, vec![count], |_| {
                Scalar::Int(random.i64(range.clone()))
            })
            .unwrap()
        };
        let inputs = [
            numbers(dtype, ELEMENTS, -9..10),
            numbers(dtype, ELEMENTS, -9..10),
            numbers(DType::I32, 3, 0..4),
        ];
        let buffer = format!("T.Buffer(({ELEMENTS},), \"{dtype}\")");
        let mut text = format!(
            "@T.prim_func\ndef main(A: {buffer}, B: {buffer}, N: T.Buffer((3,), \"int32\")):\n"
        );
        text += &format!(
            "    acc = T.decl_buffer(({},), \"{dtype}\", scope=\"local\")\n",
            (accumulators + 1) * lanes
        );
        (0..3).for_each(|n| text += &format!("    n{n}: T.let[T.int32] = N[{n}]\n"));
        let ramps = |start: usize| {
            (0..=accumulators)
                .map(move |number| format!("[T.Ramp({}, 1, {lanes})]", start + number * lanes))
        };
        ramps(0).for_each(|ramp| text += &format!("    acc{ramp} = A{ramp}\n"));
        text += "    for i0 in range(3):\n";
        let mut nest = Nest {
            random,
            dtype,
            lanes,
            accumulators,
            text,
        };
        nest.statements(2, 1);
        ramps(600)
            .zip(ramps(0))
            .for_each(|(to, from)| nest.text += &format!("    B{to} = acc{from}\n"));
        let expected = run_as_written(&nest.text, INTERPRETER, &inputs).unwrap();
        for generator in GENERATORS {
            let results = run_as_written(&nest.text, generator, &inputs).unwrap();
            assert_close(
                &results,
                &expected,
                &format!("{generator:?} on\n{}", nest.text),
            );
        }
    });
}

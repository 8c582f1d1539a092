//! Random networks with symbolic sizes give what their operators' own loops give, at sizes from one up.

use fastrand::Rng;
use tirlab::pipeline::{Engine, Options};
use tirlab_tests::{WIDEST, assert_close, compile_with, expect, for_each_seed};

use super::{constant, program, remarks};

/// A network that is being written. Its value so far is `x`, with the channels first.
struct Network {
    random: Rng,
    /// How many spatial axes it has.
    rank: usize,
    channels: usize,
    lines: Vec<String>,
}

impl Network {
    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())]
    }

    fn weight(&self, channels: [usize; 2], taps: usize) -> String {
        constant(&[&channels[..], &vec![taps; self.rank]].concat())
    }

    /// Ends a layer with a bias and a function that keeps values near one.
    fn activate(&mut self, sum: String) {
        let bias = constant(&[&[self.channels][..], &vec![1; self.rank]].concat());
        let scaled = format!("{sum} * R.const(0.25, \"float32\") + {bias}");
        self.lines.push(format!("x = R.tanh({scaled})"));
    }

    fn convolution(&mut self) {
        let (taps, stride) = (self.pick(&[1, 1, 3, 3, 3, 5]), self.pick(&[1, 1, 2]));
        let groups = self.pick(&[1, 1, 2, 4, self.channels]);
        let (groups, filters) = match groups {
            _ if groups == self.channels => (groups, groups),
            _ if self.channels.is_multiple_of(groups) => (groups, self.pick(&[16, 20, 32])),
            _ => (1, 16),
        };
        let weight = self.weight([filters, self.channels / groups], taps);
        let options = format!("strides={stride}, padding={}, groups={groups}", taps / 2);
        self.channels = filters;
        self.activate(format!("R.nn.conv{}d(x, {weight}, {options})", self.rank));
    }

    fn transposed_convolution(&mut self) {
        let (taps, stride, padding, extra) = self.pick(&[
            (2, 2, 0, 0),
            (4, 2, 1, 0),
            (3, 2, 1, 1),
            (3, 1, 1, 0),
            (5, 3, 2, 0),
            (3, 2, 0, 0),
        ]);
        let filters = self.pick(&[1, 8, 20]);
        let weight = self.weight([self.channels, filters], taps);
        let options = format!("strides={stride}, padding={padding}, output_padding={extra}");
        self.channels = filters;
        self.activate(format!(
            "R.nn.conv{}d_transpose(x, {weight}, {options})",
            self.rank
        ));
    }

    fn layer(&mut self) {
        let (rank, half) = (self.rank, self.channels / 2);
        let line = match self.random.u8(..12) {
            0..=4 => return self.convolution(),
            5 => return self.transposed_convolution(),
            6 => {
                let (kind, stride) = (self.pick(&["max", "avg"]), self.pick(&[1, 2]));
                format!("R.nn.{kind}_pool{rank}d(x, pool_size=3, strides={stride}, padding=1)")
            }
            7 => {
                let mean = format!("R.nn.adaptive_avg_pool{rank}d(x, output_size=1)");
                let weight = self.weight([self.channels; 2], 1);
                format!("x * R.sigmoid(R.nn.conv{rank}d({mean}, {weight}))")
            }
            8 if half > 0 => {
                self.lines
                    .push(format!("parts = R.split(x, [{half}], axis=1)"));
                "R.concat((R.negative(parts[1]), parts[0]), axis=1)".to_owned()
            }
            9 => format!(
                "R.nn.pad(x, pad_width={:?})",
                [&[0; 4][..], &[1, 2].repeat(rank)].concat()
            ),
            10 if rank == 2 => {
                let method = self.pick(&["nearest_neighbor", "linear"]);
                format!("R.image.resize2d(x, (h + 3, 9), method=\"{method}\")")
            }
            _ => {
                let weight = self.weight([self.channels; 2], 3);
                format!("x + R.tanh(R.nn.conv{rank}d(x, {weight}, padding=1))")
            }
        };
        self.lines.push(format!("x = {line}"));
    }
}

fn image_network(random: &mut Rng) -> String {
    let mut network = Network {
        random: random.fork(),
        rank: random.usize(1..3),
        channels: [3, 16, 24][random.usize(..3)],
        lines: Vec::new(),
    };
    let sides = ["\"h\"", ["\"w\"", "13"][random.usize(..2)]];
    let shape = format!(
        "\"n\", {}, {}",
        network.channels,
        sides[..network.rank].join(", ")
    );
    network.convolution();
    for _ in 0..random.usize(1..4) {
        network.layer();
    }
    network.lines.push("y = R.abs(x)".to_owned());
    let lines: Vec<&str> = network.lines.iter().map(String::as_str).collect();
    program(&[("x", &shape)], &lines).replace("    with R", "    h = T.int64()\n    with R")
}

/// Layers of a transformer on `[n, h, 24]`.
fn sequence_network(random: &mut Rng) -> String {
    let dense = |x: &str| {
        format!(
            "R.tanh(R.matmul({x}, {}) + {})",
            constant(&[24, 24]),
            constant(&[24])
        )
    };
    let mut lines = Vec::new();
    for _ in 0..random.usize(2..5) {
        let value = match random.u8(..5) {
            0 => format!("x + {}", dense("x")),
            1 => format!(
                "R.reshape({}, (n, h, 24))",
                dense("R.reshape(x, (n * h, 24))")
            ),
            2 => format!(
                "R.nn.layer_norm(x, {0}, {0}, axes=[-1], epsilon=0.5)",
                constant(&[24])
            ),
            3 => "R.matmul(R.nn.softmax(R.matmul(x, R.permute_dims(x, [0, 2, 1]))), x)".to_owned(),
            _ => format!(
                "R.permute_dims({}, [1, 0, 2])",
                dense("R.permute_dims(x, [1, 0, 2])")
            ),
        };
        lines.push(format!("x = {value}"));
    }
    lines.push("y = R.abs(x)".to_owned());
    let lines: Vec<&str> = lines.iter().map(String::as_str).collect();
    let declared = "    n, h = T.int64(), T.int64()\n    with R";
    program(&[("x", "\"n\", \"h\", 24")], &lines).replace("    with R", declared)
}

#[test]
fn random_networks_with_symbolic_sizes_agree_with_their_unscheduled_loops() {
    for_each_seed(8, |seed| {
        let mut random = Rng::with_seed(seed);
        let text = match seed % 4 {
            0 => sequence_network(&mut random),
            _ => image_network(&mut random),
        };
        let mut options = Options::default();
        options.no_auto_schedule = true;
        let plain = compile_with(&text, &options);
        let reference = expect(&plain, plain.load(Engine::Native));
        options.no_auto_schedule = false;
        let (target, engine) = [
            (None, Engine::Native),
            (Some(WIDEST), Engine::Native),
            (Some("wasm"), Engine::Wasm),
        ][seed as usize % 3];
        options.target = target.map(str::to_owned);
        let scheduled = compile_with(&text, &options);
        let runnable = expect(&scheduled, scheduled.load(engine));
        let is_refusal = |text: &&str| text.contains("simpler") || text.contains("serial");
        assert_eq!(remarks(&scheduled).find(is_refusal), None);
        for most in [1, 3, 9, 30] {
            let sizes = [
                ("n", random.i64(1..=most.min(3))),
                ("h", random.i64(1..=most)),
                ("w", random.i64(1..=most)),
            ];
            let used = sizes
                .into_iter()
                .filter(|(name, _)| text.contains(&format!("\"{name}\"")));
            let dims = used.map(|(name, size)| (name.to_owned(), size)).collect();
            let signature = expect(&plain, plain.signature());
            let inputs = expect(&plain, signature.seeded_inputs(&dims, seed as u32, 1 << 30));
            let expected = expect(&plain, reference.run(&inputs));
            let found = expect(&scheduled, runnable.run(&inputs));
            assert_close(&found, &expected, &format!("{dims:?} on\n{text}"));
        }
    });
}

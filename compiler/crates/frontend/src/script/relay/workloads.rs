//! The networks of `relay.testing` that tutorials and reports start from. Their weights are parameters.

use tirlab_ir::graph::{self, Atom, Param, Type, Var};
use tirlab_ir::{Attr, Attrs};
use tirlab_source::{Diagnostic, Result, Span, unsupported};

use super::operators::emit;
use super::{State, add, expression, types};
use crate::script::{Arguments, Dialects, Operand, Parser, Value};

/// How many residual units each stage has, by the depth of the network.
const RESNETS: [(i64, [usize; 4]); 5] = [
    (18, [2, 2, 2, 2]),
    (34, [3, 4, 6, 3]),
    (50, [3, 4, 6, 3]),
    (101, [3, 4, 23, 3]),
    (152, [3, 8, 36, 3]),
];

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_alias("relay.testing.init", "relay.testing");
    dialects.register_function("relay.testing.create_workload", "", |parser, call| {
        let [network, ..] = call.bind(1, ["net", "initializer", "seed"])?;
        workload(parser, network)
    });
    dialects.register_function("relay.testing.mlp.get_workload", "", perceptron);
    dialects.register_function("relay.testing.resnet.get_workload", "", resnet);
}

/// The module, and weights that are not known.
fn workload(parser: &mut Parser<'_>, network: Operand) -> Result<Value> {
    let span = network.span;
    let module = parser.call_named("IRModule.from_expr", Arguments::new(vec![network], span))?;
    let weights = Diagnostic::unsupported(span, "drawing the random weights of `relay.testing`");
    Ok(Value::tuple([module, Value::Failed(weights)]))
}

fn int_or(operand: &Operand, default: i64) -> Result<i64> {
    operand.given().map_or(Ok(default), Operand::int)
}

/// The type of a batch of images.
fn input_type(
    batch: &Operand,
    image: &Operand,
    default: [i64; 3],
    dtype: &Operand,
) -> Result<Type> {
    let mut sizes = vec![batch.given().map_or(Value::Int(1), |it| it.value.clone())];
    match image.given() {
        Some(image) => sizes.extend(image.items()?.into_iter().map(|size| size.value)),
        None => sizes.extend(default.map(Value::from)),
    }
    types::tensor(&image.with(Value::tuple(sizes)), dtype)
}

fn perceptron(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [batch, classes, image, dtype] =
        call.bind(1, ["batch_size", "num_classes", "image_shape", "dtype"])?;
    let input = input_type(&batch, &image, [1, 28, 28], &dtype)?;
    let mut network = Network {
        parser,
        layout: "NCHW",
        span: call.span,
    };
    let mut x = network.variable("data", Some(input));
    x = network.plain("nn.batch_flatten", x);
    for (name, units) in [("fc1", 128), ("fc2", 64)] {
        x = network.dense(x, units, name);
        x = network.plain("nn.relu", x);
    }
    x = network.dense(x, int_or(&classes, 10)?, "fc3");
    network.finish(x)
}

/// The pre-activation ResNet of He et al., "Identity Mappings in Deep Residual Networks".
fn resnet(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let names = [
        "batch_size",
        "num_classes",
        "num_layers",
        "image_shape",
        "layout",
        "dtype",
    ];
    let [batch, classes, depth, image, layout, dtype] = call.bind(0, names)?;
    let input = input_type(&batch, &image, [3, 224, 224], &dtype)?;
    let layout = match layout.given().map(Operand::string).transpose()?.as_deref() {
        None | Some("NCHW") => "NCHW",
        Some("NHWC") => "NHWC",
        Some(other) => unsupported!(layout.span, "a ResNet in the layout {other}"),
    };
    let height = layout
        .find('H')
        .and_then(|axis| input.extents().nth(axis)?.as_int());
    let depth = int_or(&depth, 18)?;
    let (Some((_, stages)), Some(height @ 29..)) =
        (RESNETS.iter().find(|it| it.0 == depth), height)
    else {
        unsupported!(call.span, "a ResNet of {depth} layers on {input}");
    };

    let mut network = Network {
        parser,
        layout,
        span: call.span,
    };
    let mut x = network.variable("data", Some(input));
    x = network.normalize(x, "bn_data", false);
    x = network.stem(x, height);
    for (stage, count) in stages.iter().enumerate() {
        for unit in 0..*count {
            let name = format!("stage{}_unit{}", stage + 1, unit + 1);
            let stride = if stage > 0 && unit == 0 { 2 } else { 1 };
            let width = 64 << stage;
            let convolutions: &[_] = match depth {
                ..50 => &[(width, 3), (width, 3)],
                _ => &[(width, 1), (width, 3), (4 * width, 1)],
            };
            x = network.residual(x, &name, convolutions, stride, unit == 0);
        }
    }
    x = network.activate(x, "bn1");
    x = network.call(
        "nn.global_avg_pool2d",
        vec![x],
        Attrs::new().with("layout", layout),
    );
    x = network.plain("nn.batch_flatten", x);
    x = network.dense(x, int_or(&classes, 1000)?, "fc1");
    network.finish(x)
}

struct Network<'p, 'a> {
    parser: &'p mut Parser<'a>,
    layout: &'static str,
    span: Span,
}

impl Network<'_, '_> {
    fn variable(&mut self, name: &str, declared: Option<Type>) -> Atom {
        let (var, span) = (Var::new(name), self.span);
        let param = Param {
            var: var.clone(),
            declared,
            span,
        };
        self.parser
            .state::<State>()
            .variables
            .insert(var.clone(), param);
        var.into()
    }

    fn call(&mut self, operator: &str, args: Vec<Atom>, attrs: Attrs) -> Atom {
        emit(self.parser, operator, args, attrs, self.span)
    }

    fn plain(&mut self, operator: &str, x: Atom) -> Atom {
        self.call(operator, vec![x], Attrs::new())
    }

    fn dense(&mut self, x: Atom, units: i64, name: &str) -> Atom {
        let [weight, bias] =
            ["weight", "bias"].map(|it| self.variable(&format!("{name}_{it}"), None));
        let product = self.call(
            "nn.dense",
            vec![x, weight],
            Attrs::new().with("units", units),
        );
        self.call(
            "nn.bias_add",
            vec![product, bias],
            Attrs::new().with("axis", -1i64),
        )
    }

    fn convolve(&mut self, x: Atom, name: &str, channels: i64, window: i64, stride: i64) -> Atom {
        let weight = self.variable(&format!("{name}_weight"), None);
        let attrs = Attrs::new()
            .with("channels", channels)
            .with("kernel_size", Attr::ints([window; 2]))
            .with("strides", Attr::ints([stride; 2]))
            .with("padding", Attr::ints([window / 2; 2]))
            .with("data_layout", self.layout)
            .with(
                "kernel_layout",
                if self.layout == "NCHW" {
                    "OIHW"
                } else {
                    "HWIO"
                },
            );
        self.call("nn.conv2d", vec![x, weight], attrs)
    }

    fn normalize(&mut self, x: Atom, name: &str, scales: bool) -> Atom {
        let weights = ["gamma", "beta", "moving_mean", "moving_var"];
        let weights = weights.map(|it| self.variable(&format!("{name}_{it}"), None));
        let attrs = Attrs::new()
            .with("axis", if self.layout == "NCHW" { 1i64 } else { 3 })
            .with("epsilon", 2e-5)
            .with("scale", scales);
        let results = self.call(
            "nn.batch_norm",
            [x].into_iter().chain(weights).collect(),
            attrs,
        );
        add(self.parser, graph::Value::GetItem(results, 0), self.span)
    }

    fn activate(&mut self, x: Atom, name: &str) -> Atom {
        let normalized = self.normalize(x, name, true);
        self.plain("nn.relu", normalized)
    }

    /// Images as small as CIFAR's keep their size.
    fn stem(&mut self, x: Atom, height: i64) -> Atom {
        if height <= 32 {
            return self.convolve(x, "conv0", 64, 3, 1);
        }
        let x = self.convolve(x, "conv0", 64, 7, 2);
        let x = self.activate(x, "bn0");
        let attrs = Attrs::new()
            .with("pool_size", Attr::ints([3, 3]))
            .with("strides", Attr::ints([2, 2]))
            .with("padding", Attr::ints([1, 1]))
            .with("layout", self.layout);
        self.call("nn.max_pool2d", vec![x], attrs)
    }

    /// `convolutions` are each a number of channels and a window. The first takes the stride.
    fn residual(
        &mut self,
        x: Atom,
        name: &str,
        convolutions: &[(i64, i64)],
        stride: i64,
        projects: bool,
    ) -> Atom {
        let start = self.activate(x.clone(), &format!("{name}_bn1"));
        let (mut y, mut width) = (start.clone(), 0);
        for (number, (channels, window)) in (1..).zip(convolutions) {
            if number > 1 {
                y = self.activate(y, &format!("{name}_bn{number}"));
            }
            let stride = if number == 1 { stride } else { 1 };
            y = self.convolve(
                y,
                &format!("{name}_conv{number}"),
                *channels,
                *window,
                stride,
            );
            width = *channels;
        }
        let shortcut = if projects {
            self.convolve(start, &format!("{name}_sc"), width, 1, stride)
        } else {
            x
        };
        self.call("add", vec![y, shortcut], Attrs::new())
    }

    fn finish(mut self, scores: Atom) -> Result<Value> {
        let result = expression(self.plain("nn.softmax", scores));
        workload(self.parser, Operand::new(result, self.span))
    }
}

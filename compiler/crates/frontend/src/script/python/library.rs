//! The parts of the standard library that programs compute with, and what is known of the functions that are not followed.

use std::f64::consts;

use super::builtins::{fold, number, only, to_integer};
use super::lists::{self, values_of};
use crate::script::dispatch::{Function, Passing};
use crate::script::{
    Arguments, Dialects, FunctionHandler, Operand, Operator, Parser, Value, program,
};
use tirlab_source::{Result, bail};

pub(super) type RealFunction = fn(f64) -> f64;

/// Functions of one float, under the names that `math` and NumPy share.
pub(super) const REAL_FUNCTIONS: [(&str, RealFunction); 10] = [
    ("sqrt", f64::sqrt),
    ("exp", libm::exp),
    ("log", libm::log),
    ("log2", libm::log2),
    ("log10", libm::log10),
    ("sin", libm::sin),
    ("cos", libm::cos),
    ("tan", libm::tan),
    ("tanh", libm::tanh),
    ("fabs", f64::abs),
];

const OPERATORS: [(&str, Operator); 10] = [
    ("add", Operator::Add),
    ("sub", Operator::Sub),
    ("mul", Operator::Mul),
    ("truediv", Operator::Div),
    ("floordiv", Operator::FloorDiv),
    ("mod", Operator::Mod),
    ("and_", Operator::BitAnd),
    ("or_", Operator::BitOr),
    ("lt", Operator::Lt),
    ("gt", Operator::Gt),
];

const PARTIAL: &str = "partial";

pub(super) fn register(dialects: &mut Dialects) {
    let live = |handler: FunctionHandler| Function::new(Passing::Live, handler);
    for (name, _) in REAL_FUNCTIONS {
        dialects.define_member("math", name, live(real_function));
    }
    for (name, _) in OPERATORS {
        dialects.define_member("operator", name, live(operator));
    }
    let functions: [(&str, FunctionHandler); 10] = [
        ("math.prod", |parser, call| {
            fold(parser, &call, Operator::Mul, Value::Int(1))
        }),
        ("math.floor", |parser, call| {
            to_integer(parser, &only(&call)?, f64::floor)
        }),
        ("math.ceil", |parser, call| {
            to_integer(parser, &only(&call)?, f64::ceil)
        }),
        ("math.pow", |parser, call| {
            let [x, y] = call.bind(2, ["x", "y"])?;
            Ok(libm::pow(number(parser, &x)?, number(parser, &y)?).into())
        }),
        ("math.gcd", gcd),
        ("functools.reduce", reduce),
        ("itertools.product", product),
        ("itertools.chain", |parser, call| {
            let mut values = Vec::new();
            for items in call.variadic()? {
                values.extend(values_of(parser, items)?);
            }
            Ok(parser.iterator(values))
        }),
        ("copy.copy", copy),
        ("copy.deepcopy", copy),
    ];
    for (name, handler) in functions {
        // Not `define_function`, which would make `copy` a name that needs no import.
        let (module, member) = name.split_once('.').unwrap_or_default();
        dialects.define_member(module, member, live(handler));
    }
    let partial = Function::new(Passing::Unknown, |_, call| Ok(Value::object(PARTIAL, call)));
    dialects.define_member("functools", "partial", partial);
    dialects.define_method(
        PARTIAL,
        "__call__",
        Function::new(Passing::Unknown, call_partial),
    );
    // A script has no environment, but for what the user defines.
    for name in ["getenv", "environ.get"] {
        dialects.define_member("os", name, live(environment_variable));
    }
    dialects.register_constant("math.pi", || consts::PI.into());
    dialects.register_constant("math.e", || consts::E.into());
    dialects.register_constant("math.inf", || f64::INFINITY.into());
    dialects.register_constant("math.nan", || f64::NAN.into());
}

fn environment_variable(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [name, default] = call.bind(1, ["key", "default"])?;
    Ok(program::defined_text(parser, &name.string()?).map_or(default.value, Value::from))
}

fn real_function(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [x, base] = call.bind(1, ["x", "base"])?;
    let Some((_, function)) = REAL_FUNCTIONS
        .iter()
        .find(|(name, _)| *name == call.member())
    else {
        return Err(parser.unknown_function(&call));
    };
    if base.given().is_none() && program::is_assumed(parser, &x.value) {
        let name = format!("T.{}", call.member().trim_start_matches('f'));
        let argument = x.with(x.expr()?.cast(tirlab_ir::DType::F32));
        return parser.call_named(&name, Arguments::new(vec![argument], call.span));
    }
    let result = function(number(parser, &x)?);
    Ok(Value::Float(match base.given() {
        Some(base) if call.member() == "log" => result / libm::log(number(parser, base)?),
        Some(extra) => bail!(extra.span, "`{}` takes one argument", call.name()),
        None => result,
    }))
}

fn operator(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    match OPERATORS.iter().find(|(name, _)| *name == call.member()) {
        Some((_, operator)) => parser.apply(*operator, &call.bind(2, ["a", "b"])?, call.span),
        None => Err(parser.unknown_function(&call)),
    }
}

fn gcd(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let mut divisor = 0;
    for operand in call.variadic()? {
        let mut rest = i128::from(operand.int()?).abs();
        while rest != 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
    }
    Ok(Value::Int(divisor))
}

fn reduce(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [function, items, initial] = call.bind(2, ["function", "iterable", "initial"])?;
    let mut items = initial
        .given()
        .cloned()
        .into_iter()
        .chain(parser.iterate(&items)?);
    let Some(mut total) = items.next() else {
        bail!(call.span, "`reduce` needs at least one value");
    };
    for item in items {
        let arguments = Arguments::new(vec![total, item], call.span);
        total = Operand::new(parser.call_live(&function, arguments)?, call.span);
        crate::script::evaluate::check_extent(&total.value, call.span)?;
    }
    Ok(total.value)
}

fn product(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let mut rows = vec![Vec::new()];
    for (width, column) in call.variadic()?.iter().enumerate() {
        let items = values_of(parser, column)?;
        let count = rows.len().saturating_mul(items.len());
        parser.afford(count.saturating_mul(width + 1), call.span)?;
        let extended = |row: &Vec<Value>| -> Vec<Vec<Value>> {
            let with = |item: &Value| [&row[..], std::slice::from_ref(item)].concat();
            items.iter().map(with).collect()
        };
        rows = rows.iter().flat_map(extended).collect();
    }
    Ok(parser.iterator(rows.into_iter().map(Value::tuple).collect()))
}

fn copy(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    copy_of(parser, &only(&call)?, call.member() == "deepcopy")
}

fn copy_of(parser: &mut Parser<'_>, original: &Operand, is_deep: bool) -> Result<Value> {
    if !original.value.is_live() || (!is_deep && original.value.cell().is_none()) {
        return Ok(original.value.clone());
    }
    original.check_known()?;
    let (true, Some(parts)) = (is_deep, lists::sequence(&original.value)) else {
        let copied = parser.ask(original, "copy");
        return copied.unwrap_or_else(|| Err(original.expected("something that can be copied")));
    };
    let mut copies = Vec::new();
    for part in parts {
        let part = original.with(part);
        copies.push(parser.descend(part.span, |parser| copy_of(parser, &part, true))?);
    }
    if lists::is_sequence(&original.value) {
        return Ok(lists::of_kind(parser, &original.value, copies));
    }
    let pairs = copies.as_chunks().0.iter().cloned();
    parser.dict(pairs.map(|[key, value]| (key, value)).collect())
}

fn call_partial(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let partial = call.positional.remove(0);
    let bound = partial.value.as_object::<Arguments>();
    let Some((bound, (function, first))) =
        bound.and_then(|bound| Some((bound, bound.positional.split_first()?)))
    else {
        return Err(partial.expected("a function"));
    };
    parser.spend(bound.operands().count(), call.span)?;
    call.positional.splice(0..0, first.iter().cloned());
    for (name, value) in &bound.keywords {
        if call.keywords.iter().all(|(given, _)| given != name) {
            call.keywords.push((name.clone(), value.clone()));
        }
    }
    parser.descend(call.span, |parser| parser.call_live(function, call))
}

/// Libraries whose functions leave their arguments alone, but for those in [`IN_PLACE`].
const READING_LIBRARIES: [&str; 24] = [
    "tvm",
    "T",
    "R",
    "I",
    "te",
    "topi",
    "relay",
    "s_tir",
    "np",
    "scipy",
    "math",
    "onnx",
    "onnxruntime",
    "IPython",
    "matplotlib",
    "pytest",
    "logging",
    "json",
    "pickle",
    "os",
    "time",
    "timeit",
    "typing",
    "pprint",
];

/// Their functions that change an argument, or return a view through which it can be changed.
const IN_PLACE: &[&str] = &[
    "asarray",
    "reshape",
    "ravel",
    "transpose",
    "swapaxes",
    "squeeze",
    "flip",
    "expand_dims",
    "at",
    "copyto",
    "fill_diagonal",
    "place",
    "put",
    "put_along_axis",
    "putmask",
    "shuffle",
    "nditer",
    "as_strided",
    "sliding_window_view",
    "from_dlpack",
    "frombuffer",
    "asanyarray",
    "ascontiguousarray",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "split",
    "array_split",
    "hsplit",
    "vsplit",
    "diagonal",
    "moveaxis",
    "rollaxis",
    "rot90",
    "fliplr",
    "flipud",
    "real",
    "einsum",
    "view",
    "apply_to_schedule",
    "apply_json_to_schedule",
    "schedule_using_anchor_trace",
    "set_model_props",
];

/// Whether the dotted name belongs to a library that tirlab knows.
pub(in crate::script) fn is_library(name: &str) -> bool {
    let root = name.split('.').next();
    root.is_some_and(|root| READING_LIBRARIES.contains(&root))
}

/// Whether a function of this name, from anywhere, only looks at its arguments.
pub(in crate::script) fn only_reads(name: Option<&str>) -> bool {
    const STEMS: [&str; 9] = [
        "assert",
        "verify",
        "print",
        "display",
        "show",
        "plot",
        "set_input",
        "type",
        "debug",
    ];
    name.is_some_and(|name| STEMS.iter().any(|stem| name.starts_with(stem)))
}

/// Whether a call that is not followed, of the function with this dotted name, may change what it is given.
pub(in crate::script) fn may_change_arguments(name: &str, call: &Arguments) -> bool {
    let is_reading = is_library(name) || only_reads(name.rsplit('.').next());
    !is_reading || is_in_place(name, call)
}

/// Whether the call, even of a library that mostly reads, writes to an argument or gives a view of it.
pub(in crate::script) fn is_in_place(name: &str, call: &Arguments) -> bool {
    let has_output = call
        .keywords
        .iter()
        .any(|(keyword, _)| matches!(&**keyword, "out" | "copy"));
    let last = name.rsplit('.').next().unwrap_or_default();
    call.operands().any(|operand| operand.value.is_live())
        && (has_output || IN_PLACE.contains(&last))
}

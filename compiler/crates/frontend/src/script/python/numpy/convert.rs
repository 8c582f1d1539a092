//! Between arrays, Python's numbers and lists, and the IR's tensors.

use super::array::{ARRAY, Array, check_shape, item, python_number};
use super::{both, function, method};
use crate::script::dispatch::{Function, Passing};
use crate::script::{Arguments, Dialects, Operand, Parser, Value};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attr, DType, Scalar, Tensor, tuple};
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

pub(super) fn register(dialects: &mut Dialects) {
    for name in ["array", "asarray", "ascontiguousarray"] {
        function(dialects, name, array);
    }
    for name in [
        "tvm.nd.array",
        "tvm.runtime.tensor",
        "tvm.runtime.ndarray.array",
    ] {
        // The device makes no difference, and is not known.
        let copy = Function::new(Passing::Unknown, |parser, call| {
            let [values, ..] = call.bind(1, ["arr", "device", "mem_scope"])?;
            let array = copy(parser, &values)?;
            parser.state::<RuntimeArrays>().0.extend(array.identity());
            Ok(array)
        });
        dialects.define_function(name, copy);
    }
    for name in ["copy", "numpy", "asnumpy"] {
        both(dialects, name, |parser, call| {
            copy(parser, &call.bind(1, ["a"])?[0])
        });
    }
    method(dialects, "astype", |parser, mut call| {
        call.ignore(&["copy", "casting"]);
        let [values, dtype] = call.bind(2, ["self", "dtype"])?;
        Ok(Array::of(parser, &values)?
            .cast(parser, dtype_of(&dtype)?)?
            .into_value())
    });
    for name in crate::script::operand::COMMON_DTYPES {
        function(dialects, name, |parser, call| {
            let dtype = Operand::new(super::called_as(&call), call.span).dtype()?;
            let array = from_python(parser, &call.bind(1, ["value"])?[0], Some(dtype))?;
            array.into_result(parser)
        });
    }
    dialects.register_alias("np.bool_", "np.bool");
    function(dialects, "dtype", |_, call| {
        Ok(dtype_of(&call.bind(1, ["dtype"])?[0])?.to_string().into())
    });
    method(dialects, "item", |parser, call| {
        item(parser, &call.bind(1, ["self"])?[0])
    });
    method(dialects, "tolist", to_list);
    method(dialects, "tobytes", |parser, call| {
        let bytes = snapshot(parser, &call.positional[0])?.bytes().to_vec();
        Ok(Attr::Tensor(Tensor::new(DType::U8, vec![bytes.len()], bytes)?).into())
    });
    let freeze = Function::new(Passing::Live, |parser, call| {
        Ok(Attr::Tensor(snapshot(parser, &call.positional[0])?).into())
    });
    dialects.define_method(ARRAY, "__freeze__", freeze);
}

/// A data type as NumPy takes it, where Python's `float` is float64.
pub(super) fn dtype_of(operand: &Operand) -> Result<DType> {
    let name = match &operand.value {
        Value::Path(name) | Value::Str(name) => name.rsplit('.').next().unwrap_or_default(),
        _ => "",
    };
    let dtype = match name {
        "float" | "double" => DType::F64,
        "int" => DType::I64,
        _ => operand.dtype()?,
    };
    if !dtype.is_runnable() || dtype.is_vector() || dtype.is_handle() {
        unsupported!(operand.span, "a constant of type {dtype}");
    }
    Ok(dtype)
}

pub(super) fn dtype_or(operand: &Operand, default: DType) -> Result<DType> {
    operand.given().map_or(Ok(default), dtype_of)
}

fn copy(parser: &mut Parser<'_>, values: &Operand) -> Result<Value> {
    let array = Array::of(parser, values)?;
    Ok(array.cast(parser, array.dtype)?.into_value())
}

fn array(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [values, dtype] = call.bind(1, ["object", "dtype"])?;
    let dtype = dtype.given().map(dtype_of).transpose()?;
    if let Some(own) = values.value.as_object::<Array>()
        && call.member() != "array"
        && (call.member() == "asarray" || own.layout.is_dense())
        && dtype.is_none_or(|dtype| dtype == own.dtype)
    {
        return Ok(values.value);
    }
    Ok(from_python(parser, &values, dtype)?.into_value())
}

/// A new array of a number, of nested lists or of an array. Python's numbers have 64 bits.
pub(super) fn from_python(
    parser: &mut Parser<'_>,
    operand: &Operand,
    dtype: Option<DType>,
) -> Result<Array> {
    if let Some(array) = operand.value.as_object::<Array>() {
        return array.cast(parser, dtype.unwrap_or(array.dtype));
    }
    let frozen = parser.freeze(operand)?;
    let (shape, leaves) = leaves(&frozen)?;
    parser.spend(leaves.len() / 4, operand.span)?;
    let own = |leaf: &Operand| match &leaf.value {
        Value::Bool(_) => DType::BOOL,
        Value::Attr(attr) if let Attr::Tensor(array) = &**attr => array.dtype(),
        Value::Float(_) => DType::F64,
        Value::Expr(expr) if expr.dtype().is_float() => DType::F64,
        _ => DType::I64,
    };
    let dtype = dtype.or_else(|| leaves.iter().map(own).reduce(super::elementwise::promoted));
    let dtype = dtype.unwrap_or(DType::F64);
    let (shape, elements) = elements_of(shape, &leaves, dtype)?;
    Array::new(parser, dtype, shape, elements)
}

/// The shape of nested tuples, and what they hold.
fn leaves(values: &Operand) -> Result<(Vec<usize>, Vec<Operand>)> {
    let (mut shape, mut level) = (Vec::new(), vec![values.clone()]);
    while let Some(Value::Tuple(first)) = level.first().map(|first| &first.value) {
        shape.push(first.len());
        let rows = level
            .iter()
            .map(Operand::items)
            .collect::<Result<Vec<_>>>()?;
        if let Some(row) = rows.iter().find(|row| Some(&row.len()) != shape.last()) {
            let (shape, length) = (tuple(&shape), row.len());
            bail!(
                values.span,
                "the rows of a constant of shape {shape} must be alike, but one has {length}"
            );
        }
        level = rows.concat();
    }
    Ok((shape, level))
}

fn as_tensor(value: &Value) -> Option<&Tensor> {
    match value {
        Value::Attr(attr) if let Attr::Tensor(array) = &**attr => Some(array),
        _ => None,
    }
}

/// The leaves in `dtype`. If they are arrays, their shape is added to `shape`.
fn elements_of(
    mut shape: Vec<usize>,
    leaves: &[Operand],
    dtype: DType,
) -> Result<(Vec<usize>, Vec<Scalar>)> {
    let inner =
        |leaf: &Operand| as_tensor(&leaf.value).map_or(Vec::new(), |array| array.shape().to_vec());
    let first = leaves.first().map(inner).unwrap_or_default();
    shape.extend(&first);
    check_shape(&shape, dtype)?;
    let mut elements = Vec::new();
    for leaf in leaves {
        if inner(leaf) != first {
            return Err(leaf.expected(&format!("an array of shape {}", tuple(&first))));
        }
        match (&leaf.value, as_tensor(&leaf.value)) {
            (_, Some(array)) => {
                elements.extend(array.scalars().map(|it| it.cast(array.dtype(), dtype)))
            }
            (Value::Int(value), _) if dtype.is_integer() => {
                elements.push(Scalar::Int(dtype.wrap(*value as i64)))
            }
            _ if dtype.is_integer()
                && let Ok(value) = leaf.int() =>
            {
                elements.push(Scalar::Int(dtype.wrap(value)))
            }
            _ => elements.push(Scalar::Float(number(leaf)?).cast(DType::F64, dtype)),
        }
    }
    Ok((shape, elements))
}

fn number(operand: &Operand) -> Result<f64> {
    let found = match &operand.value {
        Value::Str(text) => text.trim().parse().ok(),
        Value::Expr(expr) => expr.as_scalar().map(|value| value.to_f64(expr.dtype())),
        other => crate::script::python::operators::float(other),
    };
    found.ok_or_else(|| operand.expected("a number that is known while parsing"))
}

/// A frozen number, nested lists of numbers or an array, as a tensor. Without `dtype`, numbers are float32, int32 or bool.
pub(in crate::script) fn tensor(values: &Operand, dtype: Option<DType>) -> Result<Tensor> {
    if let Some(dtype) = dtype.filter(|dtype| !dtype.is_runnable() || dtype.is_vector()) {
        unsupported!(values.span, "a constant of type {dtype}");
    }
    if let Some(array) = as_tensor(&values.value)
        && dtype.is_none_or(|dtype| dtype == array.dtype())
    {
        return Ok(array.clone());
    }
    let (shape, leaves) = leaves(values)?;
    let dtype = dtype.unwrap_or_else(|| {
        let own = |leaf: &Operand| {
            as_tensor(&leaf.value)
                .map(Tensor::dtype)
                .or_else(|| Some(leaf.expr().ok()?.dtype()))
        };
        let common = leaves
            .iter()
            .filter_map(own)
            .reduce(|a, b| a.promote(b).unwrap_or(a));
        common
            .filter(|own| own.is_runnable())
            .unwrap_or(DType::F32)
            .element()
    });
    let (shape, elements) = elements_of(shape, &leaves, dtype)?;
    Tensor::from_fn(dtype, shape, |index| elements[index])
}

/// The arrays that are TVM's own, and not NumPy's.
#[derive(Default)]
struct RuntimeArrays(tirlab_ir::Set<usize>);

/// The tensor of `relax.const` or `relay.const`, whose arguments need not be frozen.
///
/// Unless a type is given, NumPy's 64 bits become 32. An array of TVM's own keeps its type.
pub(in crate::script) fn constant(
    parser: &mut Parser<'_>,
    values: &Operand,
    dtype: Option<DType>,
) -> Result<Tensor> {
    let is_runtime = values
        .value
        .identity()
        .is_some_and(|it| parser.state::<RuntimeArrays>().0.contains(&it));
    let values = parser.freeze(values)?;
    let given = tensor(&values, dtype)?;
    match given.dtype() {
        _ if dtype.is_some() || is_runtime => Ok(given),
        DType::F64 => tensor(&values, Some(DType::F32)),
        DType::I64 => tensor(&values, Some(DType::I32)),
        _ => Ok(given),
    }
}

/// The literal for a frozen array of no dimensions.
pub(in crate::script) fn scalar(value: &Value) -> Option<Expr> {
    let array = as_tensor(value).filter(|array| array.shape().is_empty())?;
    Some(match array.get(0)? {
        Scalar::Int(value) => Expr::int(value, array.dtype()),
        Scalar::Float(value) => Expr::float(value, array.dtype()),
    })
}

/// The elements, for a program to use. The user is told if they are random.
fn used_elements(
    parser: &mut Parser<'_>,
    array: &Array,
    span: Span,
) -> Result<super::array::Elements> {
    if array.is_random() {
        let message = "these values are random: tirlab draws them from a fixed seed, so they differ from NumPy's";
        parser.report(Diagnostic::warning(span, message));
    }
    array.elements(parser)
}

fn snapshot(parser: &mut Parser<'_>, operand: &Operand) -> Result<Tensor> {
    let array = Array::of(parser, operand)?;
    let elements = used_elements(parser, &array, operand.span)?;
    parser.afford(elements.len() / 64, operand.span)?;
    Tensor::from_fn(array.dtype, array.shape().to_vec(), |index| elements[index])
}

fn to_list(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let array = Array::of(parser, &call.positional[0])?;
    let lists = array
        .shape()
        .iter()
        .map(|extent| extent.max(&1))
        .product::<usize>();
    parser.afford(lists.saturating_mul(array.shape().len()), call.span)?;
    let elements = used_elements(parser, &array, call.span)?;
    let mut level: Vec<Value> = elements
        .iter()
        .map(|it| python_number(*it, array.dtype))
        .collect();
    for (axis, extent) in array.shape().iter().enumerate().rev() {
        let mut items = level.into_iter();
        let rows = 0..array.shape()[..axis].iter().product();
        level = rows
            .map(|_| parser.list(items.by_ref().take(*extent).collect()))
            .collect();
    }
    Ok(level.pop().unwrap_or(Value::None))
}

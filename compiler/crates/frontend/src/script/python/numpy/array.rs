//! Arrays: strided views of shared elements, which are computed when they are first needed.

use std::cell::RefCell;
use std::rc::Rc;

use crate::script::heap::Cell;
use crate::script::{Operand, Parser, Value};
use tirlab_ir::{Attr, DType, Scalar};
use tirlab_source::{Diagnostic, Result, Span, limits};

pub(in crate::script::python) const ARRAY: &str = "ndarray";

/// Computing an array recurses into its inputs, so a longer chain of them is computed as it is made.
const LONGEST_CHAIN: usize = 48;

pub(super) type Elements = Rc<Vec<Scalar>>;
type Compute = Box<dyn Fn(&[Elements]) -> Vec<Scalar>>;

/// Elements that never change once anything else refers to them.
struct Data {
    state: RefCell<State>,
    chain: usize,
    is_random: bool,
}

enum State {
    Ready(Elements),
    Pending {
        inputs: Vec<(Rc<Data>, Layout)>,
        work: usize,
        compute: Compute,
    },
}

/// Where each element of a view is in its data.
#[derive(Clone, PartialEq)]
pub(super) struct Layout {
    pub(super) shape: Vec<usize>,
    pub(super) strides: Vec<isize>,
    pub(super) offset: isize,
}

impl Layout {
    /// Row-major, from the start.
    pub(super) fn dense(shape: Vec<usize>) -> Layout {
        let mut strides = vec![1; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis] as isize;
        }
        let offset = 0;
        Layout {
            shape,
            strides,
            offset,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(super) fn is_dense(&self) -> bool {
        let dense = Layout::dense(self.shape.clone());
        (0..self.shape.len())
            .all(|axis| self.shape[axis] <= 1 || self.strides[axis] == dense.strides[axis])
    }

    /// The position of each element, in row-major order.
    pub(super) fn positions(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).map(|mut index| {
            let mut position = self.offset;
            for (extent, stride) in self.shape.iter().zip(&self.strides).rev() {
                position += (index % extent) as isize * stride;
                index /= extent;
            }
            position as usize
        })
    }
}

/// The elements that the script's arrays have computed or copied so far.
#[derive(Default)]
struct Work(usize);

fn charge(parser: &mut Parser<'_>, work: usize) -> Result<()> {
    let done = &mut parser.state::<Work>().0;
    if done.saturating_add(work) > limits::ARRAY_ELEMENTS {
        let message = format!(
            "the script's arrays take more than {} elements to compute",
            limits::ARRAY_ELEMENTS
        );
        return Err(Diagnostic::limit(Span::NONE, message));
    }
    *done += work;
    Ok(())
}

impl Data {
    fn force(&self, parser: &mut Parser<'_>) -> Result<Elements> {
        let elements = match &*self.state.borrow() {
            State::Ready(elements) => return Ok(elements.clone()),
            State::Pending {
                inputs,
                work,
                compute,
            } => {
                let inputs = inputs
                    .iter()
                    .map(|(data, layout)| data.gather(parser, layout));
                let inputs = inputs.collect::<Result<Vec<_>>>()?;
                charge(parser, *work)?;
                Rc::new(compute(&inputs))
            }
        };
        self.state.replace(State::Ready(elements.clone()));
        Ok(elements)
    }

    fn gather(&self, parser: &mut Parser<'_>, layout: &Layout) -> Result<Elements> {
        let all = self.force(parser)?;
        if layout.is_dense() && layout.len() == all.len() {
            return Ok(all);
        }
        charge(parser, layout.len())?;
        Ok(Rc::new(layout.positions().map(|at| all[at]).collect()))
    }

    fn chain(&self) -> usize {
        match *self.state.borrow() {
            State::Ready(_) => 0,
            State::Pending { .. } => self.chain,
        }
    }
}

#[derive(Clone)]
pub(super) struct Array {
    /// Shared by all views of one array, as is the cell.
    storage: Rc<RefCell<Rc<Data>>>,
    cell: Rc<Cell>,
    pub(super) layout: Layout,
    pub(super) dtype: DType,
    /// Whether it is one of NumPy's scalars, which `+=` replaces and does not change.
    is_scalar: bool,
}

/// Fails if an array of this shape could not be held.
pub(super) fn check_shape(shape: &[usize], dtype: DType) -> Result<()> {
    if shape.len() > limits::RANK {
        let message = format!("a tensor may have {} dimensions", limits::RANK);
        return Err(Diagnostic::limit(Span::NONE, message));
    }
    let size = shape.iter().try_fold(dtype.bytes(), |size, extent| {
        size.checked_mul((*extent).max(1))
    });
    match size.map(isize::try_from) {
        Some(Ok(_)) => Ok(()),
        _ => Err(Diagnostic::limit(
            Span::NONE,
            "the array is too large to address",
        )),
    }
}

/// How to compute an array.
pub(super) struct Recipe<'a> {
    pub(super) dtype: DType,
    pub(super) shape: Vec<usize>,
    pub(super) inputs: &'a [&'a Array],
    /// The operations that it takes for each element.
    pub(super) work: usize,
    pub(super) is_random: bool,
}

impl<'a> Recipe<'a> {
    pub(super) fn new(dtype: DType, shape: Vec<usize>, inputs: &'a [&'a Array]) -> Recipe<'a> {
        Recipe {
            dtype,
            shape,
            inputs,
            work: 1,
            is_random: false,
        }
    }

    /// `element` is given the inputs' elements, in row-major order, and the position to compute.
    pub(super) fn make(
        self,
        parser: &mut Parser<'_>,
        element: impl Fn(&[Elements], usize) -> Scalar + 'static,
    ) -> Result<Array> {
        check_shape(&self.shape, self.dtype)?;
        let layout = Layout::dense(self.shape);
        let inputs = self
            .inputs
            .iter()
            .map(|input| (input.storage.borrow().clone(), input.layout.clone()));
        let (inputs, length): (Vec<_>, _) = (inputs.collect(), layout.len());
        let data = Data {
            chain: 1 + inputs
                .iter()
                .map(|(data, _)| data.chain())
                .max()
                .unwrap_or(0),
            is_random: self.is_random || inputs.iter().any(|(data, _)| data.is_random),
            state: RefCell::new(State::Pending {
                inputs,
                work: length.saturating_mul(self.work.max(1)),
                compute: Box::new(move |inputs| {
                    (0..length).map(|at| element(inputs, at)).collect()
                }),
            }),
        };
        if data.chain > LONGEST_CHAIN {
            data.force(parser)?;
        }
        Ok(Array::around(parser, data, layout, self.dtype))
    }
}

impl Array {
    fn around(parser: &mut Parser<'_>, data: Data, layout: Layout, dtype: DType) -> Array {
        Array {
            storage: Rc::new(RefCell::new(Rc::new(data))),
            cell: parser.heap.cell(Vec::new(), false),
            layout,
            dtype,
            is_scalar: false,
        }
    }

    pub(super) fn new(
        parser: &mut Parser<'_>,
        dtype: DType,
        shape: Vec<usize>,
        elements: Vec<Scalar>,
    ) -> Result<Array> {
        charge(parser, elements.len())?;
        let data = Data {
            state: RefCell::new(State::Ready(Rc::new(elements))),
            chain: 0,
            is_random: false,
        };
        Ok(Array::around(parser, data, Layout::dense(shape), dtype))
    }

    /// An array as it is, or one made of numbers or lists, as `np.asarray` does.
    pub(super) fn of(parser: &mut Parser<'_>, operand: &Operand) -> Result<Array> {
        operand.check_known()?;
        match operand.value.as_object::<Array>() {
            Some(array) => Ok(array.clone()),
            None => super::convert::from_python(parser, operand, None),
        }
    }

    pub(super) fn into_value(self) -> Value {
        let cell = self.cell.clone();
        Value::in_cell(ARRAY, self, cell)
    }

    /// As NumPy gives a result: with no dimensions it is a scalar, and the widest scalars are Python's own numbers.
    pub(super) fn into_result(self, parser: &mut Parser<'_>) -> Result<Value> {
        if !self.shape().is_empty() {
            return Ok(self.into_value());
        }
        // A Python number could not tell that it is random, and computing it may be costly.
        let is_plain =
            [DType::F64, DType::I64, DType::BOOL].contains(&self.dtype) && !self.is_random();
        if is_plain {
            return Ok(python_number(self.elements(parser)?[0], self.dtype));
        }
        let is_scalar = true;
        Ok(Array {
            is_scalar,
            ..self.cast(parser, self.dtype)?
        }
        .into_value())
    }

    pub(super) fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    pub(super) fn len(&self) -> usize {
        self.layout.len()
    }

    pub(super) fn is_random(&self) -> bool {
        self.storage.borrow().is_random
    }

    /// Its elements, in row-major order.
    pub(super) fn elements(&self, parser: &mut Parser<'_>) -> Result<Elements> {
        let data = self.storage.borrow().clone();
        data.gather(parser, &self.layout)
    }

    pub(super) fn view(&self, layout: Layout) -> Array {
        Array {
            layout,
            is_scalar: false,
            ..self.clone()
        }
    }

    pub(super) fn permuted(&self, axes: &[usize]) -> Array {
        self.view(Layout {
            shape: axes.iter().map(|axis| self.layout.shape[*axis]).collect(),
            strides: axes.iter().map(|axis| self.layout.strides[*axis]).collect(),
            offset: self.layout.offset,
        })
    }

    pub(super) fn broadcast(&self, shape: &[usize]) -> Result<Array> {
        check_shape(shape, self.dtype)?;
        let (own, mut strides) = (&self.layout, vec![0; shape.len()]);
        let mismatch = || {
            let (own, shape) = (tirlab_ir::tuple(&own.shape), tirlab_ir::tuple(shape));
            Diagnostic::invalid(
                Span::NONE,
                format!("an array of shape {own} does not broadcast to {shape}"),
            )
        };
        for (axis, extent) in own.shape.iter().enumerate() {
            match (axis + shape.len()).checked_sub(own.shape.len()) {
                _ if *extent == 1 => {}
                Some(target) if shape[target] == *extent => strides[target] = own.strides[axis],
                _ => return Err(mismatch()),
            }
        }
        let (shape, offset) = (shape.to_vec(), own.offset);
        Ok(self.view(Layout {
            shape,
            strides,
            offset,
        }))
    }

    /// A copy, with its elements converted.
    pub(super) fn cast(&self, parser: &mut Parser<'_>, to: DType) -> Result<Array> {
        let from = self.dtype;
        let convert = move |inputs: &[Elements], at: usize| {
            if from == to {
                inputs[0][at]
            } else {
                inputs[0][at].cast(from, to)
            }
        };
        Recipe::new(to, self.shape().to_vec(), &[self]).make(parser, convert)
    }

    /// Stores `values`, which it takes in turn, at these positions of its data.
    pub(super) fn write(
        &self,
        parser: &mut Parser<'_>,
        positions: &[usize],
        values: &Array,
        span: Span,
    ) -> Result<()> {
        parser.heap.change(&self.cell, span)?;
        let new = values.elements(parser)?;
        let old = self.storage.borrow().clone();
        let mut elements = old.force(parser)?;
        let is_random = old.is_random || values.is_random();
        // If nothing else refers to the old elements, they are changed in place.
        if Rc::strong_count(&old) == 2 {
            old.state.replace(State::Ready(Rc::default()));
        }
        let copied = if Rc::strong_count(&elements) > 1 {
            elements.len()
        } else {
            0
        };
        let charged = charge(parser, copied + positions.len());
        if charged.is_ok() {
            let stored = Rc::make_mut(&mut elements);
            for (position, value) in positions.iter().zip(new.iter().cycle()) {
                stored[*position] = if values.dtype == self.dtype {
                    *value
                } else {
                    value.cast(values.dtype, self.dtype)
                };
            }
        }
        let state = RefCell::new(State::Ready(elements));
        self.storage.replace(Rc::new(Data {
            state,
            chain: 0,
            is_random,
        }));
        charged
    }

    /// The positions of its elements in its data.
    pub(super) fn positions(&self, parser: &mut Parser<'_>) -> Result<Vec<usize>> {
        charge(parser, self.len())?;
        Ok(self.layout.positions().collect())
    }
}

pub(super) fn python_number(value: Scalar, dtype: DType) -> Value {
    match value {
        Scalar::Float(value) => Value::Float(value),
        Scalar::Int(value) if dtype.is_bool() => Value::Bool(value != 0),
        Scalar::Int(value) if dtype.is_unsigned() => Value::Int((value as u64).into()),
        Scalar::Int(value) => Value::Int(value.into()),
    }
}

pub(in crate::script::python) fn is_array(value: &Value) -> bool {
    match value {
        Value::Attr(attr) => matches!(**attr, Attr::Tensor(_)),
        _ => value.type_name() == ARRAY,
    }
}

pub(in crate::script::python) fn is_scalar(value: &Value) -> bool {
    value
        .as_object::<Array>()
        .is_some_and(|array| array.is_scalar)
}

/// The only element of an array, as a Python number.
pub(in crate::script::python) fn item(parser: &mut Parser<'_>, operand: &Operand) -> Result<Value> {
    let array = Array::of(parser, operand)?;
    if array.len() != 1 {
        return Err(operand.expected("a single number"));
    }
    // Otherwise the script would take a branch, or a size, that rests on values which it would not have drawn.
    if array.is_random() {
        let what = "deciding anything by a random number while parsing";
        return Err(Diagnostic::unsupported(operand.span, what));
    }
    Ok(python_number(array.elements(parser)?[0], array.dtype))
}

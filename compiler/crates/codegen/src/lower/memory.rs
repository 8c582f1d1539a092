//! Pointers that know their extent, allocation, and the loads and stores of buffers.

use std::rc::Rc;

use super::builder::Builder;
use super::checks::message;
use super::lowerer::{Bound, Lowerer};
use super::numbers;
use super::part::Part;
use super::poly::Poly;
use super::value::Value;
use crate::lir::{ALIGNMENT, Address, Comparison, Inst, InstKind, Op, Storage, Type};
use tirlab_ir::tir::{Buffer, Expr, Intrinsic, Var};
use tirlab_ir::{DType, Map};
use tirlab_source::{DiagnosticKind, Result};

/// The `size` bytes from `base + offset`. Every access is held within them.
#[derive(Clone)]
pub(super) struct Pointer<'a> {
    pub(super) base: Value<'a>,
    pub(super) offset: Poly,
    pub(super) size: Poly,
    /// Pointers of different classes never overlap.
    pub(super) class: u32,
}

/// A buffer's declaration, evaluated. Strides and the offset are in bytes.
pub(super) struct BufferLayout {
    pub(super) shape: Vec<Poly>,
    strides: Vec<Poly>,
    offset: Poly,
}

/// Numbers the states of memory, so that a load is reused only while nothing can have changed it.
#[derive(Default)]
pub(super) struct Versions {
    latest: u32,
    of_all: u32,
    of_class: Map<u32, u32>,
}

impl Versions {
    pub(super) fn change_all(&mut self) {
        self.latest += 1;
        self.of_all = self.latest;
    }

    fn change(&mut self, class: u32) {
        self.latest += 1;
        self.of_class.insert(class, self.latest);
    }

    fn of(&self, class: u32) -> u32 {
        self.of_class
            .get(&class)
            .map_or(self.of_all, |version| self.of_all.max(*version))
    }
}

/// The one allocation that holds a function's buffers of literal size. Releasing it frees the others too.
pub(super) struct Frame<'a> {
    pub(super) base: Value<'a>,
    /// The bytes that the enclosing scopes hold.
    pub(super) used: i64,
    /// The most that was ever held, or `None` if nothing is allocated.
    size: Option<i64>,
}

impl<'a> Frame<'a> {
    pub(super) fn new(builder: &'a Builder) -> Frame<'a> {
        Frame {
            base: builder.declare(Type::PTR),
            used: 0,
            size: None,
        }
    }

    /// The offset of `bytes` new bytes.
    pub(super) fn reserve(&mut self, bytes: i64) -> i64 {
        let offset = self.used;
        self.used =
            offset.saturating_add(bytes.saturating_add(ALIGNMENT as i64 - 1) & -(ALIGNMENT as i64));
        self.size = self.size.max(Some(self.used));
        offset
    }

    pub(super) fn is_needed(&self) -> bool {
        self.size.is_some()
    }
}

/// Where the lanes of one part of an access are: at `first`, and then every `step` bytes.
struct Place<'a> {
    pointer: Pointer<'a>,
    first: Poly,
    step: Poly,
}

pub(super) fn storage(dtype: DType) -> Storage {
    match (dtype.bits, dtype.is_signed()) {
        (8, true) => Storage::I8,
        (8, false) => Storage::U8,
        (16, true) => Storage::I16,
        (16, false) => Storage::U16,
        _ => Storage::Whole,
    }
}

impl<'a> Lowerer<'a> {
    /// Allocates `bytes`, for the entry's `output` if that is given, and traps if there is no room.
    pub(super) fn allocate(&mut self, bytes: &Poly, output: Option<u32>, name: &str) -> Value<'a> {
        let bytes = self.emit(bytes);
        let op = output.map_or(Op::Allocate(bytes.reg), |index| {
            Op::Output(index, bytes.reg)
        });
        let address = self.builder.fresh(op, Type::PTR);
        self.check_allocated(address, bytes, name);
        address
    }

    fn check_allocated(&mut self, address: Value<'a>, bytes: Value<'a>, name: &str) {
        let message = message!(
            "allocating ",
            " bytes for `{name}` goes past the memory limit, which --max-memory sets"
        );
        self.trap_if(
            address.equals(self.builder.fresh(Op::Const(0), Type::PTR)),
            DiagnosticKind::Limit,
            &[bytes],
            message,
        );
    }

    /// The instructions that allocate the frame, to go before everything that has been emitted for it.
    pub(super) fn frame_prologue(&mut self) -> Vec<Inst> {
        let Some(size) = self.frame.size else {
            return Vec::new();
        };
        let (builder, base) = (self.builder, self.frame.base);
        builder.open(false);
        // Nothing here may be shared with the body, which was emitted first but runs later.
        let bytes = builder.fresh(Op::Const(size as u64), Type::I64);
        builder.push(InstKind::Set(base.reg, Op::Allocate(bytes.reg)));
        let null = builder.fresh(Op::Const(0), Type::PTR);
        let failed = builder.fresh(Op::Compare(Comparison::Eq, base.reg, null.reg), Type::I32);
        let name = self.name.clone();
        let message = message!(
            "the buffers of `{name}` take ",
            " bytes, which goes past the memory limit that --max-memory sets"
        );
        self.trap_if(failed, DiagnosticKind::Limit, &[bytes, bytes], message);
        builder.close()
    }

    pub(super) fn address(&self, base: Value<'a>, offset: &Poly) -> Address {
        let near = i32::try_from(offset.constant)
            .ok()
            .filter(|near| near.unsigned_abs() < 1 << 30);
        let base = if near.is_some() {
            base
        } else {
            base.offset(self.builder.i64(offset.constant))
        };
        Address {
            base: self
                .emit_terms(offset)
                .into_iter()
                .fold(base, Value::offset)
                .reg,
            offset: near.unwrap_or(0),
        }
    }

    /// Reads a scalar, or `lanes` of a 32-bit type.
    fn read(&self, address: Address, dtype: DType, lanes: u8, version: Option<u32>) -> Value<'a> {
        let ty = if dtype.bits < 32 {
            Type::I32
        } else {
            numbers::register_type(dtype).with_lanes(lanes)
        };
        if self.speculation == Some(false) {
            // The arm will be lowered again inside a branch, and this access may be out of bounds.
            return self.builder.int(0, ty);
        }
        let load = Op::Load(address, storage(dtype));
        version.map_or_else(
            || self.builder.fresh(load, ty),
            |version| self.builder.versioned(load, ty, version),
        )
    }

    pub(super) fn read_scalar(&self, base: Value<'a>, offset: i64, dtype: DType) -> Value<'a> {
        decode(
            self.read(self.address(base, &offset.into()), dtype, 1, None),
            dtype,
        )
    }

    pub(super) fn write_scalar(
        &self,
        base: Value<'a>,
        offset: i64,
        dtype: DType,
        value: Value<'a>,
    ) {
        self.builder.push(InstKind::Store(
            self.address(base, &offset.into()),
            storage(dtype),
            encode(value, dtype).reg,
        ));
    }

    pub(super) fn layout(&mut self, buffer: &Buffer) -> Result<Rc<BufferLayout>> {
        if let Some(layout) = self.layouts.get(buffer) {
            return Ok(layout.clone());
        }
        if !buffer.dtype.is_runnable() {
            return Err(self.unsupported(format!("running with a buffer of {}", buffer.dtype)));
        }
        let element = Poly::from(buffer.dtype.bytes() as i64);
        let shape = buffer
            .shape
            .iter()
            .map(|extent| self.poly(extent, 0))
            .collect::<Result<Vec<_>>>()?;
        let mut strides = vec![element.clone(); shape.len()];
        for axis in (0..shape.len()).rev() {
            if let Some(stride) = buffer.strides.get(axis) {
                let stride = self.poly(stride, 0)?;
                strides[axis] = self.multiply(&stride, &element);
            } else if axis + 1 < shape.len() {
                strides[axis] = self.multiply(&strides[axis + 1], &shape[axis + 1]);
            }
        }
        let offset = buffer
            .elem_offset
            .as_ref()
            .map_or(Ok(Poly::default()), |offset| self.poly(offset, 0))?;
        Ok(Rc::new(BufferLayout {
            shape,
            strides,
            offset: self.multiply(&offset, &element),
        }))
    }

    /// Evaluates a buffer's declaration, once and for all.
    pub(super) fn declare(&mut self, buffer: &Buffer) -> Result<Rc<BufferLayout>> {
        self.layouts.remove(buffer);
        let layout = self.layout(buffer)?;
        self.layouts.insert(buffer.clone(), layout.clone());
        Ok(layout)
    }

    /// Gives `buffer` storage of its own. Returns its address if it must be released.
    pub(super) fn allocate_buffer(&mut self, buffer: &Buffer) -> Result<Option<Value<'a>>> {
        let layout = self.declare(buffer)?;
        let mut size = self.checked_size(&layout.shape, buffer.dtype.bytes(), &buffer.name);
        if !buffer.strides.is_empty() || buffer.elem_offset.is_some() {
            let mut end = self.add_scaled(&layout.offset, &1.into(), buffer.dtype.bytes() as i64);
            for (extent, stride) in layout.shape.iter().zip(&layout.strides) {
                end = self.add_scaled(
                    &end,
                    &self.multiply(&self.add_scaled(extent, &1.into(), -1), stride),
                    1,
                );
            }
            let end = end.as_constant().map_or_else(
                || self.atom(self.emit(&end).at_least(0)),
                |end| end.max(0).into(),
            );
            size = self.checked_size(&[end], 1, &buffer.name);
        }
        let literal = size
            .as_constant()
            .filter(|bytes| (0..1 << 26).contains(bytes));
        let offset = self.frame.reserve(literal.unwrap_or(0));
        let (base, offset) = match literal {
            Some(_) => (self.frame.base, offset),
            None => (self.allocate(&size, None, &buffer.name), 0),
        };
        self.versions.change_all();
        let pointer = Pointer {
            base,
            offset: offset.into(),
            size,
            class: self.vars.len() as u32 + 1,
        };
        self.vars
            .insert(buffer.data.clone(), Bound::Pointer(pointer));
        Ok(literal.is_none().then_some(base))
    }

    fn pointer_of(&self, data: &Var) -> Result<Pointer<'a>> {
        match self.vars.get(data) {
            Some(Bound::Pointer(pointer)) => Ok(pointer.clone()),
            _ => Err(self.unsupported(format!(
                "using the pointer `{}`, which no buffer or allocation gives,",
                data.name()
            ))),
        }
    }

    /// The value of an expression of type handle.
    pub(super) fn pointer(&mut self, expr: &Expr) -> Result<Pointer<'a>> {
        if let Some(var) = expr.as_var() {
            return self.pointer_of(var);
        }
        let Some((buffer, indices)) = expr.as_intrinsic().and_then(|call| match call {
            (Intrinsic::AddressOf, [load]) => load.as_load(),
            _ => None,
        }) else {
            return Err(self.unsupported(format!("running the pointer expression `{expr}`")));
        };
        let Place { pointer, first, .. } = self.lane_place(buffer, indices, 0)?;
        let (offset, size) = (
            self.add_scaled(&pointer.offset, &first, 1),
            self.add_scaled(&pointer.size, &first, -1),
        );
        Ok(Pointer {
            offset,
            size,
            ..pointer
        })
    }

    fn lane_place(&mut self, buffer: &Buffer, indices: &[Expr], lane: u16) -> Result<Place<'a>> {
        let outer = self.indexed.replace(buffer.name.clone());
        let last = indices
            .last()
            .map(|last| self.poly(last, lane / buffer.dtype.lanes))
            .transpose()?;
        let place = self.place(
            buffer,
            indices,
            last.map(|last| (last, 0)),
            Part::lane(lane % buffer.dtype.lanes),
        );
        self.indexed = outer;
        place
    }

    /// The place of a part whose lanes are a constant number of elements apart.
    fn regular_place(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        part: Part,
    ) -> Result<Option<Place<'a>>> {
        let outer = self.indexed.replace(buffer.name.clone());
        let last = match indices.last() {
            Some(last) if buffer.dtype.is_vector() && last.dtype().is_vector() => None,
            Some(last) => self.ramp(last)?.and_then(|(base, stride)| {
                let stride = stride
                    .as_constant()
                    .filter(|stride| stride.unsigned_abs() < 1 << 31)?;
                Some((
                    self.add_scaled(&base, &stride.into(), part.start.into()),
                    stride,
                ))
            }),
            None => None,
        };
        let within = if buffer.dtype.is_vector() {
            part
        } else {
            Part { start: 0, ..part }
        };
        let place = last
            .map(|last| self.place(buffer, indices, Some(last), within))
            .transpose();
        self.indexed = outer;
        place
    }

    /// Checks an access, given its last index's first value and stride. `part.start` counts within an element.
    fn place(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        last: Option<(Poly, i64)>,
        part: Part,
    ) -> Result<Place<'a>> {
        let (layout, pointer) = (self.layout(buffer)?, self.pointer_of(&buffer.data)?);
        let (name, rank) = (&buffer.name, layout.shape.len());
        if indices.len() != rank {
            return Err(self.invalid(format!(
                "`{name}` has {rank} dimensions, but is given {} indices",
                indices.len()
            )));
        }
        let (lane_bytes, steps) = (
            buffer.dtype.element().bytes() as i64,
            i64::from(part.count) - 1,
        );
        let mut first = self.add_scaled(&layout.offset, &lane_bytes.into(), part.start.into());
        let mut step = Poly::from(if buffer.dtype.is_vector() {
            lane_bytes
        } else {
            0
        });
        for (axis, index) in indices.iter().enumerate() {
            let (index, stride) = match &last {
                Some(last) if axis + 1 == rank => last.clone(),
                _ => (self.poly(index, 0)?, 0),
            };
            let end = self.add_scaled(&index, &stride.into(), steps);
            let (low, high) = if stride < 0 {
                (&end, &index)
            } else {
                (&index, &end)
            };
            self.check_range(low, high, &layout.shape[axis], &|| {
                let of = if rank == 1 {
                    String::new()
                } else {
                    format!("dimension {axis} of ")
                };
                message!(
                    "index ",
                    " is out of bounds for {of}`{name}`, whose extent is ",
                    ""
                )()
            });
            first = self.add_scaled(&first, &self.multiply(&index, &layout.strides[axis]), 1);
            step = self.add_scaled(&step, &layout.strides[axis], stride);
        }
        // A view may claim more than its storage has, so the bytes are checked whatever the dimensions said.
        let ends = match step
            .as_constant()
            .filter(|step| step.unsigned_abs() < 1 << 40)
        {
            Some(step) => vec![(
                self.add_scaled(&first, &step.min(0).into(), steps),
                step.abs() * steps,
            )],
            None => (0..=steps)
                .map(|lane| (self.add_scaled(&first, &step, lane), 0))
                .collect(),
        };
        for (low, reach) in ends {
            let high = self.add_scaled(&low, &1.into(), reach + lane_bytes - 1);
            let message = message!(
                "an access to `{name}` is out of bounds: it reaches byte ",
                " of storage that has ",
                " bytes"
            );
            self.check_range(&low, &high, &pointer.size, &message);
        }
        Ok(Place {
            pointer,
            first,
            step,
        })
    }

    fn lane_address(&self, place: &Place<'a>, lane: u8) -> Address {
        let offset = self.add_scaled(
            &self.add_scaled(&place.first, &place.step, lane.into()),
            &place.pointer.offset,
            1,
        );
        self.address(place.pointer.base, &offset)
    }

    pub(super) fn load(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        part: Part,
    ) -> Result<Value<'a>> {
        if let Some(value) = self.load_promoted(buffer, indices, part) {
            return Ok(value);
        }
        let dtype = buffer.dtype.element();
        let regular = if part.is_scalar() {
            None
        } else {
            self.regular_place(buffer, indices, part)?
        };
        if let Some(vector) = regular
            .as_ref()
            .and_then(|place| self.load_vector(place, dtype, part))
        {
            return Ok(vector);
        }
        let mut lanes = Vec::new();
        for (lane, number) in part.lanes().zip(0..) {
            let (class, address) =
                self.address_of_lane(buffer, indices, regular.as_ref(), lane, number)?;
            lanes.push(self.read(address, dtype, 1, Some(self.versions.of(class))));
        }
        Ok(decode(self.builder.pack(&lanes, part.width()), dtype))
    }

    fn address_of_lane(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        regular: Option<&Place<'a>>,
        lane: u16,
        number: u8,
    ) -> Result<(u32, Address)> {
        if let Some(place) = regular {
            return Ok((place.pointer.class, self.lane_address(place, number)));
        }
        let place = self.lane_place(buffer, indices, lane)?;
        Ok((place.pointer.class, self.lane_address(&place, 0)))
    }

    /// Reads neighbouring lanes, or every other one, with whole-vector loads that stay within the storage.
    fn load_vector(&self, place: &Place<'a>, dtype: DType, part: Part) -> Option<Value<'a>> {
        let (width, step) = (
            part.width(),
            place.step.as_constant().filter(|_| dtype.bits == 32)?,
        );
        let read = |address, lanes| {
            self.read(
                address,
                dtype,
                lanes,
                Some(self.versions.of(place.pointer.class)),
            )
        };
        let stays_inside = |lanes: u8| {
            let end = place.first.plus(i64::from(lanes) * 4 - 1);
            end.is_some_and(|end| self.proves_range(&place.first, &end, &place.pointer.size))
        };
        let picks = |pick: &dyn Fn(u8) -> u8| std::array::from_fn(|lane| pick(lane as u8 % width));
        let (low, high, picks) = match step {
            4 if part.count == width || stays_inside(width) => {
                return Some(read(self.lane_address(place, 0), width));
            }
            4 if part.count > 4 => {
                let last = part.count - 4;
                let picks = picks(&|lane| {
                    if lane < 4 {
                        lane
                    } else {
                        (lane + 4 - last).min(7)
                    }
                });
                (
                    read(self.lane_address(place, 0), 4),
                    read(self.lane_address(place, last), 4),
                    picks,
                )
            }
            8 if part.count == width || stays_inside(2 * width - 1) => {
                let first = self.lane_address(place, 0);
                let second = Address {
                    offset: first.offset + 4 * (i32::from(width) - 1),
                    ..first
                };
                (
                    read(first, width),
                    read(second, width),
                    picks(&|lane| 2 * lane + u8::from(2 * lane >= width)),
                )
            }
            _ => return None,
        };
        Some(self.builder.pure(
            Op::Shuffle(low.reg, high.reg, picks),
            low.ty().with_lanes(width),
        ))
    }

    /// Checks a store and returns its instructions, which the caller emits once every part has been computed.
    pub(super) fn store(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        part: Part,
        value: Value<'a>,
    ) -> Result<Vec<InstKind>> {
        let dtype = buffer.dtype.element();
        let bits = encode(value, dtype);
        let regular = if part.is_scalar() {
            None
        } else {
            self.regular_place(buffer, indices, part)?
        };
        let (mut stores, mut done) = (Vec::new(), 0);
        if let Some(place) = &regular
            && dtype.bits == 32
            && place.step.as_constant() == Some(4)
            && part.count >= 4
        {
            done = if part.count == part.width() {
                part.count
            } else {
                4
            };
            let whole = if done == part.width() {
                bits
            } else {
                self.builder
                    .pack(&[0, 1, 2, 3].map(|lane| bits.lane(lane)), 4)
            };
            stores.push(InstKind::Store(
                self.lane_address(place, 0),
                Storage::Whole,
                whole.reg,
            ));
        }
        for (lane, number) in part.lanes().zip(0..).skip(done.into()) {
            let (_, address) =
                self.address_of_lane(buffer, indices, regular.as_ref(), lane, number)?;
            // Taking four upper lanes at once is cheaper than reaching for each.
            let upper = (number >= 4).then(|| {
                self.builder.pack(
                    &[0, 1, 2, 3].map(|lane| bits.lane(number / 4 * 4 + lane)),
                    4,
                )
            });
            stores.push(InstKind::Store(
                address,
                storage(dtype),
                upper.unwrap_or(bits).lane(number % 4).reg,
            ));
        }
        Ok(stores)
    }

    /// Emits what [`Lowerer::store`] returned for `buffer`.
    pub(super) fn commit(&mut self, buffer: &Buffer, stores: Vec<InstKind>) -> Result<()> {
        stores
            .into_iter()
            .for_each(|store| self.builder.push(store));
        self.versions.change(self.pointer_of(&buffer.data)?.class);
        Ok(())
    }
}

/// Loads extend integers themselves, and read float32 and float64 as they are.
fn decode(stored: Value<'_>, dtype: DType) -> Value<'_> {
    if dtype.bits < 32 && !dtype.is_integer() {
        numbers::from_bits(stored, dtype)
    } else {
        stored
    }
}

fn encode(value: Value<'_>, dtype: DType) -> Value<'_> {
    if dtype.bits < 32 {
        numbers::to_bits(value, dtype)
    } else {
        value
    }
}

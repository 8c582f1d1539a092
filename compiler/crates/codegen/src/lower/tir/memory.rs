//! Pointers that know their extent, allocation, and the loads and stores of buffers.

use std::rc::Rc;

use super::registers::Promoted;
use super::{Bound, TirLowerer};
use crate::lir::{ALIGNMENT, Address, Comparison, Inst, InstKind, Op, Type};
use crate::lower::access::{decode, encode};
use crate::lower::bounds::{Poly, message};
use crate::lower::builder::Builder;
use crate::lower::part::Part;
use crate::lower::value::Value;
use tirlab_ir::tir::{Buffer, Expr, Intrinsic, Var};
use tirlab_ir::{DType, Map, Name};
use tirlab_source::Result;

/// A larger buffer is allocated only where its scope is reached, so that a branch not taken costs no memory.
const LARGEST_IN_FRAME: i64 = 64 << 20;

/// The `size` bytes from `base + offset`. Every access is held within them.
#[derive(Clone)]
pub(crate) struct Pointer<'a> {
    pub(crate) base: Value<'a>,
    pub(crate) offset: Poly,
    pub(crate) size: Poly,
    /// Pointers of different classes never overlap.
    pub(crate) class: u32,
}

/// A buffer's declaration, evaluated. Strides and the offset are in bytes.
pub(crate) struct BufferLayout {
    pub(crate) shape: Vec<Poly>,
    strides: Vec<Poly>,
    offset: Poly,
}

/// Numbers the states of memory, so that a load is reused only while nothing can have changed it.
#[derive(Default)]
pub(crate) struct Versions {
    latest: u32,
    of_all: u32,
    of_class: Map<u32, u32>,
}

impl Versions {
    pub(crate) fn change_all(&mut self) {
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
pub(crate) struct Frame<'a> {
    pub(crate) base: Value<'a>,
    /// The bytes that the enclosing scopes hold.
    pub(crate) used: i64,
    /// The most that was ever held, or `None` if nothing is allocated.
    size: Option<i64>,
}

impl<'a> Frame<'a> {
    pub(crate) fn new(builder: &'a Builder) -> Frame<'a> {
        Frame {
            base: builder.declare(Type::PTR),
            used: 0,
            size: None,
        }
    }

    /// The offset of `bytes` new bytes.
    pub(crate) fn reserve(&mut self, bytes: i64) -> i64 {
        let offset = self.used;
        self.used =
            offset.saturating_add(bytes.saturating_add(ALIGNMENT as i64 - 1) & -(ALIGNMENT as i64));
        self.size = self.size.max(Some(self.used));
        offset
    }

    pub(crate) fn is_needed(&self) -> bool {
        self.size.is_some()
    }
}

/// What one function knows of its buffers.
pub(super) struct Memory<'a> {
    /// The memory of a kernel's parameters, by their position.
    pub(super) param_pointers: Map<usize, Pointer<'a>>,
    pub(super) promoted: Promoted<'a>,
    pub(super) versions: Versions,
    pub(super) frame: Frame<'a>,
    /// The buffer whose index is being computed, for the messages of traps.
    pub(super) indexed: Option<Name>,
    layouts: Map<Buffer, Rc<BufferLayout>>,
}

impl<'a> Memory<'a> {
    pub(super) fn new(builder: &'a Builder) -> Memory<'a> {
        Memory {
            param_pointers: Map::default(),
            promoted: Promoted::default(),
            versions: Versions::default(),
            frame: Frame::new(builder),
            indexed: None,
            layouts: Map::default(),
        }
    }
}

/// Where the lanes of one part of an access are: at `first`, and then every `step` bytes.
struct Place<'a> {
    pointer: Pointer<'a>,
    first: Poly,
    step: Poly,
}

impl<'a> TirLowerer<'a> {
    /// Allocates `bytes`, for the entry's `output` if that is given, and traps if there is no room.
    pub(crate) fn allocate(&mut self, bytes: &Poly, output: Option<u32>, name: &str) -> Value<'a> {
        let bytes = self.builder.emit(bytes);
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
            " bytes for `{name}` goes past the memory limit"
        );
        let failed = address.equals(self.builder.fresh(Op::Const(0), Type::PTR));
        self.checks.trap_if_out_of_memory(failed, bytes, message);
    }

    /// The instructions that allocate the frame, to go before everything that has been emitted for it.
    pub(crate) fn frame_prologue(&mut self) -> Vec<Inst> {
        let Some(size) = self.memory.frame.size else {
            return Vec::new();
        };
        let (builder, base) = (self.builder, self.memory.frame.base);
        builder.open(false);
        // Nothing here may be shared with the body, which was emitted first but runs later.
        let bytes = builder.fresh(Op::Const(size as u64), Type::I64);
        builder.push(InstKind::Set(base.reg, Op::Allocate(bytes.reg)));
        let null = builder.fresh(Op::Const(0), Type::PTR);
        let failed = builder.fresh(Op::Compare(Comparison::Eq, base.reg, null.reg), Type::I32);
        let name = self.name.clone();
        let message = message!(
            "the buffers of `{name}` take ",
            " bytes, which goes past the memory limit"
        );
        self.checks.trap_if_out_of_memory(failed, bytes, message);
        builder.close()
    }

    /// Reads `lanes` neighbouring elements, as they are stored.
    fn read(&self, address: Address, dtype: DType, lanes: u8, version: Option<u32>) -> Value<'a> {
        let ty = self.builder.loaded_type(dtype).with_lanes(lanes);
        if self.checks.speculation == Some(false) {
            // The arm will be lowered again inside a branch, and this access may be out of bounds.
            return self.builder.int(0, ty);
        }
        let load = Op::Load(address, self.builder.storage(dtype));
        version.map_or_else(
            || self.builder.fresh(load, ty),
            |version| self.builder.versioned(load, ty, version),
        )
    }

    pub(crate) fn layout(&mut self, buffer: &Buffer) -> Result<Rc<BufferLayout>> {
        if let Some(layout) = self.memory.layouts.get(buffer) {
            return Ok(layout.clone());
        }
        if !buffer.dtype.is_runnable() {
            return Err(self
                .builder
                .unsupported(format!("running with a buffer of {}", buffer.dtype)));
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
                strides[axis] = self.builder.multiply(&stride, &element);
            } else if axis + 1 < shape.len() {
                strides[axis] = self.builder.multiply(&strides[axis + 1], &shape[axis + 1]);
            }
        }
        let offset = buffer
            .elem_offset
            .as_ref()
            .map_or(Ok(Poly::default()), |offset| self.poly(offset, 0))?;
        Ok(Rc::new(BufferLayout {
            shape,
            strides,
            offset: self.builder.multiply(&offset, &element),
        }))
    }

    /// Evaluates a buffer's declaration, once and for all.
    pub(crate) fn declare(&mut self, buffer: &Buffer) -> Result<Rc<BufferLayout>> {
        self.memory.layouts.remove(buffer);
        let layout = self.layout(buffer)?;
        self.memory.layouts.insert(buffer.clone(), layout.clone());
        Ok(layout)
    }

    /// Gives `buffer` storage of its own. Returns its address if it must be released.
    pub(crate) fn allocate_buffer(&mut self, buffer: &Buffer) -> Result<Option<Value<'a>>> {
        let layout = self.declare(buffer)?;
        let mut size = self
            .checks
            .checked_size(&layout.shape, buffer.dtype.bytes(), &buffer.name);
        if !buffer.strides.is_empty() || buffer.elem_offset.is_some() {
            let mut end =
                self.builder
                    .add_scaled(&layout.offset, &1.into(), buffer.dtype.bytes() as i64);
            for (extent, stride) in layout.shape.iter().zip(&layout.strides) {
                end = self.builder.add_scaled(
                    &end,
                    &self
                        .builder
                        .multiply(&self.builder.add_scaled(extent, &1.into(), -1), stride),
                    1,
                );
            }
            let end = end.as_constant().map_or_else(
                || self.builder.atom(self.builder.emit(&end).at_least(0)),
                |end| end.max(0).into(),
            );
            size = self.checks.checked_size(&[end], 1, &buffer.name);
        }
        let literal = size
            .as_constant()
            .filter(|bytes| (0..LARGEST_IN_FRAME).contains(bytes));
        let offset = self.memory.frame.reserve(literal.unwrap_or(0));
        let (base, offset) = match literal {
            Some(_) => (self.memory.frame.base, offset),
            None => (self.allocate(&size, None, &buffer.name), 0),
        };
        if self
            .program
            .options
            .zeroing
            .temporaries
            .contains(&self.name)
        {
            self.builder.clear(
                base.offset(self.builder.i64(offset)),
                self.builder.emit(&size),
            );
        }
        self.memory.versions.change_all();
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
            _ => Err(self.builder.unsupported(format!(
                "using the pointer `{}`, which no buffer or allocation gives,",
                data.name()
            ))),
        }
    }

    /// The value of an expression of type handle.
    pub(crate) fn pointer(&mut self, expr: &Expr) -> Result<Pointer<'a>> {
        if let Some(var) = expr.as_var() {
            return self.pointer_of(var);
        }
        let Some((buffer, indices)) = expr.as_intrinsic().and_then(|call| match call {
            (Intrinsic::AddressOf, [load]) => load.as_load(),
            _ => None,
        }) else {
            return Err(self
                .builder
                .unsupported(format!("running the pointer expression `{expr}`")));
        };
        let Place { pointer, first, .. } = self.lane_place(buffer, indices, 0)?;
        let (offset, size) = (
            self.builder.add_scaled(&pointer.offset, &first, 1),
            self.builder.add_scaled(&pointer.size, &first, -1),
        );
        Ok(Pointer {
            offset,
            size,
            ..pointer
        })
    }

    fn lane_place(&mut self, buffer: &Buffer, indices: &[Expr], lane: u16) -> Result<Place<'a>> {
        let outer = self.memory.indexed.replace(buffer.name.clone());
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
        self.memory.indexed = outer;
        place
    }

    /// The place of a part whose lanes are a constant number of elements apart.
    fn regular_place(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        part: Part,
    ) -> Result<Option<Place<'a>>> {
        let outer = self.memory.indexed.replace(buffer.name.clone());
        let last = match indices.last() {
            Some(last) if buffer.dtype.is_vector() && last.dtype().is_vector() => None,
            Some(last) => self.ramp(last)?.and_then(|(base, stride)| {
                let stride = stride
                    .as_constant()
                    .filter(|stride| stride.unsigned_abs() < 1 << 31)?;
                Some((
                    self.builder
                        .add_scaled(&base, &stride.into(), part.start.into()),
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
        self.memory.indexed = outer;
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
            return Err(self.builder.invalid(format!(
                "`{name}` has {rank} dimensions, but is given {} indices",
                indices.len()
            )));
        }
        let (lane_bytes, steps) = (
            buffer.dtype.element().bytes() as i64,
            i64::from(part.count) - 1,
        );
        let mut first =
            self.builder
                .add_scaled(&layout.offset, &lane_bytes.into(), part.start.into());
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
            let end = self.builder.add_scaled(&index, &stride.into(), steps);
            let (low, high) = if stride < 0 {
                (&end, &index)
            } else {
                (&index, &end)
            };
            self.checks
                .check_range(low, high, &layout.shape[axis], &|| {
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
            first = self.builder.add_scaled(
                &first,
                &self.builder.multiply(&index, &layout.strides[axis]),
                1,
            );
            step = self
                .builder
                .add_scaled(&step, &layout.strides[axis], stride);
        }
        // A view may claim more than its storage has, so the bytes are checked whatever the dimensions said.
        let ends = match step
            .as_constant()
            .filter(|step| step.unsigned_abs() < 1 << 40)
        {
            Some(step) => vec![(
                self.builder.add_scaled(&first, &step.min(0).into(), steps),
                step.abs() * steps,
            )],
            None => (0..=steps)
                .map(|lane| (self.builder.add_scaled(&first, &step, lane), 0))
                .collect(),
        };
        for (low, reach) in ends {
            let high = self
                .builder
                .add_scaled(&low, &1.into(), reach + lane_bytes - 1);
            let message = message!(
                "an access to `{name}` is out of bounds: it reaches byte ",
                " of storage that has ",
                " bytes"
            );
            self.checks
                .check_range(&low, &high, &pointer.size, &message);
        }
        Ok(Place {
            pointer,
            first,
            step,
        })
    }

    /// Checks the scalar access whose last index is `last`, and gives its address.
    pub(super) fn element_address(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        last: Poly,
    ) -> Result<Address> {
        let place = self.place(buffer, indices, Some((last, 0)), Part::SCALAR)?;
        Ok(self.lane_address(&place, 0))
    }

    fn lane_address(&self, place: &Place<'a>, lane: u8) -> Address {
        let offset = self.builder.add_scaled(
            &self
                .builder
                .add_scaled(&place.first, &place.step, lane.into()),
            &place.pointer.offset,
            1,
        );
        self.builder.address(place.pointer.base, &offset)
    }

    pub(crate) fn load(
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
            return Ok(decode(vector, dtype));
        }
        let mut lanes = Vec::new();
        for (lane, number) in part.lanes().zip(0..) {
            let (class, address) =
                self.address_of_lane(buffer, indices, regular.as_ref(), lane, number)?;
            lanes.push(self.read(address, dtype, 1, Some(self.memory.versions.of(class))));
        }
        Ok(decode(self.builder.pack(&lanes, part.width), dtype))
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
        let (width, step, size) = (part.width, place.step.as_constant()?, dtype.bytes() as i64);
        let read = |address, lanes| {
            self.read(
                address,
                dtype,
                lanes,
                Some(self.memory.versions.of(place.pointer.class)),
            )
        };
        let stays_inside = |lanes: u8| {
            let end = place.first.plus(i64::from(lanes) * size - 1);
            end.is_some_and(|end| {
                self.checks
                    .proves_range(&place.first, &end, &place.pointer.size)
            })
        };
        let picks = |pick: &dyn Fn(u8) -> u8| std::array::from_fn(|lane| pick(lane as u8 % width));
        if step % size != 0 {
            return None;
        }
        let (low, high, picks) = match step / size {
            1 if part.count == width || stays_inside(width) => {
                return Some(read(self.lane_address(place, 0), width));
            }
            _ if dtype.bits == 64 => return None,
            1 if part.count > 4 => {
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
            2 if part.count == width || stays_inside(2 * width - 1) => {
                let first = self.lane_address(place, 0);
                let second = Address {
                    offset: first.offset + size as i32 * (i32::from(width) - 1),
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
    pub(crate) fn store(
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
        let storage = self.builder.storage(dtype);
        // Taking four lanes at once is cheaper than reaching for each.
        let quad = |first: u8| {
            bits.builder
                .pack(&[0, 1, 2, 3].map(|lane| bits.lane(first + lane)), 4)
        };
        let (mut stores, mut done) = (Vec::new(), 0);
        if let Some(place) = &regular
            && place.step.as_constant() == Some(dtype.bytes() as i64)
        {
            if part.count == part.width {
                return Ok(vec![InstKind::Store(
                    self.lane_address(place, 0),
                    storage,
                    bits.reg,
                )]);
            }
            if part.count > 4 {
                stores.push(InstKind::Store(
                    self.lane_address(place, 0),
                    storage,
                    quad(0).reg,
                ));
                done = 4;
            }
        }
        for (lane, number) in part.lanes().zip(0..).skip(done) {
            let (_, address) =
                self.address_of_lane(buffer, indices, regular.as_ref(), lane, number)?;
            let scalar = if number >= 4 && dtype.bits <= 32 {
                quad(number / 4 * 4).lane(number % 4)
            } else {
                bits.lane(number)
            };
            stores.push(InstKind::Store(address, storage, scalar.reg));
        }
        Ok(stores)
    }

    /// Emits what [`TirLowerer::store`] returned for `buffer`.
    pub(crate) fn commit(&mut self, buffer: &Buffer, stores: Vec<InstKind>) -> Result<()> {
        stores
            .into_iter()
            .for_each(|store| self.builder.push(store));
        self.memory
            .versions
            .change(self.pointer_of(&buffer.data)?.class);
        Ok(())
    }
}

//! Encodes a function's control flow, calls and memory accesses.

use wasm_encoder::{BlockType, InstructionSink, MemArg, ValType};

use super::layout::Layout;
use super::locals::{Home, Locals};
use super::support::at;
use super::{CLOCK, Indices, WasmOptions};
use crate::lir::{
    Address, FuncId, Function, FunctionKind, Inst, InstKind, Lane, Program, Reg, Storage,
};
use tirlab_source::{Diagnostic, Result, Span};

/// What the JavaScript interface of WebAssembly allows in one function.
const MOST_LOCALS: usize = 50_000;
const MOST_BYTES: usize = 7_654_321;
const MOST_PARAMS: usize = 1_000;

/// The function, and the span of each run of its instructions, by the run's distance from the end.
pub(super) fn encode(
    program: &Program,
    function: &Function,
    layout: &Layout,
    indices: Indices,
    options: &WasmOptions,
) -> Result<(wasm_encoder::Function, Vec<(u32, Span)>)> {
    if function.regs.iter().any(|ty| ty.bytes() > 16) {
        return Err(Diagnostic::bug(
            function.span,
            "code for wide vectors was handed to the Wasm back end",
        ));
    }
    let mut locals = Locals::of(function);
    let started = (options.profile && function.kind == FunctionKind::Host)
        .then(|| locals.fresh(ValType::F64));
    let mut encoder = Encoder {
        program,
        function,
        layout,
        indices,
        options,
        locals,
        started,
        bytes: Vec::new(),
        origins: Vec::new(),
        depth: 0,
        loops: Vec::new(),
    };
    encoder.list(&function.body, function.span)?;
    encoder.code().i32_const(0).end();

    let Encoder {
        locals,
        bytes,
        origins,
        ..
    } = encoder;
    let count = locals.types.len() + function.params;
    let mut encoded = wasm_encoder::Function::new_with_locals_types(locals.types);
    let origins = origins
        .into_iter()
        .map(|(start, span)| ((bytes.len() - start) as u32, span))
        .collect();
    encoded.raw(bytes);
    if count > MOST_LOCALS || encoded.byte_len() > MOST_BYTES || function.params > MOST_PARAMS {
        let message = format!(
            "`{}` is too large for Wasm: it has {} parameters, {count} locals and {} bytes, and the limits are \
             {MOST_PARAMS}, {MOST_LOCALS} and {MOST_BYTES}",
            function.name,
            function.params,
            encoded.byte_len()
        );
        return Err(Diagnostic::limit(function.span, message));
    }
    Ok((encoded, origins))
}

pub(super) struct Encoder<'a> {
    pub(super) program: &'a Program,
    pub(super) function: &'a Function,
    pub(super) layout: &'a Layout,
    pub(super) indices: Indices,
    pub(super) options: &'a WasmOptions,
    pub(super) locals: Locals,
    /// The local that holds the clock's reading while a kernel runs.
    started: Option<u32>,
    bytes: Vec<u8>,
    origins: Vec<(usize, Span)>,
    /// The labels that are open.
    depth: u32,
    /// For each open loop, the depths inside the labels that `Break` and `Continue` go to.
    loops: Vec<[u32; 2]>,
}

impl Encoder<'_> {
    pub(super) fn code(&mut self) -> InstructionSink<'_> {
        InstructionSink::new(&mut self.bytes)
    }

    /// Pushes the values of `regs`.
    pub(super) fn get<const N: usize>(&mut self, regs: [Reg; N]) -> InstructionSink<'_> {
        for reg in regs {
            match self.locals.homes[reg.index()] {
                Home::Local(local) | Home::Splatted(local) => _ = self.code().local_get(local),
                Home::Literal(bits) => self.constant(self.function.ty(reg), bits),
            }
        }
        self.code()
    }

    fn set(&mut self, reg: Reg) {
        if let Home::Local(local) | Home::Splatted(local) = self.locals.homes[reg.index()] {
            self.code().local_set(local);
        }
    }

    /// Pushes what an access of `bytes` at `address` needs.
    pub(super) fn address(&mut self, address: Address, bytes: u32) -> MemArg {
        self.get([address.base]);
        match u32::try_from(address.offset) {
            Ok(offset) if offset <= self.layout.gap => at(offset, bytes),
            _ => {
                self.code().i32_const(address.offset).i32_add();
                at(0, bytes)
            }
        }
    }

    fn mark(&mut self, span: Span) {
        if self.origins.last().is_none_or(|last| last.1 != span) {
            self.origins.push((self.bytes.len(), span));
        }
    }

    fn list(&mut self, body: &[Inst], outer: Span) -> Result<()> {
        for inst in body {
            self.mark(inst.span.or(outer));
            self.inst(inst, inst.span.or(outer))?;
        }
        self.mark(outer);
        Ok(())
    }

    /// Encodes `body` inside `labels` more labels.
    fn nested(&mut self, labels: u32, body: &[Inst], span: Span) -> Result<()> {
        self.depth += labels;
        self.list(body, span)?;
        self.depth -= labels;
        Ok(())
    }

    fn inst(&mut self, inst: &Inst, span: Span) -> Result<()> {
        let layout = self.layout;
        match &inst.kind {
            InstKind::Set(reg, _) if matches!(self.locals.homes[reg.index()], Home::Literal(_)) => {
            }
            InstKind::Set(reg, op) => {
                if self.operation(*reg, *op).is_none() {
                    let ty = self.function.ty(*reg);
                    return Err(Diagnostic::bug(
                        span,
                        format!("Wasm has no instruction for {op:?} giving {ty:?}"),
                    ));
                }
                self.set(*reg);
            }
            InstKind::Store(address, storage, value) => self.store(*address, *storage, *value)?,
            InstKind::MaskedStore(..) => {
                return Err(Diagnostic::bug(span, "Wasm has no masked store"));
            }
            InstKind::Prefetch(_) => {}
            InstKind::CopyBytes { to, from, bytes } => {
                _ = self
                    .get([*to, *from, *bytes])
                    .i32_wrap_i64()
                    .memory_copy(0, 0)
            }
            InstKind::Release(address) => {
                self.code().i32_const(0);
                self.get([*address]).i32_store(at(layout.top, 4));
            }
            InstKind::If {
                condition,
                then,
                otherwise,
            } => {
                self.get([*condition]).if_(BlockType::Empty);
                self.nested(1, then, span)?;
                if !otherwise.is_empty() {
                    self.code().else_();
                    self.nested(1, otherwise, span)?;
                }
                self.code().end();
            }
            InstKind::For {
                counter,
                start,
                end,
                body,
            } => {
                self.get([*start]);
                self.set(*counter);
                self.get([*counter, *end])
                    .i64_lt_s()
                    .if_(BlockType::Empty)
                    .loop_(BlockType::Empty)
                    .block(BlockType::Empty);
                self.loops.push([self.depth + 1, self.depth + 3]);
                self.nested(3, body, span)?;
                self.loops.pop();
                self.code().end();
                self.get([*counter]).i64_const(1).i64_add();
                self.set(*counter);
                self.get([*counter, *end]).i64_lt_s().br_if(0).end().end();
            }
            InstKind::Loop(body) => {
                self.code().block(BlockType::Empty).loop_(BlockType::Empty);
                self.loops.push([self.depth + 1, self.depth + 2]);
                self.nested(2, body, span)?;
                self.loops.pop();
                self.code().br(0).end().end();
            }
            InstKind::Break | InstKind::Continue => {
                let labels = self
                    .loops
                    .last()
                    .ok_or_else(|| Diagnostic::bug(span, "a jump stands outside any loop"))?;
                let distance = self.depth - labels[usize::from(inst.kind == InstKind::Continue)];
                self.code().br(distance);
            }
            InstKind::Return => _ = self.code().i32_const(0).return_(),
            InstKind::Call(callee, args) => self.call(*callee, args),
            InstKind::Extern { name, .. } => {
                return Err(Diagnostic::unsupported(
                    span,
                    format!("calling the C function `{name}` from Wasm"),
                ));
            }
            InstKind::Parallel {
                task,
                captures,
                count,
            } => {
                self.get([*captures]).i64_const(0);
                self.get([*count]);
                self.call(*task, &[]);
            }
            InstKind::Trap {
                condition,
                site,
                values,
            } => {
                self.get([*condition]).if_(BlockType::Empty);
                self.code()
                    .i32_const(0)
                    .i64_const((*site).into())
                    .i64_store(at(layout.trap, 8));
                for (value, offset) in values.iter().zip([8, 16]) {
                    self.code().i32_const(0);
                    self.get([*value]).i64_store(at(layout.trap + offset, 8));
                }
                self.code().i32_const(1).return_().end();
            }
        }
        Ok(())
    }

    fn call(&mut self, callee: FuncId, args: &[Reg]) {
        let is_kernel = self.program.functions[callee.index()].kind == FunctionKind::Kernel;
        let started = if is_kernel { self.started } else { None };
        if let Some(started) = started {
            self.code().call(CLOCK).local_set(started);
        }
        for &arg in args {
            self.get([arg]);
        }
        let index = self.indices.first + callee.0;
        self.code()
            .call(index)
            .if_(BlockType::Empty)
            .i32_const(1)
            .return_()
            .end();
        if let Some(started) = started {
            let record = self.layout.times + 16 * callee.0;
            let (time, calls) = (at(record, 8), at(record + 8, 8));
            let code = &mut self.code();
            code.i32_const(0)
                .call(CLOCK)
                .local_get(started)
                .f64_sub()
                .i32_const(0)
                .f64_load(time)
                .f64_add()
                .f64_store(time);
            code.i32_const(0)
                .i32_const(0)
                .i64_load(calls)
                .i64_const(1)
                .i64_add()
                .i64_store(calls);
        }
    }

    fn store(&mut self, address: Address, storage: Storage, value: Reg) -> Result<()> {
        let ty = self.function.ty(value);
        let place = self.address(address, super::operations::stored_bytes(ty, storage));
        if ty.is_vector() && storage != Storage::Whole {
            let size = storage.lane_bytes(ty) as usize;
            let low_bytes =
                std::array::from_fn(|byte| ((byte / size * 4 + byte % size) % 16) as u8);
            self.get([value, value]).i8x16_shuffle(low_bytes);
        } else {
            self.get([value]);
        }
        let code = &mut self.code();
        match (storage, ty.lane) {
            (Storage::F16, _) => {
                return Err(Diagnostic::bug(
                    Span::NONE,
                    "Wasm has no instruction that stores a float16",
                ));
            }
            (Storage::I8 | Storage::U8, _) if ty.is_vector() => code.v128_store32_lane(place, 0),
            (Storage::I16 | Storage::U16, _) if ty.is_vector() => code.v128_store64_lane(place, 0),
            _ if ty.is_vector() => code.v128_store(place),
            (Storage::I8 | Storage::U8, _) => code.i32_store8(place),
            (Storage::I16 | Storage::U16, _) => code.i32_store16(place),
            (_, Lane::I32 | Lane::Ptr) => code.i32_store(place),
            (_, Lane::I64) => code.i64_store(place),
            (_, Lane::F32) => code.f32_store(place),
            (_, Lane::F64) => code.f64_store(place),
        };
        Ok(())
    }
}

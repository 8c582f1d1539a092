//! Translates a function's control flow and calls to CLIF.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{
    self, AbiParam, Block, ExtFuncData, ExternalName, FuncRef, InstBuilder, MemFlagsData,
    Signature, SourceLoc, StackSlotData, StackSlotKind, UserExternalName, UserFuncName, Value,
};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

use super::ops::{Home, QUADS, Quads, clif_type, quads};
use super::{FUNCTIONS, Options, WIDE_LOOPS, cancellation};
use crate::Line;
use crate::lir::{FuncId, Function, FunctionKind, Inst, InstKind, Op, Program, Reg, Service};
use crate::wide::{self, WideLoop};
use tirlab_ir::Map;
use tirlab_source::{Result, Span, unsupported};

pub(super) struct Translated {
    pub(super) clif: ir::Function,
    /// By the number of a source location.
    pub(super) spans: Vec<Span>,
    pub(super) loops: Vec<WideLoop>,
    pub(super) remarks: Vec<Line>,
}

pub(super) struct Translator<'a> {
    pub(super) builder: FunctionBuilder<'a>,
    pub(super) function: &'a Function,
    pub(super) options: &'a Options,
    pub(super) homes: Vec<Home>,
    pub(super) context: Value,
    program: &'a Program,
    summary: &'a wide::Summary,
    /// Returns a nonzero status.
    failure: Option<Block>,
    /// For each enclosing loop, where `Continue` and `Break` go.
    exits: Vec<[Block; 2]>,
    callees: Map<(u32, u32), FuncRef>,
    spans: Vec<Span>,
    loops: Vec<WideLoop>,
    remarks: Vec<Line>,
}

fn signature(params: impl IntoIterator<Item = ir::Type>, result: Option<ir::Type>) -> Signature {
    let params = [I64].into_iter().chain(params).map(AbiParam::new).collect();
    Signature {
        params,
        returns: result.into_iter().map(AbiParam::new).collect(),
        call_conv: CallConv::SystemV,
    }
}

fn signature_of(function: &Function) -> Signature {
    signature(
        function.regs[..function.params]
            .iter()
            .copied()
            .map(clif_type),
        Some(I32),
    )
}

pub(super) fn translate(
    program: &Program,
    function: &Function,
    isa: &dyn TargetIsa,
    options: &Options,
) -> Result<Translated> {
    let number = program
        .functions
        .element_offset(function)
        .unwrap_or_default() as u32;
    let mut clif = ir::Function::with_name_signature(
        UserFuncName::user(FUNCTIONS, number),
        signature_of(function),
    );
    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut clif, &mut scratch);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    builder.seal_block(entry);
    let params = builder.block_params(entry).to_vec();
    let summary = wide::Summary::of(function);
    let mut translator = Translator {
        builder,
        function,
        options,
        homes: vec![Home::Unset; function.regs.len()],
        context: params[0],
        program,
        summary: &summary,
        failure: None,
        exits: Vec::new(),
        callees: Map::default(),
        spans: Vec::new(),
        loops: Vec::new(),
        remarks: Vec::new(),
    };
    for (home, param) in translator.homes.iter_mut().zip(&params[1..]) {
        *home = Home::Values([*param; QUADS]);
    }
    if translator.list(&function.body)? {
        translator.locate(function.span);
        translator.leave(0);
    }
    if let Some(failure) = translator.failure {
        translator.enter(failure);
        translator.leave(1);
    }
    let Translator {
        builder,
        spans,
        loops,
        remarks,
        ..
    } = translator;
    builder.finalize(isa.frontend_config());
    Ok(Translated {
        clif,
        spans,
        loops,
        remarks,
    })
}

impl Translator<'_> {
    fn locate(&mut self, span: Span) {
        if self.options.listings {
            if self.spans.last() != Some(&span) {
                self.spans.push(span);
            }
            self.builder
                .set_srcloc(SourceLoc::new(self.spans.len() as u32 - 1));
        }
    }

    /// Goes on in a block to which every jump has been made.
    fn enter(&mut self, block: Block) {
        self.builder.switch_to_block(block);
        self.builder.seal_block(block);
    }

    fn leave(&mut self, status: i64) {
        let status = self.builder.ins().iconst(I32, status);
        self.builder.ins().return_(&[status]);
    }

    fn jump(&mut self, block: Block) {
        self.builder.ins().jump(block, &[]);
    }

    fn branch(&mut self, condition: Value, [then, otherwise]: [Block; 2]) {
        self.builder
            .ins()
            .brif(condition, then, &[], otherwise, &[]);
    }

    fn blocks<const N: usize>(&mut self) -> [Block; N] {
        std::array::from_fn(|_| self.builder.create_block())
    }

    fn failure(&mut self) -> Block {
        let failure = *self
            .failure
            .get_or_insert_with(|| self.builder.create_block());
        self.builder.set_cold_block(failure);
        failure
    }

    /// Whether control reaches the end of `body`.
    fn list(&mut self, body: &[Inst]) -> Result<bool> {
        for inst in body {
            self.locate(inst.span);
            match (&inst.kind, self.exits.last().copied()) {
                (InstKind::Continue, Some([next, _])) | (InstKind::Break, Some([_, next])) => {
                    self.jump(next)
                }
                (InstKind::Break | InstKind::Continue, None) => {
                    unsupported!(inst.span, "`break` or `continue` outside a loop")
                }
                (InstKind::Return, _) => self.leave(0),
                _ => {
                    self.inst(inst)?;
                    continue;
                }
            }
            return Ok(false);
        }
        Ok(true)
    }

    fn list_then(&mut self, body: &[Inst], next: Block) -> Result<()> {
        if self.list(body)? {
            self.jump(next);
        }
        Ok(())
    }

    fn inst(&mut self, inst: &Inst) -> Result<()> {
        match &inst.kind {
            InstKind::Set(reg, Op::Const(bits)) if !self.summary.is_variable(*reg) => {
                self.homes[reg.index()] = Home::Constant(*bits)
            }
            InstKind::Set(reg, op) => {
                let values = self.compute(*op, self.function.ty(*reg));
                self.set(*reg, values);
            }
            InstKind::Store(address, storage, value) => self.store(*address, *storage, *value),
            InstKind::MaskedStore(address, mask, value) => {
                self.masked_store(*address, *mask, *value)
            }
            InstKind::Prefetch(_) => {}
            InstKind::CopyBytes { to, from, bytes } => {
                let args = [*to, *from, *bytes].map(|reg| self.scalar(reg));
                self.call_pointer(Service::Copy, &args, None);
            }
            InstKind::Release(address) => {
                let address = self.scalar(*address);
                self.service(Service::Release, &[address], None);
            }
            InstKind::If {
                condition,
                then,
                otherwise,
            } => self.if_else(*condition, then, otherwise)?,
            InstKind::For {
                counter,
                start,
                end,
                body,
            } => match self.offer_to_wide(inst) {
                Some(compiled) => self.call_wide(compiled),
                None => self.counted_loop(*counter, [*start, *end], body, inst)?,
            },
            InstKind::Loop(body) => {
                let [head, after] = self.blocks();
                self.jump(head);
                self.builder.switch_to_block(head);
                self.leave_if_cancelled();
                self.loop_body(body, [head, after])?;
                self.builder.seal_block(head);
                self.enter(after);
            }
            InstKind::Call(callee, args) => self.call(*callee, args),
            InstKind::Extern { name, .. } => {
                unsupported!(
                    inst.span,
                    "calling the C function `{name}` from machine code"
                )
            }
            InstKind::Parallel {
                task,
                captures,
                count,
            } => {
                let task = self.callee(*task);
                let args = [
                    self.builder.ins().func_addr(I64, task),
                    self.scalar(*captures),
                    self.scalar(*count),
                ];
                let call = self.service(Service::Parallel, &args, Some(I32));
                self.check_status(call);
            }
            InstKind::Trap {
                condition,
                site,
                values,
            } => self.trap(*condition, *site, *values),
            InstKind::Break | InstKind::Continue | InstKind::Return => {}
        }
        Ok(())
    }

    fn if_else(&mut self, condition: Reg, then: &[Inst], otherwise: &[Inst]) -> Result<()> {
        let (condition, [first, second, after]) = (self.scalar(condition), self.blocks());
        self.branch(condition, [first, second]);
        for (block, body) in [(first, then), (second, otherwise)] {
            self.enter(block);
            self.list_then(body, after)?;
        }
        self.enter(after);
        Ok(())
    }

    fn trap(&mut self, condition: Reg, site: u32, values: [Reg; 2]) {
        let (condition, [report, after]) = (self.scalar(condition), self.blocks());
        self.builder.set_cold_block(report);
        self.branch(condition, [report, after]);
        self.enter(report);
        let args = [
            self.builder.ins().iconst(I64, i64::from(site)),
            self.scalar(values[0]),
            self.scalar(values[1]),
        ];
        self.service(Service::Trap, &args, None);
        self.leave(1);
        self.enter(after);
    }

    /// The nest in long vectors, if it has vectors and `wide` takes it.
    fn offer_to_wide(&mut self, nest: &Inst) -> Option<WideLoop> {
        if !self.options.wide || !wide::has_vectors(self.function, nest) {
            return None;
        }
        // `wide` never looks whether the call was cancelled, so it only gets the loops inside a long one.
        if self.options.cancellable && cancellation::is_long(self.summary, nest) {
            return None;
        }

        let reason = match wide::compile(
            self.function,
            self.summary,
            nest,
            self.options.instruction_set,
        ) {
            Ok(compiled) => return Some(compiled),
            Err(reason) => reason,
        };
        // The loops inside are offered next, so only vectors outside them are lost.
        if wide::has_own_vectors(self.function, nest) {
            let name = self.function.origin.escape_debug();
            let text = format!("a loop of `{name}` runs in 128-bit vectors: {reason}");
            self.remarks
                .push(Line::new(text, nest.span).within(&self.function.origin));
        }
        None
    }

    fn loop_body(&mut self, body: &[Inst], exits: [Block; 2]) -> Result<()> {
        self.exits.push(exits);
        self.list_then(body, exits[0])?;
        self.exits.pop();
        Ok(())
    }

    fn counted_loop(
        &mut self,
        counter: Reg,
        [start, end]: [Reg; 2],
        body: &[Inst],
        nest: &Inst,
    ) -> Result<()> {
        let [head, latch, after] = self.blocks();
        let index = self.builder.append_block_param(head, I64);
        let repeat_from = |this: &mut Self, index: Value| {
            let end = this.scalar(end);
            let more = this.builder.ins().icmp(IntCC::SignedLessThan, index, end);
            this.builder
                .ins()
                .brif(more, head, &[index.into()], after, &[]);
        };
        let start = self.scalar(start);
        repeat_from(self, start);
        self.builder.switch_to_block(head);
        self.homes[counter.index()] = Home::Values([index; QUADS]);
        self.loop_body(body, [latch, after])?;
        self.enter(latch);
        self.locate(nest.span);
        if cancellation::looks_in_each_iteration(self.summary, nest) {
            self.leave_if_cancelled();
        }
        let next = self.builder.ins().iadd_imm_s(index, 1);
        repeat_from(self, next);
        self.builder.seal_block(head);
        self.enter(after);
        Ok(())
    }

    fn set(&mut self, reg: Reg, values: Quads) {
        if !self.summary.is_variable(reg) {
            self.homes[reg.index()] = Home::Values(values);
            return;
        }
        let ty = self.function.ty(reg);
        let variables = match self.homes[reg.index()] {
            Home::Variables(variables) => variables,
            _ => {
                let mut variables = [self.builder.declare_var(clif_type(ty)); QUADS];
                quads(ty)
                    .skip(1)
                    .for_each(|quad| variables[quad] = self.builder.declare_var(clif_type(ty)));
                variables
            }
        };
        self.homes[reg.index()] = Home::Variables(variables);
        for quad in quads(ty) {
            self.builder.def_var(variables[quad], values[quad]);
        }
    }

    fn import(
        &mut self,
        namespace: u32,
        index: u32,
        signature: impl FnOnce() -> Signature,
    ) -> FuncRef {
        *self.callees.entry((namespace, index)).or_insert_with(|| {
            let name = ExternalName::User(
                self.builder
                    .func
                    .declare_imported_user_function(UserExternalName { namespace, index }),
            );
            let signature = self.builder.import_signature(signature());
            self.builder.import_function(ExtFuncData {
                name,
                signature,
                colocated: true,
                patchable: false,
            })
        })
    }

    fn callee(&mut self, callee: FuncId) -> FuncRef {
        let function = &self.program.functions[callee.index()];
        self.import(FUNCTIONS, callee.0, || signature_of(function))
    }

    fn call(&mut self, callee: FuncId, args: &[Reg]) {
        let kinds = (
            self.function.kind,
            self.program.functions[callee.index()].kind,
        );
        let clock = |this: &mut Self, kernel: i64| {
            if this.options.profile && kinds == (FunctionKind::Host, FunctionKind::Kernel) {
                let kernel = this.builder.ins().iconst(I64, kernel);
                this.service(Service::Clock, &[kernel], None);
            }
        };
        clock(self, -1);
        let args: Vec<Value> = [self.context]
            .into_iter()
            .chain(args.iter().map(|arg| self.scalar(*arg)))
            .collect();
        let function = self.callee(callee);
        let call = self.builder.ins().call(function, &args);
        self.check_status(call);
        clock(self, callee.0.into());
        self.leave_if_cancelled();
    }

    fn leave_if_cancelled(&mut self) {
        if !self.options.cancellable {
            return;
        }
        let flag = self.field(Service::Cancelled);
        let is_set = self
            .builder
            .ins()
            .atomic_load(I8, MemFlagsData::trusted(), flag);
        let (failure, [after]) = (self.failure(), self.blocks());
        self.branch(is_set, [failure, after]);
        self.enter(after);
    }

    /// Passes the loop's registers, in and out, through a record on the stack.
    fn call_wide(&mut self, compiled: WideLoop) {
        let bytes = (compiled.record_bytes + wide::SLOT_BYTES) as u32;
        let record = self.builder.create_sized_stack_slot(StackSlotData::new(
            StackSlotKind::ExplicitSlot,
            bytes,
            4,
        ));
        let record = self
            .builder
            .ins()
            .stack_addr(I64, record, wide::SLOT_BYTES as i32 - 1);
        let record = self
            .builder
            .ins()
            .band_imm_s(record, -(wide::SLOT_BYTES as i64));
        let offsets = (0..).step_by(wide::SLOT_BYTES);
        for (shared, offset) in compiled.shared.iter().zip(offsets.clone()) {
            if !matches!(self.homes[shared.reg.index()], Home::Unset) {
                self.store_whole(record, offset, shared.reg);
            }
        }
        let function = self.import(WIDE_LOOPS, self.loops.len() as u32, || {
            signature([I64], Some(I32))
        });
        let call = self.builder.ins().call(function, &[self.context, record]);
        self.check_status(call);
        for (shared, offset) in compiled
            .shared
            .iter()
            .zip(offsets)
            .filter(|(shared, _)| shared.is_set)
        {
            let values = self.load_whole(record, offset, self.function.ty(shared.reg));
            self.set(shared.reg, values);
        }
        self.loops.push(compiled);
    }

    fn check_status(&mut self, call: ir::Inst) {
        let (status, failure, [after]) = (
            self.builder.inst_results(call)[0],
            self.failure(),
            self.blocks(),
        );
        self.branch(status, [failure, after]);
        self.enter(after);
    }

    pub(super) fn field(&mut self, service: Service) -> Value {
        self.builder
            .ins()
            .load(I64, MemFlagsData::trusted(), self.context, service.offset())
    }

    pub(super) fn service(
        &mut self,
        service: Service,
        args: &[Value],
        result: Option<ir::Type>,
    ) -> ir::Inst {
        self.call_pointer(service, &[&[self.context], args].concat(), result)
    }

    fn call_pointer(
        &mut self,
        service: Service,
        args: &[Value],
        result: Option<ir::Type>,
    ) -> ir::Inst {
        let signature = self
            .builder
            .import_signature(signature(args[1..].iter().map(|_| I64), result));
        let pointer = self.field(service);
        self.builder.ins().call_indirect(signature, pointer, args)
    }
}

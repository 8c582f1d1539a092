//! The low-level IR as text. `docs/codegen.md` describes the notation.

use std::fmt;

use super::{
    Address, FuncId, Function, FunctionKind, Inst, InstKind, Lane, Op, Port, Program, Reg, Storage,
    Type,
};
use crate::Line;
use tirlab_ir::join;
use tirlab_source::Span;

impl Program {
    /// The entry's ports, the constants, and then each function.
    pub fn listing(&self) -> Vec<Line> {
        let mut header = vec![format!("entry {}", function_name(self, self.entry))];
        let signature = &self.signature;
        header.extend(signature.inputs.iter().map(|port| port_text("input", port)));
        header.extend(
            signature
                .outputs
                .iter()
                .map(|port| port_text("output", port)),
        );
        for (index, constant) in self.constants.iter().enumerate() {
            let (dtype, shape) = (constant.dtype(), constant.shape());
            header.push(format!("constant {index}: {dtype} {shape:?}"));
        }
        let mut lines: Vec<Line> = header
            .into_iter()
            .map(|text| Line::new(text, Span::NONE))
            .collect();
        for (function, id) in self.functions.iter().zip((0..).map(FuncId)) {
            lines.push(Line::new("", Span::NONE));
            let mut printer = Printer {
                program: self,
                function,
                lines: &mut lines,
                depth: 0,
            };
            printer.function(id);
        }
        lines
    }
}

fn port_text(role: &str, port: &Port) -> String {
    let name = port.name.escape_debug();
    format!(
        "{role} {name}: {} {} at slot {}",
        port.dtype, port.dims, port.slot
    )
}

/// Names need not be unique, so each has its number.
fn function_name(program: &Program, id: FuncId) -> String {
    match program.functions.get(id.index()) {
        Some(function) => format!("@{}.{}", id.0, function.name.escape_debug()),
        None => format!("@{}", id.0),
    }
}

struct Printer<'a> {
    program: &'a Program,
    function: &'a Function,
    lines: &'a mut Vec<Line>,
    depth: usize,
}

impl Printer<'_> {
    fn line(&mut self, text: &str, span: Span) {
        let line = Line::new("    ".repeat(self.depth) + text, span);
        self.lines.push(line.within(&self.function.origin));
    }

    /// Prints `opening` and `body`, and leaves the brace open.
    fn block(&mut self, opening: &str, body: &[Inst], span: Span) {
        self.line(&format!("{opening} {{"), span);
        self.depth += 1;
        for inst in body {
            self.inst(inst);
        }
        self.depth -= 1;
    }

    fn function(&mut self, id: FuncId) {
        let function = self.function;
        let kind = match function.kind {
            FunctionKind::Host => "host",
            FunctionKind::Kernel => "kernel",
            FunctionKind::Task => "task",
        };
        let params = (0..function.params as u32).map(|reg| typed(function, Reg(reg)));
        let opening = format!(
            "{kind} {}({})",
            function_name(self.program, id),
            join(params)
        );
        self.block(&opening, &function.body, function.span);
        self.line("}", function.span);
    }

    fn inst(&mut self, inst: &Inst) {
        let text = inst_text(self.program, self.function, inst);
        let mut bodies = inst.bodies();
        let Some(first) = bodies.next() else {
            return self.line(&text, inst.span);
        };
        self.block(&text, first, inst.span);
        if let Some(otherwise) = bodies.find(|body| !body.is_empty()) {
            self.block("} else", otherwise, inst.span);
        }
        self.line("}", inst.span);
    }
}

fn typed(function: &Function, reg: Reg) -> String {
    format!("{reg}: {}", function.ty(reg))
}

/// One instruction, without its bodies.
pub(super) fn inst_text(program: &Program, function: &Function, inst: &Inst) -> String {
    match &inst.kind {
        InstKind::Set(reg, op) => {
            format!(
                "{} = {}",
                typed(function, *reg),
                op_text(*op, function.ty(*reg))
            )
        }
        InstKind::Store(address, storage, value) => format!("store{storage} {address}, {value}"),
        InstKind::MaskedStore(address, mask, value) => {
            format!("store {address}, {value} where {mask}")
        }
        InstKind::Prefetch(address) => format!("prefetch {address}"),
        InstKind::CopyBytes { to, from, bytes } => format!("copy_bytes {to}, {from}, {bytes}"),
        InstKind::Release(address) => format!("release {address}"),
        InstKind::If { condition, .. } => format!("if {condition}"),
        InstKind::For {
            counter,
            start,
            end,
            ..
        } => format!("for {counter} in {start}..{end}"),
        InstKind::Loop(_) => "loop".to_owned(),
        InstKind::Break => "break".to_owned(),
        InstKind::Continue => "continue".to_owned(),
        InstKind::Return => "return".to_owned(),
        InstKind::Call(callee, args) => {
            format!("call {}({})", function_name(program, *callee), join(args))
        }
        InstKind::Extern { name, args, result } => {
            let call = format!("extern {}({})", name.escape_debug(), join(args));
            match result {
                Some(result) => format!("{} = {call}", typed(function, *result)),
                None => call,
            }
        }
        InstKind::Parallel {
            task,
            captures,
            count,
        } => {
            format!(
                "parallel {}({captures}) over {count}",
                function_name(program, *task)
            )
        }
        InstKind::Trap {
            condition,
            site,
            values,
        } => {
            let site = program.traps.get(*site as usize);
            let message = site.map(|site| site.message(values.map(|value| format!("{{{value}}}"))));
            format!("trap if {condition}, {:?}", message.unwrap_or_default())
        }
    }
}

fn op_text(op: Op, ty: Type) -> String {
    let lowercase = |name: &dyn fmt::Debug| format!("{name:?}").to_lowercase();
    match op {
        Op::Const(bits) => match ty.lane {
            Lane::I32 => (bits as i32).to_string(),
            Lane::I64 | Lane::Ptr => (bits as i64).to_string(),
            Lane::F32 => format!("{:?}", f32::from_bits(bits as u32)),
            Lane::F64 => format!("{:?}", f64::from_bits(bits)),
        },
        Op::Copy(a) => a.to_string(),
        Op::Unary(op, a) => format!("{} {a}", lowercase(&op)),
        Op::Binary(op, a, b) => format!("{} {a}, {b}", lowercase(&op)),
        Op::MulAdd(a, b, c) => format!("muladd {a}, {b}, {c}"),
        Op::DotAdd(packing, a, b, c) => format!("dotadd.{} {a}, {b}, {c}", lowercase(&packing)),
        Op::Compare(comparison, a, b) => format!("{} {a}, {b}", lowercase(&comparison)),
        Op::Select(condition, a, b) => format!("select {condition}, {a}, {b}"),
        Op::Convert {
            value,
            signed: true,
        } => format!("convert {value}"),
        Op::Convert {
            value,
            signed: false,
        } => format!("convertu {value}"),
        Op::Bitcast(a) => format!("bitcast {a}"),
        Op::Splat(a) => format!("splat {a}"),
        Op::Extract(vector, lane) => format!("extract {vector}[{lane}]"),
        Op::Insert(vector, lane, value) => format!("insert {vector}[{lane}], {value}"),
        Op::Shuffle(a, b, picks) => {
            format!(
                "shuffle {a}, {b}, [{}]",
                join(picks.iter().take(ty.lanes.into()))
            )
        }
        Op::Offset(base, bytes) => format!("offset {base}, {bytes}"),
        Op::Load(address, storage) => format!("load{storage} {address}"),
        Op::MaskedLoad(address, mask) => format!("load {address} where {mask}"),
        Op::Constant(index) => format!("constant {index}"),
        Op::Allocate(bytes) => format!("allocate {bytes}"),
        Op::Output(index, bytes) => format!("output {index}, {bytes}"),
    }
}

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "r{}", self.0)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{:?}", self.lane).to_lowercase())?;
        if self.is_vector() {
            write!(f, "x{}", self.lanes)?;
        }
        Ok(())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.offset {
            0 => write!(f, "[{}]", self.base),
            ..0 => write!(f, "[{} - {}]", self.base, self.offset.unsigned_abs()),
            _ => write!(f, "[{} + {}]", self.base, self.offset),
        }
    }
}

/// The suffix of a load or a store.
impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Storage::Whole => Ok(()),
            narrow => f.write_str(&format!(".{narrow:?}").to_lowercase()),
        }
    }
}

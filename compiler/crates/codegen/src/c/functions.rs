//! One C function for each of the program's.

use super::operations::{BEYOND_C, c_type, expression, is_beyond_c, name, signed, store};
use super::text::identifier;
use crate::lir::{FuncId, Function, Inst, InstKind, Lane, Program, Reg, walk};
use tirlab_ir::join;
use tirlab_source::{Diagnostic, Result};

pub(super) fn emit(program: &Program) -> Result<String> {
    let mut writer = Writer {
        program,
        text: String::new(),
        depth: 0,
    };
    let functions = || program.functions.iter().zip((0..).map(FuncId));
    for (function, id) in functions() {
        let mut is_beyond = function.regs.iter().any(|ty| ty.bytes() > 16);
        walk(&function.body, &mut |inst| {
            is_beyond |= is_beyond_c(&inst.kind)
        });
        if is_beyond {
            return Err(Diagnostic::bug(
                function.span,
                "code for another machine was handed to the C generator",
            ));
        }
        writer.line(format!("{};", writer.prototype(function, id)));
    }
    for (function, id) in functions() {
        writer.line(format!("\n{} {{", writer.prototype(function, id)));
        writer.depth = 1;
        let mut is_set = vec![false; function.regs.len()];
        walk(&function.body, &mut |inst| {
            if let Some(reg) = inst
                .result()
                .filter(|reg| !std::mem::replace(&mut is_set[reg.index()], true))
            {
                writer.line(format!("{} {};", c_type(function.ty(reg)), name(reg)));
            }
        });
        function
            .body
            .iter()
            .for_each(|inst| writer.inst(function, inst));
        writer.line("return 0;");
        writer.depth = 0;
        writer.line("}");
    }
    writer.line(format!(
        "\n#define tlEntry {}",
        writer.symbol(program.entry)
    ));
    Ok(writer.text)
}

struct Writer<'a> {
    program: &'a Program,
    text: String,
    depth: usize,
}

impl Writer<'_> {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text
            .extend(std::iter::repeat_n("    ", self.depth).chain([line.as_ref(), "\n"]));
    }

    fn symbol(&self, id: FuncId) -> String {
        format!(
            "tlFunction{}_{}",
            id.0,
            identifier(&self.program.functions[id.index()].name)
        )
    }

    /// Inlining kernels into one huge host function would only slow the C compiler.
    fn prototype(&self, function: &Function, id: FuncId) -> String {
        let params = (0..function.params as u32)
            .map(|reg| format!(", {} {}", c_type(function.ty(Reg(reg))), name(Reg(reg))));
        let params: String = params.collect();
        format!(
            "static __attribute__((noinline)) int {}(TL_MAYBE_UNUSED tlContext *context{params})",
            self.symbol(id)
        )
    }

    fn block(&mut self, opening: impl AsRef<str>, function: &Function, body: &[Inst]) {
        self.line(opening);
        self.depth += 1;
        body.iter().for_each(|inst| self.inst(function, inst));
        self.depth -= 1;
    }

    fn inst(&mut self, function: &Function, inst: &Inst) {
        let line = match &inst.kind {
            InstKind::Set(reg, op) => format!(
                "{} = {};",
                name(*reg),
                expression(function, function.ty(*reg), *op)
            ),
            InstKind::Store(address, storage, value) => {
                store(*address, *storage, function.ty(*value), *value)
            }
            InstKind::MaskedStore(..) => BEYOND_C.to_owned(),
            InstKind::Prefetch(address) => {
                format!(
                    "__builtin_prefetch((void *)({} + {}));",
                    name(address.base),
                    address.offset
                )
            }
            InstKind::CopyBytes { to, from, bytes } => {
                format!(
                    "if ({2}) memmove((void *){}, (void *){}, {2});",
                    name(*to),
                    name(*from),
                    name(*bytes)
                )
            }
            InstKind::Release(address) => format!("tlRelease(context, {});", name(*address)),
            InstKind::If {
                condition,
                then,
                otherwise,
            } => {
                self.block(format!("if ({}) {{", name(*condition)), function, then);
                if !otherwise.is_empty() {
                    self.block("} else {", function, otherwise);
                }
                "}".into()
            }
            InstKind::For {
                counter,
                start,
                end,
                body,
            } => {
                let test = format!(
                    "{} < {}",
                    signed(function, *counter),
                    signed(function, *end)
                );
                self.block(
                    format!(
                        "for ({0} = {1}; {test}; {0}++) {{",
                        name(*counter),
                        name(*start)
                    ),
                    function,
                    body,
                );
                "}".into()
            }
            InstKind::Loop(body) => {
                self.block("for (;;) {", function, body);
                "}".into()
            }
            InstKind::Break => "break;".into(),
            InstKind::Continue => "continue;".into(),
            InstKind::Return => "return 0;".into(),
            InstKind::Call(callee, args) => {
                let args: String = args.iter().map(|&arg| format!(", {}", name(arg))).collect();
                format!("if ({}(context{args})) return 1;", self.symbol(*callee))
            }
            InstKind::Extern {
                name: callee,
                args,
                result,
            } => {
                let args = args.iter().map(|&arg| match function.ty(arg).lane {
                    Lane::Ptr => format!("(void *){}", name(arg)),
                    _ => signed(function, arg),
                });
                let target = result
                    .map(|result| format!("{} = ({})", name(result), c_type(function.ty(result))));
                format!(
                    "{}{}({});",
                    target.unwrap_or_default(),
                    identifier(callee),
                    join(args)
                )
            }
            InstKind::Parallel {
                task,
                captures,
                count,
            } => {
                format!(
                    "if (tlParallel(context, {}, {}, {})) return 1;",
                    self.symbol(*task),
                    name(*captures),
                    name(*count)
                )
            }
            InstKind::Trap {
                condition,
                site,
                values: [a, b],
            } => {
                format!(
                    "if ({}) return tlTrap(context, {site}, {}, {}), 1;",
                    name(*condition),
                    name(*a),
                    name(*b)
                )
            }
        };
        self.line(line);
    }
}

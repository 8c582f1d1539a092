//! The printer: TVMScript that tirlab and TVM both read back, and Relay text for Relay's functions.

mod attr;
mod block;
mod constants;
mod expr;
mod graph;
mod lines;
mod literal;
mod module;
mod names;
mod relay;
mod stmt;
mod table;
mod types;
mod wrap;

use std::fmt;
use std::ops::Range;

use self::constants::Constants;
use self::lines::Lines;
use self::names::Names;
use super::graph::{Op, Var};
use super::tir::{self, Expr, Stmt};
use super::{Attr, Map, Module, Name};
use tirlab_source::{Span, with_deep_stack};

/// Which releases of TVM the text is spelled for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Era {
    /// TVM 0.27.
    #[default]
    Current,
    /// Releases up to 0.23.
    Classic,
}

/// Which functions of a module to print.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Filter {
    /// Every function.
    #[default]
    All,
    /// The functions on whole tensors.
    Graph,
    /// The kernels.
    Tir,
}

/// How to print a module.
#[derive(Clone, Copy, Debug, Default)]
pub struct PrintOptions {
    /// Which releases of TVM to spell for.
    pub era: Era,
    /// Whether to write the metadata table. Without it, only the values of small constants are shown.
    pub constants: bool,
    /// Which functions to print.
    pub filter: Filter,
    /// A width in columns, for text that is only to be read: it has bare numbers, no regions and no routine
    /// attributes, and its long lines are broken at their structure. Such text does not read back.
    pub compact: Option<usize>,
}

/// A module's text, and what its parts stand for. Ranges are in bytes, and sorted.
#[derive(Clone, Debug, Default)]
pub struct Printed {
    /// The text.
    pub text: String,
    /// Each line that came from the source, without its indentation, and where it came from. A line stands once for
    /// its statement, and then once for each other place that its operations came from.
    pub origins: Vec<(Range<usize>, Span)>,
    /// The line that defines each graph variable.
    pub nodes: Vec<(Range<usize>, Var)>,
    /// The lines of each function of the module.
    pub functions: Vec<(Range<usize>, Name)>,
}

/// Prints `module` as TVMScript, or as Relay text while it still has a function in Relay's dialect.
pub fn script(module: &Module, options: &PrintOptions) -> Printed {
    with_deep_stack(|| print_module(module, options))
}

fn print_module(module: &Module, options: &PrintOptions) -> Printed {
    let has_relay = module
        .graph_functions()
        .any(|(_, function)| &*function.dialect == Op::RELAY);
    if has_relay || !module.data_types.is_empty() {
        return relay::print(module, options);
    }
    let mut printer = Printer::new(options.era, Constants::new(module, options.constants));
    if let Some(width) = options.compact {
        printer.plain_integers = true;
        printer.lines.narrow = true;
        printer.lines.width = Some(width);
    }
    printer.module(module, options.filter);
    printer.lines.finish()
}

/// The state of printing TVMScript. Its methods are spread over this folder, by the kind of node.
#[derive(Default)]
struct Printer {
    era: Era,
    /// Whether every integer prints as a bare number, as in messages.
    plain_integers: bool,
    lines: Lines,
    names: Names,
    /// The identifier of each function of the module.
    globals: Map<Name, String>,
    constants: Constants,
    /// The declarations, still to be written, of variables that no statement defines.
    undeclared: Vec<String>,
    loop_ranges: Map<tir::Var, tir::Range>,
}

impl Printer {
    fn new(era: Era, constants: Constants) -> Printer {
        Printer {
            era,
            constants,
            ..Printer::default()
        }
    }

    fn for_messages() -> Printer {
        Printer {
            plain_integers: true,
            ..Printer::default()
        }
    }

    fn is_compact(&self) -> bool {
        self.lines.width.is_some()
    }

    fn spelling(&self, current: &'static str, classic: &'static str) -> &'static str {
        if self.era == Era::Classic {
            classic
        } else {
            current
        }
    }

    /// Writes what `print` writes one level deeper. The names that it defines end with it.
    fn nested(&mut self, print: impl FnOnce(&mut Printer)) {
        let scope = self.names.enter();
        self.lines.indent();
        print(self);
        self.lines.dedent();
        self.names.leave(scope);
    }
}

/// The short form of messages: integers have no `T.int64(…)` around them.
impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Printer::for_messages().expr(self))
    }
}

impl fmt::Display for Stmt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer = Printer::for_messages();
        printer.suite(self);
        f.write_str(printer.lines.finish().text.trim_end())
    }
}

impl fmt::Display for Attr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Printer::for_messages().attr(self))
    }
}

/// Today's spelling, with the metadata omitted.
impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&script(self, &PrintOptions::default()).text)
    }
}

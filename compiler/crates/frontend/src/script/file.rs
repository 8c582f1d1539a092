//! Finds the programs in a Python file. What stands around them is run as far as it can be, and otherwise ignored.

use ruff_python_ast::{Expr, ModModule, Stmt};

use super::closure::{self, Body, Closure};
use super::era::Era;
use super::node::branches;
use super::{Dialects, Node, NodeKind, Parser, Value, ir};
use tirlab_ir::{Module, Name, Set};
use tirlab_source::{Diagnostic, Diagnostics, Result, Span};

/// An `@I.ir_module` class, or neighbouring functions that stand in none.
pub struct ParsedModule {
    pub name: Name,
    pub span: Span,
    /// Functions with errors are left out.
    pub module: Module,
    pub diagnostics: Diagnostics,
    is_class: bool,
}

#[derive(Default)]
struct Search {
    found: Vec<ParsedModule>,
    /// Programs have an allowance of their own, which the Python around them cannot use up.
    steps_for_programs: usize,
}

/// Every program in the file, in the order of the text.
pub fn parse(text: &str, file: &ModModule, dialects: &Dialects) -> Vec<ParsedModule> {
    let mut parser = Parser::new(text, Era::of(text, file), dialects);
    parser.state::<Search>().steps_for_programs = parser.steps_left;
    Block::default().search(&mut parser, &file.body);
    let mut found = std::mem::take(&mut parser.state::<Search>().found);
    // Functions that stand outside a class only to be used in it are no program of their own.
    let classes = found.iter().filter(|parsed| parsed.is_class);
    let members: Set<Span> = classes
        .flat_map(|class| class.module.functions().map(|(_, it)| it.span()))
        .collect();
    found.retain(|parsed| {
        let has_own = parsed
            .module
            .functions()
            .any(|(_, function)| !members.contains(&function.span()));
        parsed.is_class || has_own || parsed.diagnostics.has_errors()
    });
    found.sort_by_key(|parsed| parsed.span);
    found
}

/// Runs the body of a Python function that holds programs.
pub(super) fn search(parser: &mut Parser<'_>, body: &[Stmt]) -> Result<()> {
    if parser.symbols.is_some() {
        return Err(Diagnostic::unsupported(
            Span::NONE,
            "calling a Python function that defines programs from a program",
        ));
    }
    parser.with_token(Dialects::DEFAULT_TOKEN, |parser| {
        Block::default().search(parser, body)
    });
    Ok(())
}

/// The search of a file, or of one Python function.
#[derive(Default)]
struct Block {
    /// The functions so far that stand in no class.
    bare: Option<ParsedModule>,
    /// Python functions with programs inside.
    holders: Vec<(Value, Span)>,
}

impl Block {
    fn search(mut self, parser: &mut Parser<'_>, body: &[Stmt]) {
        self.visit_all(parser, body);
        parser.state::<Search>().found.extend(self.bare);
        let returned = parser.returned.take();
        for (holder, span) in self.holders {
            if let Some(closure) = holder
                .as_object::<Closure>()
                .filter(|closure| !closure.was_called.get())
            {
                // Errors in its programs are kept with them, and no others matter.
                drop(closure.run_uncalled(parser, span));
            }
        }
        parser.returned = returned;
    }

    fn visit_all(&mut self, parser: &mut Parser<'_>, body: &[Stmt]) {
        for node in body.iter().map(Node) {
            if parser.returned.is_none()
                && let Err(error) = self.visit(parser, node)
            {
                forget(parser, node, &error.or_at(node.span()));
            }
        }
    }

    fn visit(&mut self, parser: &mut Parser<'_>, node: Node<'_>) -> Result<()> {
        if is_program(parser, node) {
            self.read_program(parser, node);
            return Ok(());
        }
        match node.0 {
            Stmt::If(branch) => {
                for (test, body) in branches(branch) {
                    match test.map_or(Ok(true), |test| parser.eval(test)?.flag()) {
                        Ok(false) => continue,
                        Ok(true) => self.visit_all(parser, body),
                        Err(error) => return self.visit_uncertain(parser, node, error),
                    }
                    break;
                }
            }
            Stmt::With(_) | Stmt::Try(_) => node
                .bodies()
                .into_iter()
                .for_each(|body| self.visit_all(parser, body)),
            _ if !holds_program(parser, node) => parser.dispatch(node.kind(), node)?,
            Stmt::FunctionDef(function) => {
                let holder = closure::function(parser, function, Body::Script)?;
                parser.define(&function.name, holder.clone());
                self.holders.push((holder, node.span()));
            }
            Stmt::ClassDef(class) => {
                parser.scoped(|parser| Block::default().search(parser, &class.body))
            }
            _ => {
                let error = Diagnostic::unsupported(
                    Span::NONE,
                    "a program that depends on a Python loop around it",
                );
                return self.visit_uncertain(parser, node, error);
            }
        }
        Ok(())
    }

    /// Finds the programs in a statement of which it is not known how often it runs.
    fn visit_uncertain(
        &mut self,
        parser: &mut Parser<'_>,
        node: Node<'_>,
        error: Diagnostic,
    ) -> Result<()> {
        if holds_program(parser, node) {
            forget(parser, node, &error);
            node.bodies()
                .into_iter()
                .for_each(|body| self.visit_all(parser, body));
        }
        Err(error)
    }

    fn read_program(&mut self, parser: &mut Parser<'_>, node: Node<'_>) {
        let name: Name = node.names().concat().into();
        let is_bare = node.kind() == NodeKind::FunctionDef;
        // A second function of one name starts another program.
        let joins = is_bare
            && self
                .bare
                .as_ref()
                .is_some_and(|bare| bare.module.get(&name).is_none());
        let mut parsed = self
            .bare
            .take_if(|_| joins)
            .unwrap_or_else(|| ParsedModule {
                name: name.clone(),
                span: node.span(),
                module: Module::default(),
                diagnostics: Diagnostics::default(),
                is_class: !is_bare,
            });
        parsed.span = parsed.span.join(node.span());

        exchange(parser, &mut parsed);
        let read = parser
            .dispatch(node.kind(), node)
            .and_then(|()| ir::finish(parser));
        if let Err(error) = read {
            parser.report(error.or_at(node.span()));
        }
        exchange(parser, &mut parsed);

        parser.define(
            &name,
            ir::reference(&parsed.module, is_bare.then_some(&name)),
        );
        let finished = if is_bare {
            self.bare.replace(parsed)
        } else {
            Some(parsed)
        };
        parser.state::<Search>().found.extend(finished);
    }
}

/// Swaps the parser between reading `parsed` and running the Python around it.
fn exchange(parser: &mut Parser<'_>, parsed: &mut ParsedModule) {
    std::mem::swap(&mut parser.module, &mut parsed.module);
    std::mem::swap(&mut parser.diagnostics, &mut parsed.diagnostics);
    let steps = parser.steps_left;
    parser.steps_left = std::mem::replace(&mut parser.state::<Search>().steps_for_programs, steps);
    parser.errors = 0;
}

fn is_program(parser: &mut Parser<'_>, node: Node<'_>) -> bool {
    // Reading a decorator's name is free, so that programs are found even when the allowance is spent.
    let steps = std::mem::replace(&mut parser.steps_left, node.span().range().len());
    let token = parser.decorated(node).map(|(token, _)| token);
    parser.steps_left = steps;
    token.is_some_and(|token| ![closure::MACRO_TOKEN, closure::INLINE_TOKEN].contains(&token))
}

fn holds_program(parser: &mut Parser<'_>, node: Node<'_>) -> bool {
    let mut inner = node.bodies().into_iter().flatten().map(Node);
    inner.any(|node| is_program(parser, node) || holds_program(parser, node))
}

/// Makes it an error to use any name that a statement which did not run might have changed.
fn forget(parser: &mut Parser<'_>, node: Node<'_>, cause: &Diagnostic) {
    let mut names = node.names();
    let changed = match node.0 {
        Stmt::Expr(statement) => statement.value.as_call_expr().map(|call| &*call.func),
        Stmt::Assign(assign) => assign.targets.first(),
        Stmt::AugAssign(assign) => Some(&*assign.target),
        _ => None,
    };
    let owner = changed.and_then(|expr| match expr {
        Expr::Attribute(attribute) => attribute.value.as_name_expr(),
        Expr::Subscript(subscript) => subscript.value.as_name_expr(),
        _ => None,
    });
    let is_container = |name: &&str| {
        matches!(
            parser.variables.get(name),
            Some(Value::Tuple(_) | Value::Dict(_) | Value::Attr(_))
        )
    };
    names.extend(owner.map(|name| name.id.as_str()).filter(is_container));
    for name in names {
        parser.define(name, Value::Failed(cause.clone()));
    }
    if !matches!(node.kind(), NodeKind::FunctionDef | NodeKind::ClassDef) {
        node.bodies()
            .into_iter()
            .flatten()
            .for_each(|inner| forget(parser, Node(inner), cause));
    }
}

//! The parser's state, and a function's header.

use tirlab_ir::tir::{Buffer, Param, PrimFunc, Stmt, Var};
use tirlab_ir::{Attr, Attrs, DType, Map, Name};
use tirlab_source::{Diagnostic, Result, limits};

use super::buffers::View;
use super::tokens::{Kind, Tokens};

pub(super) struct Parser<'a> {
    pub(super) tokens: Tokens<'a>,
    /// The printer makes every name unique in its function, so one table serves all scopes.
    pub(super) vars: Map<&'a str, Var>,
    pub(super) views: Map<&'a str, View<'a>>,
    /// The parameter or allocation that each pointer belongs to, by the pointer's name.
    pub(super) owners: Map<&'a str, Buffer>,
    /// The views that are declared in the scopes that are open.
    pub(super) declared: Vec<Buffer>,
    /// Declarations that must come before the statement being read.
    pub(super) pending: Vec<Stmt>,
    depth: usize,
}

impl<'a> Parser<'a> {
    pub(super) fn new(tokens: Tokens<'a>) -> Parser<'a> {
        let (vars, views, owners) = Default::default();
        Parser {
            tokens,
            vars,
            views,
            owners,
            declared: Vec::new(),
            pending: Vec::new(),
            depth: 0,
        }
    }

    /// Runs `work` one level further down the stack.
    pub(super) fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        // Each operation has its own parentheses, so a long sum is as deep as it is long.
        if self.depth >= limits::EXPRESSION_DEPTH {
            let message = format!(
                "the program is nested more than {} levels deep",
                limits::EXPRESSION_DEPTH
            );
            return Err(Diagnostic::limit(self.tokens.next.span, message));
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// Items with commas between them, in the two `brackets`.
    pub(super) fn list<T>(
        &mut self,
        brackets: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (open, close) = brackets.split_at(1);
        self.tokens.expect(open)?;
        let mut items = Vec::new();
        while !self.tokens.eat(close) {
            items.push(item(self)?);
            if !self.tokens.is(close) {
                self.tokens.expect(",")?;
            }
        }
        Ok(items)
    }

    pub(super) fn dtype(&mut self) -> Result<DType> {
        let dtype = DType::parse(self.tokens.next.text)
            .ok_or_else(|| self.tokens.expected("a data type"))?;
        self.tokens.take();
        Ok(dtype)
    }

    /// A name, and its type if this is its first appearance. A pointer's type is `Pointer(scope dtype)`.
    pub(super) fn variable(&mut self) -> Result<(&'a str, Var)> {
        let name = self.tokens.word()?;
        let span = self.tokens.last;
        let is_typed = self.tokens.is(":") && {
            let ty = self.tokens.ahead(1);
            ty == "Pointer" || DType::parse(ty).is_some()
        };
        if is_typed {
            self.tokens.take();
            let var = if self.tokens.eat("Pointer") {
                self.tokens.expect("(")?;
                let scope = if self.tokens.ahead(1) == ")" {
                    "global"
                } else {
                    self.tokens.word()?
                };
                let element = if self.tokens.is(")") {
                    DType::VOID
                } else {
                    self.dtype()?
                };
                self.tokens.expect(")")?;
                Var::pointer(identifier(name), element, scope)
            } else {
                Var::new(identifier(name), self.dtype()?)
            };
            self.vars.insert(name, var);
        }
        match self.vars.get(name) {
            Some(var) => Ok((name, var.clone())),
            None => Err(Diagnostic::invalid(
                span,
                format!("`{name}` is not defined"),
            )),
        }
    }

    /// A variable that is given its value here. TVM reuses one for several loops, which each need their own.
    pub(super) fn definition(&mut self) -> Result<Var> {
        let (name, var) = self.variable()?;
        let var = var.fresh(var.name().clone());
        self.vars.insert(name, var.clone());
        Ok(var)
    }

    /// `{"key": value, …}`. Values that the text does not hold, such as `meta[Target][0]`, are left out.
    pub(super) fn attributes(&mut self) -> Result<Attrs> {
        let entries = self.list("{}", |parser| {
            let key = parser.tokens.text()?;
            parser.tokens.expect(":")?;
            let value = match (parser.tokens.next.kind, parser.tokens.next.text) {
                (Kind::Text, text) => Some(Attr::from(text.trim_matches('"'))),
                (Kind::Number, text) => text.parse().ok().map(Attr::Int),
                (_, text @ ("True" | "False")) => Some(Attr::Bool(text == "True")),
                _ => None,
            };
            parser.tokens.skip_item()?;
            Ok(value.map(|value| (key, value)))
        })?;
        Ok(entries.into_iter().flatten().collect())
    }

    /// The items of `name = {…}`, if that comes next.
    fn section<T>(
        &mut self,
        name: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if !self.tokens.eat(name) {
            return Ok(Vec::new());
        }
        self.tokens.expect("=")?;
        self.list("{}", item)
    }

    pub(super) fn function(&mut self) -> Result<(Name, PrimFunc)> {
        let (start, mut name) = (self.tokens.next.span, None);
        if !self.tokens.is("primfn") {
            name = Some(identifier(self.tokens.word()?.trim_start_matches('@')));
            self.tokens.expect("=")?;
        }
        self.tokens.expect("primfn")?;
        let handles = self.list("()", Parser::variable)?;
        self.tokens.expect("->")?;
        let returns = if self.tokens.eat("(") {
            self.tokens.expect(")").map(|()| DType::VOID)
        } else {
            self.dtype()
        }?;
        let mut attrs = Attrs::new();
        if self.tokens.eat("attr") {
            self.tokens.expect("=")?;
            attrs = self.attributes()?;
        }
        self.section("buffers", Parser::view)?;
        // Up to 0.10 a lowered function has flat buffers, and a second map with the shapes that callers see.
        let mut described = Map::default();
        for section in ["buffer_map", "preflattened_buffer_map"] {
            described.extend(self.section(section, |parser| {
                let handle = parser.tokens.word()?;
                parser.tokens.expect(":")?;
                Ok((handle, parser.view()?))
            })?);
        }
        let params = handles
            .into_iter()
            .map(|(handle, var)| match described.get(handle) {
                Some(view) => Param::Buffer(self.own(view)),
                None => Param::Scalar(var),
            });
        let params = params.collect();
        let body = self.body()?;
        let symbol = attrs
            .get("global_symbol")
            .and_then(Attr::as_str)
            .map(identifier);
        let mut function = PrimFunc {
            returns,
            ..PrimFunc::new(params, body, start.join(self.tokens.last))
        };
        if attrs.flag("tir.noalias") {
            function.attrs.set(PrimFunc::NO_ALIAS, true);
        }
        Ok((name.or(symbol).unwrap_or_else(|| "main".into()), function))
    }
}

/// `i.outer` as TVMScript would name it.
pub(super) fn identifier(name: &str) -> Name {
    name.replace('.', "_").into()
}

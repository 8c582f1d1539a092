//! Gives a symbol of its own to each computed size of a kernel's parameters.
//!
//! Deep in a network, every size is a formula in the input's, and a kernel takes those as numbers. With a symbol for
//! its own input's size, its bounds are easy to prove, and layers at different depths can share it.

use tirlab_arith::{Analyzer, equal, simplify};
use tirlab_ir::tir::{
    BinaryOp, Buffer, Expr, Mutator, Param, PrimFunc, Substitution, Var, mutate_expr_children,
};
use tirlab_ir::{DType, Map, Set};

/// The kernel with as few sizes passed as numbers as can be, and those after its inputs. Says whether any went.
pub(super) fn with_named_sizes(kernel: &PrimFunc) -> (PrimFunc, bool) {
    let (mut kernel, mut changed) = (kernel.clone(), false);
    let mut scalars = scalars_of(&kernel);
    for var in scalars.clone() {
        let mut extents: Vec<&Expr> = kernel.buffers().flat_map(|buffer| &buffer.shape).collect();
        extents.retain(|extent| extent.uses(&var) && extent.dtype() == DType::I64);
        extents.dedup();
        let named = extents
            .into_iter()
            .find_map(|extent| named(&kernel, &scalars, &var, extent));
        if let Some(named) = named {
            (kernel, changed) = (named, true);
        }
    }
    let symbols = kernel.symbols();
    scalars
        .retain(|var| symbols.contains(var) || kernel.body.uses(var) || allocates_by(&kernel, var));
    let mut params: Vec<Param> = kernel.buffers().cloned().map(Param::Buffer).collect();
    let result = params.pop();
    params.extend(scalars.into_iter().map(Param::Scalar).chain(result));
    kernel.params = params;
    (kernel, changed)
}

/// The kernel's scalar parameters, and the symbols that no extent binds.
fn scalars_of(kernel: &PrimFunc) -> Vec<Var> {
    let mut scalars = kernel.symbols();
    let extents: Vec<&Expr> = kernel.buffers().flat_map(|buffer| &buffer.shape).collect();
    scalars.retain(|var| extents.iter().all(|extent| extent.as_var() != Some(var)));
    for param in &kernel.params {
        if let Param::Scalar(var) = param
            && !scalars.contains(var)
        {
            scalars.push(var.clone());
        }
    }
    scalars
}

fn allocates_by(kernel: &PrimFunc, var: &Var) -> bool {
    let allocs = kernel.body.as_block().map_or(&[][..], |root| &root.allocs);
    let mut extents = allocs.iter().flat_map(|buffer| &buffer.shape);
    extents.any(|extent| extent.uses(var))
}

/// A copy that shares no variable and no buffer with the kernel.
pub(super) fn renewed(kernel: &PrimFunc) -> PrimFunc {
    let mut copy = Substitution::renewing();
    let mut vars = kernel.symbols();
    for var in scalars_of(kernel) {
        var.expr().collect_vars(&mut vars);
    }
    for var in &vars {
        copy.define_var(var);
    }
    let mut renewed = kernel.clone();
    for param in &mut renewed.params {
        match param {
            Param::Buffer(buffer) => *buffer = copy.define_buffer(buffer, true),
            Param::Scalar(var) => {
                if let Some(own) = copy.get(var).and_then(Expr::as_var) {
                    *var = own.clone();
                }
            }
        }
    }
    renewed.body = copy.stmt(&kernel.body);
    renewed
}

/// The kernel with a new symbol for `extent`, if all that it computes from `var` can be computed from that.
fn named(kernel: &PrimFunc, scalars: &[Var], var: &Var, extent: &Expr) -> Option<PrimFunc> {
    let symbol = var.fresh(var.name().clone());
    let mut renamer = Renamer {
        sizes: kernel
            .symbols()
            .into_iter()
            .chain(scalars.iter().cloned())
            .collect(),
        var,
        extent,
        preimage: preimage(extent, var, &symbol),
        symbol,
        rewritten: Map::default(),
        buffers: Map::default(),
        is_complete: true,
    };
    let mut named = kernel.clone();
    for param in &mut named.params {
        if let Param::Buffer(buffer) = param {
            *buffer = renamer.define_buffer(buffer, true);
        }
    }
    if renamer.is_complete {
        named.body = renamer.stmt(&kernel.body);
    }
    renamer.is_complete.then_some(named)
}

/// A value of `var` for which `extent` is `symbol`, if the extent is like `(var + c) // d + e`.
fn preimage(extent: &Expr, var: &Var, symbol: &Var) -> Option<Expr> {
    let analyzer = Analyzer::new();
    let (terms, offset) = analyzer.terms(extent);
    let [(factor @ 1.., term)] = &terms[..] else {
        return None;
    };
    let term_value = (symbol.expr() - offset) / *factor;
    let (dividend, value) = match term.as_binary(BinaryOp::FloorDiv) {
        Some((dividend, divisor)) => (dividend, term_value * divisor.as_int()?),
        None => (term, term_value),
    };
    let (slope, rest) = analyzer.linear(dividend, var)?;
    slope.is_int(1).then(|| value - rest)
}

/// Writes each formula in `var` as one in `symbol`, which stands for `extent`.
struct Renamer<'a> {
    /// The variables that have one value throughout a call.
    sizes: Set<Var>,
    var: &'a Var,
    extent: &'a Expr,
    symbol: Var,
    preimage: Option<Expr>,
    rewritten: Map<Expr, Expr>,
    buffers: Map<Buffer, Buffer>,
    /// Whether every formula so far could be.
    is_complete: bool,
}

impl Renamer<'_> {
    fn is_formula_of_sizes(&self, expr: &Expr) -> bool {
        let is_other = |part: &Expr| part.as_var().is_some_and(|var| !self.sizes.contains(var));
        expr.dtype() == DType::I64 && !expr.any(&mut |part| is_other(part)) && expr.is_pure()
    }

    /// Each guess counts only if putting the extent back in gives the formula again.
    fn in_symbol(&self, formula: &Expr) -> Option<Expr> {
        let shifted = self.symbol.expr() + (formula - self.extent);
        let through_preimage = self
            .preimage
            .iter()
            .map(|value| formula.substitute(self.var, value));
        let mut guesses = [shifted]
            .into_iter()
            .chain(through_preimage)
            .map(|guess| simplify(&guess));
        guesses.find(|guess| {
            !guess.uses(self.var) && equal(&guess.substitute(&self.symbol, self.extent), formula)
        })
    }
}

impl Mutator for Renamer<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        if expr.is_pure() && !expr.uses(self.var) {
            return expr.clone();
        }
        if !self.is_formula_of_sizes(expr) {
            self.is_complete &= expr.as_var() != Some(self.var);
            return mutate_expr_children(self, expr);
        }
        if !self.rewritten.contains_key(expr) {
            let rewritten = self.in_symbol(expr);
            self.is_complete &= rewritten.is_some();
            self.rewritten
                .insert(expr.clone(), rewritten.unwrap_or(expr.clone()));
        }
        self.rewritten[expr].clone()
    }

    fn define_buffer(&mut self, buffer: &Buffer, _: bool) -> Buffer {
        let mut decl = buffer.decl();
        for extent in &mut decl.shape {
            *extent = self.expr(extent);
        }
        let renamed = decl.build();
        self.buffers.insert(buffer.clone(), renamed.clone());
        renamed
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.buffers.get(buffer).unwrap_or(buffer).clone()
    }
}

use super::{Buffer, Expr, Mutator, Stmt, Var, mutate_expr_children};
use crate::Map;

/// Replaces variables and buffers. A buffer whose layout mentions a replaced variable is made anew.
#[derive(Clone, Debug, Default)]
pub struct Substitution {
    vars: Map<Var, Expr>,
    buffers: Map<Buffer, Buffer>,
    renews_definitions: bool,
}

impl Substitution {
    /// Also gives everything that the code defines a new identity, as a second copy of it needs.
    pub fn renewing() -> Substitution {
        Substitution {
            renews_definitions: true,
            ..Substitution::default()
        }
    }

    /// The value is cast to the variable's type.
    pub fn set_var(&mut self, var: &Var, value: Expr) {
        self.vars.insert(var.clone(), value.cast(var.dtype()));
    }

    /// Other views of `old`'s storage move to `new`'s.
    pub fn set_buffer(&mut self, old: &Buffer, new: Buffer) {
        if old.data != new.data {
            self.vars.insert(old.data.clone(), new.data.expr());
        }
        self.buffers.insert(old.clone(), new);
    }

    /// What `var` is replaced by.
    pub fn get(&self, var: &Var) -> Option<&Expr> {
        self.vars.get(var)
    }
}

impl<'a> FromIterator<(&'a Var, Expr)> for Substitution {
    fn from_iter<I: IntoIterator<Item = (&'a Var, Expr)>>(pairs: I) -> Substitution {
        let mut substitution = Substitution::default();
        pairs
            .into_iter()
            .for_each(|(var, value)| substitution.set_var(var, value));
        substitution
    }
}

impl Mutator for Substitution {
    fn expr(&mut self, expr: &Expr) -> Expr {
        match expr.as_var() {
            Some(var) => self.vars.get(var).unwrap_or(expr).clone(),
            None => mutate_expr_children(self, expr),
        }
    }

    fn define_var(&mut self, var: &Var) -> Var {
        if !self.renews_definitions {
            return var.clone();
        }
        let renewed = var.fresh(var.name().clone());
        self.vars.insert(var.clone(), renewed.expr());
        renewed
    }

    fn define_buffer(&mut self, buffer: &Buffer, owns_data: bool) -> Buffer {
        if !self.renews_definitions
            && let Some(replacement) = self.buffers.get(buffer)
        {
            return replacement.clone();
        }
        let mut decl = buffer.decl();
        for expr in decl
            .shape
            .iter_mut()
            .chain(&mut decl.strides)
            .chain(&mut decl.elem_offset)
        {
            *expr = self.expr(expr);
        }
        decl.data = match self.vars.get(&buffer.data).and_then(Expr::as_var) {
            Some(data) if !(owns_data && self.renews_definitions) => data.clone(),
            _ if owns_data => self.define_var(&buffer.data),
            _ => decl.data,
        };
        let same_layout = decl.shape == buffer.shape
            && decl.strides == buffer.strides
            && decl.elem_offset == buffer.elem_offset;
        if !self.renews_definitions && same_layout && decl.data == buffer.data {
            return buffer.clone();
        }
        let renewed = decl.build();
        self.buffers.insert(buffer.clone(), renewed.clone());
        renewed
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.buffers.get(buffer).unwrap_or(buffer).clone()
    }
}

impl Expr {
    /// The expression with `value` in place of `var`.
    pub fn substitute(&self, var: &Var, value: &Expr) -> Expr {
        self.rewrite(|expr| (expr.as_var() == Some(var)).then(|| value.clone().cast(var.dtype())))
    }
}

impl Stmt {
    /// The statement with `value` in place of `var`.
    pub fn substitute(&self, var: &Var, value: &Expr) -> Stmt {
        Substitution::from_iter([(var, value.clone())]).stmt(self)
    }
}

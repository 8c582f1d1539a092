use super::{Expr, Mutator, Substitution, Var};

/// `T.comm_reducer`: how an all-reduce combines two tuples of values. The order of combining must not matter.
#[derive(Clone, Debug, PartialEq)]
pub struct Reducer {
    /// One tuple.
    pub left: Vec<Var>,
    /// The other.
    pub right: Vec<Var>,
    /// Their combination.
    pub results: Vec<Expr>,
    /// The tuple that changes no other.
    pub identities: Vec<Expr>,
}

impl Reducer {
    /// The key of the attribute that gives the all-reduces inside it their reducer.
    pub const KEY: &str = "reduce_scope";

    /// Whether it gives a tuple like those that it takes, from them alone.
    pub fn is_well_formed(&self) -> bool {
        let types = |exprs: &[Expr]| exprs.iter().map(Expr::dtype).collect::<Vec<_>>();
        let is_parameter = |var: &Var| self.left.contains(var) || self.right.contains(var);
        let is_closed = |expr: &Expr| expr.is_pure() && expr.vars().iter().all(is_parameter);
        let wanted = types(&self.identities);
        let takes = |tuple: &[Var]| tuple.iter().map(Var::dtype).eq(wanted.iter().copied());
        takes(&self.left)
            && takes(&self.right)
            && types(&self.results) == wanted
            && self.results.iter().chain(&self.identities).all(is_closed)
    }

    /// The combination of two tuples.
    pub fn combine(&self, left: &[Expr], right: &[Expr]) -> Vec<Expr> {
        let parameters = self.left.iter().chain(&self.right);
        let arguments = left.iter().chain(right).cloned();
        let mut values: Substitution = parameters.zip(arguments).collect();
        self.results.iter().map(|it| values.expr(it)).collect()
    }
}

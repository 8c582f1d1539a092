//! What a stage of a GPU build means, where its text alone does not say.

use tirlab_ir::tir::{Buffer, Expr, Mutator, Param, PrimFunc, Var};
use tirlab_ir::{Attr, Map, Module, Set};
use tirlab_passes::gpu::{IMPLIED_BARRIERS, SYNCHRONIZED_SCOPES};

use super::{Dump, DumpedStage};

/// Follows which barriers TVM has placed so far. From `LowerOpaqueBlock` on, its stages are written with
/// `T.launch_thread`, yet have no barriers until `ThreadSync` has run once for each scope.
pub(super) struct Barriers {
    /// How often `ThreadSync` has run. `None` if the stages are not named after those passes, and are taken as written.
    rounds: Option<usize>,
}

impl Barriers {
    pub(super) fn of(dump: &Dump) -> Barriers {
        let is_telling =
            |stage: &DumpedStage| is_sync(stage) || stage.name.ends_with("LowerOpaqueBlock");
        Barriers {
            rounds: dump.stages().iter().any(is_telling).then_some(0),
        }
    }

    /// Goes on to `stage`, and says whether it now means something else than the same text did before.
    pub(super) fn advance(&mut self, stage: &DumpedStage) -> bool {
        let Some(rounds) = &mut self.rounds else {
            return false;
        };
        // Lowering starts again for each program that is built.
        if stage.text.contains("T.thread_binding")
            || stage.name.ends_with("BindTarget") && has_launch(stage)
        {
            *rounds = 0;
        }
        *rounds += usize::from(is_sync(stage));
        is_sync(stage)
    }

    /// `module`, with each of its GPU kernels saying which barriers are still implied.
    pub(super) fn stated_in(&self, mut module: Module) -> Module {
        let Some(rounds) = self.rounds else {
            return module;
        };
        let implied = SYNCHRONIZED_SCOPES.iter().skip(rounds);
        let implied: Vec<Attr> = implied.map(|scope| Attr::from(&**scope)).collect();
        for (name, kernel) in module
            .clone()
            .prim_funcs()
            .filter(|(_, it)| it.body.has_threads())
        {
            let mut kernel = PrimFunc::clone(kernel);
            kernel.attrs.set(IMPLIED_BARRIERS, implied.clone());
            module.set(name.clone(), kernel);
        }
        module
    }
}

fn has_launch(stage: &DumpedStage) -> bool {
    stage.text.contains("T.launch_thread") || stage.text.contains("thread_extent")
}

/// The small CPU programs that TVM builds on the way run `ThreadSync` too, and do not count.
fn is_sync(stage: &DumpedStage) -> bool {
    stage.name.ends_with("ThreadSync") && has_launch(stage)
}

/// `module` with no bound on a view's first dimension where that is a variable which nothing defines, if there is one.
///
/// TVM passes a device function only the sizes that its code computes with, and prints the others in its views' shapes.
pub(super) fn with_open_views(module: &Module) -> Option<Module> {
    let mut result = module.clone();
    for (name, kernel) in module.prim_funcs() {
        let scalars = kernel.params.iter().filter_map(|param| match param {
            Param::Scalar(var) => Some(var.clone()),
            Param::Buffer(_) => None,
        });
        let mut opener = Opener {
            defined: scalars.chain(kernel.symbols()).collect(),
            views: Map::default(),
        };
        let body = opener.stmt(&kernel.body);
        if !body.same(&kernel.body) {
            result.set(name.clone(), kernel.with_body(body));
        }
    }
    (!result.same(module)).then_some(result)
}

struct Opener {
    defined: Set<Var>,
    views: Map<Buffer, Buffer>,
}

impl Mutator for Opener {
    fn define_var(&mut self, var: &Var) -> Var {
        self.defined.insert(var.clone());
        var.clone()
    }

    fn define_buffer(&mut self, buffer: &Buffer, owns_data: bool) -> Buffer {
        let is_unbound =
            |extent: &Expr| extent.vars().iter().any(|var| !self.defined.contains(var));
        if owns_data || !buffer.shape.first().is_some_and(is_unbound) {
            return buffer.clone();
        }
        // The memory behind the view still bounds it.
        let mut decl = buffer.decl();
        decl.shape[0] = Expr::int(i32::MAX.into(), decl.shape[0].dtype());
        self.views
            .entry(buffer.clone())
            .or_insert(decl.build())
            .clone()
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.views.get(buffer).unwrap_or(buffer).clone()
    }
}

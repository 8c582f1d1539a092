use std::borrow::Cow;
use std::sync::Arc;

use super::Context;
use tirlab_ir::graph::Function;
use tirlab_ir::tir::{PrimFunc, Stmt};
use tirlab_ir::{Func, Module};
use tirlab_source::{Result, parallel_map};

type ModuleRewrite = dyn Fn(&Module, &Context) -> Result<Module> + Send + Sync;

#[derive(Clone)]
enum Rewrite {
    Module(fn(&Module, &Context) -> Result<Module>),
    Functions(fn(&Function, &Module, &Context) -> Result<Option<Function>>),
    Kernels(fn(&PrimFunc, &Context) -> Result<Stmt>),
    Custom(Arc<ModuleRewrite>),
}

/// A named rewrite of a module. It leaves the functions that it does not change as the very same nodes.
#[derive(Clone)]
pub struct Pass {
    name: Cow<'static, str>,
    summary: Cow<'static, str>,
    rewrite: Rewrite,
}

impl Pass {
    /// `summary` is one line, for the pass list.
    pub fn new(
        name: impl Into<String>,
        summary: impl Into<String>,
        rewrite: impl Fn(&Module, &Context) -> Result<Module> + Send + Sync + 'static,
    ) -> Pass {
        Pass {
            name: name.into().into(),
            summary: summary.into().into(),
            rewrite: Rewrite::Custom(Arc::new(rewrite)),
        }
    }

    pub(crate) const fn on_module(
        name: &'static str,
        summary: &'static str,
        rewrite: fn(&Module, &Context) -> Result<Module>,
    ) -> Pass {
        Pass {
            name: Cow::Borrowed(name),
            summary: Cow::Borrowed(summary),
            rewrite: Rewrite::Module(rewrite),
        }
    }

    /// Rewrites each graph function. `None` keeps it.
    pub(crate) const fn on_functions(
        name: &'static str,
        summary: &'static str,
        rewrite: fn(&Function, &Module, &Context) -> Result<Option<Function>>,
    ) -> Pass {
        Pass {
            name: Cow::Borrowed(name),
            summary: Cow::Borrowed(summary),
            rewrite: Rewrite::Functions(rewrite),
        }
    }

    /// Rewrites the body of each TIR function, on the host's threads.
    pub(crate) const fn on_kernels(
        name: &'static str,
        summary: &'static str,
        rewrite: fn(&PrimFunc, &Context) -> Result<Stmt>,
    ) -> Pass {
        Pass {
            name: Cow::Borrowed(name),
            summary: Cow::Borrowed(summary),
            rewrite: Rewrite::Kernels(rewrite),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn summary(&self) -> &str {
        &self.summary
    }

    pub fn run(&self, module: &Module, context: &Context) -> Result<Module> {
        match &self.rewrite {
            Rewrite::Module(rewrite) => rewrite(module, context),
            Rewrite::Custom(rewrite) => rewrite(module, context),
            Rewrite::Functions(rewrite) => {
                let mut result = module.clone();
                for (name, function) in module.graph_functions() {
                    if let Some(rewritten) = rewrite(function, module, context)? {
                        result.set(name.clone(), rewritten);
                    }
                }
                Ok(result)
            }
            Rewrite::Kernels(rewrite) => {
                let kernels: Vec<_> = module.prim_funcs().collect();
                let bodies = parallel_map(context.host, &kernels, |(_, kernel)| {
                    rewrite(kernel, context)
                });
                let mut result = module.clone();
                for ((name, kernel), body) in kernels.into_iter().zip(bodies) {
                    let body = body.map_err(|error| error.or_at(kernel.span))?;
                    if !body.same(&kernel.body) {
                        result.set(name.clone(), Func::from(kernel.with_body(body)));
                    }
                }
                Ok(result)
            }
        }
    }
}

impl std::fmt::Debug for Pass {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

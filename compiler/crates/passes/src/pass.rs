use std::borrow::Cow;
use std::sync::Arc;

use tirlab_ir::graph::Function;
use tirlab_ir::tir::{PrimFunc, Stmt};
use tirlab_ir::{Module, PassCall};
use tirlab_source::{Result, Span, parallel_map};

use crate::Context;
use crate::arguments::{Arguments, Parameter};

type ModuleRewrite = dyn Fn(&Module, &Context) -> Result<Module> + Send + Sync;

#[derive(Clone)]
enum Rewrite {
    Module(fn(&Module, &Context) -> Result<Module>),
    Functions(fn(&Function, &Module, &Context) -> Result<Option<Function>>),
    Kernels(fn(&PrimFunc, &Context) -> Result<Stmt>),
    WithArguments(fn(&Module, &Arguments, &Context) -> Result<Module>),
    Custom(Arc<ModuleRewrite>),
}

/// How the result of a pass stands to TVM's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fidelity {
    /// tirlab's or a backend's own, even if TVM has a pass with that name.
    Own,
    /// The result of TVM 0.27's pass of the same qualified name.
    AsInTvm,
    /// Near TVM's result. The text says how it differs.
    CloseToTvm(&'static str),
}

impl Fidelity {
    /// A few words for a list of passes.
    pub fn label(self) -> &'static str {
        match self {
            Fidelity::Own => "tirlab's own",
            Fidelity::AsInTvm => "as in TVM",
            Fidelity::CloseToTvm(_) => "close to TVM",
        }
    }
}

/// How a pass was asked for.
#[derive(Debug)]
struct Request {
    title: String,
    arguments: Arguments,
}

/// A named rewrite of a module. It leaves the functions that it does not change as the very same nodes.
///
/// Two values are equal if they come from one definition, whatever arguments each was given.
#[derive(Clone)]
pub struct Pass {
    name: Cow<'static, str>,
    summary: Cow<'static, str>,
    looks_for: &'static str,
    fidelity: Fidelity,
    parameters: &'static [Parameter],
    settings: &'static [&'static str],
    keeps_meaning: bool,
    rewrite: Rewrite,
    request: Option<Arc<Request>>,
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
            ..Pass::built_in("", "", Rewrite::Custom(Arc::new(rewrite)))
        }
    }

    const fn built_in(name: &'static str, summary: &'static str, rewrite: Rewrite) -> Pass {
        Pass {
            name: Cow::Borrowed(name),
            summary: Cow::Borrowed(summary),
            looks_for: "",
            fidelity: Fidelity::Own,
            parameters: &[],
            settings: &[],
            keeps_meaning: true,
            rewrite,
            request: None,
        }
    }

    pub(crate) const fn on_module(
        name: &'static str,
        summary: &'static str,
        rewrite: fn(&Module, &Context) -> Result<Module>,
    ) -> Pass {
        Pass::built_in(name, summary, Rewrite::Module(rewrite))
    }

    /// Rewrites each graph function. `None` keeps it.
    pub(crate) const fn on_functions(
        name: &'static str,
        summary: &'static str,
        rewrite: fn(&Function, &Module, &Context) -> Result<Option<Function>>,
    ) -> Pass {
        Pass::built_in(name, summary, Rewrite::Functions(rewrite))
    }

    /// Rewrites the body of each TIR function, on the host's threads.
    pub(crate) const fn on_kernels(
        name: &'static str,
        summary: &'static str,
        rewrite: fn(&PrimFunc, &Context) -> Result<Stmt>,
    ) -> Pass {
        Pass::built_in(name, summary, Rewrite::Kernels(rewrite))
    }

    /// A pass that takes arguments or reads settings.
    pub(crate) const fn with_parameters(
        name: &'static str,
        summary: &'static str,
        parameters: &'static [Parameter],
        rewrite: fn(&Module, &Arguments, &Context) -> Result<Module>,
    ) -> Pass {
        let mut pass = Pass::built_in(name, summary, Rewrite::WithArguments(rewrite));
        pass.parameters = parameters;
        pass
    }

    /// `what` completes "It looks for …".
    pub(crate) const fn looking_for(mut self, what: &'static str) -> Pass {
        self.looks_for = what;
        self
    }

    pub(crate) const fn like_tvm(mut self) -> Pass {
        self.fidelity = Fidelity::AsInTvm;
        self
    }

    pub(crate) const fn close_to_tvm(mut self, difference: &'static str) -> Pass {
        self.fidelity = Fidelity::CloseToTvm(difference);
        self
    }

    /// Declares the settings of TVM's `PassContext` that it follows, by their dotted paths.
    pub(crate) const fn following(mut self, settings: &'static [&'static str]) -> Pass {
        self.settings = settings;
        self
    }

    pub(crate) const fn changing_meaning(mut self) -> Pass {
        self.keeps_meaning = false;
        self
    }

    /// This pass with the arguments of `call`. Its stage will be called `title`.
    pub fn requested(&self, title: &str, call: &PassCall) -> Result<Pass> {
        let request = Request {
            title: title.to_owned(),
            arguments: Arguments::bind(self.parameters, call)?,
        };
        Ok(Pass {
            request: Some(Arc::new(request)),
            ..self.clone()
        })
    }

    /// Its name, which is qualified if the pass is one of TVM's: `relax.transform.FuseOps`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its name without a namespace.
    pub fn short_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or(&self.name)
    }

    /// The words that asked for it, with its arguments, or else its name.
    pub fn title(&self) -> &str {
        self.request
            .as_ref()
            .map_or(self.name(), |request| &request.title)
    }

    /// What it does, in one line.
    pub fn summary(&self) -> &str {
        &self.summary
    }

    /// What a program must hold for the pass to change it, to follow "It looks for". Empty for a backend's pass.
    pub fn looks_for(&self) -> &str {
        self.looks_for
    }

    /// The name of its example in `tests/filetests/passes`.
    pub fn example_file(&self) -> String {
        let is_relay = *self == crate::front::RELAY_TO_RELAX;
        format!("{}.{}", self.name, if is_relay { "relay" } else { "py" })
    }

    /// Whether it gives TVM's result.
    pub fn fidelity(&self) -> Fidelity {
        self.fidelity
    }

    /// Its parameters, in order.
    pub fn parameters(&self) -> &[Parameter] {
        self.parameters
    }

    /// The settings of TVM's `PassContext` that it follows, by their dotted paths.
    pub fn settings(&self) -> &[&str] {
        self.settings
    }

    /// False if it is meant to change what the program takes or gives. Its result is then the program that is run.
    pub fn keeps_meaning(&self) -> bool {
        self.keeps_meaning
    }

    /// Applies the pass.
    pub fn run(&self, module: &Module, context: &Context) -> Result<Module> {
        match &self.rewrite {
            Rewrite::Module(rewrite) => rewrite(module, context),
            Rewrite::Custom(rewrite) => rewrite(module, context),
            Rewrite::Functions(rewrite) => {
                map_functions(module, |function| rewrite(function, module, context))
            }
            Rewrite::Kernels(rewrite) => {
                map_kernels(module, context, |kernel| rewrite(kernel, context))
            }
            Rewrite::WithArguments(rewrite) => match &self.request {
                Some(request) => rewrite(module, &request.arguments, context),
                None => {
                    let call = PassCall::new(self.name(), Span::NONE);
                    rewrite(module, &Arguments::bind(self.parameters, &call)?, context)
                }
            },
        }
    }
}

/// Rewrites each graph function. `None` keeps it.
pub(crate) fn map_functions(
    module: &Module,
    mut rewrite: impl FnMut(&Function) -> Result<Option<Function>>,
) -> Result<Module> {
    let mut result = module.clone();
    for (name, function) in module.graph_functions() {
        if let Some(rewritten) = rewrite(function)? {
            result.set(name.clone(), rewritten);
        }
    }
    Ok(result)
}

/// Rewrites the body of each TIR function, on the host's threads.
pub(crate) fn map_kernels(
    module: &Module,
    context: &Context,
    rewrite: impl Fn(&PrimFunc) -> Result<Stmt> + Sync,
) -> Result<Module> {
    let kernels: Vec<_> = module.prim_funcs().collect();
    let bodies = parallel_map(context.host, &kernels, |(_, kernel)| rewrite(kernel));
    let mut result = module.clone();
    for ((name, kernel), body) in kernels.into_iter().zip(bodies) {
        let body = body.map_err(|error| error.or_at(kernel.span))?;
        if !body.same(&kernel.body) {
            result.set(name.clone(), kernel.with_body(body));
        }
    }
    Ok(result)
}

impl PartialEq for Pass {
    fn eq(&self, other: &Pass) -> bool {
        match (&self.rewrite, &other.rewrite) {
            (Rewrite::Custom(a), Rewrite::Custom(b)) => Arc::ptr_eq(a, b),
            (Rewrite::Custom(_), _) | (_, Rewrite::Custom(_)) => false,
            // Built-in passes are constants, which have no address, and no two in one pipeline share a name.
            _ => self.name == other.name,
        }
    }
}

impl Eq for Pass {}

impl std::fmt::Debug for Pass {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.title())
    }
}

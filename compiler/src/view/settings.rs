//! What the user has chosen, and how it is fitted to a text that may since have changed.

use serde::{Deserialize, Serialize};
use tirlab_ir::Module;

use super::base_pipeline::with_front_passes;
use super::{PassChanges, Pipeline};
use crate::pipeline::{Compilation, Options};

/// The choices that change a program or its inputs. One that means nothing for the present text is ignored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// A list in `options.passes`, as a command's link has, counts as the changes that make it.
    pub options: Options,
    /// The standard pass list.
    pub pipeline: Pipeline,
    /// What the user did to it.
    pub pass_changes: PassChanges,
}

impl From<Options> for Settings {
    fn from(options: Options) -> Settings {
        Settings {
            options,
            ..Settings::default()
        }
    }
}

/// Reads and checks one input, with the options that it is given.
type Check<'a> = &'a dyn Fn(&Options) -> Compilation;

impl Settings {
    /// Checks a program with the settings that suit it. Also gives those, with its pass list as changes.
    pub(super) fn check(&self, check: Check) -> (Compilation, Settings) {
        let mut compilation = self.check_without_passes(check);
        let mut options = compilation.options().clone();
        if let Some(entry) = entry_for_lack_of_main(&compilation) {
            options.entry = Some(entry);
        }
        let (mut pipeline, mut pass_changes) = (self.pipeline, self.pass_changes.clone());
        if let Some(listed) = &self.options.passes {
            pipeline = Pipeline::nearest(listed, &compilation);
            let listed = with_front_passes(listed.clone());
            pass_changes = PassChanges::between(&pipeline.passes(&compilation), &listed);
        }
        let slots = pass_changes.apply(&pipeline.passes(&compilation));
        let running = slots.into_iter().filter(|slot| slot.on);
        let passes: Vec<_> = running.map(|slot| slot.name).collect();
        let in_effect = Settings {
            options: options.clone(),
            pipeline,
            pass_changes,
        };
        if passes != Pipeline::Tirlab.passes(&compilation) {
            options.passes = Some(pipeline.listed(passes));
        }
        if options != *compilation.options() {
            compilation = check(&options);
        }
        (compilation, in_effect)
    }

    /// Checks a program again each time that a choice is dropped, since the next may depend on it:
    /// the program decides the functions, and the function decides the sizes.
    pub(super) fn check_without_passes(&self, check: Check) -> Compilation {
        let mut options = self.options.clone();
        options.passes = None;
        loop {
            let compilation = check(&options);
            drop_meaningless(&mut options, &compilation);
            if options == *compilation.options() {
                return compilation;
            }
        }
    }
}

/// Resets each option that names what `compilation`'s text lacks.
fn drop_meaningless(options: &mut Options, compilation: &Compilation) {
    if options.program >= compilation.candidates().len() {
        options.program = 0;
    }
    let parameters = compilation.parameters();
    let is_parameter = |name: &str| parameters.iter().any(|parameter| *parameter.name == *name);
    options.definitions.retain(|name, _| is_parameter(name));
    let Some(module) = as_read(compilation) else {
        return;
    };
    options.entry.take_if(|entry| module.get(entry).is_none());
    let compiler = compilation.compiler();
    options.target.take_if(|target| {
        let found = compiler
            .registry()
            .resolve(target, compiler.default_target());
        found.is_err()
    });
    if let Ok(signature) = compilation.signature() {
        let sizes = signature.sizes_and_defaults();
        let is_size = |name: &String| sizes.iter().any(|(size, _)| size == name);
        options.dims.retain(|name, _| is_size(name));
    }
}

/// The function to start with, in a module that has several and no `main`.
fn entry_for_lack_of_main(compilation: &Compilation) -> Option<String> {
    let module = as_read(compilation)?;
    if module.entry(compilation.options().entry.as_deref()).is_ok() {
        return None;
    }
    let (name, _) = module
        .functions()
        .min_by_key(|(_, function)| (function.as_graph().is_none(), function.is_private()))?;
    Some(name.to_string())
}

fn as_read(compilation: &Compilation) -> Option<&Module> {
    Some(&compilation.stages().first()?.module)
}

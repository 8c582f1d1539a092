//! What the user has chosen, and how it is fitted to a text that may since have changed.

use serde::{Deserialize, Serialize};
use tirlab_ir::Module;
use tirlab_passes::front;

use super::PassChanges;
use crate::pipeline::{Compilation, Options};

/// The choices that change a program or its inputs. One that means nothing for the present text is ignored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// A list in `options.passes`, as a command's link has, counts as the changes that make it.
    pub options: Options,
    /// What the user did to the standard pass list.
    pub pass_changes: PassChanges,
}

impl From<Options> for Settings {
    fn from(options: Options) -> Settings {
        Settings {
            options,
            pass_changes: PassChanges::default(),
        }
    }
}

/// Reads and checks one input, with the options that it is given.
type Check<'a> = &'a dyn Fn(&Options) -> Compilation;

impl Settings {
    /// Checks a program with the settings that suit it. Also gives the changes that made its pass list.
    pub(super) fn check(&self, check: Check) -> (Compilation, PassChanges) {
        let mut compilation = self.check_without_passes(check);
        let mut options = compilation.options().clone();
        if let Some(entry) = entry_for_lack_of_main(&compilation) {
            options.entry = Some(entry);
        }
        let standard = standard_passes(&compilation);
        let changes = match &self.options.passes {
            Some(listed) => PassChanges::between(&standard, &with_front_passes(listed)),
            None => self.pass_changes.clone(),
        };
        let slots = changes.apply(&standard).into_iter();
        let passes: Vec<_> = slots.filter(|slot| slot.on).map(|slot| slot.name).collect();
        if passes != standard {
            options.passes = Some(passes);
        }
        if options != *compilation.options() {
            compilation = check(&options);
        }
        (compilation, changes)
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

/// The pipeline runs the front end's passes before a list that names none of them.
fn with_front_passes(listed: &[String]) -> Vec<String> {
    let front = front::PASSES.iter().map(|pass| pass.name().to_owned());
    let mut passes: Vec<String> = front.collect();
    if listed.iter().any(|name| passes.contains(name)) {
        passes.clear();
    }
    passes.extend_from_slice(listed);
    passes
}

/// The names of the passes that `compilation`'s target runs unless they are changed.
pub(super) fn standard_passes(compilation: &Compilation) -> Vec<String> {
    let passes = compilation.passes();
    passes.iter().map(|pass| pass.name().to_owned()).collect()
}

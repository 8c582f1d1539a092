//! A program and its header.

use std::path::{Path, PathBuf};

use tirlab::frontend::script::Dialects;
use tirlab::pipeline::{Compilation, Compiler, Engine, Input, Options};

thread_local! {
    /// Registering the dialects takes longer than reading a small program, so it is done once.
    static COMPILER: Compiler = Compiler::new().with_dialects(Dialects::default());
}

/// A part of the pinned output. Diagnostics are always pinned.
#[derive(Clone, Copy, PartialEq)]
pub enum Shown {
    Module,
    Remarks,
    Traces,
    /// The low-level IR, for the target's machine.
    Lir,
}

/// How far the pipeline goes.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    /// Through the passes of the header, or the whole pipeline for `pipeline: standard`.
    Whole,
    /// Through the script's own schedule and passes.
    Script,
}

pub struct Case {
    pub name: String,
    pub path: PathBuf,
    pub text: String,
    pub options: Options,
    pub shown: Vec<Shown>,
    /// The engines that run the result, besides the interpreter.
    pub engines: Vec<Engine>,
    /// Whether compiling or running must stop with an error.
    pub fails: bool,
    /// Why the answer cannot be compared.
    pub skip: Option<String>,
    /// The processor features that the engines need.
    pub needs: Vec<String>,
    /// Whether the pinned output also holds what the result gives on seeded inputs.
    pub pins_values: bool,
    extent: Extent,
}

impl Case {
    pub fn read(name: &str, path: &Path) -> Result<Case, String> {
        let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
        let mut options = Options::default();
        // The default target depends on the processor.
        options.target = Some("x86-64".to_owned());
        let mut case = Case {
            name: name.to_owned(),
            path: path.to_owned(),
            text: text.clone(),
            options,
            shown: vec![Shown::Module, Shown::Remarks],
            engines: Vec::new(),
            fails: false,
            skip: None,
            needs: Vec::new(),
            pins_values: false,
            extent: Extent::Script,
        };
        for line in text.lines() {
            let Some(comment) = line.strip_prefix("# ").or(line.strip_prefix("// ")) else {
                break;
            };
            // A key is one word in lower case, and any other comment is prose.
            if let Some((key, value)) = comment.split_once(": ")
                && key.chars().all(|letter| letter.is_ascii_lowercase())
            {
                case.set(key, value.trim())?;
            }
        }
        Ok(case)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let unknown = || format!("the header has no `{key}: {value}`");
        let words = value.split_whitespace();
        match (key, value) {
            ("pass", _) => {
                self.options
                    .passes
                    .get_or_insert_default()
                    .push(value.to_owned());
                self.extent = Extent::Whole;
            }
            ("passes", _) => {
                return words
                    .into_iter()
                    .try_for_each(|name| self.set("pass", name));
            }
            ("pipeline", "standard") => self.extent = Extent::Whole,
            ("target", _) => self.options.target = Some(value.to_owned()),
            ("entry", _) => self.options.entry = Some(value.to_owned()),
            ("dims", _) => {
                for word in words {
                    let (name, size) = word.split_once('=').ok_or_else(unknown)?;
                    self.options
                        .dims
                        .insert(name.to_owned(), size.parse().map_err(|_| unknown())?);
                }
            }
            ("show", _) => {
                let part = |word| match word {
                    "module" => Ok(Shown::Module),
                    "remarks" => Ok(Shown::Remarks),
                    "traces" => Ok(Shown::Traces),
                    "lir" => Ok(Shown::Lir),
                    _ => Err(unknown()),
                };
                self.shown = words.map(part).collect::<Result<_, _>>()?;
            }
            ("engines", _) => {
                let engine = |word| match word {
                    "native" => Ok(Engine::Native),
                    "wasm" => Ok(Engine::Wasm),
                    _ => Err(unknown()),
                };
                self.engines = words.map(engine).collect::<Result<_, _>>()?;
            }
            ("needs", _) => self.needs.extend(words.map(str::to_owned)),
            ("expect", "error") => self.fails = true,
            ("expect", "values") => self.pins_values = true,
            ("skip", _) => self.skip = Some(value.to_owned()),
            _ => return Err(unknown()),
        }
        Ok(())
    }

    /// The program after what the header asks for.
    pub fn compile(&self) -> Compilation {
        let mut compilation = self.check(&self.text, &self.options);
        match self.extent {
            Extent::Whole => compilation.finish(),
            Extent::Script => drop(compilation.run_pasted_passes()),
        }
        compilation
    }

    /// `text` as it stands, with no schedule and no pass but those of the front end.
    pub fn as_written(&self, text: &str) -> Compilation {
        let mut options = self.options.clone();
        (options.passes, options.no_schedule) = (Some(Vec::new()), true);
        self.check(text, &options)
    }

    pub fn check(&self, text: &str, options: &Options) -> Compilation {
        let name = self.path.file_name().unwrap().to_string_lossy();
        COMPILER.with(|compiler| compiler.check(Input::new(&name, text), options))
    }
}

//! Checks the stages of a dump. They are not all stages of one whole program: TVM sets the graph aside and goes on
//! with the kernels, and `FoldConstant` compiles small programs of its own on the way.

use tirlab_ir::{self as ir, Map, Module, Name, Tensor};
use tirlab_source::{DiagnosticKind, Result, Span, with_deep_stack};

use super::baseline::Objection;
use super::gpu_stages::{Barriers, with_open_views};
use super::library::without_library_calls;
use super::search::{Search, Track, makes_constants, with_kernels_of};
use super::values::{check_sizes, is_complete, omitted_types, with_omitted_types};
use super::{BuiltModule, Checker, Dump, DumpedStage, Fault, Outcome, Verdicts, locate};
use crate::exchange::recording;
use crate::pipeline::{Input, Options, Signature};

/// The name under which TVM's built module is checked, after a program's last stage.
pub const BUILT_MODULE: &str = "built module";

/// `CallingConv::kCPackedFunc`, which `MakePackedAPI` gives to the functions that it has rewritten.
const PACKED: &str = "\"calling_conv\": 1";

/// How many changed stages are read to learn the types of omitted constants. `LegalizeOps` states them all, and
/// TVM's pipelines run it within their first few.
const LOOK_AHEAD: usize = 4;

impl Checker<'_> {
    /// Finds the first of TVM's passes that changes the answer. Of `options`, the entry, sizes and seed count.
    ///
    /// Fails only if those, or the given inputs, do not suit the program.
    pub fn check_dump(&self, dump: &Dump, options: &Options) -> Result<Verdicts> {
        with_deep_stack(|| self.walk(dump, options))
    }

    fn walk(&self, dump: &Dump, options: &Options) -> Result<Verdicts> {
        let mut walk = Walk {
            search: self.search(self.compiler, options),
            dump,
            built_module: self.built_module,
            program: 0,
            main: None,
            compiled: None,
            side: None,
            is_on_side: false,
            has_started: false,
            whole_length: 0,
            barriers: Barriers::of(dump),
        };
        // The built modules are recorded between the dump's stages.
        let mut dumped: Map<usize, &DumpedStage> = Map::default();
        let mut previous: Option<&DumpedStage> = None;
        for (position, stage) in dump.stages().iter().enumerate() {
            if recording::starts_a_program(&stage.text)? && previous.take().is_some() {
                walk.end_program();
            }
            if walk.search.has_failed() {
                break;
            }
            dumped.insert(walk.search.count(), stage);
            let has_new_meaning = walk.barriers.advance(stage);
            match previous.replace(stage) {
                Some(previous) if previous.text == stage.text && !has_new_meaning => {
                    walk.repeat(stage)
                }
                _ => walk.check(stage, &dump.stages()[position + 1..])?,
            }
            self.report_progress(walk.search.last());
        }
        walk.end_program();
        let text_of = |position: usize| Some(dumped.get(&position)?.text.to_string());
        let verdicts = walk.search.finish(text_of);
        let mut verdicts = verdicts.map_err(|error| error.map_spans(|_| Span::NONE))?;
        let last = dumped.get(&(verdicts.stages.len() - 1));
        if let (Some(stage), Some(Outcome::Failed(fault))) = (
            last,
            verdicts.stages.last_mut().map(|last| &mut last.outcome),
        ) {
            fault.span = recording::span_in_stage(fault.span, &stage.text, walk.whole_length);
        }
        Ok(verdicts)
    }
}

struct Walk<'a> {
    search: Search<'a>,
    dump: &'a Dump,
    built_module: Option<BuiltModule<'a>>,
    /// How many of a trace's programs have ended.
    program: usize,
    main: Option<Track>,
    /// The main program, once `MakePackedAPI` has ended its stages.
    compiled: Option<Track>,
    /// A program that TVM compiles in the middle of the main one.
    side: Option<Track>,
    /// Whether the newest stage that was read belongs to `side`.
    is_on_side: bool,
    has_started: bool,
    /// The length of the newest stage that was read, with its constants.
    whole_length: usize,
    barriers: Barriers,
}

impl Walk<'_> {
    /// Compares what TVM has built from the main program, and makes way for the next.
    fn end_program(&mut self) {
        let (program, track) = (self.program, self.compiled.take().or(self.main.take()));
        self.program += 1;
        self.side = None;
        self.is_on_side = false;
        // The built module has the real constants, so made-up ones cannot be compared with it.
        if let (Some(track), Some(call)) = (track, self.built_module)
            && !self.search.has_failed()
            && omitted_types(&track.baseline.reference).is_empty()
        {
            let run = |entry: &str, inputs: &[Tensor]| call(program, entry, inputs);
            self.search.compare_code(BUILT_MODULE, &track, &run);
        }
    }

    fn repeat(&mut self, stage: &DumpedStage) {
        let track = if self.is_on_side {
            &mut self.side
        } else {
            &mut self.main
        };
        self.search.repeat(&stage.name, track.as_mut());
    }

    fn check(&mut self, stage: &DumpedStage, later: &[DumpedStage]) -> Result<()> {
        let name = &*stage.name;
        if stage.text.contains(PACKED) {
            // That program has been compiled. Whatever follows under its names is another.
            self.side = None;
            if !self.is_on_side && self.main.is_some() {
                self.compiled = self.main.take();
            }
            let reason = "`MakePackedAPI` has changed how it is called";
            self.search.push(name, Outcome::Skipped(reason.to_owned()));
            return Ok(());
        }
        if stage.text.contains("class ") && !stage.text.contains("def ") {
            let reason = "it holds no functions";
            self.search.push(name, Outcome::Skipped(reason.to_owned()));
            return Ok(());
        }
        let text = self.dump.whole_text(stage).into_owned();
        self.whole_length = text.len();
        let objection = match self.read(name, text) {
            Ok(module) => {
                let typed = self.typed_by(later, &module).unwrap_or(module);
                return self.follow(name, &self.barriers.stated_in(typed));
            }
            Err(objection) => objection,
        };
        match (objection, self.side.as_mut().or(self.main.as_mut())) {
            (Objection::Unknown(reason), Some(track)) => self.search.skip_in(track, name, reason),
            (Objection::Unknown(reason), None) => self.search.skip(name, reason),
            (Objection::Failed(failure), track) => {
                self.search.fail(name, *failure, track.as_deref())
            }
        }
        Ok(())
    }

    /// The module with the types that a `later` stage gives its omitted constants, if its own text leaves some open.
    fn typed_by(&self, later: &[DumpedStage], module: &Module) -> Option<Module> {
        let own = omitted_types(module);
        if own.values().all(is_complete) {
            return None;
        }
        let changed = later.chunk_by(|a, b| a.text == b.text).map(|run| &run[0]);
        let mut candidates = changed
            .take(LOOK_AHEAD)
            .take_while(|stage| !makes_constants(&stage.name));
        let types = candidates.find_map(|stage| {
            let read = self.read(&stage.name, stage.text_alone().into_owned());
            let types = omitted_types(&read.ok()?);
            (types.keys().eq(own.keys()) && types.values().all(is_complete)).then_some(types)
        })?;
        // If a pass has renumbered the constants, these types contradict the annotations.
        let typed = with_omitted_types(module, &types).ok()?;
        tirlab_ops::legalize(&typed).is_ok().then_some(typed)
    }

    fn read(&self, name: &str, text: String) -> Result<Module, Objection> {
        let compiler = self.search.bench.executor.compiler;
        let input = Input::new(name, text);
        let mut compilation = compiler.check(input, &Options::default());
        if compilation.checked().is_err()
            && let Some(open) = compilation
                .stages()
                .last()
                .and_then(|read| with_open_views(&read.module))
        {
            compilation = compiler.check_module(open, &Options::default());
        }
        let error = match compilation.checked() {
            Ok(module) => return Ok(without_library_calls(module)),
            Err(error) => error,
        };
        // Only the verifier's word counts against a stage. Text that tirlab cannot read or type may be sound.
        if let Some(read) = compilation.stages().last()
            && error.kind() == DiagnosticKind::Invalid
            && ir::verify(&read.module).iter().any(|found| *found == error)
        {
            let function = locate::function_at(&read.module, error.span());
            return Err(Objection::of(Fault {
                function: function.map(Name::to_string),
                ..Fault::of("it is ill-formed", &error)
            }));
        }
        Err(Objection::Unknown(format!(
            "tirlab cannot read it: {error}"
        )))
    }

    /// Compares the stage with the program that it belongs to, or starts a new one.
    fn follow(&mut self, name: &str, module: &Module) -> Result<()> {
        for (track, is_side) in [(&mut self.side, true), (&mut self.main, false)] {
            if let Some(track) = track
                && let Some(whole) = as_stage_of(track, module)
            {
                self.is_on_side = is_side;
                self.search.compare(name, &whole, track);
                return Ok(());
            }
        }
        if self.has_started {
            let requested = self.search.bench.options.entry.as_deref();
            let entries = entries(module, requested);
            let reason = "it is the first stage of another program".to_owned();
            let track = self.search.start(name, module, &entries, Some(reason));
            self.is_on_side = self.main.is_some();
            if self.is_on_side {
                self.side = track;
            } else {
                self.main = track;
            }
            return Ok(());
        }
        let options = self.search.bench.options;
        let requested = options.entry.as_deref();
        if let Some(Err(error)) = requested.map(|entry| module.entry(Some(entry))) {
            // Fusion makes kernels that the first stages lack.
            self.search.skip(name, error.to_string());
            return Ok(());
        }
        let entries = entries(module, requested);
        if let [entry] = &entries[..]
            && let Ok(signature) = Signature::of(module.entry(Some(entry))?.1)
        {
            check_sizes(&signature, &options.dims)?;
        }
        self.main = self.search.start(name, module, &entries, None);
        self.has_started = self.main.is_some();
        Ok(())
    }
}

/// The functions to run: the module's entry, or all the public ones if it has several, as a language model does.
fn entries(module: &Module, requested: Option<&str>) -> Vec<Name> {
    if let Ok((name, _)) = module.entry(requested).or_else(|_| module.entry(None)) {
        return vec![name.clone()];
    }
    let has_graph = module.graph_functions().next().is_some();
    let mut entries = Vec::new();
    for (name, function) in module.functions() {
        if !has_graph || function.as_graph().is_some() && !function.is_private() {
            entries.push(name.clone());
        }
    }
    entries
}

/// The whole program at this stage, if it is one of `track`. Bare kernels go back into the last graph that ran.
fn as_stage_of(track: &Track, module: &Module) -> Option<Module> {
    let baseline = &track.baseline;
    let is_graph = |module: &Module, name: &str| Some(module.get(name)?.as_graph().is_some());
    let mut entries = baseline.trials.iter().map(|trial| &trial.entry);
    if entries.any(|entry| is_graph(module, entry) == is_graph(&baseline.module, entry)) {
        return Some(module.clone());
    }
    if module.graph_functions().next().is_some() {
        return None;
    }
    with_kernels_of(&baseline.module, module)
}

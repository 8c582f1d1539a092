//! Lists the programs of a text, and reads the one that is chosen.

use std::cell::LazyCell;
use std::rc::Rc;

use super::paste::{self, Excerpt};
use super::script::{self, Dialects, Embedded, Evaluation, Offer, Rank, Script};
use super::{Candidate, Language, Program, ReadOptions, Reading, ScriptStep, primfn, relay};
use tirlab_ir::join;
use tirlab_source::{Diagnostic, Diagnostics, Result, Span, limits};

/// The programs in strings that a text may hold. Each takes time in proportion to the whole text.
const QUOTED_PROGRAMS: usize = 256;

/// Where a program that stands apart from the script comes from.
enum Apart<'d> {
    /// Text that is not Python, or a notebook's output. It is only read if it is chosen.
    Unread(&'d Excerpt),
    /// TVMScript in a string, with the script that the string holds.
    Quoted(Box<Offer>, Rc<Script>),
    Broken(Span, Vec<Diagnostic>),
}

struct Reader<'a> {
    text: &'a str,
    dialects: &'a Dialects,
    options: &'a ReadOptions<'a>,
}

/// Fills in `reading`, whose source is `text`.
pub(super) fn read(text: &str, options: &ReadOptions, reading: &mut Reading) -> Result<()> {
    let standard = LazyCell::new(Dialects::default);
    let dialects = options.dialects.unwrap_or_else(|| &standard);
    let reader = Reader {
        text,
        dialects,
        options,
    };
    let document = paste::find(text);
    let (mut apart, embedded) = reader.apart(&document.excerpts)?;
    let mut evaluation = reader.evaluate(&document.script, embedded);
    let mut offers = std::mem::take(&mut evaluation.offers);
    let outputs = document
        .excerpts
        .iter()
        .filter(|excerpt| excerpt.is_output)
        .map(Apart::Unread);
    let broken = document
        .broken
        .into_iter()
        .map(|(span, errors)| Apart::Broken(span, errors));
    for other in broken.chain(outputs) {
        list_apart(&mut offers, &other, apart.len());
        apart.push(other);
    }
    if offers.iter().all(|offer| offer.rank == Rank::NotBuilt) {
        let cause = offers
            .first()
            .and_then(|offer| offer.diagnostics.first_error());
        reading.parameters = offers
            .first()
            .map(|offer| offer.parameters.clone())
            .unwrap_or_default();
        reading
            .parameters
            .extend(evaluation.undefined.iter().cloned());
        return Err(paste::no_program(text, &evaluation, cause));
    }
    reading
        .diagnostics
        .extend(stale_output(&offers, options.candidate));
    let mut offer = choose(offers, options.candidate, reading)?;
    match offer.embedded.map(|position| apart.swap_remove(position)) {
        Some(apart) => reader.complete(&mut offer, apart, reading),
        None => reader.show_tree(&document.script, reading),
    }
    if offer.diagnostics.has_errors() {
        paste::foreign_dialect(text).map_or(Ok(()), Err)?;
    }
    for step in &offer.steps {
        // A refused primitive is an error of its own, and no mere skipped line.
        if let ScriptStep::Schedule(trace) = step
            && let Some(refusal) = trace.failure()
        {
            let skipped = &mut evaluation.skipped;
            skipped.retain(|_, cause| cause.span() != refusal.span());
        }
    }
    let skipped = skipped(&document.script, &evaluation, reading);
    reading.diagnostics.extend(
        offer
            .diagnostics
            .into_iter()
            .chain(skipped)
            .chain(evaluation.diagnostics),
    );
    reading.parameters = [offer.parameters, evaluation.undefined].concat();
    reading.program = offer.module.map(|module| Program {
        module,
        steps: offer.steps,
        backends: evaluation.backends,
    });
    Ok(())
}

/// Warns if what opens by default is a notebook's output, which its cells may no longer give.
fn stale_output(offers: &[Offer], position: usize) -> Option<Diagnostic> {
    let first = offers
        .first()
        .filter(|first| position == 0 && first.rank == Rank::Output)?;
    let span = Span {
        end: first.span.start + 1,
        ..first.span
    };
    let warning = Diagnostic::warning(
        span,
        "this is a stored output: tirlab could not make the programs of the cells",
    );
    let cause = offers
        .iter()
        .find_map(|offer| offer.diagnostics.first_error());
    Some(cause.into_iter().fold(warning, |warning, cause| {
        warning.with_label(cause.span(), cause.message())
    }))
}

/// Lists the offers as candidates, and gives the one at `position`.
fn choose(offers: Vec<Offer>, position: usize, reading: &mut Reading) -> Result<Offer> {
    if let Some(extra) = offers.get(limits::PROGRAMS) {
        let message = format!("the text holds more than {} programs", limits::PROGRAMS);
        return Err(Diagnostic::limit(extra.span, message));
    }
    for offer in &offers {
        let title = format!(
            "{} (line {})",
            offer.name,
            reading.source.position(offer.span.start).line
        );
        reading.candidates.push(Candidate {
            title,
            span: offer.span,
        });
    }
    let (number, count) = (position.saturating_add(1), offers.len());
    offers.into_iter().nth(position).ok_or_else(|| {
        let titles = join(
            reading
                .candidates
                .iter()
                .take(20)
                .map(|candidate| &candidate.title),
        );
        Diagnostic::invalid(
            Span::NONE,
            format!("there is no program number {number}: the text holds {count}"),
        )
        .with_help(format!("they are {titles}"))
    })
}

impl Reader<'_> {
    fn evaluate(&self, script: &Script, embedded: Vec<Embedded>) -> Evaluation {
        script::evaluate(
            script,
            embedded,
            self.dialects,
            self.options.definitions,
            self.options.prepare,
        )
    }

    /// The programs that the script may work on although they are not part of it, and what it is told of each.
    fn apart<'d>(&self, excerpts: &'d [Excerpt]) -> Result<(Vec<Apart<'d>>, Vec<Embedded>)> {
        let (mut all, mut embedded, mut strings) = (Vec::new(), Vec::new(), 0);
        for excerpt in excerpts.iter().filter(|excerpt| !excerpt.is_output) {
            strings += usize::from(excerpt.language == Language::TvmScript);
            if strings > QUOTED_PROGRAMS {
                let message =
                    format!("the text has more than {QUOTED_PROGRAMS} strings that hold programs");
                return Err(Diagnostic::limit(excerpt.span(), message));
            }
            for apart in self.programs_of(excerpt) {
                let (name, span, module) = match &apart {
                    Apart::Unread(_) if excerpt.language == Language::PrimFn => {
                        ("primfn".into(), excerpt.span(), None)
                    }
                    Apart::Unread(_) => ("Relay".into(), excerpt.span(), None),
                    Apart::Broken(span, _) => ("TVMScript".into(), *span, None),
                    Apart::Quoted(offer, _) => {
                        (offer.name.clone(), offer.span, offer.module.clone())
                    }
                };
                let (block, module) = (excerpt.block as u32, module.unwrap_or_default());
                embedded.push(Embedded {
                    name,
                    span,
                    block,
                    module,
                });
                all.push(apart);
            }
        }
        Ok((all, embedded))
    }

    fn programs_of<'d>(&self, excerpt: &'d Excerpt) -> Vec<Apart<'d>> {
        if excerpt.language != Language::TvmScript {
            return vec![Apart::Unread(excerpt)];
        }
        match excerpt.script(self.text).map(Rc::new) {
            Ok(script) => {
                let offers = self.evaluate(&script, Vec::new()).offers.into_iter();
                offers
                    .map(|offer| Apart::Quoted(Box::new(offer), script.clone()))
                    .collect()
            }
            Err(errors) => vec![Apart::Broken(excerpt.span(), errors)],
        }
    }

    /// Gives a chosen offer the module of the program that it stands for.
    fn complete(&self, offer: &mut Offer, apart: Apart, reading: &mut Reading) {
        offer.module = None;
        match apart {
            Apart::Unread(excerpt) if excerpt.language == Language::Relay => {
                let parsed = relay::parse(
                    &excerpt.masked(self.text),
                    self.options.tree,
                    &mut offer.diagnostics,
                );
                (reading.language, reading.tree, offer.module) =
                    (Language::Relay, parsed.tree, parsed.module);
            }
            Apart::Unread(excerpt) if excerpt.language == Language::PrimFn => {
                reading.language = Language::PrimFn;
                match primfn::modules(&excerpt.masked(self.text))
                    .into_iter()
                    .next()
                {
                    Some((_, Ok(module))) => offer.module = Some(module),
                    Some((_, Err(error))) => offer.diagnostics.push(error),
                    None => offer.diagnostics.push(Diagnostic::invalid(
                        excerpt.span(),
                        "this text holds no whole function",
                    )),
                }
            }
            Apart::Unread(excerpt) => match self.programs_of(excerpt).into_iter().next() {
                Some(first) => self.complete(offer, first, reading),
                None => offer.diagnostics.push(Diagnostic::invalid(
                    excerpt.span(),
                    "this output holds no whole program",
                )),
            },
            Apart::Quoted(inner, script) => {
                self.show_tree(&script, reading);
                offer.module = inner.module;
                offer.diagnostics.extend(inner.diagnostics);
                offer.steps.splice(0..0, inner.steps);
            }
            Apart::Broken(_, errors) => offer.diagnostics.extend(errors),
        }
    }

    fn show_tree(&self, script: &Script, reading: &mut Reading) {
        if let (true, Some(syntax)) = (self.options.tree, &script.syntax) {
            reading.tree = script::syntax_tree(syntax);
        }
    }
}

/// Adds a program that the script knows nothing of: a broken one at its place in the text, and an output last.
fn list_apart(offers: &mut Vec<Offer>, apart: &Apart, position: usize) {
    let (name, span, rank) = match apart {
        Apart::Broken(span, _) => ("TVMScript", *span, Rank::InOrder),
        Apart::Unread(excerpt) => ("Output", excerpt.span(), Rank::Output),
        Apart::Quoted(..) => return,
    };
    let is_later = |other: &Offer| {
        other.rank > rank || (rank == Rank::InOrder && other.span.start > span.start)
    };
    let offer = Offer {
        name: name.into(),
        span,
        embedded: Some(position),
        module: None,
        steps: Vec::new(),
        diagnostics: Diagnostics::default(),
        parameters: Vec::new(),
        rank,
    };
    if offers.len() <= limits::PROGRAMS {
        offers.insert(
            offers.iter().position(is_later).unwrap_or(offers.len()),
            offer,
        );
    }
}

/// Says what was skipped, if anything was.
fn skipped(script: &Script, evaluation: &Evaluation, reading: &Reading) -> Option<Diagnostic> {
    const LISTED: usize = 8;
    let prose = script.prose.iter().map(|(span, _)| span);
    let mut spans: Vec<Span> = evaluation.skipped.keys().chain(prose).copied().collect();
    spans.sort();
    let first = *spans.first()?;
    let mut lines: Vec<usize> = spans
        .iter()
        .take(4 * LISTED)
        .map(|span| reading.source.position(span.start).line)
        .collect();
    lines.dedup();
    let plural = if lines.len() > 1 { "s" } else { "" };
    let more = if lines.len() > LISTED { ", …" } else { "" };
    let lines = join(lines.iter().take(LISTED));
    let message =
        format!("skipped what is not part of the program, starting at line{plural} {lines}{more}");
    let help = "tirlab follows a script as far as it builds, schedules and transforms a program";
    Some(Diagnostic::warning(first, message).with_help(help))
}

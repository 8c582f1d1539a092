//! Turns the history of a script into the programs that are offered, in order.

use super::assumptions::{bind_symbols, note_of};
use super::history::{Action, History, Origin, Root, Use, history};
use crate::script::Parser;
use crate::{Parameter, ScriptStep};
use tirlab_ir::tir::Fingerprint;
use tirlab_ir::{Map, Module, Name, Set};
use tirlab_source::{Diagnostics, Span};

/// One program of a script, with what the script does to it.
#[derive(Clone)]
pub(crate) struct Offer {
    pub(crate) name: Name,
    pub(crate) span: Span,
    /// Its position among the script's embedded programs, if it is one.
    pub(crate) embedded: Option<usize>,
    /// `None` if it could not be made at all.
    pub(crate) module: Option<Module>,
    pub(crate) steps: Vec<ScriptStep>,
    pub(crate) diagnostics: Diagnostics,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) rank: Rank,
}

/// Offers are sorted by this, and then by their place in the text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    /// It is written out, or is a program of a notebook.
    InOrder,
    Compiled,
    Lowered,
    Built,
    /// It is built by a function that nothing calls, which does not compile it.
    Uncalled,
    /// A program that has been offered already, with other steps.
    Alternative,
    /// It is printed in a notebook's output.
    Output,
    NotBuilt,
}

/// A way from a root to a leaf.
struct Path {
    steps: Vec<usize>,
    has_schedule: bool,
    has_pass: bool,
    is_doubtful: bool,
}

/// The ways from each root to its leaves, in the order in which the script set out on them.
fn paths(history: &History) -> Map<usize, Vec<Path>> {
    let parents: Set<usize> = history
        .steps
        .iter()
        .filter_map(|step| step.parent)
        .collect();
    let mut found: Map<usize, Vec<Path>> = Map::default();
    for (leaf, step) in history.steps.iter().enumerate() {
        let ways = found.entry(step.root).or_default();
        if parents.contains(&leaf)
            || step.is_outgrown
            || ways.len() >= tirlab_source::limits::PROGRAMS
        {
            continue;
        }
        let steps = history.path(Some(leaf));
        let is_pass = |at: &usize| matches!(history.steps[*at].action, Action::Pass(_));
        ways.push(Path {
            has_schedule: !steps.iter().all(is_pass),
            has_pass: steps.iter().any(is_pass),
            is_doubtful: steps.iter().any(|at| history.steps[*at].doubt.is_some()),
            steps,
        });
    }
    for ways in found.values_mut() {
        ways.sort_by_key(|path| {
            path.steps
                .iter()
                .map(|at| history.steps[*at].order)
                .collect::<Vec<_>>()
        });
    }
    found
}

/// Puts first the way that the root is offered with: a script's first schedule, or a notebook's last.
fn prefer(paths: &mut [Path], root: &Root, history: &History, is_notebook: bool) {
    if is_notebook {
        paths.reverse();
    }
    let is_compiled = |path: &Path| path.steps.iter().any(|at| history.steps[*at].is_compiled);
    let is_broken = |path: &Path| {
        path.steps
            .last()
            .is_some_and(|at| history.steps[*at].fails())
    };
    paths.sort_by_key(|path| {
        // A notebook tries things out, and some of them fail.
        let is_poor = path.is_doubtful || (is_notebook && is_broken(path));
        let is_left_aside = !root.is_written() && !is_notebook && !is_compiled(path);
        (is_poor, !path.has_schedule, is_left_aside)
    });
}

/// The steps that a root is offered with. Schedules of different functions of one module go together.
pub(super) fn chosen_steps(history: &History, root: usize, is_notebook: bool) -> Vec<usize> {
    let mut ways = paths(history).remove(&root).unwrap_or_default();
    prefer(&mut ways, &history.roots[root], history, is_notebook);
    take_first(&mut ways, history)
}

fn take_first(paths: &mut Vec<Path>, history: &History) -> Vec<usize> {
    if paths.is_empty() {
        return Vec::new();
    }
    let function_of = |path: &Path| match path.has_pass {
        false => history.steps[*path.steps.first()?].function.clone(),
        true => None,
    };
    let first = paths.remove(0);
    let mut scheduled: Set<Name> = function_of(&first).into_iter().collect();
    let mut steps = first.steps;
    if !scheduled.is_empty() {
        let is_another =
            |path: &mut Path| function_of(path).is_some_and(|name| scheduled.insert(name));
        steps.extend(paths.extract_if(.., is_another).flat_map(|path| path.steps));
    }
    steps
}

fn rank_of(root: &Root, is_notebook: bool) -> Rank {
    match (root.origin, root.used) {
        (Origin::Unknown, _) => Rank::NotBuilt,
        _ if root.is_written() || (is_notebook && !root.is_uncalled) => Rank::InOrder,
        (_, Use::Compiled) => Rank::Compiled,
        (_, Use::Lowered) => Rank::Lowered,
        _ if root.is_uncalled => Rank::Uncalled,
        _ => Rank::Built,
    }
}

/// Tells apart what a factory has made. Several functions that nothing calls may each run it with open values.
fn kernels_of_factory(root: &Root) -> Option<(Span, Vec<Fingerprint>)> {
    let is_plain = root.module.graph_functions().next().is_none() && root.successor.is_none();
    let kernels = root
        .module
        .prim_funcs()
        .map(|(_, kernel)| Fingerprint::of(kernel));
    (root.is_uncalled && root.is_written() && is_plain).then(|| (root.span, kernels.collect()))
}

pub(super) fn offers(parser: &mut Parser<'_>, is_notebook: bool) -> Vec<Offer> {
    let history = std::mem::take(history(parser));
    let mut paths = paths(&history);
    // A written module that the script changes in place gives its turn to the result.
    let mut turns: Map<usize, u32> = Map::default();
    let mut offers: Vec<(u32, Offer)> = Vec::new();
    let mut searched = Set::default();
    for (position, root) in history.roots.iter().enumerate() {
        let mut ways = paths.remove(&position).unwrap_or_default();
        let inherited = turns.get(&position).copied();
        let own = if root.is_written() {
            Some(root.span.start)
        } else {
            None
        };
        if let (Some(successor), Some(turn)) = (root.successor, inherited.or(own)) {
            turns.insert(successor, turn);
        }
        let is_repeat = kernels_of_factory(root).is_some_and(|kernels| !searched.insert(kernels));
        if (root.is_absorbed() || is_repeat) && ways.is_empty() {
            continue;
        }
        let rank = match (root.successor, inherited) {
            (Some(_), _) => Rank::Alternative,
            (None, Some(_)) => Rank::InOrder,
            // Its function, with the steps, has gone into another program.
            _ if root.is_absorbed() => Rank::Alternative,
            _ => rank_of(root, is_notebook),
        };
        // Built programs come in the order in which they were made, which is that of the roots.
        let turn = if rank == Rank::InOrder {
            inherited.unwrap_or(root.turn())
        } else {
            0
        };
        prefer(&mut ways, root, &history, is_notebook);
        let steps = take_first(&mut ways, &history);
        offers.push((turn, offer(parser, &history, root, &steps, rank)));
        if is_notebook {
            ways.reverse();
        }
        for way in ways {
            offers.push((
                0,
                offer(parser, &history, root, &way.steps, Rank::Alternative),
            ));
        }
        if offers.len() > tirlab_source::limits::PROGRAMS {
            break;
        }
    }
    offers.sort_by_key(|(turn, offer)| (offer.rank, *turn));
    offers.into_iter().map(|(_, offer)| offer).collect()
}

fn offer(
    parser: &mut Parser<'_>,
    history: &History,
    root: &Root,
    steps: &[usize],
    rank: Rank,
) -> Offer {
    let mut module = root.module.clone();
    let mut diagnostics = root.diagnostics.clone();
    if let Some(note) = note_of(
        &root.parameters,
        Span {
            end: root.span.start + 1,
            ..root.span
        },
    ) {
        diagnostics.push(note);
        bind_symbols(parser, &mut module);
    }
    diagnostics.extend(
        steps
            .iter()
            .filter_map(|at| history.steps[*at].doubt.clone()),
    );
    let start = steps.last().map(|at| history.steps[*at].span());
    let (name, span) = match start {
        Some(span) if rank == Rank::Alternative => {
            (format!("{}, with other steps", root.name).into(), span)
        }
        _ => (root.name.clone(), root.span),
    };
    Offer {
        name,
        span,
        embedded: match root.origin {
            Origin::Embedded(position) => Some(position),
            _ => None,
        },
        module: (root.origin != Origin::Unknown).then_some(module),
        steps: steps.iter().map(|at| history.script_step(*at)).collect(),
        diagnostics,
        parameters: root.parameters.clone(),
        rank,
    }
}

use std::num::NonZero;

use clap::{Args, ValueEnum};

use super::failure::{self, Locate, Outcome};
use super::files;
use super::program::{self, Inputs, ProgramArguments};
use crate::drawing::{AccessPicture, ThreadPictures};
use crate::source::{Diagnostic, Result, Span};

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Format {
    #[default]
    Text,
    /// The chosen access, or else the race
    Svg,
    Json,
}

#[derive(Args)]
pub(super) struct Arguments {
    /// Show each thread of one access, by its number in the list
    #[arg(long, value_name = "N")]
    access: Option<NonZero<usize>>,
    /// How to show it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    program: ProgramArguments,
}

pub(super) fn threads(arguments: &Arguments) -> Outcome {
    let opened = arguments.program.open()?;
    let inputs = arguments.inputs.or_those_of(&opened);
    let mut compilation =
        program::reported(opened.check(&arguments.program.common.compiler(), false))?;
    let inputs = inputs.bind(&mut compilation)?;
    let source = compilation.source();
    let (pictures, mut diagnostics) = ThreadPictures::of(&compilation, &inputs).within(source)?;
    let fault = diagnostics.pop_if(|last| last.is_error());
    diagnostics
        .iter()
        .for_each(|warning| failure::show(source, warning));
    match (text(&pictures, arguments), fault) {
        (Ok(text), None) => files::print(&text),
        (Ok(text), Some(fault)) => files::print(&text).and(Err(fault).within(source)),
        (Err(error), fault) => Err(fault.unwrap_or(error)).within(source),
    }
}

fn text(pictures: &ThreadPictures, arguments: &Arguments) -> Result<String> {
    let refusal = |message: String| Diagnostic::invalid(Span::NONE, message);
    let count = pictures.accesses.len();
    let chosen = arguments.access.map(|number| {
        let lacking = || {
            refusal(format!(
                "there is no access {number}: the launches have {count}"
            ))
        };
        pictures.accesses.get(number.get() - 1).ok_or_else(lacking)
    });
    let json = |text: serde_json::Result<String>| {
        text.map(|text| text + "\n")
            .map_err(|error| refusal(error.to_string()))
    };
    match (arguments.format, chosen.transpose()?, &pictures.race) {
        (Format::Json, Some(access), _) => json(serde_json::to_string(access)),
        (Format::Json, None, _) => json(serde_json::to_string(pictures)),
        (Format::Svg, Some(access), _) => Ok(access.svg()),
        (Format::Svg, None, Some(race)) => Ok(race.svg()),
        (Format::Svg, None, None) => Err(refusal("there is no race to draw".to_owned())
            .with_help("choose an access with --access")),
        (Format::Text, Some(access), _) => Ok(details(access)),
        (Format::Text, None, _) => {
            let row = |(number, access): (usize, &AccessPicture)| {
                format!("{number:>3}  {}: {}\n", access.title(), access.verdict())
            };
            Ok((1..).zip(&pictures.accesses).map(row).collect())
        }
    }
}

fn details(access: &AccessPicture) -> String {
    let mut text = access.title() + "\n";
    for warp in &access.warps {
        text += &format!(
            "warp {}: {}\n",
            warp.number,
            warp.cost.describe(access.is_shared)
        );
        for lane in &warp.lanes {
            text += &format!(
                "  thread {}: {}{:?}\n",
                lane.thread,
                access.buffer.escape_debug(),
                lane.element
            );
        }
    }
    text
}

//! CLIF and assembly as lines that know their source.

use cranelift_codegen::ir;
use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter, Mnemonic};

use super::Line;
use crate::lir::Function;
use tirlab_ir::{Map, Set};
use tirlab_source::Span;

/// The instructions of a function or of a wide loop.
pub(super) struct Section {
    pub(super) name: String,
    /// Within its object.
    pub(super) start: usize,
    /// The instructions end at the first return or jump from here on. Constants follow.
    pub(super) length: usize,
    /// The source of the bytes from each offset on, in order.
    pub(super) spans: Vec<(usize, Span)>,
}

/// Each source location in `clif` is an index into `spans`.
pub(super) fn clif(function: &Function, clif: &ir::Function, spans: &[Span]) -> Vec<Line> {
    let mut lines = vec![Line {
        text: format!("; {}", function.name.escape_debug()),
        span: function.span,
    }];
    for text in clif.display().to_string().lines().chain([""]) {
        let located = text.strip_prefix('@').and_then(|rest| rest.split_once(' '));
        lines.push(
            match located.and_then(|(number, text)| {
                Some((spans.get(usize::from_str_radix(number, 16).ok()?)?, text))
            }) {
                Some((span, text)) => Line {
                    text: format!("    {}", text.trim_start()),
                    span: *span,
                },
                None if text.trim_start().starts_with("block") => Line {
                    text: text.trim_start().to_owned(),
                    span: Span::NONE,
                },
                None if text.starts_with(' ') => Line {
                    text: format!("    {}", text.trim_start()),
                    span: Span::NONE,
                },
                None => Line {
                    text: text.to_owned(),
                    span: Span::NONE,
                },
            },
        );
    }
    lines
}

/// Disassembles each object's sections, given where the object starts in `bytes`.
pub(super) fn assembly<'a>(
    bytes: &[u8],
    objects: impl Iterator<Item = (&'a [Section], usize)>,
) -> Vec<Line> {
    let sections: Vec<(&Section, usize)> = objects
        .flat_map(|(sections, start)| {
            sections
                .iter()
                .map(move |section| (section, start + section.start))
        })
        .collect();
    let names: Map<u64, &str> = sections
        .iter()
        .map(|(section, start)| (*start as u64, &*section.name))
        .collect();
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_space_after_operand_separator(true);
    options.set_rip_relative_addresses(true);

    let mut lines = Vec::new();
    for (section, start) in sections {
        let mut instructions = Vec::new();
        for instruction in Decoder::with_ip(64, &bytes[start..], start as u64, DecoderOptions::NONE)
        {
            instructions.push(instruction);
            let ends = matches!(
                instruction.mnemonic(),
                Mnemonic::Ret | Mnemonic::Jmp | Mnemonic::Ud2 | Mnemonic::Int3
            );
            if ends && instruction.next_ip() as usize >= start + section.length {
                break;
            }
        }
        let targets: Set<u64> = instructions
            .iter()
            .map(iced_x86::Instruction::near_branch_target)
            .collect();
        let label = |address: u64| {
            names.get(&address).map_or_else(
                || format!(".L{address:x}"),
                |name| name.escape_debug().to_string(),
            )
        };
        let (mut spans, mut span) = (section.spans.iter().peekable(), Span::NONE);
        for instruction in &instructions {
            let address = instruction.ip();
            while let Some((_, next)) =
                spans.next_if(|(offset, _)| start + offset <= address as usize)
            {
                span = *next;
            }
            if address == start as u64 || targets.contains(&address) {
                lines.push(Line {
                    text: format!("{}:", label(address)),
                    span,
                });
            }
            let mut text = "    ".to_owned();
            if instruction.op0_kind() == iced_x86::OpKind::NearBranch64 {
                formatter.format_mnemonic(instruction, &mut text);
                text = format!("{text} {}", label(instruction.near_branch_target()));
            } else {
                formatter.format(instruction, &mut text);
            }
            lines.push(Line { text, span });
        }
        lines.push(Line {
            text: String::new(),
            span: Span::NONE,
        });
    }
    lines
}

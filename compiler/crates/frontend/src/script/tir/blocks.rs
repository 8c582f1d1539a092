//! Blocks and what their headers say.

use super::frames::{FrameKind, builder, open};
use super::function::annotations;
use super::{indexing, loops};
use crate::script::{Arguments, Dialects, Operand, Parser, Value};
use tirlab_ir::Name;
use tirlab_ir::tir::{Block, BlockIter, Expr, IterKind, Range, Stmt, Var};
use tirlab_source::{Diagnostic, Result, bail};

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_family(
        "T",
        ["sblock", "block"],
        "Opens a block, the unit of scheduling.",
        |parser, call| {
            let [name, ..] = call.bind(0, ["name", "no_realize", "exec_scope"])?;
            let block = Block::new(
                name.given().map_or(Ok("".into()), Operand::string)?,
                Vec::new(),
                Stmt::nop(),
            );
            open(parser, FrameKind::Block(Box::new(block)), call.span).map(|()| Value::None)
        },
    );
    dialects.register_function(
        "T.init",
        "Opens what runs before a reduction's first step.",
        |parser, call| {
            if explicit_block(parser, &call)?.init.is_some() {
                bail!(call.span, "the block already has a `T.init()`");
            }
            open(parser, FrameKind::Init, call.span).map(|()| Value::None)
        },
    );
    dialects.register_function(
        "T.where",
        "Runs the block only where a condition holds.",
        |parser, call| {
            let [predicate] = call.bind(1, ["predicate"])?;
            let predicate = Some(predicate.condition()?).filter(|predicate| !predicate.is_int(1));
            match &mut explicit_block(parser, &call)?.predicate {
                Some(_) => bail!(call.span, "the block already has a `T.where`"),
                slot => *slot = predicate,
            }
            Ok(Value::None)
        },
    );
    dialects.register_family(
        "T",
        ["reads", "writes"],
        "Declares the regions that the block touches.",
        declare_regions,
    );
    dialects.register_family(
        "T",
        ["sblock_attr", "block_attr"],
        "Annotates the block.",
        |parser, call| {
            let [attrs] = call.bind(1, ["attrs"])?;
            let block = builder(parser).innermost_block(call.span)?;
            annotations(&attrs)?
                .iter()
                .for_each(|(key, value)| block.annotations.set(key, value.clone()));
            Ok(Value::None)
        },
    );
    let kinds = ["spatial", "reduce", "scan", "opaque", "S", "R"];
    dialects.register_family(
        "T.axis",
        kinds,
        "Binds an iterator of the block: (domain, value).",
        bind_axis,
    );
    dialects.register_function(
        "T.axis.remap",
        "Binds iterators to loops: (\"SSR\", [i, j, k]).",
        remap,
    );
}

/// The innermost block that the text opened.
fn explicit_block<'p>(parser: &'p mut Parser<'_>, call: &Arguments) -> Result<&'p mut Block> {
    let builder = builder(parser);
    if !builder
        .frames
        .iter()
        .skip(1)
        .any(|frame| matches!(frame.kind, FrameKind::Block(_)))
    {
        bail!(
            call.span,
            "`{}` must stand in a `with T.sblock(…):`",
            call.name
        );
    }
    builder.innermost_block(call.span)
}

fn declare_regions(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let listed = call.variadic()?.iter().flat_map(Operand::one_or_items);
    let regions = listed
        .map(|region| indexing::region(&region))
        .collect::<Result<_>>()?;
    let block = builder(parser).innermost_block(call.span)?;
    let slot = if call.member() == "reads" {
        &mut block.reads
    } else {
        &mut block.writes
    };
    if slot.replace(regions).is_some() {
        bail!(call.span, "the block already has a `{}`", call.name);
    }
    Ok(Value::None)
}

fn add_iterator(
    block: &mut Block,
    name: Name,
    kind: IterKind,
    domain: Range,
    value: Expr,
) -> Value {
    let dtype = domain
        .extent
        .dtype()
        .promote(value.dtype())
        .unwrap_or(value.dtype());
    let (var, domain) = (
        Var::new(name, dtype),
        Range {
            min: domain.min.cast(dtype),
            extent: domain.extent.cast(dtype),
        },
    );
    block.iters.push(BlockIter {
        var: var.clone(),
        kind,
        domain,
        value: value.cast(dtype),
    });
    var.expr().into()
}

fn bind_axis(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [domain, value, _] = call.bind(2, ["dom", "binding", "dtype"])?;
    let kind = match call.member() {
        "axis.spatial" | "axis.S" => IterKind::Spatial,
        "axis.reduce" | "axis.R" => IterKind::Reduce,
        "axis.scan" => IterKind::Scan,
        _ => IterKind::Opaque,
    };
    let (domain, value) = (loops::domain(&domain)?, value.index()?);
    Ok(add_iterator(
        explicit_block(parser, &call)?,
        call.target(0, "v"),
        kind,
        domain,
        value,
    ))
}

fn remap(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [kinds, bindings, _] = call.bind(2, ["kinds", "bindings", "dtype"])?;
    let (letters, values) = (kinds.string()?, bindings.one_or_items());
    if letters.len() != values.len() {
        bail!(
            call.span,
            "there are {} kinds in {letters:?}, but {} loop variables",
            letters.len(),
            values.len()
        );
    }
    let mut iterators = Vec::new();
    for (index, (letter, value)) in letters.chars().zip(&values).enumerate() {
        let kind = match letter {
            'S' => IterKind::Spatial,
            'R' => IterKind::Reduce,
            _ => bail!(
                kinds.span,
                "a kind is `S` for spatial or `R` for reduce, got `{letter}`"
            ),
        };
        let expr = value.expr()?;
        let Some(domain) = expr.as_var().and_then(|var| range_of(parser, var)) else {
            let error = Diagnostic::invalid(
                value.span,
                format!("`T.axis.remap` takes loop variables, got `{expr}`"),
            );
            return Err(error.with_help("bind other values with `T.axis.spatial(extent, value)`"));
        };
        iterators.push(add_iterator(
            explicit_block(parser, &call)?,
            call.target(index, "v"),
            kind,
            domain,
            expr,
        ));
    }
    Ok(Value::one_or_tuple(iterators))
}

fn range_of(parser: &mut Parser<'_>, var: &Var) -> Option<Range> {
    builder(parser)
        .frames
        .iter()
        .rev()
        .find_map(|frame| match &frame.kind {
            FrameKind::Loop(header) if header.var == *var => Some(header.range()),
            FrameKind::Block(block) => block
                .iters
                .iter()
                .find(|iter| iter.var == *var)
                .map(|iter| iter.domain.clone()),
            _ => None,
        })
}

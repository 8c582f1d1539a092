//! What a Relay operator's definition holds, and the table of them all.

use std::sync::LazyLock;

use super::site::Site;
use super::{dynamic, image, neural, pool, quantized, shapes, spatial, tensor};
use crate::Builder;
use tirlab_ir::graph::{Atom, Call};
use tirlab_ir::{Attr, Attrs, DType, Map, join};
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

pub(super) struct Operator {
    pub(super) name: &'static str,
    pub(super) operands: usize,
    /// Their names, each with its C++ default if it has one: `"axis=1 units"`. `*` allows any.
    attributes: &'static str,
    pub(super) meaning: Meaning,
}

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    /// The Relax operator of this name, with the same operands and attributes.
    Same(&'static str),
    /// Like `Same`, for a function of floats. Relay types it on integers too, though it cannot compile that.
    OnFloats(&'static str),
    Expansion(fn(&mut Site) -> Result<Atom>),
    /// Gives back its operand, whatever type that has.
    Identity,
    /// The inference rule itself types it, and it does not run.
    Typed(Primitive),
}

#[derive(Clone, Copy)]
pub(super) enum Primitive {
    Ref,
    RefRead,
    RefWrite,
    /// Applies a function to the fields of a tuple.
    CallLowered,
    /// One of the virtual machine's, whose result could be anything.
    Opaque,
}

#[derive(Default)]
pub(super) struct Table(Map<&'static str, Operator>);

impl Table {
    /// `names` has one or more, with spaces between them.
    pub(super) fn add(
        &mut self,
        names: &'static str,
        operands: usize,
        attributes: &'static str,
        meaning: Meaning,
    ) {
        self.0.extend(names.split_whitespace().map(|name| {
            (
                name,
                Operator {
                    name,
                    operands,
                    attributes,
                    meaning,
                },
            )
        }));
    }

    /// Operators that Relax has under the same names.
    pub(super) fn same(&mut self, names: &'static str, operands: usize, attributes: &'static str) {
        names
            .split_whitespace()
            .for_each(|name| self.add(name, operands, attributes, Meaning::Same(name)));
    }

    pub(super) fn renamed(
        &mut self,
        name: &'static str,
        relax: &'static str,
        operands: usize,
        attributes: &'static str,
    ) {
        self.add(name, operands, attributes, Meaning::Same(relax));
    }

    pub(super) fn expansion(
        &mut self,
        names: &'static str,
        operands: usize,
        attributes: &'static str,
        expand: fn(&mut Site) -> Result<Atom>,
    ) {
        self.add(names, operands, attributes, Meaning::Expansion(expand));
    }
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    tensor::define(&mut table);
    shapes::define(&mut table);
    neural::define(&mut table);
    pool::define(&mut table);
    image::define(&mut table);
    spatial::define(&mut table);
    dynamic::define(&mut table);
    quantized::define(&mut table);
    let markers = "copy on_device device_copy annotation.stop_fusion annotation.cast_hint annotation.checkpoint \
                   annotation.compiler_begin annotation.compiler_end annotation.bitpack_start \
                   annotation.bitpack_end";
    table.add(markers, 1, "*", Meaning::Identity);
    table.add("ref", 1, "", Meaning::Typed(Primitive::Ref));
    table.add("ref_read", 1, "", Meaning::Typed(Primitive::RefRead));
    table.add("ref_write", 2, "", Meaning::Typed(Primitive::RefWrite));
    table.add(
        "call_lowered",
        2,
        "*",
        Meaning::Typed(Primitive::CallLowered),
    );
    table.add("memory.kill", 1, "*", Meaning::Typed(Primitive::Opaque));
    table.add(
        "memory.alloc_storage memory.alloc_tensor vm.invoke_tvm_op",
        3,
        "*",
        Meaning::Typed(Primitive::Opaque),
    );
    table
});

pub(super) fn find(name: &str, span: Span) -> Result<&'static Operator> {
    TABLE
        .0
        .get(name)
        .ok_or_else(|| unknown(name, span, std::iter::empty()))
}

/// How many operands the Relay operator `name` takes.
pub fn operand_count(name: &str) -> Option<usize> {
    Some(TABLE.0.get(name)?.operands)
}

/// The error for a name that is neither an operator nor one of `constructors`.
pub fn unknown<'a>(
    name: &str,
    span: Span,
    constructors: impl Iterator<Item = &'a str>,
) -> Diagnostic {
    let error = match name.starts_with(char::is_uppercase) {
        true => Diagnostic::invalid(span, format!("there is no constructor `{name}`")),
        false => Diagnostic::unsupported(span, format_args!("the Relay operator `{name}`")),
    };
    let mut known: Vec<&str> = TABLE.0.keys().copied().collect();
    known.extend(constructors);
    error.with_suggestion(name, known)
}

impl Operator {
    /// Checks the call's form, and gives its attributes with the defaults filled in and the unset ones left out.
    pub(super) fn attributes(&self, call: &Call, span: Span) -> Result<Attrs> {
        let Operator { name, operands, .. } = self;
        if call.args.len() != *operands {
            let plural = if *operands == 1 { "" } else { "s" };
            bail!(
                span,
                "`{name}` takes {operands} operand{plural}, got {}",
                call.args.len()
            );
        }
        if self.attributes == "*" {
            return Ok(Attrs::new());
        }
        let declared = || {
            self.attributes
                .split_whitespace()
                .map(|text| text.split_once('=').unwrap_or((text, "")))
        };
        let mut attrs: Attrs = declared()
            .filter_map(|(key, default)| Some((key, default_value(default)?)))
            .collect();
        for (key, value) in call.attrs.iter() {
            // An empty `rounding_method` is a choice of its own, which differs from the default.
            let is_empty = value.as_str() == Some("") && &**key != "rounding_method";
            let is_unset = is_empty || matches!(value, Attr::None | Attr::DType(DType::VOID));
            match value {
                Attr::Meta(reference) if key.is_empty() => {
                    let message =
                        format!("the attributes of `{name}` are in the metadata, which is omitted");
                    return Err(Diagnostic::invalid(reference.span, message));
                }
                _ if is_unset
                    || key.starts_with("auto_scheduler_")
                    || key.starts_with("meta_schedule_") => {}
                _ if declared().any(|(known, _)| *known == **key) => attrs.set(key, value.clone()),
                _ => {
                    let known = || declared().map(|(key, _)| key);
                    let error =
                        Diagnostic::invalid(span, format!("`{name}` has no attribute `{key}`"));
                    let all = if self.attributes.is_empty() {
                        "none".to_owned()
                    } else {
                        join(known())
                    };
                    return Err(error
                        .with_suggestion(key, known())
                        .with_help(format!("it has {all}")));
                }
            }
        }
        Ok(attrs)
    }
}

fn default_value(text: &str) -> Option<Attr> {
    match text {
        "" => None,
        "True" | "False" => Some(Attr::Bool(text == "True")),
        _ => Some(
            text.parse()
                .map(Attr::Int)
                .or_else(|_| text.parse().map(Attr::Float))
                .unwrap_or_else(|_| text.into()),
        ),
    }
}

/// Emits the Relax bindings that compute the Relay `call`, whose operands `builder` knows the types of.
pub fn expand(call: &Call, builder: &mut Builder) -> Result<Atom> {
    let span = builder.span();
    let operator = find(&call.op.name, span)?;
    let mut site = Site {
        name: operator.name,
        attrs: operator.attributes(call, span)?,
        args: &call.args,
        builder,
    };
    let result = match operator.meaning {
        Meaning::Same(name) | Meaning::OnFloats(name) => site.forward(name),
        Meaning::Expansion(expand) => expand(&mut site),
        Meaning::Identity => Ok(site.arg(0)),
        Meaning::Typed(_) => unsupported!(span, "running Relay's `{}`", operator.name),
    };
    result.map_err(|error| reworded(error, operator.name))
}

/// An error that starts with the name of a step of the expansion, made to name the operator that was written.
fn reworded(error: Diagnostic, name: &str) -> Diagnostic {
    let parts = error
        .message()
        .strip_prefix('`')
        .and_then(|rest| rest.split_once('`'));
    match parts {
        Some((step, problem)) if step != name => {
            Diagnostic::new(error.kind(), error.span(), format!("`{name}`{problem}"))
        }
        _ => error,
    }
}

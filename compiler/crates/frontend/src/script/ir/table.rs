//! `metadata = tvm.ir.load_json(…)`, and the references into that table.

use std::sync::Arc;

use crate::metadata;
use crate::script::{Dialects, Operand, Operator, Parser, Value};
use tirlab_ir::{Attr, MetaRef, MetaTable, Name};
use tirlab_source::{Result, Span, bail};

const METADATA: &str = "metadata";

/// `metadata` or `metadata[key]`. The table is `None` if the text omits it.
struct Metadata {
    table: Option<Arc<MetaTable>>,
    key: Option<Name>,
}

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_function("I.load_json", "Reads the table of constants.", |_, call| {
        let [json] = call.bind(1, ["json_str"])?;
        let table = metadata::parse(
            &json.string()?,
            Span {
                end: json.span.start + 1,
                ..json.span
            },
        )?;
        Ok(Value::object(
            METADATA,
            Metadata {
                table: Some(Arc::new(table)),
                key: None,
            },
        ))
    });
    dialects.register_constant(METADATA, || {
        Value::object(
            METADATA,
            Metadata {
                table: None,
                key: None,
            },
        )
    });
    // Early Relax printed `meta[relay.Constant][0]`.
    dialects.register_alias("meta", METADATA);
    dialects.register_operator(METADATA, Operator::Index, 0, index_metadata);
}

/// `metadata[key][i]` stays a reference, which a pass expands.
fn index_metadata(
    parser: &mut Parser<'_>,
    _: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Value> {
    let Some(Metadata { table, key }) = operands[0].value.as_object() else {
        return Err(operands[0].expected(METADATA));
    };
    let Some(key) = key else {
        return Ok(Value::object(
            METADATA,
            Metadata {
                table: table.clone(),
                key: Some(
                    operands[1]
                        .value
                        .as_path()
                        .map_or_else(|| operands[1].string(), |key| Ok(key.into()))?,
                ),
            },
        ));
    };
    let Ok(index) = usize::try_from(operands[1].int()?) else {
        bail!(span, "an index into the metadata cannot be negative")
    };
    parser.module.meta_table = table.clone();
    Ok(Attr::Meta(MetaRef {
        key: key.clone(),
        index,
        span,
    })
    .into())
}

/// The entry that `value` refers to, for the few places that cannot hold a reference.
pub(in crate::script) fn metadata_entry<'p>(
    parser: &'p Parser<'_>,
    value: &Value,
) -> Option<&'p Attr> {
    let Value::Attr(attr) = value else {
        return None;
    };
    let Attr::Meta(reference) = &**attr else {
        return None;
    };
    parser
        .module
        .meta_table
        .as_ref()?
        .get(&reference.key)?
        .get(reference.index)
}

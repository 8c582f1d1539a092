//! What a script can ask of a `Target` or a `DataType`.

use tirlab_ir::{Attr, DType, Name};
use tirlab_source::{Diagnostic, Result, Span, unsupported};

use crate::script::{Dialects, Operand, Operator, Parser, Value, program, python};

const CONSTRUCTOR: &str = "T.target";
const KIND: &str = "TargetKind";

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_alias("tvm.runtime.DataType", "tvm.DataType");
    dialects.register_function("tvm.DataType", "", |_, call| {
        Ok(Attr::DType(call.bind(1, ["dtype"])?[0].dtype()?).into())
    });
    dialects.register_operator("attribute", Operator::Attribute, 0, attribute);
    dialects.register_operator(
        KIND,
        Operator::Attribute,
        0,
        |parser, _, operands, span| match (
            operands[0].value.as_object::<Name>(),
            operands[1].string()?,
        ) {
            (Some(kind), member) if &*member == "name" => Ok(Value::Str(kind.clone())),
            (_, member) => Err(unknown_member(parser, &member, span)),
        },
    );
}

/// `Target(text)`.
pub(in crate::script) fn target_named(text: &str) -> Value {
    let target = Attr::Call {
        name: CONSTRUCTOR.into(),
        args: vec![text.into()],
        keywords: Default::default(),
    };
    target.into()
}

fn attribute(
    parser: &mut Parser<'_>,
    operator: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Value> {
    let description = match operands[0].attr()? {
        Attr::Call { name, args, .. } if &*name == CONSTRUCTOR => args.first().cloned(),
        Attr::DType(dtype) => return size_of(dtype, &operands[1]),
        _ => return python::apply(parser, operator, operands, span),
    };
    let member = operands[1].string()?;
    match description.as_ref().and_then(kind_of) {
        Some(kind) if &*member == "kind" => Ok(Value::object(KIND, Name::from(kind))),
        _ => Err(unknown_member(parser, &member, span)),
    }
}

fn size_of(dtype: DType, member: &Operand) -> Result<Value> {
    match &*member.string()? {
        "bits" => Ok(i64::from(dtype.bits).into()),
        "lanes" => Ok(i64::from(dtype.lanes).into()),
        "itemsize" => Ok((dtype.bytes() as i64).into()),
        other => unsupported!(member.span, "asking a data type for its `{other}`"),
    }
}

/// `None` for a tag such as `nvidia/geforce-rtx-3070`, which only TVM's own table explains.
fn kind_of(description: &Attr) -> Option<&str> {
    match description {
        Attr::Map(entries) => entries.get("kind")?.as_str(),
        text => text
            .as_str()?
            .split(' ')
            .next()
            .filter(|it| !it.contains(['/', '{'])),
    }
}

fn unknown_member(parser: &Parser<'_>, member: &str, span: Span) -> Diagnostic {
    let error = Diagnostic::unsupported(span, format_args!("asking a target for its `{member}`"));
    program::left_open(parser, error)
}

//! A record's trace, as the calls of a script.
//!
//! A trace is `[instructions, decisions]`. An instruction is `[kind, inputs, attributes, outputs]`, and a decision is
//! `[position of a sampling instruction, what it drew]`.

use serde_json::Value as Json;

use super::damaged;
use super::kernel::read_index_map;
use tirlab_ir::{Map, join};
use tirlab_source::{Result, Span, unsupported};

/// The methods that give a list, even of one.
const GIVE_LISTS: &str = "cache_index cache_inplace get_child_blocks get_consumers get_loops get_output_blocks \
    get_producers loop_partition sample_partitioned_tile sample_perfect_tile split";

/// One line for each instruction.
pub(super) fn calls(trace: &Json) -> Result<String> {
    let decisions = items(&trace[1]).iter();
    let decisions = decisions.filter_map(|pair| Some((pair[0].as_u64()?, &pair[1])));
    let decisions: Map<u64, &Json> = decisions.collect();
    let mut script = String::new();
    for (position, instruction) in (0..).zip(items(&trace[0])) {
        let method = method(instruction[0].as_str().unwrap_or_default())?;
        let (inputs, attributes) = (all(&instruction[1], input)?, all(&instruction[2], literal)?);
        let mut arguments = arguments(&method, inputs, attributes)?;
        if let Some(decision) = decisions.get(&position) {
            arguments.push(format!("decision={}", literal(decision)?));
        }
        let outputs = all(&instruction[3], variable)?;
        let is_list = GIVE_LISTS.split_whitespace().any(|known| known == method);
        script += &match &outputs[..] {
            [] => String::new(),
            [only] if is_list => format!("{only}, = "),
            _ => format!("{} = ", join(&outputs)),
        };
        script += &format!("sch.{method}({})\n", join(arguments));
    }
    Ok(script)
}

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[][..], Vec::as_slice)
}

fn all(list: &Json, convert: fn(&Json) -> Result<String>) -> Result<Vec<String>> {
    items(list).iter().map(convert).collect()
}

/// The Python name of an instruction: `GetLoops` is `get_loops`.
fn method(kind: &str) -> Result<String> {
    let mut name = String::new();
    let words = kind.replace("SBlock", "Sblock").replace("DType", "Dtype");
    for letter in words
        .replace("RFactor", "Rfactor")
        .replace("ReIndex", "Reindex")
        .chars()
    {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    let is_known = tirlab_schedule::primitives().any(|known| known == name);
    if !is_known || name == "annotate_buffer_access" {
        unsupported!(
            Span::NONE,
            "the instruction `{}` of a record",
            kind.escape_debug()
        );
    }
    Ok(name)
}

/// Most methods take the inputs and then the attributes.
fn arguments(
    method: &str,
    mut inputs: Vec<String>,
    attributes: Vec<String>,
) -> Result<Vec<String>> {
    let first = inputs.len().min(1);
    Ok(match method {
        "split" | "loop_partition" => {
            let factors = format!("[{}]", join(inputs.split_off(first)));
            [inputs, vec![factors]].concat()
        }
        "fuse" => inputs,
        "annotate"
        | "cache_read"
        | "cache_write"
        | "reindex_cache_read"
        | "reindex_cache_write" => {
            let last = inputs.split_off(first);
            [inputs, attributes, last].concat()
        }
        "reindex" | "transform_layout" => {
            let [position, side, rest @ ..] = &attributes[..] else {
                return Err(damaged(format!("`{method}` names no buffer")));
            };
            let side = if side == "0" { "read" } else { "write" };
            inputs.insert(first, format!("(\"{side}\", {position})"));
            [&inputs[..], rest].concat()
        }
        _ => [inputs, attributes].concat(),
    })
}

/// The name of a block, a loop or a sampled number, such as `l12`.
fn variable(name: &Json) -> Result<String> {
    let name = name.as_str().unwrap_or_default();
    let number = name.strip_prefix(['b', 'l', 'v']).unwrap_or_default();
    if name == "_" || !number.is_empty() && number.bytes().all(|digit| digit.is_ascii_digit()) {
        return Ok(name.to_owned());
    }
    Err(damaged("a trace has a name that TVM would not give"))
}

/// Among the inputs a bare string is a variable, and any other has quotes of its own.
fn input(value: &Json) -> Result<String> {
    match value {
        Json::Array(_) => Ok(format!("[{}]", join(all(value, input)?))),
        Json::String(text) if text == "None" => literal(&Json::Null),
        Json::String(text) if !text.starts_with('{') => {
            match text.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
                Some(quoted) => Ok(Json::from(quoted).to_string()),
                None => variable(value),
            }
        }
        _ => literal(value),
    }
}

fn literal(value: &Json) -> Result<String> {
    Ok(match value {
        Json::Null => "None".to_owned(),
        Json::Bool(true) => "True".to_owned(),
        Json::Bool(false) => "False".to_owned(),
        Json::Array(_) => format!("[{}]", join(all(value, literal)?)),
        Json::String(text) if text.starts_with('{') => {
            read_index_map(&serde_json::from_str(text).map_err(damaged)?)?.to_string()
        }
        Json::String(_) | Json::Number(_) => value.to_string(),
        Json::Object(_) => unsupported!(Span::NONE, "a dictionary in the trace of a record"),
    })
}

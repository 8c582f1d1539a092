//! The public functions of a built library, and its header.

use super::Library;
use super::description::{self, ARGUMENT_TYPE, Entry, Extent, Role};
use super::text::{comment, identifier, string_literal};
use crate::lir::Port;
use tirlab_ir::tir::{BinaryOp, Expr, ExprKind, Var};
use tirlab_ir::{DType, Map};

/// An int64 that the caller passes after the tensors.
struct Size {
    name: String,
    /// For an extent that depends on the data, the slot that holds it after the call. The caller gives its capacity.
    result_slot: Option<usize>,
}

/// An input or an output.
struct Argument<'a> {
    port: &'a Port,
    extents: Vec<Extent>,
}

pub(super) struct Interface<'a> {
    library: &'a Library<'a>,
    inputs: Vec<Argument<'a>>,
    /// Empty for a TIR entry, which updates its arguments in place.
    outputs: Vec<Argument<'a>>,
    sizes: Vec<Size>,
    symbols: Map<Var, usize>,
}

impl<'a> Interface<'a> {
    pub(super) fn of(library: &'a Library<'a>) -> Interface<'a> {
        let signature = &library.program.signature;
        let mut this = Interface {
            library,
            inputs: Vec::new(),
            outputs: Vec::new(),
            sizes: Vec::new(),
            symbols: Map::default(),
        };
        for var in signature
            .inputs
            .iter()
            .filter_map(|port| port.dims.known())
            .flatten()
            .flat_map(Expr::vars)
        {
            if !this.symbols.contains_key(&var) {
                this.sizes.push(Size {
                    name: var.name().to_string(),
                    result_slot: None,
                });
                this.symbols.insert(var, this.sizes.len() - 1);
            }
        }
        this.inputs = signature
            .inputs
            .iter()
            .map(|port| this.argument(port, false))
            .collect();
        let results = signature.outputs.iter().filter(|port| port.input.is_none());
        this.outputs = results.map(|port| this.argument(port, true)).collect();
        this
    }

    fn argument(&mut self, port: &'a Port, is_output: bool) -> Argument<'a> {
        let extent = |axis: usize| {
            let declared = port.dims.known().and_then(|extents| extents.get(axis));
            declared
                .and_then(|extent| {
                    Some(Extent {
                        formula: self.formula(extent)?,
                        text: extent.to_string(),
                        literal: extent.as_int(),
                    })
                })
                .unwrap_or_else(|| {
                    let name = format!("{}.shape[{axis}]", port.name);
                    self.sizes.push(Size {
                        name: name.clone(),
                        result_slot: is_output.then_some(port.slot + 1 + axis),
                    });
                    Extent {
                        formula: format!("sizes[{}]", self.sizes.len() - 1),
                        text: name,
                        literal: None,
                    }
                })
        };
        Argument {
            port,
            extents: (0..port.rank).map(extent).collect(),
        }
    }

    /// C for an extent that follows from the inputs' symbols.
    fn formula(&self, extent: &Expr) -> Option<String> {
        use BinaryOp::*;
        match extent.kind() {
            ExprKind::Int(value) => Some(value.to_string()),
            ExprKind::Var(var) => Some(format!("sizes[{}]", self.symbols.get(var)?)),
            ExprKind::Cast(value) if value.dtype().is_integer() => self.formula(value),
            ExprKind::Binary(op @ (Add | Sub | Mul | FloorDiv | FloorMod | Min | Max), a, b) => {
                Some(format!(
                    "tl{op:?}({}, {})",
                    self.formula(a)?,
                    self.formula(b)?
                ))
            }
            _ => None,
        }
    }

    fn symbol(&self) -> String {
        identifier(&format!(
            "{}_{}",
            self.library.name, self.library.program.signature.name
        ))
    }

    /// Everything that `args` points at, in order.
    fn entries(&self) -> Vec<Entry<'_>> {
        let outputs = &self.library.program.signature.outputs;
        let is_updated = |index| {
            outputs
                .iter()
                .any(|port| port.input == Some(index) && !port.unchanged)
        };
        let input_role = |index| {
            if is_updated(index) {
                Role::Updated
            } else {
                Role::Input
            }
        };
        let inputs = self
            .inputs
            .iter()
            .enumerate()
            .map(|(index, input)| (input_role(index), input));
        let tensors = inputs.chain(self.outputs.iter().map(|output| (Role::Output, output)));
        let tensors = tensors.map(|(role, argument)| Entry {
            role,
            name: &argument.port.name,
            dtype: argument.port.dtype,
            extents: &argument.extents,
        });
        let sizes = self.sizes.iter().map(|size| Entry {
            role: if size.result_slot.is_some() {
                Role::Room
            } else {
                Role::Size
            },
            name: &size.name,
            dtype: DType::I64,
            extents: &[],
        });
        tensors.chain(sizes).collect()
    }

    pub(super) fn header(&self) -> String {
        let line = |(index, entry): (usize, &Entry)| {
            format!(" *   args[{index}]  {}\n", comment(&entry.summary()))
        };
        let arguments: String = self.entries().iter().enumerate().map(line).collect();
        let symbol = self.symbol();
        format!(
            r#"/* Generated by tirlab. */
#ifndef TIRLAB_{symbol}_H
#define TIRLAB_{symbol}_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* Each argument points at dense, row-major data, and no two overlap:
 *
{arguments} *
 * Gives 0 on success, 1 if the program trapped, 2 if a size is negative or an output has too little room,
 * and 3 if the processor lacks instructions that the code needs. Any number of threads may call it at once.
 */
int {symbol}(void *const *args);

/* The same call, which after a failure also writes why into the `size` bytes at `message`. */
int {symbol}_explained(void *const *args, char *message, size_t size);

/* Sets how many threads each later call uses. At first it is 1. They last from call to call, and sleep when idle. */
void {symbol}_set_threads(int threads);

{ARGUMENT_TYPE}
/* Describes args[index]. Gives NULL past the last. */
const tirlab_argument *{symbol}_argument(int index);

/* Writes the extents that args[index] has, given the values of the sizes in their order, and gives its rank.
 * Gives -1 past the last argument.
 */
int {symbol}_shape(int index, const int64_t *sizes, int64_t *extents);

#ifdef __cplusplus
}}
#endif

#endif
"#
        )
    }

    fn messages(&self) -> String {
        let Library {
            program, source, ..
        } = self.library;
        let file = source.name().rsplit('/').next().unwrap_or_default();
        let rows = program.traps.iter().map(|site| {
            let mut pieces: Vec<String> = site.pieces.iter().take(3).cloned().collect();
            pieces.resize(pieces.len().max(1), String::new());
            if !site.span.is_none() {
                let position = source.position(site.span.start);
                pieces[0].insert_str(
                    0,
                    &format!("{file}:{}:{}: ", position.line, position.column),
                );
            }
            let literal = |index| {
                pieces.get(index).map_or("0".into(), |piece: &String| {
                    string_literal(piece.as_bytes())
                })
            };
            format!("    {{{}, {}, {}}},\n", literal(0), literal(1), literal(2))
        });
        rows.collect()
    }

    /// The statements that read the sizes and inputs from `args`, and those that write sizes back after the call.
    fn transfers(&self) -> (String, String) {
        let first_size = self.inputs.len() + self.outputs.len();
        let (mut before, mut after) = (String::new(), String::new());
        for (index, size) in self.sizes.iter().enumerate() {
            let given = format!("*(int64_t *)args[{}]", first_size + index);
            before += &format!(
                "    if ((sizes[{index}] = {given}) < 0) return tlFail(2, message, size, \"a size is negative\");\n"
            );
            if let Some(slot) = size.result_slot {
                after += &format!("    {given} = slots[{slot}];\n");
            }
        }
        for (index, Argument { port, extents }) in self.inputs.iter().enumerate() {
            before += &format!(
                "    memcpy(&slots[{}], &args[{index}], sizeof(void *));\n",
                port.slot
            );
            for (slot, extent) in (port.slot + 1..).zip(extents) {
                before += &format!("    slots[{slot}] = {};\n", extent.formula);
            }
        }
        (before, after)
    }

    /// The statements that say where each output goes, and how many bytes fit there.
    fn results(&self) -> String {
        let ports = &self.library.program.signature.outputs;
        let result = |index, position, capacity: &str| {
            format!("    results[{index}] = (tlResult){{args[{position}], {capacity}}};\n")
        };
        let mut text = String::new();
        for (index, port) in ports.iter().enumerate() {
            text.extend(port.input.map(|input| result(index, input, "UINT64_MAX")));
        }
        // An entry has separate outputs or updates its arguments, never both.
        for (index, output) in self.outputs.iter().enumerate() {
            let times =
                |bytes: String, extent: &Extent| format!("tlMul({bytes}, {})", extent.formula);
            let bytes = output
                .extents
                .iter()
                .fold(output.port.dtype.bytes().to_string(), times);
            text += &result(
                index,
                self.inputs.len() + index,
                &format!("(uint64_t){bytes}"),
            );
        }
        text
    }

    pub(super) fn definitions(&self) -> String {
        let signature = &self.library.program.signature;
        let (mut before, after) = self.transfers();
        before += &self.results();
        let (symbol, messages) = (self.symbol(), self.messages());
        let description = description::definitions(&symbol, &self.entries());
        let [sizes, slots, results] =
            [self.sizes.len(), signature.slots, signature.outputs.len()].map(|count| count.max(1));
        format!(
            r#"static const char *const tlMessages[][3] = {{
{messages}    {{"", 0, 0}},
}};

int {symbol}_explained(TL_MAYBE_UNUSED void *const *args, char *message, size_t size) {{
    TL_MAYBE_UNUSED int64_t sizes[{sizes}];
    int64_t slots[{slots}] = {{0}};
    tlResult results[{results}] = {{{{0, 0}}}};
    if (!tlSupported()) return tlFail(3, message, size, "this processor lacks instructions that the code needs");
{before}    tlContext context = {{
        .constants = tlConstants, .allocate = tlAllocate, .release = tlRelease, .output = tlOutput, .copy = memmove,
        .parallel = tlParallel, .trap = tlTrap, .results = results, .threads = tlThreads,
    }};
    uint64_t mode = tlSwapMode(TL_STANDARD_MODE);
    int failed = tlEntry(&context, (uintptr_t)slots);
    tlSwapMode(mode);
    tlRetireWorkers(&context);
    tlRelease(&context, 0);
    if (context.overflowed) return tlFail(2, message, size, "an output has too little room");
    if (failed) return tlExplain(tlMessages[context.fault.site], context.fault.values, message, size);
{after}    return 0;
}}

int {symbol}(void *const *args) {{ return {symbol}_explained(args, 0, 0); }}

void {symbol}_set_threads(int threads) {{ tlSetThreads((int)tlMin(tlMax(threads, 1), TL_MOST_THREADS)); }}

{description}
"#
        )
    }
}

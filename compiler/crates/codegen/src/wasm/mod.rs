//! WebAssembly with SIMD, for the browser and for the Wasm engine. `docs/libraries.md` describes the module.
//!
//! It has one thread and, unless it is profiled, no imports. [`Module`] knows how to call it on any [`Instance`].

mod body;
mod call;
mod layout;
mod listing;
mod locals;
mod manifest;
mod operations;
mod support;

pub use call::Instance;
pub use call::KernelTime;
pub use manifest::LOADER;

use std::sync::Arc;

use wasm_encoder::{
    CodeSection, ConstExpr, CustomSection, DataSection, EntityType, ExportKind, ExportSection,
    FunctionSection, ImportSection, MemorySection, MemoryType, NameMap, NameSection, TypeSection,
    ValType,
};

use super::lir::Program;
use layout::Layout;
use tirlab_source::{Result, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WasmOptions {
    /// Whether to use `f32x4.relaxed_madd`. An engine without relaxed SIMD rejects the whole module.
    pub relaxed_fma: bool,
    /// Whether to time each kernel, by the import `tirlab.clock: () -> f64`, in milliseconds.
    pub profile: bool,
    /// Whether the module holds its constants and its description. If not, [`Module::load`] writes the constants.
    pub standalone: bool,
    pub max_memory: u64,
}

#[derive(Clone, Debug)]
pub struct Module {
    pub bytes: Vec<u8>,
    program: Arc<Program>,
    layout: Layout,
    /// For each function of the program, where each run of instructions starts, counted back from the function's end.
    origins: Vec<Vec<(u32, Span)>>,
}

/// The numbering of functions: the import, then the program's, then those that support them.
#[derive(Clone, Copy)]
struct Indices {
    first: u32,
    allocate: u32,
}

const CLOCK: u32 = 0;

pub fn compile(program: Arc<Program>, options: &WasmOptions) -> Result<Module> {
    let layout = Layout::of(&program, options.max_memory)?;
    let first = u32::from(options.profile);
    let indices = Indices {
        first,
        allocate: first + program.functions.len() as u32,
    };

    let (mut types, mut imports) = (TypeSection::new(), ImportSection::new());
    let (mut functions, mut code, mut names) =
        (FunctionSection::new(), CodeSection::new(), NameMap::new());
    if options.profile {
        types.ty().function([], [ValType::F64]);
        imports.import("tirlab", "clock", EntityType::Function(0));
        names.append(CLOCK, "clock");
    }
    let mut known_types = tirlab_ir::Map::default();
    let mut define = |name: &str, params: Vec<ValType>, body: &wasm_encoder::Function| {
        let index = first + functions.len();
        let ty = *known_types
            .entry(params)
            .or_insert_with_key(|params: &Vec<ValType>| {
                types.ty().function(params.iter().copied(), [ValType::I32]);
                types.len() - 1
            });
        functions.function(ty);
        code.function(body);
        names.append(index, name);
        index
    };

    let (mut origins, mut taken) = (Vec::new(), tirlab_ir::Set::default());
    for (position, function) in program.functions.iter().enumerate() {
        let (body, spans) = body::encode(&program, function, &layout, indices, options)?;
        let params = function.regs[..function.params]
            .iter()
            .map(|&ty| locals::value_type(ty))
            .collect();
        let name = if taken.insert(&function.name) {
            function.name.to_string()
        } else {
            format!("{}.{position}", function.name)
        };
        define(&name, params, &body);
        origins.push(spans);
    }
    define(
        "tirlab.allocate64",
        vec![ValType::I64],
        &support::allocate(&layout),
    );
    let mut exports = ExportSection::new();
    exports.export("memory", ExportKind::Memory, 0);
    for (name, params, body) in [
        ("reset", vec![], support::reset(&layout)),
        (
            "allocate",
            vec![ValType::I32],
            support::allocate_for_host(indices),
        ),
        (
            "run",
            vec![],
            support::run(&layout, first + program.entry.0),
        ),
    ] {
        exports.export(
            name,
            ExportKind::Func,
            define(&format!("tirlab.{name}"), params, &body),
        );
    }

    let mut memories = MemorySection::new();
    let (minimum, maximum) = (
        u64::from(layout.heap).div_ceil(layout::PAGE),
        Some(layout.limit.div_ceil(layout::PAGE)),
    );
    memories.memory(MemoryType {
        minimum,
        maximum,
        memory64: false,
        shared: false,
        page_size_log2: None,
    });

    let mut module = wasm_encoder::Module::new();
    module.section(&types);
    if options.profile {
        module.section(&imports);
    }
    module
        .section(&functions)
        .section(&memories)
        .section(&exports)
        .section(&code);
    if options.standalone {
        let mut data = DataSection::new();
        for (constant, &address) in program.constants.iter().zip(&layout.constants) {
            data.active(
                0,
                &ConstExpr::i32_const(address as i32),
                constant.bytes().iter().copied(),
            );
        }
        let description = manifest::describe(&program, &layout).into_bytes();
        module.section(&data).section(&CustomSection {
            name: "tirlab".into(),
            data: description.into(),
        });
    }
    let mut name_section = NameSection::new();
    name_section.functions(&names);
    module.section(&name_section);
    Ok(Module {
        bytes: module.finish(),
        program,
        layout,
        origins,
    })
}

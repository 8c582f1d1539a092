//! Validates a module, compiles each of its functions, and links them into one block of code.

use std::mem::offset_of;
use std::sync::Mutex;

use codegen::FinalizedRelocTarget;
use codegen::binemit::Reloc;
use codegen::cursor::{Cursor, FuncCursor};
use codegen::ir::{self, AbiParam, ArgumentPurpose, InstBuilder, MemFlags, Opcode, types};
use codegen::isa::{CallConv, OwnedTargetIsa, TargetIsa};
use codegen::settings::{self, Configurable};
use cranelift_codegen_for_wasm as codegen;
use cranelift_wasm::FuncTranslator;
use cranelift_wasm::wasmparser::{
    ExternalKind, FuncToValidate, FuncType, FunctionBody, Parser, Payload, TypeRef, ValType,
    ValidPayload, Validator, ValidatorResources,
};

use super::environment::Environment;
use super::instance::VmContext;
use tirlab_ir::Map;
use tirlab_source::{Diagnostic, Host, Result, Span, parallel_map};

/// The text of any library's error. Built without `std`, some of them do not implement `Error`.
struct Failure(String);

impl<E: std::fmt::Display> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure(error.to_string())
    }
}

type Fallible<T> = Result<T, Failure>;

#[derive(Default)]
pub(super) struct Translation {
    pub(super) code: Vec<u8>,
    /// Where each exported function starts, and how many parameters it has.
    pub(super) exports: Map<String, (usize, usize)>,
    pub(super) first_pages: u64,
    pub(super) most_pages: u64,
}

/// What every function's translation needs to know of the module.
pub(super) struct Declarations {
    /// By function index. The only import is the clock.
    pub(super) signatures: Vec<ir::Signature>,
    pub(super) imports: usize,
    pub(super) first_pages: u64,
}

struct Compiled {
    code: Vec<u8>,
    /// The place of each call's displacement, its callee and its addend.
    calls: Vec<(usize, usize, i64)>,
}

pub(super) fn translate(bytes: &[u8], host: &dyn Host) -> Result<Translation> {
    if !std::arch::is_x86_feature_detected!("sse4.2") {
        return Err(Diagnostic::unsupported(
            Span::NONE,
            "running Wasm on a processor without SSE4.2",
        ));
    }
    link(bytes, host).map_err(|Failure(error)| {
        Diagnostic::bug(
            Span::NONE,
            format!("the Wasm module does not translate: {error}"),
        )
    })
}

fn link(bytes: &[u8], host: &dyn Host) -> Fallible<Translation> {
    let mut translation = Translation::default();
    let mut module = Declarations {
        signatures: Vec::new(),
        imports: 0,
        first_pages: 0,
    };
    let (mut types, mut exports, mut bodies) = (Vec::new(), Vec::new(), Vec::new());
    let mut validator = Validator::new();
    for payload in Parser::new(0).parse_all(bytes) {
        let payload = payload?;
        if let ValidPayload::Func(function, body) = validator.payload(&payload)? {
            bodies.push((Mutex::new(Some(function)), body));
        }
        match payload {
            Payload::TypeSection(section) => {
                for ty in section.into_iter_err_on_gc_types() {
                    types.push(signature(&ty?));
                }
            }
            Payload::ImportSection(section) => {
                for import in section {
                    let TypeRef::Func(ty) = import?.ty else {
                        return Err("it imports more than functions".into());
                    };
                    module.signatures.push(types[ty as usize].clone());
                    module.imports += 1;
                }
            }
            Payload::FunctionSection(section) => {
                for ty in section {
                    module.signatures.push(types[ty? as usize].clone());
                }
            }
            Payload::MemorySection(section) => {
                let memory = section.into_iter().next().ok_or("it has no memory")??;
                (module.first_pages, translation.first_pages) = (memory.initial, memory.initial);
                translation.most_pages = memory.maximum.unwrap_or(memory.initial);
            }
            Payload::ExportSection(section) => {
                exports = section.into_iter().collect::<Result<_, _>>()?
            }
            _ => {}
        }
    }

    let isa = this_processor()?;
    let compiled = parallel_map(host, &bodies, |(function, body)| {
        let function = function
            .lock()
            .ok()
            .and_then(|mut function| function.take())
            .ok_or("a function came twice")?;
        compile(function, body.clone(), &module, &*isa)
    });
    let (mut starts, mut calls) = (vec![0; module.imports], Vec::new());
    let code = &mut translation.code;
    for function in compiled {
        let function = function?;
        code.resize(code.len().next_multiple_of(64), 0);
        starts.push(code.len());
        calls.extend(
            function
                .calls
                .into_iter()
                .map(|(place, callee, addend)| (code.len() + place, callee, addend)),
        );
        code.extend(function.code);
    }
    for (place, callee, addend) in calls {
        let displacement = i32::try_from(starts[callee] as i64 + addend - place as i64)?;
        code[place..place + 4].copy_from_slice(&displacement.to_le_bytes());
    }
    for export in exports
        .iter()
        .filter(|export| export.kind == ExternalKind::Func)
    {
        let index = export.index as usize;
        translation.exports.insert(
            export.name.into(),
            (starts[index], module.signatures[index].params.len() - 1),
        );
    }
    Ok(translation)
}

fn this_processor() -> Fallible<OwnedTargetIsa> {
    use std::arch::is_x86_feature_detected as has;
    let mut shared = settings::builder();
    for (name, value) in [
        ("opt_level", "speed"),
        ("enable_verifier", "false"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        shared.set(name, value)?;
    }
    let mut isa = codegen::isa::lookup_by_name("x86_64-unknown-linux-gnu")?;
    let features = [
        ("has_sse3", true),
        ("has_ssse3", true),
        ("has_sse41", true),
        ("has_sse42", true),
        ("has_popcnt", has!("popcnt")),
        ("has_avx", has!("avx")),
        ("has_avx2", has!("avx2")),
        ("has_fma", has!("fma")),
        ("has_bmi1", has!("bmi1")),
        ("has_bmi2", has!("bmi2")),
        ("has_lzcnt", has!("lzcnt")),
    ];
    for (name, _) in features.into_iter().filter(|feature| feature.1) {
        isa.enable(name)?;
    }
    Ok(isa.finish(settings::Flags::new(shared))?)
}

fn signature(ty: &FuncType) -> ir::Signature {
    let convert = |value: &ValType| {
        AbiParam::new(match value {
            ValType::I32 => types::I32,
            ValType::F32 => types::F32,
            ValType::F64 => types::F64,
            ValType::V128 => types::I8X16,
            ValType::I64 | ValType::Ref(_) => types::I64,
        })
    };
    let context = AbiParam::special(types::I64, ArgumentPurpose::VMContext);
    ir::Signature {
        params: std::iter::once(context)
            .chain(ty.params().iter().map(convert))
            .collect(),
        returns: ty.results().iter().map(convert).collect(),
        call_conv: CallConv::SystemV,
    }
}

fn compile(
    function: FuncToValidate<ValidatorResources>,
    body: FunctionBody,
    module: &Declarations,
    isa: &dyn TargetIsa,
) -> Fallible<Compiled> {
    let mut context = codegen::Context::new();
    context.func.signature = module.signatures[function.index as usize].clone();
    let mut validator = function.into_validator(Default::default());
    FuncTranslator::new().translate_body(
        &mut validator,
        body,
        &mut context.func,
        &mut Environment::new(module, isa),
    )?;
    return_instead_of_trapping(&mut context.func);
    context
        .compile(isa, &mut Default::default())
        .map_err(|error| error.inner)?;

    let compiled = context.compiled_code().ok_or("no code was made")?;
    let mut calls = Vec::new();
    for relocation in compiled.buffer.relocs() {
        let (
            Reloc::X86CallPCRel4,
            FinalizedRelocTarget::ExternalName(ir::ExternalName::User(name)),
        ) = (relocation.kind, &relocation.target)
        else {
            return Err(format!("it needs {:?}", relocation.target).into());
        };
        let callee = context.func.params.user_named_funcs()[*name].index;
        calls.push((
            relocation.offset as usize,
            callee as usize,
            relocation.addend,
        ));
    }
    Ok(Compiled {
        code: compiled.code_buffer().to_vec(),
        calls,
    })
}

/// Makes a failed check set a flag and return, so that no signal handler is needed.
fn return_instead_of_trapping(function: &mut ir::Function) {
    let instructions = function
        .layout
        .blocks()
        .flat_map(|block| function.layout.block_insts(block));
    let traps: Vec<_> = instructions
        .filter(|&inst| function.dfg.insts[inst].trap_code().is_some())
        .collect();
    let Some(context) = function
        .special_param(ArgumentPurpose::VMContext)
        .filter(|_| !traps.is_empty())
    else {
        return;
    };
    let fault = function.dfg.make_block();
    function.layout.append_block(fault);
    function.layout.set_cold(fault);
    let mut cursor = FuncCursor::new(function).at_bottom(fault);
    let one = cursor.ins().iconst(types::I32, 1);
    cursor.ins().store(
        MemFlags::trusted(),
        one,
        context,
        offset_of!(VmContext, faulted) as i32,
    );
    cursor.ins().return_(&[one]);

    // From the end, so that each split moves only the instructions up to the next one.
    for trap in traps.into_iter().rev() {
        let (Some(&condition), Some(next)) = (
            function.dfg.inst_args(trap).first(),
            function.layout.next_inst(trap),
        ) else {
            function.dfg.replace(trap).jump(fault, &[]);
            continue;
        };
        let rest = function.dfg.make_block();
        function.layout.split_block(rest, next);
        let (nonzero, zero) = if function.dfg.insts[trap].opcode() == Opcode::Trapz {
            (rest, fault)
        } else {
            (fault, rest)
        };
        function
            .dfg
            .replace(trap)
            .brif(condition, nonzero, &[], zero, &[]);
    }
}

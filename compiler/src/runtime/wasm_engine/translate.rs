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
use tirlab_source::{Diagnostic, Host, Result, Span, parallel_map, unsupported};

/// How `extern "C"` functions are called, as long as all their arguments are in registers.
pub(super) const C_CONVENTION: CallConv = if cfg!(windows) {
    CallConv::WindowsFastcall
} else {
    CallConv::SystemV
};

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
    /// The kind and place of each call's displacement, its callee and its addend.
    calls: Vec<(Reloc, usize, usize, i64)>,
}

pub(super) fn translate(bytes: &[u8], host: &dyn Host) -> Result<Translation> {
    let Some((triple, features)) = this_processor() else {
        unsupported!(
            Span::NONE,
            "running Wasm on a processor that has neither SSE4.2 nor 64-bit NEON"
        );
    };
    target(triple, &features)
        .and_then(|isa| link(bytes, &*isa, host))
        .map_err(|Failure(error)| {
            Diagnostic::bug(
                Span::NONE,
                format!("the Wasm module does not translate: {error}"),
            )
        })
}

fn link(bytes: &[u8], isa: &dyn TargetIsa, host: &dyn Host) -> Fallible<Translation> {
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

    let compiled = parallel_map(host, &bodies, |(function, body)| {
        let function = function
            .lock()
            .ok()
            .and_then(|mut function| function.take())
            .ok_or("a function came twice")?;
        compile(function, body.clone(), &module, isa)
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
                .map(|(kind, place, callee, addend)| (kind, code.len() + place, callee, addend)),
        );
        code.extend(function.code);
    }
    for (kind, place, callee, addend) in calls {
        patch_call(
            &mut code[place..place + 4],
            kind,
            starts[callee] as i64 + addend - place as i64,
        )?;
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

fn patch_call(field: &mut [u8], kind: Reloc, distance: i64) -> Fallible<()> {
    /// Arm's `bl` holds a signed count of instructions in its low 26 bits.
    const ARM_REACH: i64 = 1 << 25;
    let bits = match kind {
        Reloc::X86CallPCRel4 => i32::try_from(distance)? as u32,
        Reloc::Arm64Call if (-ARM_REACH..ARM_REACH).contains(&(distance / 4)) => {
            u32::from_le_bytes(field[..].try_into()?)
                | ((distance / 4) & (2 * ARM_REACH - 1)) as u32
        }
        _ => return Err(format!("it needs {kind:?} over {distance} bytes").into()),
    };
    field.copy_from_slice(&bits.to_le_bytes());
    Ok(())
}

/// Cranelift's names for this processor and its extensions, if it has the vectors that Wasm needs.
fn this_processor() -> Option<(&'static str, Vec<&'static str>)> {
    std::cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::is_x86_feature_detected as has;
            let optional = [
                ("has_popcnt", has!("popcnt")),
                ("has_avx", has!("avx")),
                ("has_avx2", has!("avx2")),
                ("has_fma", has!("fma")),
                ("has_bmi1", has!("bmi1")),
                ("has_bmi2", has!("bmi2")),
                ("has_lzcnt", has!("lzcnt")),
            ];
            let mut features = vec!["has_sse3", "has_ssse3", "has_sse41", "has_sse42"];
            features.extend(optional.into_iter().filter_map(|(name, is_present)| is_present.then_some(name)));
            has!("sse4.2").then_some(("x86_64-unknown-linux-gnu", features))
        }
        target_arch = "aarch64" => Some(("aarch64-unknown-linux-gnu", Vec::new())),
        _ => None,
    }
}

fn target(triple: &str, features: &[&str]) -> Fallible<OwnedTargetIsa> {
    let mut shared = settings::builder();
    for (name, value) in [
        ("opt_level", "speed"),
        ("enable_verifier", "false"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        shared.set(name, value)?;
    }
    let mut isa = codegen::isa::lookup_by_name(triple)?;
    for feature in features {
        isa.enable(feature)?;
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
        call_conv: C_CONVENTION,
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
        let FinalizedRelocTarget::ExternalName(ir::ExternalName::User(name)) = &relocation.target
        else {
            return Err(format!("it needs {:?}", relocation.target).into());
        };
        let callee = context.func.params.user_named_funcs()[*name].index;
        calls.push((
            relocation.kind,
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
    if traps.is_empty() {
        return;
    }
    let Some(context) = function.special_param(ArgumentPurpose::VMContext) else {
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

//! Tells cranelift-wasm where the memory is and how calls are made.

use std::mem::offset_of;

use cranelift_codegen_for_wasm::cursor::FuncCursor;
use cranelift_codegen_for_wasm::entity::PrimaryMap;
use cranelift_codegen_for_wasm::ir::{
    self, AbiParam, ArgumentPurpose, InstBuilder, MemFlags, Value, types,
};
use cranelift_codegen_for_wasm::isa::{TargetFrontendConfig, TargetIsa};
use cranelift_wasm::wasmparser::UnpackedIndex;
use cranelift_wasm::{
    EngineOrModuleTypeIndex, FuncEnvironment, FuncIndex, FunctionBuilder, GlobalIndex,
    GlobalVariable, Heap, HeapData, HeapStyle, MemoryIndex, ModuleInternedTypeIndex, TableIndex,
    TargetEnvironment, TypeConvert, TypeIndex, WasmError, WasmHeapType, WasmResult,
};

use super::instance::{self, PAGE_BITS, VmContext};
use super::translate::Declarations;

pub(super) struct Environment<'a> {
    module: &'a Declarations,
    isa: &'a dyn TargetIsa,
    heaps: PrimaryMap<Heap, HeapData>,
}

impl<'a> Environment<'a> {
    pub(super) fn new(module: &'a Declarations, isa: &'a dyn TargetIsa) -> Environment<'a> {
        Environment {
            module,
            isa,
            heaps: PrimaryMap::new(),
        }
    }
}

fn context_of(function: &ir::Function) -> WasmResult<Value> {
    function
        .special_param(ArgumentPurpose::VMContext)
        .ok_or_else(|| WasmError::User("a function has no context".into()))
}

/// Calls one of the functions in [`instance`], which take the context and i32s.
fn call_host(
    cursor: &mut FuncCursor,
    function: *const (),
    args: &[Value],
    result: ir::Type,
) -> WasmResult<ir::Inst> {
    let args = [&[context_of(cursor.func)?], args].concat();
    let params = args
        .iter()
        .map(|&arg| AbiParam::new(cursor.func.dfg.value_type(arg)))
        .collect();
    let signature = ir::Signature {
        params,
        returns: vec![AbiParam::new(result)],
        call_conv: super::translate::C_CONVENTION,
    };
    let signature = cursor.func.import_signature(signature);
    let address = cursor.ins().iconst(types::I64, function as i64);
    Ok(cursor.ins().call_indirect(signature, address, &args))
}

/// The modules have no references, so these answers are never used.
impl TypeConvert for Environment<'_> {
    fn lookup_heap_type(&self, _: UnpackedIndex) -> WasmHeapType {
        WasmHeapType::None
    }

    fn lookup_type_index(&self, _: UnpackedIndex) -> EngineOrModuleTypeIndex {
        EngineOrModuleTypeIndex::Module(ModuleInternedTypeIndex::from_u32(0))
    }
}

impl TargetEnvironment for Environment<'_> {
    fn target_config(&self) -> TargetFrontendConfig {
        self.isa.frontend_config()
    }

    /// The mitigation turns a failed check into a null access, which only a signal handler could catch.
    fn heap_access_spectre_mitigation(&self) -> bool {
        false
    }

    fn proof_carrying_code(&self) -> bool {
        false
    }

    fn reference_type(&self, _: WasmHeapType) -> (ir::Type, bool) {
        (types::I64, false)
    }
}

/// Implements methods for the features that the modules never use.
macro_rules! unused {
    ($($method:ident($($param:ty),*) -> $result:ty;)*) => {$(
        fn $method(&mut self, $(_: $param),*) -> WasmResult<$result> {
            Err(WasmError::Unsupported(stringify!($method).into()))
        }
    )*};
}

impl FuncEnvironment for Environment<'_> {
    fn heaps(&self) -> &PrimaryMap<Heap, HeapData> {
        &self.heaps
    }

    fn make_heap(&mut self, function: &mut ir::Function, _: MemoryIndex) -> WasmResult<Heap> {
        let context = function.create_global_value(ir::GlobalValueData::VMContext);
        let mut field = |offset: usize, flags: MemFlags| {
            let offset = (offset as i32).into();
            function.create_global_value(ir::GlobalValueData::Load {
                base: context,
                offset,
                global_type: types::I64,
                flags,
            })
        };
        Ok(self.heaps.push(HeapData {
            base: field(
                offset_of!(VmContext, base),
                MemFlags::trusted().with_readonly(),
            ),
            style: HeapStyle::Dynamic {
                bound_gv: field(offset_of!(VmContext, length), MemFlags::trusted()),
            },
            min_size: self.module.first_pages << PAGE_BITS,
            max_size: None,
            offset_guard_size: 0,
            index_type: types::I32,
            memory_type: None,
            page_size_log2: PAGE_BITS,
        }))
    }

    fn make_direct_func(
        &mut self,
        function: &mut ir::Function,
        index: FuncIndex,
    ) -> WasmResult<ir::FuncRef> {
        let signature =
            function.import_signature(self.module.signatures[index.as_u32() as usize].clone());
        let name =
            function.declare_imported_user_function(ir::UserExternalName::new(0, index.as_u32()));
        Ok(function.import_function(ir::ExtFuncData {
            name: ir::ExternalName::user(name),
            signature,
            colocated: true,
        }))
    }

    fn translate_call(
        &mut self,
        builder: &mut FunctionBuilder,
        index: FuncIndex,
        callee: ir::FuncRef,
        args: &[Value],
    ) -> WasmResult<ir::Inst> {
        if (index.as_u32() as usize) < self.module.imports {
            return call_host(
                &mut builder.cursor(),
                instance::clock as *const (),
                &[],
                types::F64,
            );
        }
        let args = [&[context_of(builder.func)?], args].concat();
        Ok(builder.ins().call(callee, &args))
    }

    fn translate_memory_grow(
        &mut self,
        mut cursor: FuncCursor,
        _: MemoryIndex,
        _: Heap,
        pages: Value,
    ) -> WasmResult<Value> {
        let call = call_host(
            &mut cursor,
            instance::grow as *const (),
            &[pages],
            types::I32,
        )?;
        Ok(cursor.func.dfg.first_result(call))
    }

    fn translate_memory_size(
        &mut self,
        mut cursor: FuncCursor,
        _: MemoryIndex,
        _: Heap,
    ) -> WasmResult<Value> {
        let context = context_of(cursor.func)?;
        let length = cursor.ins().load(
            types::I64,
            MemFlags::trusted(),
            context,
            offset_of!(VmContext, length) as i32,
        );
        let pages = cursor.ins().ushr_imm(length, i64::from(PAGE_BITS));
        Ok(cursor.ins().ireduce(types::I32, pages))
    }

    fn translate_memory_copy(
        &mut self,
        mut cursor: FuncCursor,
        _: MemoryIndex,
        _: Heap,
        _: MemoryIndex,
        _: Heap,
        to: Value,
        from: Value,
        bytes: Value,
    ) -> WasmResult<()> {
        let call = call_host(
            &mut cursor,
            instance::copy as *const (),
            &[to, from, bytes],
            types::I32,
        )?;
        let failed = cursor.func.dfg.first_result(call);
        cursor.ins().trapnz(failed, ir::TrapCode::HeapOutOfBounds);
        Ok(())
    }

    fn relaxed_simd_deterministic(&self) -> bool {
        false
    }

    fn has_native_fma(&self) -> bool {
        self.isa.has_native_fma()
    }

    fn param_needs_stack_map(&self, _: &ir::Signature, _: usize) -> bool {
        false
    }

    fn sig_ref_result_needs_stack_map(&self, _: ir::SigRef, _: usize) -> bool {
        false
    }

    fn func_ref_result_needs_stack_map(&self, _: &ir::Function, _: ir::FuncRef, _: usize) -> bool {
        false
    }

    unused! {
        make_global(&mut ir::Function, GlobalIndex) -> GlobalVariable;
        make_indirect_sig(&mut ir::Function, TypeIndex) -> ir::SigRef;
        translate_call_indirect(&mut FunctionBuilder, TableIndex, TypeIndex, ir::SigRef, Value, &[Value]) -> Option<ir::Inst>;
        translate_return_call_indirect(&mut FunctionBuilder, TableIndex, TypeIndex, ir::SigRef, Value, &[Value]) -> ();
        translate_return_call_ref(&mut FunctionBuilder, ir::SigRef, Value, &[Value]) -> ();
        translate_call_ref(&mut FunctionBuilder, ir::SigRef, Value, &[Value]) -> ir::Inst;
        translate_memory_fill(FuncCursor, MemoryIndex, Heap, Value, Value, Value) -> ();
        translate_memory_init(FuncCursor, MemoryIndex, Heap, u32, Value, Value, Value) -> ();
        translate_data_drop(FuncCursor, u32) -> ();
        translate_table_size(FuncCursor, TableIndex) -> Value;
        translate_table_grow(FuncCursor, TableIndex, Value, Value) -> Value;
        translate_table_get(&mut FunctionBuilder, TableIndex, Value) -> Value;
        translate_table_set(&mut FunctionBuilder, TableIndex, Value, Value) -> ();
        translate_table_copy(FuncCursor, TableIndex, TableIndex, Value, Value, Value) -> ();
        translate_table_fill(FuncCursor, TableIndex, Value, Value, Value) -> ();
        translate_table_init(FuncCursor, u32, TableIndex, Value, Value, Value) -> ();
        translate_elem_drop(FuncCursor, u32) -> ();
        translate_ref_null(FuncCursor, WasmHeapType) -> Value;
        translate_ref_is_null(FuncCursor, Value) -> Value;
        translate_ref_func(FuncCursor, FuncIndex) -> Value;
        translate_custom_global_get(&mut FunctionBuilder, GlobalIndex) -> Value;
        translate_custom_global_set(&mut FunctionBuilder, GlobalIndex, Value) -> ();
        translate_atomic_wait(FuncCursor, MemoryIndex, Heap, Value, Value, Value) -> Value;
        translate_atomic_notify(FuncCursor, MemoryIndex, Heap, Value, Value) -> Value;
        translate_ref_i31(FuncCursor, Value) -> Value;
        translate_i31_get_s(FuncCursor, Value) -> Value;
        translate_i31_get_u(FuncCursor, Value) -> Value;
    }
}

//! A translated module's code and memory, and the functions that its code calls.

use std::time::Instant;

use memmap2::{Mmap, MmapMut, MmapOptions};

use super::translate::Translation;
use crate::runtime::code_memory;
use tirlab_codegen::wasm::Instance;
use tirlab_ir::Map;
use tirlab_source::{Diagnostic, Result, Span};

pub(super) const PAGE_BITS: u8 = 16;

/// What translated code is handed as its first argument.
#[repr(C)]
pub(super) struct VmContext {
    pub(super) base: *mut u8,
    /// The bytes that the module may touch.
    pub(super) length: u64,
    /// Set when a check fails. The function that made it then returns 1, which its callers take as a trap.
    pub(super) faulted: u32,
    /// The bytes that are mapped at `base`.
    reserved: u64,
    started: Instant,
}

pub(super) extern "C" fn grow(context: &mut VmContext, pages: u32) -> i32 {
    let (before, after) = (
        context.length,
        context.length + (u64::from(pages) << PAGE_BITS),
    );
    if after > context.reserved {
        return -1;
    }
    context.length = after;
    (before >> PAGE_BITS) as i32
}

/// Gives nonzero, and copies nothing, if either range is out of bounds.
pub(super) extern "C" fn copy(context: &mut VmContext, to: u32, from: u32, bytes: u32) -> i32 {
    if u64::from(to.max(from)) + u64::from(bytes) > context.length {
        return 1;
    }
    // SAFETY: both ranges lie within the mapping, which nothing else uses during a call.
    unsafe {
        std::ptr::copy(
            context.base.add(from as usize),
            context.base.add(to as usize),
            bytes as usize,
        )
    };
    0
}

pub(super) extern "C" fn clock(context: &mut VmContext) -> f64 {
    context.started.elapsed().as_secs_f64() * 1e3
}

pub(super) struct NativeInstance {
    code: Mmap,
    /// Where each exported function starts, and how many i32s it takes.
    exports: Map<String, (usize, usize)>,
    memory: MmapMut,
    length: u64,
}

impl NativeInstance {
    pub(super) fn new(translation: Translation) -> Result<NativeInstance> {
        let refused = |error: std::io::Error| {
            Diagnostic::limit(
                Span::NONE,
                format!("no memory for the Wasm module: {error}"),
            )
        };

        // The largest size is reserved at once, so that growing never moves the memory.
        let reserved = (translation.most_pages << PAGE_BITS) as usize;
        Ok(NativeInstance {
            code: code_memory::map(&translation.code)?,
            exports: translation.exports,
            memory: MmapOptions::new()
                .len(reserved)
                .no_reserve_swap()
                .map_anon()
                .map_err(refused)?,
            length: translation.first_pages << PAGE_BITS,
        })
    }

    fn bytes(&mut self, address: u32, count: usize) -> Result<&mut [u8]> {
        self.memory[..self.length as usize]
            .get_mut(address as usize..address as usize + count)
            .ok_or_else(out_of_bounds)
    }
}

fn out_of_bounds() -> Diagnostic {
    Diagnostic::bug(Span::NONE, "the Wasm module went outside its memory")
}

impl Instance for NativeInstance {
    fn call(&mut self, export: &str, args: &[i32]) -> Result<i32> {
        let Some(&(start, _)) = self
            .exports
            .get(export)
            .filter(|(_, arity)| *arity == args.len() && *arity <= 1)
        else {
            return Err(Diagnostic::bug(
                Span::NONE,
                format!("the Wasm module has no such function as `{export}`"),
            ));
        };
        let (base, reserved) = (self.memory.as_mut_ptr(), self.memory.len() as u64);
        let mut context = VmContext {
            base,
            length: self.length,
            faulted: 0,
            reserved,
            started: Instant::now(),
        };
        // SAFETY: `start` is a validated function that takes the context and at most one i32, and the C calling
        // convention lets a callee ignore a register. Its accesses are checked against `length`.
        let result = unsafe {
            let function: extern "C" fn(*mut VmContext, i32) -> i32 =
                std::mem::transmute(self.code.as_ptr().add(start));
            function(&raw mut context, args.first().copied().unwrap_or(0))
        };
        self.length = context.length;
        if context.faulted == 0 {
            Ok(result)
        } else {
            Err(out_of_bounds())
        }
    }

    fn write(&mut self, address: u32, bytes: &[u8]) -> Result<()> {
        self.bytes(address, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, address: u32, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(self.bytes(address, bytes.len())?);
        Ok(())
    }
}

//! Storing a temporary in another element type.

use super::layout::check_plain_uses;
use super::state::refuse;
use super::tree::{Accessing, Redeclaring, with_allocs};
use super::{BlockRef, BufferIndex, Schedule};
use tirlab_ir::DType;
use tirlab_ir::tir::{BufferDecl, Expr, Mutator};
use tirlab_source::Result;

impl Schedule {
    /// Casts what is stored in a temporary that the block writes, and casts it back where it is loaded.
    /// Unlike the other primitives, this may change the answer.
    pub fn unsafe_set_dtype(&mut self, block: BlockRef, index: usize, dtype: DType) -> Result<()> {
        let old = &self.buffer(block, BufferIndex::Write(index))?;
        let allocator = Schedule::allocator(&self.block_site(block)?.0, old);
        let (Some(site), true) = (allocator, old.is_dense()) else {
            refuse!(
                "buffer `{}` is not a dense temporary of the kernel, so its type is not the kernel's to choose",
                old.name
            );
        };
        if !dtype.is_number() || dtype.lanes != old.dtype.lanes {
            refuse!("{} cannot be cast to {dtype}", old.dtype);
        }
        check_plain_uses(site.stmt(), old)?;
        let mut decl = BufferDecl::new(old.name.clone(), dtype, old.shape.clone(), &*old.scope);
        decl.span = old.span;
        let new = &decl.build();
        let indices = <[Expr]>::to_vec;
        let body = site.replaced(Redeclaring(Accessing { old, new, indices }).stmt(site.stmt()));
        self.commit(with_allocs(&body, &site, |all| {
            for buffer in all.iter_mut().filter(|buffer| *buffer == old) {
                *buffer = new.clone();
            }
        }))?;
        self.record(format_args!(
            "unsafe_set_dtype(block={block}, buffer_index={index}, dtype=\"{dtype}\")"
        ));
        Ok(())
    }
}

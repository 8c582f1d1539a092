//! Where a buffer lives on a GPU. Outside a launch, every scope is plain memory.

use std::fmt;

use super::{Dimension, ThreadAxis};
use crate::Name;

/// The `scope` of a buffer. It dereferences to its name in TVMScript.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum MemoryScope {
    /// `global`
    Global,
    /// `shared`
    Shared,
    /// `shared.dyn`, whose size is given at the launch.
    DynamicShared,
    /// `warp`
    Warp,
    /// `local`
    Local,
    /// `wmma.matrix_a`: tiles of a product's left operand.
    MatrixA,
    /// `wmma.matrix_b`: tiles of a product's right operand.
    MatrixB,
    /// `wmma.accumulator`: tiles of a product.
    Accumulator,
    /// Any other, such as `global.vtcm`.
    Other(Name),
}

/// Who sees one copy of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryLevel {
    /// Every thread of every launch.
    Device,
    /// The threads of one block.
    Block,
    /// The threads of one warp.
    Warp,
    /// One thread.
    Thread,
}

impl MemoryScope {
    const KNOWN: [MemoryScope; 8] = [
        MemoryScope::Global,
        MemoryScope::Shared,
        MemoryScope::DynamicShared,
        MemoryScope::Warp,
        MemoryScope::Local,
        MemoryScope::MatrixA,
        MemoryScope::MatrixB,
        MemoryScope::Accumulator,
    ];

    /// Who sees one copy. A tag after a dot, as in `local.acc`, changes nothing. `None` for a vendor's own memory.
    pub fn level(&self) -> Option<MemoryLevel> {
        match self {
            MemoryScope::Global => Some(MemoryLevel::Device),
            MemoryScope::Shared | MemoryScope::DynamicShared => Some(MemoryLevel::Block),
            MemoryScope::Warp
            | MemoryScope::MatrixA
            | MemoryScope::MatrixB
            | MemoryScope::Accumulator => Some(MemoryLevel::Warp),
            MemoryScope::Local => Some(MemoryLevel::Thread),
            MemoryScope::Other(name) => MemoryScope::from(name.split_once('.')?.0).level(),
        }
    }

    /// Whether it holds the tiles of wmma operations.
    pub fn is_fragment(&self) -> bool {
        matches!(
            self,
            MemoryScope::MatrixA | MemoryScope::MatrixB | MemoryScope::Accumulator
        )
    }

    /// Whether the threads along `axis` fill one buffer together, which must then hold what all of them touch.
    pub fn is_shared_along(&self, axis: &ThreadAxis) -> bool {
        match axis {
            ThreadAxis::Thread(Dimension::X) if *self == MemoryScope::Warp => true,
            ThreadAxis::Thread(_) | ThreadAxis::Virtual(_) => {
                self.level() == Some(MemoryLevel::Block)
            }
            ThreadAxis::Block(_) | ThreadAxis::Other(_) => false,
        }
    }
}

impl std::ops::Deref for MemoryScope {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            MemoryScope::Global => "global",
            MemoryScope::Shared => "shared",
            MemoryScope::DynamicShared => "shared.dyn",
            MemoryScope::Warp => "warp",
            MemoryScope::Local => "local",
            MemoryScope::MatrixA => "wmma.matrix_a",
            MemoryScope::MatrixB => "wmma.matrix_b",
            MemoryScope::Accumulator => "wmma.accumulator",
            MemoryScope::Other(name) => name,
        }
    }
}

impl From<&str> for MemoryScope {
    fn from(name: &str) -> MemoryScope {
        let known = MemoryScope::KNOWN.into_iter().find(|it| **it == *name);
        known.unwrap_or_else(|| MemoryScope::Other(name.into()))
    }
}

impl From<Name> for MemoryScope {
    fn from(name: Name) -> MemoryScope {
        MemoryScope::from(&*name)
    }
}

impl From<MemoryScope> for Name {
    fn from(scope: MemoryScope) -> Name {
        Name::from(&*scope)
    }
}

impl fmt::Display for MemoryScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

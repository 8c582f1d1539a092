//! The axes along which a GPU numbers its threads.

use std::fmt;

use crate::Name;

/// One of the three directions of a grid or a block. Threads are numbered with `X` fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Dimension {
    /// `.x`
    X,
    /// `.y`
    Y,
    /// `.z`
    Z,
}

impl Dimension {
    /// All three, fastest first.
    pub const ALL: [Dimension; 3] = [Dimension::X, Dimension::Y, Dimension::Z];

    /// `x`, `y` or `z`.
    pub fn name(self) -> &'static str {
        ["x", "y", "z"][self as usize]
    }
}

/// What a loop can be bound to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ThreadAxis {
    /// `blockIdx`: the blocks of a launch, which cannot wait for each other.
    Block(Dimension),
    /// `threadIdx`: the threads of a block.
    Thread(Dimension),
    /// `vthread`: iterations that one thread interleaves. Each loop bound to a bare `vthread` is an axis of its own.
    Virtual(Option<Dimension>),
    /// An axis that is printed again, but has no meaning here.
    Other(Name),
}

impl From<&str> for ThreadAxis {
    fn from(tag: &str) -> ThreadAxis {
        let (family, suffix) = tag.split_once('.').unwrap_or((tag, ""));
        let dimension = Dimension::ALL.into_iter().find(|it| it.name() == suffix);
        match (family, dimension) {
            ("blockIdx", Some(dimension)) => ThreadAxis::Block(dimension),
            ("threadIdx", Some(dimension)) => ThreadAxis::Thread(dimension),
            ("vthread", Some(_)) => ThreadAxis::Virtual(dimension),
            _ if tag == "vthread" => ThreadAxis::Virtual(None),
            _ => ThreadAxis::Other(tag.into()),
        }
    }
}

impl fmt::Display for ThreadAxis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ThreadAxis::Block(dimension) => write!(f, "blockIdx.{}", dimension.name()),
            ThreadAxis::Thread(dimension) => write!(f, "threadIdx.{}", dimension.name()),
            ThreadAxis::Virtual(Some(dimension)) => write!(f, "vthread.{}", dimension.name()),
            ThreadAxis::Virtual(None) => f.write_str("vthread"),
            ThreadAxis::Other(tag) => f.write_str(tag),
        }
    }
}

/// How a loop stands for a GPU's index.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    /// The index.
    pub axis: ThreadAxis,
    /// True for `T.launch_thread`, under which every barrier is written out.
    /// False for `T.thread_binding`, under which those on shared memory are implied.
    pub is_launched: bool,
}

impl Thread {
    /// The threads of a warp.
    pub const WARP_SIZE: i64 = 32;
}

//! Shared and local memory.
//!
//! Until buffers are compacted, each thread has a local buffer as large as a whole tensor, and touches a few elements
//! of it. So memory comes in small pages, and a large buffer has only those that are written.

use tirlab_ir::{DType, Map, Scalar};

/// One bit of a word for each byte. Elements are aligned, so none lies across two pages.
const PAGE_BYTES: usize = 64;

/// Up to this many pages are quicker to clear than to look up.
const DENSE_PAGES: u64 = 1 << 14;

#[derive(Clone)]
struct Page {
    bytes: [u8; PAGE_BYTES],
    written: u64,
}

impl Page {
    const EMPTY: Page = Page {
        bytes: [0; PAGE_BYTES],
        written: 0,
    };
}

enum Pages {
    Dense(Vec<Page>),
    Sparse(Map<(usize, u64), Page>),
}

/// Some copies of one buffer.
pub(super) struct Scratch {
    /// The bytes of one copy.
    pub(super) size: i64,
    copies: usize,
    pages: Pages,
}

fn bits(start: usize, dtype: DType) -> u64 {
    ((1 << dtype.bytes()) - 1) << start
}

impl Scratch {
    pub(super) fn new(size: i64, copies: usize) -> Scratch {
        let count = (size as u64)
            .div_ceil(PAGE_BYTES as u64)
            .saturating_mul(copies as u64);
        let pages = if count <= DENSE_PAGES {
            Pages::Dense(vec![Page::EMPTY; count as usize])
        } else {
            Pages::Sparse(Map::default())
        };
        Scratch {
            size,
            copies,
            pages,
        }
    }

    /// Makes all of it unwritten.
    pub(super) fn clear(&mut self) {
        match &mut self.pages {
            Pages::Dense(pages) => pages.iter_mut().for_each(|page| page.written = 0),
            Pages::Sparse(pages) => pages.clear(),
        }
    }

    /// The bytes that it takes.
    pub(super) fn footprint(&self) -> u64 {
        let count = match &self.pages {
            Pages::Dense(pages) => pages.len(),
            Pages::Sparse(pages) => pages.len(),
        };
        count as u64 * size_of::<Page>() as u64
    }

    /// Whether an element of `dtype` may lie at `offset`.
    pub(super) fn holds(&self, offset: i64, dtype: DType) -> bool {
        let bytes = dtype.bytes() as i64;
        offset >= 0 && offset <= self.size - bytes && offset & (bytes - 1) == 0
    }

    /// `None` if it was never written. The memory must [hold](Self::holds) it.
    pub(super) fn read(&self, copy: usize, offset: i64, dtype: DType) -> Option<Scalar> {
        let (number, start) = (
            offset as u64 / PAGE_BYTES as u64,
            offset as usize % PAGE_BYTES,
        );
        let page = match &self.pages {
            Pages::Dense(pages) => &pages[number as usize * self.copies + copy],
            Pages::Sparse(pages) => pages.get(&(copy, number))?,
        };
        let wanted = bits(start, dtype);
        (page.written & wanted == wanted).then(|| Scalar::read(dtype, &page.bytes[start..]))
    }

    /// `None` makes the element unwritten.
    pub(super) fn write(&mut self, copy: usize, offset: i64, dtype: DType, value: Option<Scalar>) {
        let (number, start) = (
            offset as u64 / PAGE_BYTES as u64,
            offset as usize % PAGE_BYTES,
        );
        let page = match &mut self.pages {
            Pages::Dense(pages) => &mut pages[number as usize * self.copies + copy],
            Pages::Sparse(pages) => pages.entry((copy, number)).or_insert(Page::EMPTY),
        };
        match value {
            Some(value) => {
                value.write(dtype, &mut page.bytes[start..]);
                page.written |= bits(start, dtype);
            }
            None => page.written &= !bits(start, dtype),
        }
    }
}

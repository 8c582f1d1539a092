//! Identifiers that mean nothing else in WGSL or CUDA.

use tirlab_ir::{Map, Set};

/// The keywords and reserved words of both languages, and the built-in names that generated code relies on.
const RESERVED: &str = "\
    NULL Self abs abstract acos acosh active alias alignas alignof and array as asin asinh asm asm_fragment async atan \
    atan2 atanh atomic attribute auto await become binding_array bitand bitcast bitor blockDim blockIdx bool break case \
    cast catch ceil char clamp class co_await co_return co_yield coherent column_major common compile compile_fragment \
    compl concept const const_assert const_cast consteval constexpr constinit continue continuing cos cosh crate \
    debugger decltype default delete demote demote_to_helper diagnostic discard do double dynamic_cast else enable enum \
    erf exp exp2 explicit export extends extern external f16 f32 fallthrough false filter final finally float floor fn \
    for friend from function fxgroup get goto gridDim groupshared half highp i32 if impl implements import inline \
    instanceof int interface layout let linux log log2 long loop lowp macro macro_rules main match max mediump meta min \
    mod module move mut mutable namespace new nil noexcept noinline nointerpolation non_coherent noncoherent \
    noperspective not null nullptr nvcuda of operator or override package packoffset partition pass patch pixelfragment \
    pow precise precision premerge priv private protected pub public read read_write readonly ref regardless register \
    reinterpret_cast require requires resource restrict return round select self set shared short sign signed sin sinh \
    sizeof smooth snorm sqrt static static_assert static_cast std storage struct subroutine super switch tan tanh target \
    template this threadIdx thread_local throw trait true trunc try type typedef typeid typename typeof u32 uint2 uint4 \
    uniform union unix unless unorm unsafe unsigned unsized use using var varying vec2 vec3 virtual void volatile \
    warpSize wgsl where while with workgroup writeonly xor yield";

/// The names inside WGSL's helpers for packed memory, which would hide a buffer that had one of them.
const HELPER_LOCALS: [&str; 5] = ["first", "index", "old", "value", "word"];

/// The names of helper functions start with this.
pub(super) const HELPER_PREFIX: &str = "tir_";

#[derive(Clone, Default)]
pub(super) struct Names {
    taken: Set<String>,
    /// For each stem, the last number that was tried after it.
    counts: Map<String, usize>,
}

impl Names {
    /// A new identifier like `hint`.
    pub(super) fn fresh(&mut self, hint: &str) -> String {
        let plain = hint.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let mut stem = plain.trim_start_matches('_').to_owned();
        if !stem.starts_with(|c: char| c.is_ascii_alphabetic()) || stem.starts_with(HELPER_PREFIX) {
            stem.insert(0, 'v');
        }
        let (mut name, count) = (stem.clone(), self.counts.entry(stem.clone()).or_default());
        let is_reserved = |name: &str| {
            RESERVED
                .split(' ')
                .chain(HELPER_LOCALS)
                .any(|word| word == name)
        };
        while is_reserved(&name) || !self.taken.insert(name.clone()) {
            *count += 1;
            name = format!("{stem}_{count}");
        }
        name
    }
}

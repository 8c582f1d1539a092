//! What a built library tells its callers about its arguments, in its header and at run time.

use super::text::string_literal;
use tirlab_ir::{DType, join, tuple};

/// Every library's header and source declares it, and a program may include several.
pub(super) const ARGUMENT_TYPE: &str = r#"#ifndef TIRLAB_ARGUMENT_DEFINED
#define TIRLAB_ARGUMENT_DEFINED
typedef struct {
    const char *role;  /* "input", "updated", "output", "size", or "room" for a size that the call also sets */
    const char *name;  /* in UTF-8 */
    const char *dtype; /* such as "float32" */
    int element_bytes;
    int rank;
    const int64_t *shape;      /* each extent, or -1 where it depends on the sizes */
    const char *const *labels; /* each extent as text, such as "4" or "n * 2" */
} tirlab_argument;
#endif
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Input,
    /// A buffer that a TIR entry changes in place.
    Updated,
    Output,
    Size,
    /// An output's extent that depends on the data.
    Room,
}

pub(super) struct Extent {
    /// C that computes it from `sizes`.
    pub(super) formula: String,
    /// For people.
    pub(super) text: String,
    pub(super) literal: Option<i64>,
}

/// What one of `args` points at.
pub(super) struct Entry<'a> {
    pub(super) role: Role,
    pub(super) name: &'a str,
    pub(super) dtype: DType,
    pub(super) extents: &'a [Extent],
}

impl Entry<'_> {
    fn role_name(&self) -> String {
        format!("{:?}", self.role).to_lowercase()
    }

    /// Its line in the header.
    pub(super) fn summary(&self) -> String {
        let Entry { name, dtype, .. } = self;
        let shape: Vec<&str> = self.extents.iter().map(|extent| &*extent.text).collect();
        match self.role {
            Role::Size => format!("size    {name}: {dtype}"),
            Role::Room => format!(
                "size    {name}: {dtype}, the room in the output before the call and the extent after it"
            ),
            _ => format!("{:<7} {name}: {dtype} {}", self.role_name(), tuple(&shape)),
        }
    }

    /// Its `tirlab_argument`. C has no empty arrays, so each ends with a spare zero.
    fn initializer(&self) -> String {
        let quoted = |text: &str| string_literal(text.as_bytes());
        let texts = [&self.role_name(), self.name, &self.dtype.to_string()].map(quoted);
        let array = |item: &dyn Fn(&Extent) -> String| {
            join(self.extents.iter().map(item).chain(["0".to_owned()]))
        };
        format!(
            "    {{{}, {}, {}, (const int64_t[]){{{}}}, (const char *const[]){{{}}}}},\n",
            join(texts),
            self.dtype.bytes(),
            self.extents.len(),
            array(&|extent| extent.literal.unwrap_or(-1).to_string()),
            array(&|extent| quoted(&extent.text)),
        )
    }
}

/// The functions `{symbol}_argument` and `{symbol}_shape`.
pub(super) fn definitions(symbol: &str, entries: &[Entry]) -> String {
    let initializers: String = entries.iter().map(Entry::initializer).collect();
    let mut cases = String::new();
    for (index, entry) in entries.iter().enumerate() {
        cases += &format!("    case {index}:");
        for (axis, extent) in entry.extents.iter().enumerate() {
            cases += &format!(" extents[{axis}] = {};", extent.formula);
        }
        cases += &format!(" return {};\n", entry.extents.len());
    }
    let count = entries.len();
    format!(
        r#"{ARGUMENT_TYPE}
static const tirlab_argument tlArguments[] = {{
{initializers}    {{0, 0, 0, 0, 0, 0, 0}},
}};

const tirlab_argument *{symbol}_argument(int index) {{ return index >= 0 && index < {count} ? &tlArguments[index] : 0; }}

int {symbol}_shape(int index, TL_MAYBE_UNUSED const int64_t *sizes, TL_MAYBE_UNUSED int64_t *extents) {{
    switch (index) {{
{cases}    default: return -1;
    }}
}}"#
    )
}

//! A whole module: the imports, the class and the metadata.

use super::names::{Names, identifier};
use super::table::{self, Layout};
use super::{Era, Filter, Printer};
use crate::{Func, Module};
use tirlab_source::Span;

impl Filter {
    pub(super) fn admits(self, function: &Func) -> bool {
        !matches!(
            (self, function),
            (Filter::Graph, Func::Prim(_)) | (Filter::Tir, Func::Graph(_))
        )
    }
}

impl Printer {
    pub(super) fn module(&mut self, module: &Module, filter: Filter) {
        self.name_functions(module);
        if !self.is_compact() {
            self.imports(module);
        }
        self.lines.plain("@I.ir_module");
        self.lines.plain("class Module:");
        self.lines.indent();
        let top = self.lines.count();
        self.annotation_call("I.module_attrs", &module.attrs, Span::NONE);
        self.annotation_call("I.module_global_infos", &module.global_infos, Span::NONE);
        for (name, function) in module
            .functions()
            .filter(|(_, function)| filter.admits(function))
        {
            if self.lines.count() > top {
                self.lines.plain("");
            }
            let first = self.lines.count();
            self.names = Names::default();
            self.loop_ranges.clear();
            match function {
                Func::Graph(function) => self.graph_function(&self.global(name), function),
                Func::Prim(function) => self.prim_func(&self.global(name), function),
            }
            self.lines.end_function(first, name);
        }
        if self.lines.count() == top {
            self.lines.plain("pass");
        }
        self.lines.dedent();
        self.metadata();
    }

    fn imports(&mut self, module: &Module) {
        self.lines.plain("# from tvm.script import ir as I");
        self.lines.plain(format!(
            "# from tvm.script import {} as T",
            self.spelling("tirx", "tir")
        ));
        if module.graph_functions().next().is_some() {
            self.lines.plain("# from tvm.script import relax as R");
        }
        self.lines.plain("");
    }

    /// Functions whose names are already identifiers keep them; the others make way.
    fn name_functions(&mut self, module: &Module) {
        let (valid, invalid): (Vec<_>, Vec<_>) = module
            .functions()
            .map(|(name, _)| (name, identifier(name)))
            .partition(|(name, id)| ***name == **id);
        let mut names = Names::default();
        self.globals = valid
            .into_iter()
            .chain(invalid)
            .map(|(name, id)| (name.clone(), names.reserve(id)))
            .collect();
    }

    fn metadata(&mut self) {
        if let Some(tensors) = self.constants.table() {
            let layout = if self.era == Era::Classic {
                Layout::ClassicRelax
            } else {
                Layout::Current
            };
            self.lines.preamble = format!(
                "metadata = tvm.ir.load_json(\"\"\"{}\"\"\")\n",
                table::json(tensors, layout)
            );
        } else if self.constants.lacks_values() {
            self.lines.plain("");
            self.lines.plain("# Metadata omitted.");
        }
    }
}

//! `relax.transform`.

use crate::{Pass, graph};

pub const LEGALIZE_OPS: Pass = Pass::on_module(
    "relax.transform.LegalizeOps",
    "Turns each operator into a call of a TIR kernel",
    |module, context| graph::LEGALIZE_OPS.run(module, context),
)
.looking_for("calls of Relax operators")
.close_to_tvm("The kernels are tirlab's and not TOPI's, so their blocks and loops may differ. A reshape stays an operator.");

pub const PASSES: &[Pass] = &[LEGALIZE_OPS];

import numpy as np, onnx, tvm
from tvm import relax, relay, te, topi

model = onnx.parser.parse_model('''
<ir_version: 8, opset_import: ["" : 18]>
g (float[3] x) => (float[?] y) <float high = {1.0}> {
    yes = Constant <value = bool {1}> ()  # a comment
    c = Clip (x, , high)
    y = If (yes) <then_branch = a () => (float[3] z) { z = LeakyRelu <alpha: float = 2> (c) },
                  else_branch = b () => (float[3] v) { v = Neg (c) }>
}''')

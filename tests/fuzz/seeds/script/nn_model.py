import numpy as np, onnx, tvm
from tvm import relax, relay, te, topi

from tvm.relax.frontend import nn
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(2, 2, bias=i == 0) for i in range(2)])
        self.act = nn.ReLU()
    def forward(self, x):
        for layer in self.layers:
            x = self.act(layer(x) - 2)
        return x.reshape(x.shape[0] * 2)
mod, params = Model().export_tvm({"forward": {"x": nn.spec.Tensor(("n", 2), "float32")}})

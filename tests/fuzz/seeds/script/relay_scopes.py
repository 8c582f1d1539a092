import numpy as np, onnx, tvm
from tvm import relax, relay, te, topi

x, w = relay.var("x", shape=(2,)), relay.var("w", shape=())
sb = relay.ScopeBuilder()
t = sb.let("t", x + w)
with sb.if_scope(relay.sum(t) > relay.const(9.0)):
    sb.ret(t)
with sb.else_scope():
    sb.ret(t * t)
f = relay.bind(relay.Function([x, w], sb.get()), {w: relay.const(2.0)})
relay.testing.run_opt_pass(f, relay.transform.InferType())

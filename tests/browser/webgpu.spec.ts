// GPU programs in the page: on Chromium's software adapter, and as pictures of their threads.
import { example, expect, type Lab, test } from "./lab";

test.use({ launchOptions: { executablePath: process.env.CHROMIUM, args: ["--enable-unsafe-webgpu"] } });

async function expectAgreement(lab: Lab) {
  await lab.run();
  await expect(lab.output).toContainText("Through WebGPU");
  await expect(lab.output).toContainText("Its answer agrees with the simulator's.");
}

test("the shared-memory matmul gives the simulator's answer", async ({ lab }) => {
  await lab.write(example("gpu_matmul.py"));
  await expectAgreement(lab);
});

test("a reduction across threads and a shuffle need no extension", async ({ lab }) => {
  await lab.write(`@T.prim_func
def main(X: T.Buffer((64,), "float32"), Y: T.Buffer((64,), "float32")):
    total = T.alloc_buffer((1,), "float32", scope="local")
    for t in T.thread_binding(64, thread="threadIdx.x"):
        with T.sblock("sum"):
            k = T.axis.reduce(64, t)
            with T.init():
                total[0] = T.float32(0)
            total[0] = total[0] + X[k]
        Y[t] = total[0] + T.tvm_warp_shuffle_xor(T.tvm_warp_activemask(), X[t], 1, 32, 32)
`);
  await expectAgreement(lab);
});

test("a graph runs as several launches, with a symbolic size and half floats", async ({ lab }) => {
  await lab.write(`@R.function
def main(x: R.Tensor(("n", 7), "float16"), w: R.Tensor((7, 5), "float16")):
    return R.nn.softmax(R.matmul(R.nn.relu(x), w))
`);
  await lab.choose("Target", "Target: webgpu");
  await expectAgreement(lab);
});

test("what WGSL lacks is simulated, and the reason is given", async ({ lab }) => {
  await lab.write(`@T.prim_func
def main(X: T.Buffer((8,), "float64")):
    for t in T.thread_binding(8, thread="threadIdx.x"):
        X[t] = X[t] + T.float64(1)
`);
  await lab.run();
  await expect(lab.output).toContainText("simulated");
  await expect(lab.output).toContainText(/GPU did not run it: .*float64/);
});

test("a picked load shows its threads and lights its line", async ({ lab }) => {
  const tab = lab.output.getByRole("button", { name: "Threads", exact: true });
  await expect(tab).toBeHidden();
  await lab.write(example("gpu_race.py").replace("# T.tvm_storage_sync", "T.tvm_storage_sync"));
  await tab.click();
  await lab.press("Watch the threads");
  await lab.output.getByRole("button", { name: /loads 4 bytes of global B/ }).click();
  // Thread (3, 1) of the first block reads B[1, 3] in the first step, and CUDA's buffers are flat.
  await expect(lab.output.locator("figure")).toContainText("thread (3, 1): B[19], transaction 2");
  await expect(lab.source.locator(".lit").first()).toContainText("B");
});

test("a race shows its two threads", async ({ lab }) => {
  await lab.write(example("gpu_race.py"));
  await lab.press("Threads", lab.output);
  await lab.press("Watch the threads");
  const picture = lab.output.locator("figure");
  await expect(picture).toContainText("Race on A_tile[0, 0]");
  await expect(picture.getByText("writes", { exact: true })).toHaveCount(1);
  await expect(picture.getByText("reads", { exact: true })).toHaveCount(1);
});

// The command's WGSL, on Chromium's software adapter.
import { expect, type Page, test } from "@playwright/test";
import { example, tirlab } from "./lab";

test.use({ launchOptions: { executablePath: process.env.CHROMIUM, args: ["--enable-unsafe-webgpu"] } });

// TypeScript has no types for WebGPU, so the part that runs in the page is text.
const DISPATCH = `async ({ code, grid, arrays }) => {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  device.pushErrorScope("validation");
  const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const buffers = arrays.map((values) => {
    const buffer = device.createBuffer({ size: values.length * 4, usage: STORAGE | COPY_SRC | COPY_DST });
    device.queue.writeBuffer(buffer, 0, new Float32Array(values));
    return buffer;
  });
  const pipeline = device.createComputePipeline({ layout: "auto", compute: { module: device.createShaderModule({ code }) } });
  const entries = buffers.map((buffer, binding) => ({ binding, resource: { buffer } }));
  const commands = device.createCommandEncoder();
  const pass = commands.beginComputePass();
  pass.setPipeline(pipeline);
  pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
  pass.dispatchWorkgroups(...grid);
  pass.end();
  const result = device.createBuffer({ size: buffers.at(-1).size, usage: MAP_READ | COPY_DST });
  commands.copyBufferToBuffer(buffers.at(-1), 0, result, 0, result.size);
  device.queue.submit([commands.finish()]);
  const error = await device.popErrorScope();
  if (error) throw new Error(error.message);
  await result.mapAsync(GPUMapMode.READ);
  return [...new Float32Array(result.getMappedRange())];
}`;

/** Runs the one kernel of `program` on float32 arrays, in the order of its bindings, and gives the last of them. */
async function dispatch(page: Page, program: string, arrays: number[][]): Promise<number[]> {
  const code = tirlab(["show", "-", "--stage", "wgsl"], program);
  const grid = /Dispatch \((.*?)\)/.exec(code)?.[1].split(", ").map(Number);
  // WebGPU needs a secure origin, and nothing else of the site.
  await page.goto("styles.css");
  return page.evaluate(`(${DISPATCH})(${JSON.stringify({ code, grid, arrays })})`);
}

const numbers = (count: number, element: (index: number) => number) => Array.from({ length: count }, (_, at) => element(at));
const sum = (values: number[]) => values.reduce((total, value) => total + value);

test("the shared-memory matmul gives the product", async ({ page }) => {
  const [a, b] = [numbers(256, (at) => (at * 7) % 11), numbers(256, (at) => ((at * 5) % 13) - 6)];
  const product = numbers(256, (at) => sum(numbers(16, (k) => a[(at >> 4) * 16 + k] * b[k * 16 + (at % 16)])));
  expect(await dispatch(page, example("gpu_matmul.py"), [a, b, numbers(256, () => 0)])).toEqual(product);
});

test("a reduction across threads and a shuffle need no extension", async ({ page }) => {
  const program = `@T.prim_func
def main(X: T.Buffer((64,), "float32"), Y: T.Buffer((64,), "float32")):
    total = T.alloc_buffer((1,), "float32", scope="local")
    for t in T.thread_binding(64, thread="threadIdx.x"):
        with T.sblock("sum"):
            k = T.axis.reduce(64, t)
            with T.init():
                total[0] = T.float32(0)
            total[0] = total[0] + X[k]
        Y[t] = total[0] + T.tvm_warp_shuffle_xor(T.tvm_warp_activemask(), X[t], 1, 32, 32)
`;
  const x = numbers(64, (at) => (at * 7) % 11);
  expect(await dispatch(page, program, [x, numbers(64, () => 0)])).toEqual(numbers(64, (at) => sum(x) + x[at ^ 1]));
});

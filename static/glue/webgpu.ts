// Carries out a program's dispatches on the browser's GPU. compiler/src/view/webgpu.rs makes the work.
interface Dispatch {
  entryPoint: string;
  workgroups: [number, number, number];
  bindings: { buffer: number; isWritten: boolean }[];
  uniforms: number[];
}

interface Work {
  wgsl: string;
  buffers: Uint8Array<ArrayBuffer>[];
  dispatches: Dispatch[];
  readBack: number[];
}

interface Answer {
  adapter: string;
  time: number;
  readBack: Uint8Array[];
}

/** A device has only the least that WebGPU promises of these, unless it is asked for what its adapter can do. */
const LIMITS = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
  "maxComputeWorkgroupStorageSize",
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
  "maxComputeWorkgroupSizeY",
  "maxComputeWorkgroupSizeZ",
  "maxComputeWorkgroupsPerDimension",
] as const;

/** The first run also compiles. More follow for this many milliseconds, and the best counts. */
const TIMING = 250;

/** Nothing if the browser has no adapter. What the device refuses is thrown. */
export async function runOnGpu(work: Work): Promise<Answer | undefined> {
  const adapter = await navigator.gpu?.requestAdapter();
  if (!adapter) return undefined;
  const requiredLimits = Object.fromEntries(LIMITS.map((name) => [name, adapter.limits[name]]));
  const device = await adapter.requestDevice({ requiredLimits });
  try {
    const { vendor, architecture } = adapter.info;
    return { adapter: `${vendor} ${architecture}`.trim() || "the GPU", ...(await runOn(device, work)) };
  } finally {
    device.destroy();
  }
}

async function runOn(device: GPUDevice, work: Work): Promise<Omit<Answer, "adapter">> {
  device.pushErrorScope("out-of-memory");
  device.pushErrorScope("validation");
  const contents = work.buffers.map(wholeWords);
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const buffers = contents.map((bytes) => device.createBuffer({ size: bytes.length, usage }));
  const encode = prepare(device, work, buffers);
  const timeOnce = async () => {
    // A kernel may read what it overwrites, so each run starts from the same contents.
    for (const [at, buffer] of buffers.entries()) device.queue.writeBuffer(buffer, 0, contents[at]);
    const commands = encode();
    await device.queue.onSubmittedWorkDone();
    const start = performance.now();
    device.queue.submit([commands]);
    await device.queue.onSubmittedWorkDone();
    return performance.now() - start;
  };

  await timeOnce();
  const error = (await device.popErrorScope()) ?? (await device.popErrorScope());
  if (error) throw new Error(error.message.split("\n")[0].replace(/\.$/, ""));
  const readBack = await Promise.all(work.readBack.map((at) => read(device, buffers[at])));
  let time = Number.POSITIVE_INFINITY;
  for (const end = performance.now() + TIMING; performance.now() < end; ) time = Math.min(time, await timeOnce());
  return { time, readBack };
}

/** Makes the pipelines and bind groups, and gives a function that encodes all the dispatches. */
function prepare(device: GPUDevice, work: Work, buffers: GPUBuffer[]): () => GPUCommandBuffer {
  const module = device.createShaderModule({ code: work.wgsl });
  const pipelines = new Map<string, GPUComputePipeline>();
  const steps = work.dispatches.map((dispatch) => {
    const pipeline = pipelines.get(dispatch.entryPoint) ?? pipelineOf(device, module, dispatch);
    pipelines.set(dispatch.entryPoint, pipeline);
    const bound = dispatch.bindings.map(({ buffer }) => buffers[buffer]);
    if (dispatch.uniforms.length > 0) bound.push(uniformBuffer(device, dispatch.uniforms));
    const entries = bound.map((buffer, binding) => ({ binding, resource: { buffer } }));
    const group = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
    return { pipeline, group, workgroups: dispatch.workgroups };
  });
  return () => {
    const commands = device.createCommandEncoder();
    const pass = commands.beginComputePass();
    for (const { pipeline, group, workgroups } of steps) {
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group);
      pass.dispatchWorkgroups(...workgroups);
    }
    pass.end();
    return commands.finish();
  };
}

/** The layout is spelt out, since the automatic one leaves out a binding that the kernel does not use. */
function pipelineOf(device: GPUDevice, module: GPUShaderModule, dispatch: Dispatch): GPUComputePipeline {
  const types: GPUBufferBindingType[] = dispatch.bindings.map(({ isWritten }) =>
    isWritten ? "storage" : "read-only-storage",
  );
  if (dispatch.uniforms.length > 0) types.push("uniform");
  const entries = types.map((type, binding) => ({ binding, visibility: GPUShaderStage.COMPUTE, buffer: { type } }));
  const layout = device.createPipelineLayout({ bindGroupLayouts: [device.createBindGroupLayout({ entries })] });
  return device.createComputePipeline({ layout, compute: { module, entryPoint: dispatch.entryPoint } });
}

function uniformBuffer(device: GPUDevice, words: number[]): GPUBuffer {
  const buffer = device.createBuffer({
    size: words.length * 4,
    usage: GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST,
  });
  device.queue.writeBuffer(buffer, 0, new Uint32Array(words));
  return buffer;
}

/** A buffer is bound and copied in words, and cannot be empty. */
function wholeWords(bytes: Uint8Array): Uint8Array<ArrayBuffer> {
  const padded = new Uint8Array(Math.max(1, Math.ceil(bytes.length / 4)) * 4);
  padded.set(bytes);
  return padded;
}

async function read(device: GPUDevice, source: GPUBuffer): Promise<Uint8Array> {
  const copy = device.createBuffer({ size: source.size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  const commands = device.createCommandEncoder();
  commands.copyBufferToBuffer(source, 0, copy, 0, source.size);
  device.queue.submit([commands.finish()]);
  await copy.mapAsync(GPUMapMode.READ);
  return new Uint8Array(copy.getMappedRange()).slice();
}

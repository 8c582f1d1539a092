/** `protocol::File`. */
export type OpenedFile = { name: string; bytes: Uint8Array };
type Events = { files(files: OpenedFile[]): void; failure(reason: string): void };

/** More than any dump folder holds. */
const MOST_FILES = 2000;
/** Half of what a 32-bit worker can address. */
const MOST_BYTES = 1 << 30;

async function deliver(found: Promise<File[]>, events: Events) {
  try {
    const files = (await found).filter((file) => !file.name.startsWith("."));
    if (files.length > MOST_FILES || files.reduce((sum, file) => sum + file.size, 0) > MOST_BYTES) {
      throw new Error(`the page opens at most ${MOST_FILES} files, of 1 GB in all`);
    }
    const read = async (file: File) => ({ name: file.name, bytes: new Uint8Array(await file.arrayBuffer()) });
    events.files(await Promise.all(files.map(read)));
  } catch (error) {
    events.failure(error instanceof Error ? error.message : String(error));
  }
}

async function collect(entry: FileSystemEntry, files: File[]) {
  if (files.length > MOST_FILES) return;
  if (entry.isFile) {
    files.push(await new Promise((resolve, reject) => (entry as FileSystemFileEntry).file(resolve, reject)));
    return;
  }
  // A reader gives a folder's entries in batches, and then an empty one.
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  for (;;) {
    const batch = await new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
    if (batch.length === 0) return;
    for (const child of batch) await collect(child, files);
  }
}

async function dropped(transfer: DataTransfer) {
  // The items are gone once the event's handler returns, so they are all taken before the first wait.
  const items = [...transfer.items].map((item) => item.webkitGetAsEntry() ?? item.getAsFile());
  const files: File[] = [];
  for (const item of items) {
    if (item instanceof File) files.push(item);
    else if (item) await collect(item, files);
  }
  return files;
}

/** Reads the files and folders that are dropped anywhere on the page. */
export function watchDrops(events: Events) {
  const show = (dropping: boolean) => document.body.classList.toggle("dropping", dropping);
  document.addEventListener("dragover", (event) => {
    if (show(Boolean(event.dataTransfer?.types.includes("Files")))) event.preventDefault();
  });
  document.addEventListener("dragleave", (event) => event.relatedTarget || show(false));
  document.addEventListener("drop", (event) => {
    show(false);
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    void deliver(dropped(event.dataTransfer), events);
  });
}

export function pickFiles(folder: boolean, events: Events) {
  const input = document.createElement("input");
  Object.assign(input, { type: "file", multiple: true, webkitdirectory: folder });
  input.addEventListener("change", () => deliver(Promise.resolve([...(input.files ?? [])]), events));
  input.click();
}

export function download(name: string, content: string | Uint8Array<ArrayBuffer>) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

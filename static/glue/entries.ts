// How a piece of work is told from others: by a hash for the page, and by a title and a preview for the user.
import type { Attachment, Attachments, Entry } from "./database";
import type { OpenedFile } from "./files";

/** The parts of `page::document::Document` that are content. */
type Content = { text: string; settings?: unknown; view?: { second?: { text?: string | null } } };

/** Enough for a screenful. */
const PREVIEW_LENGTH = 2000;
const TITLE_LENGTH = 60;

/** Two multiplicative hashes of 32 bits. `crypto.subtle` is asynchronous, and missing from pages served without TLS. */
function hash(parts: (string | Uint8Array)[]) {
  let [a, b, length] = [1, 2, 0];
  for (const part of parts) {
    const bytes = typeof part === "string" ? new TextEncoder().encode(`${part}\0`) : part;
    for (let index = 0; index < bytes.length; index++) {
      a = Math.imul(a ^ bytes[index], 0x9e3779b1);
      b = Math.imul(b ^ bytes[index], 0x85ebca77);
      a ^= a >>> 15;
      b ^= b >>> 13;
    }
    length += bytes.length;
  }
  return [length, a >>> 0, b >>> 0].map((number) => number.toString(36)).join("-");
}

export function attachment(files: OpenedFile[]): Attachment {
  const sorted = [...files].sort((a, b) => (a.name < b.name ? -1 : 1));
  return {
    key: hash(sorted.flatMap(({ name, bytes }) => [name, bytes])),
    names: sorted.map(({ name }) => name),
    bytes: files.reduce((sum, { bytes }) => sum + bytes.length, 0),
  };
}

export function entry(id: string, document: string, { files, inputs }: Attachments, time = Date.now()): Entry {
  const { text, settings, view }: Content = JSON.parse(document);
  const second = view?.second?.text ?? "";
  const signature = hash([text, second, JSON.stringify(settings), files?.key ?? "", inputs?.key ?? ""]);
  return { id, time, signature, files, inputs, ...(files ? describeFiles(files) : describeText(text || second)) };
}

function describeFiles({ names, bytes }: Attachment) {
  const model = names.length === 1 ? names[0] : names.find((name) => name.endsWith(".onnx"));
  const title = `${model ?? `A dump of ${names.length} files`} (${Math.ceil(bytes / 1024).toLocaleString()} KiB)`;
  return { title, preview: names.join("\n").slice(0, PREVIEW_LENGTH) };
}

/** The title is the first comment, or else the first function. */
function describeText(text: string) {
  const preview = text.trim().slice(0, PREVIEW_LENGTH);
  const telling = /^\s*(?:#|\/\/)+ (?!from tvm)(.+)|^\s*(def .+)/m.exec(preview);
  const words = telling?.[1] ?? telling?.[2] ?? preview.split("\n")[0];
  const lines = text.trimEnd().split("\n").length;
  const shortened = words.length > TITLE_LENGTH ? `${words.slice(0, TITLE_LENGTH)}…` : words;
  return { title: `${shortened} (${lines} ${lines === 1 ? "line" : "lines"})`, preview };
}

// Programs that come from whatever serves or embeds the page, as files that Share saves.
//
// A host, such as the Python package, relies on these:
// - `glue.open(bytes)` shows a program. It may be called before the page is up.
// - `?follow=NAME` polls the file NAME beside the page, and opens it again whenever its ETag changes.
// - `globalThis.tirlabFiles` maps the names of the site's files to their addresses, such as `blob:` ones. With
//   styles.css and glue.js written into the HTML, the page then needs no server. Set it before `glue.boot()`.
// - `globalThis.tirlabEmbed = true` does what `?embed=source,graph,tir,passes` does, for a page that has no address.
import type { OpenedFile } from "./files";

type Events = { files(files: OpenedFile[]): void; version(file: OpenedFile): void };

/** In milliseconds. */
const FOLLOW_INTERVAL = 1000;

let pageIsUp: (events: Events) => void;
const page = new Promise<Events>((resolve) => {
  pageIsUp = resolve;
});

/** Opens a file as if it had been dropped. With `keepView`, it is a new version of the last such file. */
export async function open(bytes: Uint8Array, { keepView = false } = {}) {
  const [events, file] = [await page, { name: "program.tirlab", bytes }];
  if (keepView) events.version(file);
  else events.files([file]);
}

/** Opens each new version of the file beside the page that `?follow=NAME` names. */
async function follow(name: string) {
  for (let version = ""; ; await new Promise((resolve) => setTimeout(resolve, FOLLOW_INTERVAL))) {
    const request = fetch(name, { headers: { "If-None-Match": version }, cache: "no-store" });
    const response = await request.catch(() => undefined);
    if (response?.status !== 200) continue;
    await open(new Uint8Array(await response.arrayBuffer()), { keepView: true });
    version = response.headers.get("ETag") ?? "";
    if (!version) return;
  }
}

export function watchHost(events: Events) {
  pageIsUp(events);
  const name = new URLSearchParams(location.search).get("follow");
  if (name && /^\w[\w.-]*$/.test(name)) void follow(name);
}

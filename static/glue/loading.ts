// Where the site's files come from. A notebook that shows the page in a frame gives it `blob:` addresses for them.
declare global {
  var tirlabFiles: Record<string, string> | undefined;
  var tirlabEmbed: boolean | undefined;
}

const locate = (name: string) => globalThis.tirlabFiles?.[name] ?? new URL(name, document.baseURI).href;

/** Starts the Yew page. */
export async function boot() {
  const page = await import(locate("page.js"));
  await page.default({ module_or_path: locate("page_bg.wasm") });
}

/** `program` is `viewer` or `runner`. The worker's name tells it where its files are. */
export function startWorker(program: string) {
  const name = JSON.stringify([locate(`${program}.js`), locate(`${program}_bg.wasm`)]);
  return new Worker(locate("start-worker.js"), { name });
}

/** The names of the panes that an embedded page shows, with commas between them. Nothing for the full page. */
export function embedding() {
  const panes = new URLSearchParams(location.search).get("embed");
  return panes ?? (globalThis.tirlabEmbed ? "source,graph,tir,passes" : undefined);
}

/** The text of a pass's example. static/bundle.js gathers them from the file tests. */
export async function passExample(file: string): Promise<string | undefined> {
  const response = await fetch(locate("pass-examples.json"));
  return (await response.json())[file];
}

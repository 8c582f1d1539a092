// A plain file server that puts a folder under a sub-path: node server.js FOLDER PORT
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { basename, extname, join } from "node:path";

const [folder, port] = process.argv.slice(2);
const PREFIX = "/some/where/";
/** @type {Record<string, string>} */
const TYPES = {
  ".css": "text/css",
  ".html": "text/html",
  ".js": "text/javascript",
  ".svg": "image/svg+xml",
  ".wasm": "application/wasm",
};

createServer(async (request, response) => {
  const [asked] = (request.url ?? "").split("?");
  const path = asked === PREFIX ? `${PREFIX}index.html` : asked;
  // A browser asks for this by itself when it shows a file that is not a page.
  if (path === "/favicon.ico") return response.writeHead(204).end();
  const name = basename(path);
  const content = path === PREFIX + name && (await readFile(join(folder, name)).catch(() => null));
  response.writeHead(content ? 200 : 404, { "content-type": TYPES[extname(name)] ?? "text/plain" });
  response.end(content || "not found");
}).listen(Number(port), "127.0.0.1");

// A static server on the loopback interface, and Chromium: for the benchmark and the tests.
import { createReadStream, existsSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, extname, join } from "node:path";
import { json } from "node:stream/consumers";
import { chromium } from "playwright-core";

/** @type {Record<string, string>} */
const TYPES = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".wasm": "application/wasm",
};
const ISOLATION = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
};
/** As in runtime/js/runner/browser.js. */
const WEBGPU_FLAGS = [
  "--enable-unsafe-webgpu",
  "--enable-webgpu-developer-features",
  "--disable-gpu-watchdog",
];
const BLANK_PAGE = '<!doctype html><link rel="icon" href="data:,">';

/**
 * Serves a folder, and an empty page at "/". `posted` gives the first JSON that a page posts.
 * @param {string} folder
 * @param {{ isolated: boolean }} options
 */
export async function serve(folder, { isolated }) {
  /** @type {(value: unknown) => void} */
  let onPost = () => {};
  const posted = new Promise((resolve) => {
    onPost = resolve;
  });
  const server = createServer(async (request, response) => {
    const name = decodeURIComponent(new URL(request.url ?? "/", "http://localhost").pathname);
    const path = join(folder, join("/", name));
    const send = (/** @type {number} */ status, type = "application/octet-stream") =>
      response.writeHead(status, { "Content-Type": type, ...(isolated && ISOLATION) });
    if (request.method === "POST") onPost(await json(request));
    if (name === "/") send(200, TYPES[".html"]).end(BLANK_PAGE);
    else if (!statSync(path, { throwIfNoEntry: false })?.isFile()) send(404).end();
    else createReadStream(path, { highWaterMark: 1 << 20 }).pipe(send(200, TYPES[extname(path)]));
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", () => resolve(undefined)));
  server.unref();
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return { url: `http://127.0.0.1:${port}/`, posted };
}

/** The program that the variable names, or else the one on the PATH. */
export function findProgram(/** @type {string} */ name, /** @type {string} */ variable) {
  const candidates = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, name));
  const path = process.env[variable] ?? candidates.find(existsSync);
  if (!path) throw new Error(`${name} is not on the PATH; install it, or set ${variable}`);
  return path;
}

/** Without `webgpu`, a page finds no adapter. With it, it finds SwiftShader. */
export function launchChromium({ webgpu = false, flags = /** @type {string[]} */ ([]) } = {}) {
  return chromium.launch({
    executablePath: findProgram("chromium", "CHROMIUM"),
    args: [
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-quic",
      "--disable-sync",
      "--no-first-run",
      ...flags,
      ...(webgpu ? WEBGPU_FLAGS : ["--disable-gpu"]),
    ],
  });
}

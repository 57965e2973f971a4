// Runs a bundle for `--on webgpu`: serves its folder on the loopback interface, and shows Chromium a
// page that fetches the request and posts the reply.
//     node runner.mjs REPLY REQUEST        with model.mjs and page.mjs beside it
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import {
  accessSync,
  constants,
  createReadStream,
  existsSync,
  readdirSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:http";
import { delimiter, dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";

const BROWSERS = ["chromium", "chromium-browser", "google-chrome"];
const FLAGS = [
  "--headless",
  // Nothing is sent through this pipe, but the browser exits when it closes.
  "--remote-debugging-pipe",
  // The sandbox cannot start as root or in most containers, and the only page is ours.
  "--no-sandbox",
  "--enable-unsafe-webgpu",
  // For timestamps that are not rounded.
  "--enable-webgpu-developer-features",
  // On a software adapter, one submission can take minutes.
  "--disable-gpu-watchdog",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-dev-shm-usage",
  "--disable-extensions",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  "--no-first-run",
  "--no-proxy-server",
];
/** Without these, a headless Chromium on Linux ignores the machine's GPU. */
const GPU_FLAGS = ["--use-angle=vulkan", "--enable-features=Vulkan", "--disable-vulkan-surface"];
const GPU_FILES = ["/dev/dri/renderD128", "/dev/nvidia0"];
/** The secret guards the files, so a page that is open already may run page.mjs too. */
const HEADERS = { "Access-Control-Allow-Origin": "*", "Cache-Control": "no-store" };
const START_SECONDS = 120;
const PAGE = '<link rel="icon" href="data:,"><script type="module" src="page.mjs"></script>';

const [script, replyPath, requestPath] = process.argv.slice(1);
const folder = dirname(script);
const files = new Map(readdirSync(folder).map((name) => [name, join(folder, name)]));
files.set("request", requestPath);
/** Keeps the machine's other users from the files. */
const secret = randomUUID();

/** @returns {never} */
function stop(/** @type {string} */ message) {
  process.stderr.write(message);
  process.exit(1);
}

function isExecutable(/** @type {string} */ path) {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function findBrowser() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const paths = BROWSERS.flatMap((name) => folders.map((each) => join(each, name)));
  return (
    (process.env.CHROMIUM || paths.find(isExecutable)) ??
    stop(`--on webgpu needs a browser: put ${BROWSERS.join(" or ")} on the PATH, or set CHROMIUM`)
  );
}

const server = createServer(async (request, response) => {
  const [, key, name] = (request.url ?? "").split(/[/?]/);
  const path = files.get(name);
  const send = (/** @type {string} */ type) =>
    response.writeHead(200, { "Content-Type": type, ...HEADERS });
  if (key !== secret) response.writeHead(404).end();
  else if (path) createReadStream(path, { highWaterMark: 1 << 20 }).pipe(send("text/javascript"));
  // The page waits for this answer in vain, so that its end is noticed.
  else if (name === "alive") response.on("close", () => server.emit("lost", "the page crashed"));
  else if (name === "reply") server.emit("reply", await buffer(request));
  else send("text/html").end(PAGE);
});
await once(server.listen(0, "127.0.0.1"), "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());

const program = findBrowser();
const words = [`--user-data-dir=${folder}/profile`, `http://127.0.0.1:${port}/${secret}/`];
const flags = [...FLAGS, ...(GPU_FILES.some(existsSync) ? GPU_FLAGS : [])];
const browser = spawn(program, [...flags, ...words], {
  stdio: ["ignore", "ignore", "pipe", "pipe", "pipe"],
});
let log = "";
browser.stderr?.on("data", (text) => {
  log = `${log}${text}`.slice(-2000);
});
browser.on("error", (error) => stop(`cannot run the browser: ${error.message}`));
browser.on("exit", () => server.emit("lost", `${program} ended early:\n${log}`));
server.on("lost", stop);
const patience = setTimeout(stop, 1000 * START_SECONDS, `${program} did not open the page`);
server.once("request", () => clearTimeout(patience));
// A long benchmark must not go on after the command has been killed.
const command = process.ppid;
setInterval(() => process.ppid !== command && process.exit(1), 200);

const [reply] = await once(server, "reply");
writeFileSync(replyPath, reply);
server.off("lost", stop);
// Its profile must be still before the command removes it.
browser.on("exit", () => process.exit(0));
browser.stdio[3]?.destroy();

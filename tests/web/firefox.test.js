// One run in Firefox. Playwright drives only its own build, so the page posts what it found.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { findProgram, serve } from "../../bench/web/browser.js";

const site = process.env.SITE;
/** These keep it off the network. */
const PREFERENCES = {
  "app.normandy.enabled": false,
  "app.update.disabledForTesting": true,
  "browser.newtabpage.enabled": false,
  "browser.region.network.url": "",
  "browser.safebrowsing.downloads.enabled": false,
  "browser.safebrowsing.malware.enabled": false,
  "browser.safebrowsing.phishing.enabled": false,
  "browser.startup.homepage_override.mstone": "ignore",
  "datareporting.healthreport.uploadEnabled": false,
  "datareporting.policy.dataSubmissionEnabled": false,
  "dom.push.connection.enabled": false,
  "extensions.getAddons.cache.enabled": false,
  "extensions.systemAddon.update.enabled": false,
  "extensions.update.enabled": false,
  "media.gmp-manager.updateEnabled": false,
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
  "network.dns.disabled": true,
  "network.proxy.type": 0,
  "network.trr.mode": 5,
  "services.settings.server": "data:,#remote-settings-dummy/v1",
};
const PAGE = `<script type="module">
  import { loadAndCheck } from "./cases.js";
  const threads = [];
  for (const options of [{ threads: 1 }, { threads: 2 }, { threads: 2, worker: true }])
    threads.push(await loadAndCheck("network", options).then((facts) => facts.threads, String));
  await fetch("/", { method: "POST", body: JSON.stringify(threads) });
  if (location.hash) location = location.hash.slice(1);
</script>`;

test("a model is right with and without threads and isolation", { timeout: 300000 }, async (t) => {
  const profile = `${site}/profile`;
  const lines = Object.entries(PREFERENCES).map(
    ([name, value]) => `user_pref("${name}", ${JSON.stringify(value)});\n`,
  );
  mkdirSync(profile);
  writeFileSync(`${profile}/user.js`, lines.join(""));
  writeFileSync(`${site}/firefox.html`, PAGE);
  const isolated = await serve(site, { isolated: true });
  const plain = await serve(site, { isolated: false });
  const url = `${isolated.url}firefox.html#${plain.url}firefox.html`;
  const firefox = spawn(
    findProgram("firefox-esr", "FIREFOX"),
    ["--headless", "--no-remote", "--profile", profile, url],
    { stdio: "ignore", env: { ...process.env, HOME: profile, MOZ_REMOTE_SETTINGS_DEVTOOLS: "1" } },
  );
  const exited = once(firefox, "exit");
  t.after(() => firefox.kill() && exited);
  assert.deepEqual(await Promise.race([isolated.posted, exited]), [1, 2, 2]);
  const [one, two] = await Promise.race([plain.posted, exited]);
  assert.equal(one, 1);
  assert.match(two, /not cross-origin isolated/);
});

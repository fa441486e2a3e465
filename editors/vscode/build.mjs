// Fills dist/, which is all that the package holds.
import { build } from "esbuild";
import fs from "node:fs";
import path from "node:path";

const COPIES = {
  gdb: "../gdb",
  "view.js": "../../src/tools/async/output/view.js",
  "view.css": "../../src/tools/async/output/view.css",
  "panel.html": "src/panel/panel.html",
  "panel.css": "src/panel/panel.css",
};

/** The licences of the packages that went into a bundle. */
function licences(inputs) {
  const folders = inputs.map((input) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0]);
  return [...new Set(folders.filter(Boolean))].sort().flatMap((folder) =>
    fs
      .readdirSync(folder)
      .filter((name) => /^(licen[cs]e|notice)/i.test(name))
      .map((name) => `==== ${folder}\n\n${fs.readFileSync(path.join(folder, name), "utf8")}\n`),
  );
}

fs.rmSync("dist", { recursive: true, force: true });
const common = { bundle: true, outdir: "dist", logLevel: "warning" };
const { metafile } = await build({
  ...common,
  entryPoints: ["src/extension.ts", "src/adapter.ts"],
  platform: "node",
  target: "node20",
  external: ["vscode", "*.node"],
  metafile: true,
});
await build({ ...common, entryPoints: ["src/panel/panel.ts"], target: "es2022" });

fs.writeFileSync("dist/LICENSES.txt", licences(Object.keys(metafile.inputs)).join("\n"));
for (const [name, source] of Object.entries(COPIES)) {
  const filter = (file) => !file.endsWith("__pycache__");
  fs.cpSync(source, path.join("dist", name), { recursive: true, filter });
}

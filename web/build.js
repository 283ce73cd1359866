// Bundles the page into the Rust crate. With --check, fails if what is there is not current.

import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const { outputFiles } = await build({
  absWorkingDir: import.meta.dirname,
  entryPoints: [
    { in: "src/main.ts", out: "viewer" },
    { in: "src/style.css", out: "viewer" },
  ],
  outdir: "../crates/hvtrace-view/assets",
  bundle: true,
  minify: true,
  target: ["es2022"],
  banner: { js: "// Built from web/src by `npm run build`." },
  write: false,
});

for (const { path, text } of outputFiles) {
  // An export has both files inline.
  if (/<\/(script|style)|<!--/i.test(text)) throw new Error(`${path} would end its element`);
  if (!process.argv.includes("--check")) {
    writeFileSync(path, text);
  } else if (readFileSync(path, "utf8") !== text) {
    throw new Error(`${path} is out of date: run \`npm run build\` in web/`);
  }
}

import js from "@eslint/js";
import typescript from "typescript-eslint";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
  property,
  message: "Text from a trace must stay text: build elements with `h`.",
}));
const globals = (names) => Object.fromEntries(names.split(" ").map((name) => [name, "readonly"]));

// Paths are from the root of the checkout, where `npm run lint` runs eslint.
export default [
  js.configs.recommended,
  ...typescript.configs.strict,
  { rules: { eqeqeq: "error", "no-restricted-properties": ["error", ...markup] } },
  {
    files: ["web/src/**"],
    rules: { "@typescript-eslint/explicit-module-boundary-types": "error" },
  },
  {
    files: ["web/**/*.js"],
    languageOptions: {
      globals: globals("process console fetch URL URLSearchParams document window"),
    },
  },
  {
    files: ["crates/**/flames.js"],
    languageOptions: {
      sourceType: "script",
      globals: globals("addEventListener document location prompt URLSearchParams"),
    },
  },
  {
    files: ["labs/perfetto-query"],
    languageOptions: {
      sourceType: "commonjs",
      globals: globals("Buffer console process require setImmediate"),
    },
    rules: { "@typescript-eslint/no-require-imports": "off" },
  },
];

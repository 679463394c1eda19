import { globSync, readFileSync } from "node:fs";

import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";

const SCRIPT_PATTERN = "mirkdd/report/assets/*.js";
const TOP_LEVEL_DECLARATION = /^(?:const|let|class|(?:async )?function) (\w+)/gm;

// `write_report` concatenates the scripts into one module, so the top-level names of each are globals of the others.
const scriptPaths = globSync(SCRIPT_PATTERN, { cwd: import.meta.dirname }).map((path) => path.replaceAll("\\", "/"));

function listDeclarations(path) {
  const source = readFileSync(new URL(path, import.meta.url), "utf8");
  return Array.from(source.matchAll(TOP_LEVEL_DECLARATION), ([, name]) => name);
}

function createScriptConfig(path) {
  const sharedNames = scriptPaths.filter((other) => other !== path).flatMap(listDeclarations);
  return {
    files: [path],
    languageOptions: { globals: Object.fromEntries(sharedNames.map((name) => [name, "readonly"])) },
  };
}

export default defineConfig(
  globalIgnores(["*/", "!mirkdd/"]),
  {
    files: [SCRIPT_PATTERN],
    extends: [js.configs.recommended],
    languageOptions: {
      sourceType: "script",
      parserOptions: { ecmaFeatures: { impliedStrict: true } },
      globals: globals.browser,
    },
    rules: {
      eqeqeq: "error",
      "no-restricted-syntax": [
        "error",
        {
          selector: "AssignmentExpression > MemberExpression.left[property.name=/^on(?!set$)[a-z]+$/]",
          message: "Use addEventListener: an on* handler that returns false cancels the event's default action.",
        },
      ],
      "no-return-assign": ["error", "always"],
      "no-shadow": "error",
      "no-unused-vars": ["error", { vars: "local" }],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  scriptPaths.map(createScriptConfig),
);

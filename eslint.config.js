import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      // Keys and policies come from strangers, so nothing may turn text into markup.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
      ],
    },
  },
  { files: ["crates/*/src/**"], languageOptions: { globals: globals.browser } },
  // Tests run in Node, and hand functions to the browser.
  { ignores: ["crates/*/src/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];

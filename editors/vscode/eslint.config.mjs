import typescript from "typescript-eslint";

export default typescript.config(typescript.configs.strictTypeChecked, {
  languageOptions: { parserOptions: { projectService: true } },
  rules: {
    curly: "error",
    eqeqeq: "error",
    "max-lines-per-function": ["error", 70],
    "no-restricted-properties": ["error", { property: "innerHTML" }, { property: "outerHTML" }],
    "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
  },
});

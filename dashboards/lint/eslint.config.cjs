const js = require("@eslint/js");

const MARKUP = "/^(innerHTML|outerHTML|insertAdjacentHTML|setHTMLUnsafe|write|writeln)$/";

module.exports = [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the browser's globals, and reports unknown names.
      "no-undef": "off",
      eqeqeq: "error",
      "no-eval": "error",
      "no-new-func": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-syntax": [
        "error",
        {
          selector: `MemberExpression[property.name=${MARKUP}]`,
          message: "What a sandbox wrote must stay text: build elements with dom.js.",
        },
      ],
    },
  },
];

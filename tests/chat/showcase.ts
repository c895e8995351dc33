// A short task that shows most of the chat, for layout checks and screenshots.

import type { ChatPage } from "./chat-page";
import { bash, calls, edit, type Model, read, says } from "./model";
import type { Scratch } from "./scratch";

export const CART = "src/cart.js";

const SOURCE = `const TAX_RATE = 0.2;

export function subtotal(items) {
  let sum = 0;
  for (const item of items) {
    sum += item.price;
  }
  return sum;
}

export function applyDiscount(amount, percent) {
  return amount * (1 - percent / 100);
}

export function total(items, percent = 0) {
  const net = applyDiscount(subtotal(items), percent);
  return net * (1 + TAX_RATE);
}
`;

const CHECK = `import assert from "node:assert";
import { total } from "./src/cart.js";
assert.equal(total([{ price: 999, quantity: 3 }]), 3596);
console.log("ok");
`;

const SUMMARY = `There were two faults in \`src/cart.js\`:

1. **Quantity was ignored**, so three of an item cost as much as one.
2. The total kept fractions of a cent.

\`\`\`js
total([{ price: 999, quantity: 3 }]); // 3596
\`\`\`

The check passes now.`;

export function writeShowcase(scratch: Scratch): void {
  scratch.write(CART, SOURCE);
  scratch.write("package.json", '{ "type": "module" }\n');
  scratch.write("check.js", CHECK);
}

export async function runShowcase(chat: ChatPage, model: Model): Promise<void> {
  await model.script(
    { reasoning: ["The total is built from the subtotal, so I start there."], calls: [read(CART)] },
    calls(
      edit(CART, "sum += item.price;", "sum += item.price * item.quantity;"),
      edit(CART, "return net * (1 + TAX_RATE);", "return Math.round(net * (1 + TAX_RATE));"),
    ),
    calls(bash("node check.js")),
    says(SUMMARY),
  );
  await chat.ask(
    "The cart total is wrong when I order several of one item.",
    "The check passes now.",
  );
}

import { button } from "./commands.js";
import { h } from "./dom.js";
import { clamped } from "./numbers.js";
import { number } from "./words.js";

// One page of a long list, so that thousands of items stay quick. Pages count from 1.
export function paged(items, size, wanted, turnTo) {
  const last = Math.ceil(items.length / size);
  const page = clamped(Math.floor(Number(wanted)) || 1, 1, last);
  const commands = {
    previousPage: { label: "Previous page", keys: ["PageUp"], isOff: page === 1, run: () => turnTo(page - 1) },
    nextPage: { label: "Next page", keys: ["PageDown"], isOff: page >= last, run: () => turnTo(page + 1) },
  };
  const pager = last > 1 && h("div.pager", {},
    button({ ...commands.previousPage, repeats: true }, { face: "‹" }),
    h("span.quiet", {}, `${number(page)} / ${number(last)}`),
    button({ ...commands.nextPage, repeats: true }, { face: "›" }),
  );
  return { items: items.slice((page - 1) * size, page * size), page, commands, pager };
}

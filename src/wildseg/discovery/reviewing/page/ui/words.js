export const number = (count) => count.toLocaleString("en");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const tidy = (text) => text.normalize("NFC").trim().split(/\s+/).join(" ");

// Names that fold alike are one name.
export const folded = (text) => text.normalize("NFKC").toLowerCase();

export const holds = (text, part) => folded(text).includes(folded(part));

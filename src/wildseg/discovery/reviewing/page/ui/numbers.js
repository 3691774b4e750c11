export const clamped = (value, low, high) => Math.max(Math.min(value, high), low);

export const percent = (share) => `${100 * share}%`;

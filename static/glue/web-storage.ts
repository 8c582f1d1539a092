// `localStorage` and `sessionStorage`, which a browser may refuse or run out of. Unlike IndexedDB, they write at once.
export type Area = "localStorage" | "sessionStorage";

export function read<T>(area: Area, key: string): T | undefined {
  try {
    return JSON.parse(window[area].getItem(key) ?? "null") ?? undefined;
  } catch {
    return undefined;
  }
}

/** Stores `value`, or removes the key if there is none. False if the browser refuses. */
export function write(area: Area, key: string, value?: unknown) {
  try {
    window[area].removeItem(key);
    if (value !== undefined) window[area].setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

export function keys(area: Area, prefix: string) {
  try {
    return Object.keys(window[area]).filter((key) => key.startsWith(prefix));
  } catch {
    return [];
  }
}

// Moves what version 1 stored into the database: one current document for each tab and for all, and ten earlier ones.
import { type Database, newId } from "./database";
import { entry } from "./entries";
import { type Area, read, write } from "./web-storage";

type Slot = { name: string; on: boolean };
type OldDocument = { text?: string; settings?: { options?: object; passes?: Slot[] | null }; view?: object };

/** Oldest first. */
const PLACES: [Area, string][] = [
  ["localStorage", "tirlab.v1.earlier"],
  ["localStorage", "tirlab.v1.work"],
  ["sessionStorage", "tirlab.v1.work"],
];

/** Its copy of the pass list becomes a list in the options, as in a link. */
function upgrade({ text = "", settings, view }: OldDocument) {
  const passes = settings?.passes?.filter((slot) => slot.on).map((slot) => slot.name);
  return JSON.stringify({ text, settings: { options: { ...settings?.options, passes } }, view, edited: true });
}

/** Nothing is removed until the database has it. */
export async function migrate(database: Database) {
  const found = PLACES.flatMap(([area, key]) => [read<OldDocument | OldDocument[]>(area, key) ?? []].flat().reverse());
  // Version 1 had no times, only an order.
  let time = Date.now() - found.length;
  for (const old of found.filter((old) => old.text?.trim())) {
    const document = upgrade(old);
    await database.write({ entry: entry(newId(), document, {}, ++time), document, isOwn: true }, new Map());
  }
  for (const [area, key] of PLACES) write(area, key);
}

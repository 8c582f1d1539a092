import { type Data, EMPTY, type Events, Listing } from "./listing";

type Side = { lines: string[]; changes: string[] };

/** Splits a diff into its two texts, with blank lines that keep them level. */
function split({ text, changes }: Data): Side[] {
  const sides: Side[] = [0, 1].map(() => ({ lines: [], changes: [] }));
  const add = (side: Side, line: string, change: string) => {
    side.lines.push(line);
    side.changes.push(change);
  };
  const level = () => {
    const length = Math.max(...sides.map((side) => side.lines.length));
    for (const side of sides) while (side.lines.length < length) add(side, "", "~");
  };
  text.split("\n").forEach((line, number) => {
    const change = changes[number] ?? " ";
    if (change === " ") level();
    if (change !== "+") add(sides[0], line, change);
    if (change !== "-") add(sides[1], line, change);
  });
  level();
  return sides;
}

/** A diff as two listings that scroll together. Their lines do not wrap, which would put them out of step. */
export class SideBySide {
  private readonly listings: Listing[];

  constructor(parent: HTMLElement, events: Events) {
    this.listings = ["First program, printed", "Second program, printed"].map((label) => {
      const frame = parent.appendChild(Object.assign(document.createElement("div"), { className: "code" }));
      return new Listing(frame, label, events, []);
    });
    const [left, right] = this.listings.map((listing) => listing.scrolling);
    left.addEventListener("scroll", () => right.scrollTo({ top: left.scrollTop }));
    right.addEventListener("scroll", () => left.scrollTo({ top: right.scrollTop }));
  }

  show(diff = EMPTY) {
    const sides = split(diff);
    sides.forEach(({ lines, changes }, index) => {
      const data = { ...EMPTY, syntax: diff.syntax, text: lines.join("\n"), changes: changes.join("") };
      this.listings[index].show(data, true);
    });
    const firstChange = sides[0].changes.findIndex((change) => change !== " ");
    if (firstChange >= 0) this.listings[0].reveal(firstChange);
  }

  columns() {
    return this.listings[0].columns();
  }
}

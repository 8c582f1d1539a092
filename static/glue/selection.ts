/** A range of the source in UTF-16 units. Every pane speaks of the selection in these terms. */
export type Span = { start: number; end: number };

/** Reports what the pointer is over or, if `chosen`, what was clicked. */
export type OnPoint = (point: { spans: Span[]; chosen: boolean }) => void;

/** A part of the selection. If it is `exact`, it is an operator, and only what has that very span is its own. */
export type Wanted = { span: Span; exact: boolean };

const covers = (outer: Span, inner: Span) => outer.start <= inner.start && inner.end <= outer.end;

/** Finds the things of a pane that stand for the selection. `origins` has the spans that each thing came from. */
export function counterparts(origins: Span[][], selection: Wanted[]): number[] {
  const found = new Set(selection.flatMap((wanted) => counterpartsOf(origins, wanted)));
  return [...found].sort((a, b) => a - b);
}

/** They are the things that came from inside the span or, if there are none, from the smallest range around it. */
function counterpartsOf(origins: Span[][], { span, exact }: Wanted): number[] {
  const inside: number[] = [];
  let around: number[] = [];
  let smallest = Number.POSITIVE_INFINITY;
  origins.forEach((spans, thing) => {
    for (const origin of spans) {
      const length = origin.end - origin.start;
      if (origin.end === 0) continue;
      if (covers(span, origin) && (!exact || covers(origin, span))) {
        inside.push(thing);
      } else if (!exact && covers(origin, span) && length <= smallest) {
        if (length < smallest) around = [];
        smallest = length;
        around.push(thing);
      }
    }
  });
  return inside.length > 0 ? inside : around;
}

/** The things of a pane that are lit: brightly for what was chosen, faintly for what the pointer is over. */
export class Lights {
  private chosen = new Set<number>();
  private hovered = new Set<number>();

  set(things: number[], chosen: boolean) {
    this[chosen ? "chosen" : "hovered"] = new Set(things);
  }

  classOf(thing: number) {
    if (this.chosen.has(thing)) return "lit";
    return this.hovered.has(thing) ? "near" : "";
  }
}

/** A range of the source in UTF-16 units. Every pane speaks of the selection in these terms. */
export type Span = { start: number; end: number };

/** Reports what the pointer is over or, if `chosen`, what was clicked. `0, 0` is nothing. */
export type OnPoint = (start: number, end: number, chosen: boolean) => void;

/**
 * Finds the counterparts of `selected` among `origins`, which holds a start and an end for each thing in a pane.
 * They are the things that came from inside it or, if there are none, from the smallest range around it.
 */
export function counterparts(origins: ArrayLike<number>, selected: Span): number[] {
  if (selected.end === 0) return [];
  const inside: number[] = [];
  let around: number[] = [];
  let smallest = Number.POSITIVE_INFINITY;
  for (let index = 0; 2 * index < origins.length; index++) {
    const [start, end] = [origins[2 * index], origins[2 * index + 1]];
    if (end === 0) continue;
    if (selected.start <= start && end <= selected.end) {
      inside.push(index);
    } else if (start <= selected.start && selected.end <= end && end - start <= smallest) {
      if (end - start < smallest) around = [];
      smallest = end - start;
      around.push(index);
    }
  }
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

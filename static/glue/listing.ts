import { defaultKeymap } from "@codemirror/commands";
import { Compartment, EditorState, RangeSetBuilder } from "@codemirror/state";
import { Decoration, EditorView, keymap } from "@codemirror/view";
import { counterparts, Lights, type OnPoint, type Span } from "./selection";
import { CODE, LANGUAGES, type Syntax } from "./syntax";

/** `tirlab::view::Listing`. */
type Data = { text: string; syntax: Syntax; origins: number[]; changes: string; calls: number[]; kernels: number[] };

const EMPTY: Data = { text: "", syntax: "python", origins: [], changes: "", calls: [], kernels: [] };
const CHANGE_CLASSES: Record<string, string> = { "+": "added", "-": "removed", "@": "skipped" };

/** Read-only code whose lines know their place in the source. Only the visible lines are rendered. */
export class Listing {
  private readonly view: EditorView;
  private readonly language = new Compartment();
  private data = EMPTY;
  private lights = new Lights();

  constructor(parent: HTMLElement, onPoint: OnPoint) {
    const point = (offset: number, chosen: boolean) => {
      const line = this.view.state.doc.lineAt(offset).number - 1;
      onPoint(this.data.origins[2 * line] ?? 0, this.data.origins[2 * line + 1] ?? 0, chosen);
    };
    const extensions = [
      CODE,
      this.language.of(LANGUAGES.python),
      EditorState.readOnly.of(true),
      keymap.of(defaultKeymap),
      EditorView.contentAttributes.of({ "aria-label": "Listing", tabindex: "0", inputmode: "none" }),
      EditorView.decorations.of((view) => this.decorate(view)),
      EditorView.domEventHandlers({
        mousemove: (event, view) => point(view.posAtCoords(event, false), false),
        mouseleave: () => onPoint(0, 0, false),
      }),
      EditorView.updateListener.of((update) => {
        if (update.selectionSet) point(update.state.selection.main.head, true);
      }),
    ];
    this.view = new EditorView({ parent, extensions });
  }

  /** Keeps the scroll position if `inPlace`, as after an edit. */
  show(data = EMPTY, inPlace = false) {
    const [before, after] = [this.data.text, data.text];
    const effects = data.syntax === this.data.syntax ? [] : [this.language.reconfigure(LANGUAGES[data.syntax])];
    this.data = data;
    this.lights = new Lights();
    // Replacing only what differs keeps the folds and the view around it.
    const shortest = inPlace ? Math.min(before.length, after.length) : 0;
    let [head, tail] = [0, 0];
    while (head < shortest && before[head] === after[head]) head++;
    while (head + tail < shortest && before[before.length - 1 - tail] === after[after.length - 1 - tail]) tail++;
    const changes = { from: head, to: before.length - tail, insert: after.slice(head, after.length - tail) };
    if (!inPlace) effects.push(EditorView.scrollIntoView(0));
    this.view.dispatch({ changes, effects });
  }

  mark(start: number, end: number, chosen: boolean, scroll: boolean) {
    const lines = this.linesOf({ start, end });
    this.lights.set(lines, chosen);
    const { doc } = this.view.state;
    const first = scroll && lines[0] < doc.lines ? doc.line(lines[0] + 1).from : undefined;
    this.view.dispatch({ effects: first === undefined ? [] : EditorView.scrollIntoView(first, { y: "center" }) });
  }

  text() {
    return this.data.text;
  }

  /** Like operators share one kernel, whose lines all come from the first of them. */
  private linesOf(selected: Span) {
    const { origins, calls, kernels } = this.data;
    const called = counterparts(calls, selected);
    if (called.length === 0) return counterparts(origins, selected);
    const spans = new Map(called.map((call) => [kernels[2 * call], kernels[2 * call + 1]]));
    const own = called.length === 1 ? [calls[2 * called[0]], calls[2 * called[0] + 1]] : [selected.start, selected.end];
    const ranges = [own, ...spans];
    const isInside = (line: number) =>
      ranges.some(
        ([start, end]) => origins[2 * line + 1] > 0 && start <= origins[2 * line] && origins[2 * line + 1] <= end,
      );
    return Array.from({ length: origins.length / 2 }, (_, line) => line).filter(isInside);
  }

  private decorate(view: EditorView) {
    const builder = new RangeSetBuilder<Decoration>();
    const { doc } = view.state;
    for (let number = doc.lineAt(view.viewport.from).number; number <= doc.lines; number++) {
      const { from } = doc.line(number);
      if (from > view.viewport.to) break;
      const classes = [CHANGE_CLASSES[this.data.changes[number - 1]], this.lights.classOf(number - 1)];
      const name = classes.filter(Boolean).join(" ");
      if (name) builder.add(from, from, Decoration.line({ class: name }));
    }
    return builder.finish();
  }
}

import { defaultKeymap } from "@codemirror/commands";
import { Compartment, EditorState, type Extension, RangeSetBuilder } from "@codemirror/state";
import { Decoration, EditorView, keymap } from "@codemirror/view";
import { Scroller } from "./reveal";
import { counterparts, Lights, type OnPoint, type Span, type Wanted } from "./selection";
import { CODE, LANGUAGES, type Syntax } from "./syntax";
import { WRAPPING } from "./wrapping";

/** `tirlab::view::Listing`. */
export type Data = { text: string; syntax: Syntax; origins: number[]; origin_sets: Span[][]; changes: string };
export type Events = { point?: OnPoint; resize(): void };

export const EMPTY: Data = { text: "", syntax: "python", origins: [], origin_sets: [], changes: "" };
const CHANGE_CLASSES: Record<string, string> = { "+": "added", "-": "removed", "@": "skipped", "~": "filler" };
/** In pixels: line numbers of four digits, the folds, the padding and a scroll bar. */
const MARGINS = 68;
/** In columns. Any narrower, and breaking a line at its structure leaves a word to a line. */
const NARROWEST = 44;
/** A line this far down the pane, or higher, has room for what follows it, and is not scrolled to. */
const IN_SIGHT = 0.75;
/** For a pane that is hidden. */
const USUAL_COLUMNS = 60;

/** Read-only code whose lines know their place in the source. Only the visible lines are rendered. */
export class Listing {
  private readonly view: EditorView;
  private readonly language = new Compartment();
  private readonly scroller: Scroller;
  private data = EMPTY;
  private origins: Span[][] = [];
  private lights = new Lights();

  constructor(
    private readonly parent: HTMLElement,
    label: string,
    events: Events,
    wrapping: Extension = WRAPPING,
  ) {
    const point = (offset: number, chosen: boolean) => {
      const line = this.view.state.doc.lineAt(offset).number - 1;
      events.point?.({ spans: this.origins[line] ?? [], chosen });
    };
    const extensions = [
      CODE,
      wrapping,
      this.language.of(LANGUAGES.python),
      EditorState.readOnly.of(true),
      keymap.of(defaultKeymap),
      EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0", inputmode: "none" }),
      EditorView.decorations.of((view) => this.decorate(view)),
      EditorView.domEventHandlers({
        mousemove: (event, view) => point(view.posAtCoords(event, false), false),
        mouseleave: () => events.point?.({ spans: [], chosen: false }),
      }),
      EditorView.updateListener.of((update) => {
        if (update.selectionSet) point(update.state.selection.main.head, true);
      }),
    ];
    this.view = new EditorView({ parent, extensions });
    this.scroller = new Scroller(parent);
    new ResizeObserver(() => events.resize()).observe(parent);
  }

  /** Keeps the scroll position if `inPlace`, as after an edit. */
  show(data = EMPTY, inPlace = false) {
    const [before, after] = [this.data.text, data.text];
    const effects = data.syntax === this.data.syntax ? [] : [this.language.reconfigure(LANGUAGES[data.syntax])];
    this.data = data;
    this.origins = data.origins.map((set) => data.origin_sets[set] ?? []);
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

  mark(selection: Wanted[], chosen: boolean, scroll: boolean) {
    const lines = counterparts(this.origins, selection);
    this.lights.set(lines, chosen);
    this.view.dispatch({});
    if (scroll && lines.length > 0) this.reveal(this.mostTelling(lines));
  }

  /** Scrolls to a line, counted from 0. */
  reveal(line: number) {
    this.scroller.scroll(() => {
      const { doc } = this.view.state;
      const { from } = doc.line(Math.min(line + 1, doc.lines));
      const { scrollTop, clientHeight } = this.view.scrollDOM;
      const depth = this.view.lineBlockAt(from).top - scrollTop;
      if (depth >= 0 && depth < IN_SIGHT * clientHeight) return;
      this.view.dispatch({ effects: EditorView.scrollIntoView(from, { y: "start", yMargin: clientHeight / 4 }) });
    });
  }

  text() {
    return this.data.text;
  }

  /** How many characters fit on a line. */
  columns() {
    const ruler = document.createElement("canvas").getContext("2d");
    if (!ruler || this.parent.clientWidth === 0) return USUAL_COLUMNS;
    const { fontSize, fontFamily } = getComputedStyle(this.view.scrollDOM);
    ruler.font = `${fontSize} ${fontFamily}`;
    return Math.max(NARROWEST, Math.floor((this.parent.clientWidth - MARGINS) / ruler.measureText("0").width));
  }

  get scrolling() {
    return this.view.scrollDOM;
  }

  /** A fused kernel's head belongs to all its operators, so the first line that belongs to the fewest says most. */
  private mostTelling(lines: number[]) {
    return lines.reduce((best, line) => (this.origins[line].length < this.origins[best].length ? line : best));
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

import { autocompletion, type CompletionContext } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { bracketMatching, indentUnit } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { type ChangeSet, Compartment, EditorState, type Extension, StateEffect, StateField } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView, hoverTooltip, keymap, placeholder } from "@codemirror/view";
import { Scroller } from "./reveal";
import type { OnPoint, Span, Wanted } from "./selection";
import { CODE, LANGUAGES, type Syntax } from "./syntax";
import { unsaved } from "./typing";
import { WRAPPING } from "./wrapping";

type Problem = { span: Span; error: boolean; message: string; help: string[] };
type Place = { from: number; to: number };
type Completion = { name: string; help: string };

type Events = {
  /** It is `whole` if nothing of the text before is left. */
  edit(edit: { text: string; whole: boolean }): void;
  point?: OnPoint;
  typeAt?(offset: number): Promise<string | undefined>;
  isLink?(text: string): boolean;
  /** Takes a paste that cannot go into the text: a link, or anything while the text is read-only. */
  open?(text: string): void;
};

/** Highlighted ranges, which an edit clears. */
function highlight(className: string) {
  const effect = StateEffect.define<DecorationSet>();
  const field = StateField.define({
    create: () => Decoration.none,
    update: (old, change) =>
      change.effects.find((other) => other.is(effect))?.value ?? (change.docChanged ? Decoration.none : old),
    provide: (self) => EditorView.decorations.from(self),
  });
  const style = Decoration.mark({ class: className });
  const ranges = (places: Place[]) => places.map(({ from, to }) => style.range(from, to));
  return { field, of: (places: Place[]) => effect.of(Decoration.set(ranges(places), true)) };
}

function replacesAll(changes: ChangeSet) {
  let isAll = true;
  changes.iterGaps(() => {
    isAll = false;
  });
  return isAll;
}

const [CHOSEN, HOVERED] = [highlight("lit"), highlight("near")];

/** The source editor. */
export class Editor {
  private readonly view: EditorView;
  private readonly extensions: Extension;
  private readonly language = new Compartment();
  private readonly scroller: Scroller;
  private syntax: Syntax = "python";
  private completions: Completion[] = [];

  constructor(
    parent: HTMLElement,
    label: string,
    private readonly events: Events,
  ) {
    const point = (spans: Span[], chosen: boolean) => events.point?.({ spans, chosen });
    this.extensions = [
      CODE,
      WRAPPING,
      CHOSEN.field,
      HOVERED.field,
      history(),
      bracketMatching(),
      indentUnit.of("    "),
      placeholder(`Paste TVMScript, Relay text or a whole bug report${events.open ? ", or drop an ONNX model" : ""}.`),
      // The page runs the program on Mod-Enter, and opens dropped files itself.
      keymap.of([{ key: "Mod-Enter", run: () => true }, ...defaultKeymap, ...historyKeymap, indentWithTab]),
      EditorView.domEventHandlers({
        drop: (event) => Boolean(event.dataTransfer?.files.length),
        paste: (event) => this.openPaste(event.clipboardData?.getData("text/plain") ?? ""),
        mousemove: (event, view) => {
          const offset = view.posAtCoords(event);
          if (offset !== null && event.buttons === 0) point(this.spansAt(offset), false);
        },
        mouseleave: () => point([], false),
      }),
      autocompletion({ override: [(context) => this.complete(context)], icons: false }),
      hoverTooltip(async (_, offset) => {
        const text = await events.typeAt?.(offset);
        if (!text) return null;
        const dom = Object.assign(document.createElement("div"), { className: "type-hint", textContent: text });
        return { pos: offset, above: true, create: () => ({ dom }) };
      }),
      EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" }),
      EditorView.updateListener.of((update) => {
        const { from, to } = update.state.selection.main;
        if (update.docChanged) this.edited(update.state.doc.toString(), replacesAll(update.changes));
        else if (update.selectionSet) point(from < to ? [{ start: from, end: to }] : this.spansAt(from), true);
      }),
    ];
    this.view = new EditorView({ parent });
    this.scroller = new Scroller(parent);
  }

  /** Starts on another text, with no history. */
  open(text: string, readOnly: boolean) {
    if (this.holdsProgram()) unsaved.typing = undefined;
    const extensions = [this.extensions, this.language.of(LANGUAGES[this.syntax]), EditorState.readOnly.of(readOnly)];
    this.view.setState(EditorState.create({ doc: text, extensions }));
  }

  private edited(text: string, whole: boolean) {
    if (this.holdsProgram()) unsaved.typing = { text, isNew: whole || Boolean(unsaved.typing?.isNew) };
    this.events.edit({ text, whole });
  }

  /** The editor of a comparison's second text opens nothing. */
  private holdsProgram() {
    return Boolean(this.events.open);
  }

  setSyntax(syntax: Syntax) {
    if (syntax !== this.syntax) this.view.dispatch({ effects: this.language.reconfigure(LANGUAGES[syntax]) });
    this.syntax = syntax;
  }

  setCompletions(completions: Completion[]) {
    this.completions = completions;
  }

  setProblems(problems: Problem[]) {
    const placed = problems.filter((problem) => problem.span.end > 0);
    const diagnostics = placed.map((problem) => {
      const { from, to } = this.clamp(problem.span);
      return {
        from,
        // A loop or a function is underlined at its head, not through its whole body.
        to: Math.min(to, this.view.state.doc.lineAt(from).to),
        severity: problem.error ? ("error" as const) : ("warning" as const),
        message: [problem.message, ...problem.help].join("\n"),
      };
    });
    this.view.dispatch(setDiagnostics(this.view.state, diagnostics));
  }

  mark(selection: Wanted[], chosen: boolean, scroll: boolean) {
    const places = selection.map(({ span }) => this.clamp(span)).filter(({ from, to }) => from < to);
    this.view.dispatch({ effects: (chosen ? CHOSEN : HOVERED).of(places) });
    if (scroll && places.length > 0) this.scroller.scroll(() => this.reveal(selection[0].span));
  }

  goTo(offset: number) {
    this.scroller.scroll(() => {
      const anchor = this.clamp({ start: offset, end: offset }).from;
      this.view.dispatch({ selection: { anchor }, scrollIntoView: true });
      this.view.focus();
    });
  }

  private reveal(span: Span) {
    this.view.dispatch({ effects: EditorView.scrollIntoView(this.clamp(span).from, { yMargin: 60, xMargin: 60 }) });
  }

  /** Whether the page took the paste. */
  private openPaste(text: string) {
    const isForPage = text.trim() !== "" && (this.view.state.readOnly || Boolean(this.events.isLink?.(text)));
    if (isForPage) this.events.open?.(text);
    return isForPage;
  }

  private clamp({ start, end }: Span) {
    const length = this.view.state.doc.length;
    return { from: Math.min(start, length), to: Math.min(end, length) };
  }

  /** The character at `offset`, or the nearest one on its line: indentation belongs to no statement. */
  private spansAt(offset: number): Span[] {
    const line = this.view.state.doc.lineAt(offset);
    const first = line.text.search(/\S/);
    if (first < 0) return [];
    const last = line.from + line.text.replace(/[\s;,]{1,8}$/, "").length - 1;
    const start = Math.max(line.from + first, Math.min(offset, last));
    return [{ start, end: start + 1 }];
  }

  private complete(context: CompletionContext) {
    const typed = context.matchBefore(/\b[TRI]\.[\w.]*/);
    const options = this.completions.map(({ name, help }) => ({ label: name, detail: help }));
    return typed && { from: typed.from, options, validFor: /^[TRI]\.[\w.]*$/, filter: true };
  }
}

import { autocompletion, type CompletionContext } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { bracketMatching, indentUnit } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { Compartment, EditorState, type Extension, StateEffect, StateField } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView, hoverTooltip, keymap, placeholder } from "@codemirror/view";
import type { OnPoint, Span } from "./selection";
import { CODE, LANGUAGES, type Syntax } from "./syntax";
import { WRAPPING } from "./wrapping";

type Problem = { span: Span; error: boolean; message: string; help: string[] };
type Completion = { name: string; help: string };

/** One highlighted range, which an edit clears. */
function highlight(className: string) {
  const effect = StateEffect.define<DecorationSet>();
  const field = StateField.define({
    create: () => Decoration.none,
    update: (old, change) =>
      change.effects.find((other) => other.is(effect))?.value ?? (change.docChanged ? Decoration.none : old),
    provide: (self) => EditorView.decorations.from(self),
  });
  const style = Decoration.mark({ class: className });
  return { field, of: (from: number, to: number) => effect.of(Decoration.set(from < to ? style.range(from, to) : [])) };
}

const [CHOSEN, HOVERED] = [highlight("lit"), highlight("near")];

/** The source editor. */
export class Editor {
  private readonly view: EditorView;
  private readonly extensions: Extension;
  private readonly language = new Compartment();
  private syntax: Syntax = "python";
  private completions: Completion[] = [];

  constructor(
    parent: HTMLElement,
    onChange: (text: string) => void,
    onPoint: OnPoint,
    typeAt: (offset: number) => Promise<string | undefined>,
  ) {
    this.extensions = [
      CODE,
      WRAPPING,
      CHOSEN.field,
      HOVERED.field,
      history(),
      bracketMatching(),
      indentUnit.of("    "),
      placeholder("Paste TVMScript, Relay text or a whole bug report, or drop an ONNX model."),
      // The page runs the program on Mod-Enter, and opens dropped files itself.
      keymap.of([{ key: "Mod-Enter", run: () => true }, ...defaultKeymap, ...historyKeymap, indentWithTab]),
      EditorView.domEventHandlers({
        drop: (event) => Boolean(event.dataTransfer?.files.length),
        mousemove: (event, view) => {
          const offset = view.posAtCoords(event);
          if (offset !== null && event.buttons === 0) onPoint(...this.spanAt(offset), false);
        },
        mouseleave: () => onPoint(0, 0, false),
      }),
      autocompletion({ override: [(context) => this.complete(context)], icons: false }),
      hoverTooltip(async (_, offset) => {
        const text = await typeAt(offset);
        if (!text) return null;
        const dom = Object.assign(document.createElement("div"), { className: "type-hint", textContent: text });
        return { pos: offset, above: true, create: () => ({ dom }) };
      }),
      EditorView.contentAttributes.of({ "aria-label": "Program text", tabindex: "0" }),
      EditorView.updateListener.of((update) => {
        const { from, to } = update.state.selection.main;
        if (update.docChanged) onChange(update.state.doc.toString());
        else if (update.selectionSet && from < to) onPoint(from, to, true);
        else if (update.selectionSet) onPoint(...this.spanAt(from), true);
      }),
    ];
    this.view = new EditorView({ parent });
  }

  /** Starts on another text, with no history. */
  open(text: string, readOnly: boolean) {
    const extensions = [this.extensions, this.language.of(LANGUAGES[this.syntax]), EditorState.readOnly.of(readOnly)];
    this.view.setState(EditorState.create({ doc: text, extensions }));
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

  mark(start: number, end: number, chosen: boolean, scroll: boolean) {
    const { from, to } = this.clamp({ start, end });
    const scrolling = scroll && from < to ? [EditorView.scrollIntoView(from, { yMargin: 60, xMargin: 60 })] : [];
    this.view.dispatch({ effects: [(chosen ? CHOSEN : HOVERED).of(from, to), ...scrolling] });
  }

  goTo(offset: number) {
    this.view.dispatch({
      selection: { anchor: this.clamp({ start: offset, end: offset }).from },
      scrollIntoView: true,
    });
    this.view.focus();
  }

  private clamp({ start, end }: Span) {
    const length = this.view.state.doc.length;
    return { from: Math.min(start, length), to: Math.min(end, length) };
  }

  /** The character at `offset`, or the nearest one on its line: indentation belongs to no statement. */
  private spanAt(offset: number): [number, number] {
    const line = this.view.state.doc.lineAt(offset);
    const first = line.text.search(/\S/);
    if (first < 0) return [0, 0];
    const last = line.from + line.text.replace(/[\s;,]{1,8}$/, "").length - 1;
    const start = Math.max(line.from + first, Math.min(offset, last));
    return [start, start + 1];
  }

  private complete(context: CompletionContext) {
    const typed = context.matchBefore(/\b[TRI]\.[\w.]*/);
    const options = this.completions.map(({ name, help }) => ({ label: name, detail: help }));
    return typed && { from: typed.from, options, validFor: /^[TRI]\.[\w.]*$/, filter: true };
  }
}

// Four panes leave each narrow, so lines wrap, and go on a little deeper than they began.
import { type Extension, RangeSetBuilder, type Text } from "@codemirror/state";
import { Decoration, EditorView } from "@codemirror/view";

/** A longer line is data, such as a table of weights, and wrapping it would bury the program. */
const LONGEST_LINE = 600;
/** In columns. Deeper, too little would be left of a narrow pane. */
const DEEPEST_HANG = 24;

function holdsData(doc: Text) {
  for (const line of doc.iterLines()) if (line.length > LONGEST_LINE) return true;
  return false;
}

function hangingIndents(view: EditorView) {
  const builder = new RangeSetBuilder<Decoration>();
  for (let position = view.viewport.from; position <= view.viewport.to; ) {
    const { from, to, text } = view.state.doc.lineAt(position);
    const hang = Math.min(DEEPEST_HANG, Math.max(0, text.search(/\S/)) + 2);
    builder.add(from, from, Decoration.line({ class: "wrapped", attributes: { style: `--hang:${hang}ch` } }));
    position = to + 1;
  }
  return builder.finish();
}

export const WRAPPING: Extension = [
  EditorView.contentAttributes.compute(["doc"], (state) => ({ class: holdsData(state.doc) ? "" : "cm-lineWrapping" })),
  EditorView.decorations.of(hangingIndents),
];

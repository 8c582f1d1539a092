// Colouring and folding. It only guesses at tokens: the compiler does the parsing.
import { foldGutter, foldKeymap, foldService, StreamLanguage, syntaxHighlighting } from "@codemirror/language";
import { search, searchKeymap } from "@codemirror/search";
import type { EditorState, Extension } from "@codemirror/state";
import { keymap, lineNumbers } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";

export type Syntax = "python" | "relay" | "machine";

type Grammar = {
  comment: RegExp;
  lineComment: string;
  /** Tokens that may span lines: their opening, their closing and their style. */
  long: [string, string, string][];
  keywords: RegExp;
};

const GRAMMARS: Record<Syntax, Grammar> = {
  python: {
    comment: /^#.*/,
    lineComment: "#",
    long: [
      ['"""', '"""', "string"],
      ["<!--", "-->", "comment"],
    ],
    keywords: /^(and|as|assert|class|def|elif|else|for|from|if|import|in|lambda|not|or|pass|return|while|with)$/,
  },
  relay: {
    comment: /^\/\/.*/,
    lineComment: "//",
    long: [["/*", "*/", "comment"]],
    keywords: /^(def|else|extern|fn|free_var|if|let|match|meta|ref|type)$/,
  },
  machine: {
    comment: /^;.*/,
    lineComment: ";",
    long: [["(;", ";)", "comment"]],
    keywords: /^(block\d*|br|br_if|brif|call|else|end|func|function|if|j[a-z]{1,3}|loop|module|ret|return)$/,
  },
};

function language(grammar: Grammar) {
  return StreamLanguage.define<{ open?: Grammar["long"][number] }>({
    startState: () => ({}),
    languageData: { commentTokens: { line: grammar.lineComment } },
    token(stream, state) {
      state.open ??= grammar.long.find(([opening]) => stream.match(opening));
      if (state.open) {
        const [, closing, style] = state.open;
        if (stream.skipTo(closing) && stream.match(closing)) state.open = undefined;
        else stream.skipToEnd();
        return style;
      }
      if (stream.eatSpace()) return null;
      if (stream.match(grammar.comment)) return "comment";
      if (stream.match(/^("[^"]*"|'[^']*')/)) return "string";
      // A model's names have numbers in them, as in `layer1.0.weight`.
      if (/\w\.$/.test(stream.string.substring(stream.pos - 2, stream.pos)) && stream.match(/^\d\w*/)) return null;
      if (stream.match(/^(\d[\w.]*|(True|False|None)\b)/)) return "number";
      if (stream.match(/^(@[\w.]+|#\[\w+)/)) return "meta";
      if (stream.match(/^[%$][\w.]+/)) return null;
      if (stream.match(/^[TRI](\.\w+)+/)) return "typeName";
      if (stream.match(/^\w+/) && grammar.keywords.test(stream.current())) return "keyword";
      if (stream.current() === "") stream.next();
      else if (stream.match(/^(\.\w+)+(?=[( ])/) || stream.match(/^[([]/, false)?.toString() === "(") return "typeName";
      return null;
    },
  });
}

export const LANGUAGES: Record<Syntax, Extension> = {
  python: language(GRAMMARS.python),
  relay: language(GRAMMARS.relay),
  machine: language(GRAMMARS.machine),
};

/** A line folds the more deeply indented lines after it. */
function foldByIndent(state: EditorState, from: number, to: number) {
  const head = state.doc.lineAt(from);
  const indent = head.text.search(/\S/);
  let [last, position] = [to, to];
  if (indent < 0 || head.number === state.doc.lines) return null;
  for (const text of state.doc.iterLines(head.number + 1)) {
    position += text.length + 1;
    const depth = text.search(/\S/);
    if (depth >= 0 && depth <= indent) break;
    if (depth >= 0) last = position;
  }
  return last > to ? { from: to, to: last } : null;
}

/** What the editor and the listings share. */
export const CODE: Extension = [
  lineNumbers(),
  foldGutter({ openText: "▾", closedText: "▸" }),
  foldService.of(foldByIndent),
  syntaxHighlighting(classHighlighter),
  search({ top: true }),
  keymap.of([...searchKeymap, ...foldKeymap]),
];

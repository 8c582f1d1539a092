// The program's text from a keystroke until the page has saved it. When it is busy, Yew leaves its messages to a timer,
// which a closing tab never reaches, so the library must be able to store the text without it.
interface Typing {
  text: string;
  /** Whether it replaced the whole text, and so is another piece of work than the one that is open. */
  isNew: boolean;
}

export const unsaved: { typing?: Typing } = {};

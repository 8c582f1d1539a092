import { type Attachments, Database, type Entry, newId, type Save } from "./database";
import { attachment, entry } from "./entries";
import type { OpenedFile } from "./files";
import { migrate } from "./migration";
import { unsaved } from "./typing";
import { keys, read, write } from "./web-storage";

/** The piece of work that a tab has open. */
type Piece = Attachments & Pick<Save, "base" | "isOwn"> & { id: string; document?: string };
/** `page::library::Stored`. */
type Stored = { piece: Piece; document: string; files?: OpenedFile[]; inputs?: OpenedFile[] };
type Events = { saved(isSaved: boolean): void };

/** The tab's piece, which also holds an example that the database does not keep. */
const TAB = "tirlab.v2.tab";
/** A save is noted under such a key until the database has it, since a tab may close in between. */
const JOURNAL = "tirlab.v2.journal.";

/** One tab's view of the saved work. */
export class Library {
  private readonly database = new Database();
  private piece?: Piece;
  private replaced?: Piece;
  /** The open piece's files, by their keys. */
  private attached = new Map<string, OpenedFile[]>();
  /** Each piece's key in the journal. */
  private readonly notes = new WeakMap<Piece, string>();
  /** Reads and writes take turns, so that each sees those before it. */
  private queue: Promise<unknown> = Promise.resolve();

  /** The pieces that the journal cannot bring back, until the database has them. */
  private readonly atRisk = new Set<Piece>();

  /** The journal's key for what was typed and not yet saved. */
  private readonly typingNote = JOURNAL + newId();

  constructor(private readonly events: Events) {
    for (const closing of ["beforeunload", "pagehide"]) addEventListener(closing, () => this.noteTyping());
    addEventListener("beforeunload", (event) => this.atRisk.size > 0 && event.preventDefault());
  }

  /** This tab's work or, in a new tab, the work that was last changed in any. */
  restore() {
    return this.enqueue(async () => {
      await this.recover().catch(() => this.events.saved(false));
      const own = await this.fill(read<Piece>("sessionStorage", TAB));
      return own ?? this.fill(pieceOf((await this.database.entries())[0]));
    });
  }

  /** The work that was last replaced. */
  previous() {
    return this.enqueue(() => this.fill(this.replaced));
  }

  load(id: string) {
    return this.enqueue(async () => this.fill(pieceOf((await this.database.read(id))?.entry)));
  }

  /** Later saves are of a piece that was read, or else of a new one. */
  begin(piece: Piece = { id: newId(), isOwn: false }) {
    [this.replaced, this.piece] = [this.piece, piece];
    if (unsaved.typing) unsaved.typing.isNew = false;
    const isUsed = (key: string) => key === piece.files?.key || key === piece.inputs?.key;
    this.attached = new Map([...this.attached].filter(([key]) => isUsed(key)));
  }

  attach(role: keyof Attachments, files?: OpenedFile[]) {
    if (!this.piece) return;
    const named = files && attachment(files);
    this.piece[role] = named;
    if (named) this.attached.set(named.key, files);
  }

  /** Without `keep`, it lasts only as long as the tab. */
  save(document: string, keep: boolean) {
    const { piece, attached } = this;
    if (!piece) return;
    piece.document = document;
    this.noteTab();
    if (unsaved.typing && unsaved.typing.text === JSON.parse(document).text) unsaved.typing = undefined;
    if (!unsaved.typing) write("localStorage", this.typingNote);
    if (!keep) return;
    const saved = entry(piece.id, document, piece);
    // An earlier save may give the piece another id before this one's turn.
    const save = (): Save => ({ entry: { ...saved, id: piece.id }, document, base: piece.base, isOwn: piece.isOwn });
    // One note for each piece is enough: the newest. It stays if the write fails, as it does when the tab closes.
    const note = this.notes.get(piece) ?? JOURNAL + newId();
    this.notes.set(piece, note);
    const isNoted = write("localStorage", note, save());
    const hasNewFiles = Boolean(piece.files ?? piece.inputs) && piece.base === undefined;
    if (hasNewFiles || (!isNoted && piece.base !== saved.signature)) this.atRisk.add(piece);
    const writing = this.enqueue(async () => {
      const id = await this.database.write(save(), attached);
      if (id) Object.assign(piece, { id, base: saved.signature, isOwn: piece.isOwn || piece.base !== saved.signature });
      if (piece.document === document) {
        write("localStorage", note);
        this.atRisk.delete(piece);
      }
      this.noteTab();
    });
    writing.then(
      () => this.events.saved(true),
      () => this.events.saved(false),
    );
  }

  /** As `page::library::Entry`, newest first. */
  list() {
    return this.enqueue(async () =>
      (await this.database.entries()).map(({ id, title, time, preview, files }) => ({
        id,
        title,
        when: new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
        preview,
        isText: !files,
        isOpen: id === this.piece?.id,
      })),
    );
  }

  remove(id: string) {
    void this.enqueue(() => this.database.remove(id));
  }

  /** Stores what an earlier release, or a tab that closed, left outside the database. */
  private async recover() {
    await migrate(this.database);
    const notes = keys("localStorage", JOURNAL).map((key) => ({ key, save: read<Save>("localStorage", key) }));
    notes.sort((a, b) => (a.save?.entry.time ?? 0) - (b.save?.entry.time ?? 0));
    for (const { key, save } of notes) {
      if (save) await this.database.write(save, new Map());
      write("localStorage", key);
    }
  }

  /** Reads what `piece` names. Nothing if its text or its model is gone. */
  private async fill(piece?: Piece): Promise<Stored | undefined> {
    if (!piece) return undefined;
    const document = piece.document ?? (await this.database.read(piece.id))?.document;
    const [files, inputs] = await Promise.all(
      [piece.files, piece.inputs].map(async (named) => {
        const files = named && (await this.database.files(named));
        if (named && files) this.attached.set(named.key, files);
        return files;
      }),
    );
    return document && (files || !piece.files) ? { piece, document, files, inputs } : undefined;
  }

  private noteTyping() {
    const { typing } = unsaved;
    if (!typing?.text.trim() || !this.piece?.document) return;
    const document = JSON.stringify({ ...JSON.parse(this.piece.document), text: typing.text, edited: true });
    const piece: Piece = typing.isNew ? { id: newId(), isOwn: false } : this.piece;
    const save: Save = { entry: entry(piece.id, document, piece), document, base: piece.base, isOwn: piece.isOwn };
    write("localStorage", this.typingNote, save);
    write("sessionStorage", TAB, { ...piece, document });
  }

  private noteTab() {
    const isNoted = write("sessionStorage", TAB, this.piece);
    if (!isNoted) write("sessionStorage", TAB, { ...this.piece, document: undefined });
  }

  private enqueue<T>(task: () => Promise<T>) {
    const done = this.queue.then(task);
    this.queue = done.catch(() => undefined);
    return done;
  }
}

function pieceOf(entry?: Entry): Piece | undefined {
  return entry && { id: entry.id, base: entry.signature, isOwn: false, files: entry.files, inputs: entry.inputs };
}

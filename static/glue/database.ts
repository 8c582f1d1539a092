// The saved work, in IndexedDB, which every tab shares. Each change is one transaction, so tabs cannot undo each other's.
import type { OpenedFile } from "./files";

/** Names a set of files by its content, so that work which shares a model stores it once. */
export type Attachment = { key: string; names: string[]; bytes: number };
export type Attachments = { files?: Attachment; inputs?: Attachment };

/** What the list needs of a piece of work. */
export type Entry = Attachments & {
  id: string;
  /** When its content last changed, in milliseconds since 1970. */
  time: number;
  /** A hash of its content. The view is not content. */
  signature: string;
  title: string;
  preview: string;
};

/** A tab's request to store a piece of work. */
export type Save = {
  entry: Entry;
  /** `page::document::Document`, as JSON. */
  document: string;
  /** The signature that the tab last saw stored under this id. */
  base?: string;
  /** Whether the tab wrote that content itself, and did not only look at it. */
  isOwn: boolean;
};

const NAME = "tirlab";
/** The version of what is stored. Version 1 was in `localStorage`. */
const VERSION = 2;
const STORES = ["entries", "documents", "files"];

function result<T>(request: IDBRequest<T>) {
  return new Promise<T>((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

export const newId = () => [...crypto.getRandomValues(new Uint32Array(3))].map((part) => part.toString(36)).join("");

export class Database {
  private connection?: Promise<IDBDatabase>;

  /** Newest first. */
  async entries() {
    const entries = await this.transact("readonly", ([entries]) => result<Entry[]>(entries.getAll()));
    return entries.sort((a, b) => b.time - a.time);
  }

  read(id: string) {
    return this.transact("readonly", async ([entries, documents]) => {
      const entry = await result<Entry | undefined>(entries.get(id));
      return entry && { entry, document: await result<string>(documents.get(id)) };
    });
  }

  files({ key }: Attachment) {
    return this.transact("readonly", ([, , files]) => result<OpenedFile[] | undefined>(files.get(key)));
  }

  /**
   * Stores work, and gives the id that it now has, or nothing if there was nothing to store. It never overwrites
   * content that the tab has not seen: where two tabs changed one piece of work, it becomes two.
   */
  write({ entry, document, base, isOwn }: Save, unstored: Map<string, OpenedFile[]>) {
    return this.transact("readwrite", async ([entries, documents, files]) => {
      let stored = await result<Entry | undefined>(entries.get(entry.id));
      let { id } = entry;
      const isUnchanged = entry.signature === base;
      if (!stored || (stored.signature !== base && stored.signature !== entry.signature)) {
        if (isUnchanged && !(stored && isOwn)) return undefined;
        const twin = (await result<Entry[]>(entries.getAll())).find((other) => other.signature === entry.signature);
        id = twin?.id ?? (stored ? newId() : id);
        stored = undefined;
      }
      for (const attachment of [entry.files, entry.inputs]) {
        if (!attachment || (await result(files.getKey(attachment.key)))) continue;
        const content = unstored.get(attachment.key);
        if (content) files.put(content, attachment.key);
        else if (attachment === entry.files) return undefined;
      }
      entries.put({ ...entry, id, time: stored?.signature === entry.signature ? stored.time : entry.time }, id);
      documents.put(document, id);
      return id;
    });
  }

  /** Also deletes the files that no other work has. */
  remove(id: string) {
    return this.transact("readwrite", async ([entries, documents, files]) => {
      entries.delete(id);
      documents.delete(id);
      const others = await result<Entry[]>(entries.getAll());
      const used = new Set(others.flatMap((entry) => [entry.files?.key, entry.inputs?.key]));
      for (const key of await result(files.getAllKeys())) if (!used.has(String(key))) files.delete(key);
    });
  }

  private async transact<T>(mode: IDBTransactionMode, work: (stores: IDBObjectStore[]) => Promise<T>) {
    this.connection ??= this.connect();
    const transaction = (await this.connection).transaction(STORES, mode);
    const ended = new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    const [value] = await Promise.all([work(STORES.map((name) => transaction.objectStore(name))), ended]);
    return value;
  }

  private connect() {
    const request = indexedDB.open(NAME, VERSION);
    request.onupgradeneeded = () => {
      for (const name of STORES) request.result.createObjectStore(name);
    };
    return result(request);
  }
}

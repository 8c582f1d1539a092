import { Camera, type Rect } from "./camera";
import { download } from "./files";
import { Scroller } from "./reveal";
import { counterparts, Lights, type OnPoint, type Span, type Wanted } from "./selection";

/** `tirlab::view::Node`. */
type Node = { name: string; title: string; origins: Span[]; fold?: string; hidden: string };
/** `tirlab::view::Shape`. The compiler has escaped the text in `svg`. */
type Shape = { bounds: Rect; svg: string; node?: Node };
/** `tirlab::view::Drawing`. */
type Drawing = { width: number; height: number; head: string; shapes: Shape[] };
type Events = {
  point: OnPoint;
  choose(node?: Node): void;
  fold(key: string): void;
  /** How many nodes match, while there is a search. */
  found(count?: number): void;
};

const EMPTY: Drawing = { width: 1, height: 1, head: "", shapes: [] };
const SVG = "http://www.w3.org/2000/svg";
/** A node that is looked for is shown no smaller than this. */
const READABLE = 0.8;
/** A drawing opens whole if that leaves it this large, at which its 12 px titles can still be made out. */
const SMALLEST_WHOLE = 0.45;
/** Below this, text is a smear that only costs time. */
const LEGIBLE = 0.25;

const overlaps = (a: Rect, b: Rect) =>
  a.x <= b.x + b.width && b.x <= a.x + a.width && a.y <= b.y + b.height && b.y <= a.y + a.height;
const holds = (a: Rect, b: Rect) =>
  a.x <= b.x && a.y <= b.y && b.x + b.width <= a.x + a.width && b.y + b.height <= a.y + a.height;

/** What to look for, in turn: a name as it is written, such as `R.nn.relu`, is drawn without its namespaces. */
function spellings(query: string) {
  const text = query.trim().toLowerCase();
  return [text, text.replace(/^(r|t|relax|relay|cls)\.(op\.)?/, ""), text.replace(/^.*\./, "")].filter(Boolean);
}

/** Shows a drawing that the compiler has laid out. Only the shapes near the frame are in the document. */
export class Graph {
  private readonly svg = document.createElementNS(SVG, "svg");
  private readonly layer = this.svg.appendChild(document.createElementNS(SVG, "g"));
  private readonly camera: Camera;
  private readonly scroller: Scroller;
  private drawing = EMPTY;
  private origins: Span[][] = [];
  private elements = new Map<number, SVGGElement>();
  private rendered?: Rect;
  private lights = new Lights();
  /** The node that the keys start from. */
  private current = -1;
  private query = "";
  /** Whether a search has asked for a box to be unfolded, and goes on in the next drawing. */
  private isUnfolding = false;

  constructor(
    private readonly frame: HTMLElement,
    private readonly events: Events,
  ) {
    this.svg.setAttribute("aria-hidden", "true");
    frame.append(this.svg);
    this.camera = new Camera(
      frame,
      () => this.render(),
      (target) => this.click(target),
    );
    frame.addEventListener("pointerover", (event) => {
      events.point({ spans: this.origins[this.indexOf(event.target as Element)] ?? [], chosen: false });
    });
    frame.addEventListener("pointerleave", () => events.point({ spans: [], chosen: false }));
    frame.addEventListener("keydown", (event) => this.press(event));
    new ResizeObserver(() => (this.camera.moved ? this.render() : this.home())).observe(frame);
    this.scroller = new Scroller(frame);
  }

  /** Keeps the user's pan and zoom if `inPlace`, as after an edit. */
  show(drawing = EMPTY, inPlace = false) {
    this.drawing = drawing;
    this.origins = drawing.shapes.map(({ node }) => node?.origins ?? []);
    this.elements.clear();
    this.lights = new Lights();
    this.rendered = undefined;
    if (inPlace && this.camera.moved && overlaps(this.camera.visible, this.whole)) this.render();
    else this.home();
    if (this.isUnfolding) this.find(this.query, false);
    else if (this.query) this.events.found(this.matches().length);
  }

  mark(selection: Wanted[], chosen: boolean, scroll: boolean) {
    const found = counterparts(this.origins, selection);
    this.lights.set(found, chosen);
    for (const [index, element] of this.elements) element.setAttribute("class", this.lights.classOf(index));
    if (!scroll) return;
    // A box comes before the nodes in it.
    this.current = found.at(-1) ?? -1;
    this.scroller.scroll(() => this.reveal(this.current));
  }

  fit() {
    this.camera.place(this.whole, this.fittingScale);
  }

  zoom(factor: number) {
    this.camera.zoom(factor);
  }

  /** Chooses the first node that matches, or the next if `again`. Then it also unfolds a box that hides the match. */
  find(query: string, again: boolean) {
    const mayUnfold = again || this.isUnfolding;
    this.query = query.trim();
    const matches = this.matches();
    this.events.found(this.query ? matches.length : undefined);
    const index = matches[again ? (matches.indexOf(this.current) + 1) % matches.length : 0];
    const node = this.drawing.shapes[index]?.node;
    const hidesIt = spellings(query).some((text) => node?.hidden.toLowerCase().includes(text));
    this.isUnfolding = mayUnfold && hidesIt;
    if (node) this.choose(index);
    if (this.isUnfolding && node?.fold) this.events.fold(node.fold);
  }

  save() {
    download("graph.svg", `${this.drawing.head}${this.drawing.shapes.map((shape) => shape.svg).join("")}</svg>`);
  }

  private get whole(): Rect {
    return { x: 0, y: 0, width: this.drawing.width, height: this.drawing.height };
  }

  /** The shapes that can be chosen, in reading order. */
  private nodes() {
    const { shapes } = this.drawing;
    const indices = [...shapes.keys()].filter((index) => shapes[index].node);
    return indices.sort((a, b) => shapes[a].bounds.y - shapes[b].bounds.y || shapes[a].bounds.x - shapes[b].bounds.x);
  }

  private matches() {
    for (const text of spellings(this.query)) {
      const matches = this.nodes().filter((index) => {
        const node = this.drawing.shapes[index].node;
        return `${node?.title} ${node?.name}\n${node?.hidden}`.toLowerCase().includes(text);
      });
      if (matches.length > 0) return matches;
    }
    return [];
  }

  private get fittingScale() {
    const { frame, drawing } = this;
    return Math.min(1, frame.clientWidth / drawing.width, frame.clientHeight / drawing.height) || 0;
  }

  /** Fits the whole drawing or, where that would leave a smear, its width, from the top. */
  private home() {
    if (this.fittingScale >= SMALLEST_WHOLE) return this.fit();
    const { frame, drawing } = this;
    const byWidth = Math.min(1, frame.clientWidth / drawing.width) || 0;
    if (byWidth >= LEGIBLE) return this.camera.place(this.whole, byWidth);
    // The top of a wide drawing may be far from its middle.
    const first = drawing.shapes[this.nodes()[0]]?.bounds ?? this.whole;
    this.camera.place({ ...first, y: 0, height: drawing.height }, SMALLEST_WHOLE);
  }

  private reveal(index: number) {
    const bounds = this.drawing.shapes[index]?.bounds;
    if (!bounds || (this.camera.scale >= LEGIBLE && holds(this.camera.visible, bounds))) return;
    this.camera.place(bounds, Math.max(this.camera.scale, READABLE));
    this.camera.moved = true;
  }

  private choose(index: number) {
    this.current = index;
    const node = this.drawing.shapes[index]?.node;
    this.reveal(index);
    this.events.choose(node);
  }

  private indexOf(target: Element) {
    return Number(target.closest("[data-index]")?.getAttribute("data-index") ?? -1);
  }

  private click(target: Element) {
    const index = this.indexOf(target);
    const fold = this.drawing.shapes[index]?.node?.fold;
    if (fold && target.closest(".fold")) this.events.fold(fold);
    else this.choose(index);
  }

  private press(event: KeyboardEvent) {
    const step = (by: number) => {
      const nodes = this.nodes();
      this.choose(nodes[Math.max(0, Math.min(nodes.length - 1, nodes.indexOf(this.current) + by))]);
    };
    const arrow = (x: number, y: number) => () => (event.shiftKey ? this.camera.pan(-60 * x, -60 * y) : step(x + y));
    const fold = this.drawing.shapes[this.current]?.node?.fold;
    const actions: Record<string, (() => void) | undefined> = {
      ArrowUp: arrow(0, -1),
      ArrowDown: arrow(0, 1),
      ArrowLeft: arrow(-1, 0),
      ArrowRight: arrow(1, 0),
      "+": () => this.zoom(1.25),
      "=": () => this.zoom(1.25),
      "-": () => this.zoom(0.8),
      "0": () => this.fit(),
      Enter: () => fold && this.events.fold(fold),
      Escape: () => this.choose(-1),
    };
    const action = event.ctrlKey || event.metaKey || event.altKey ? undefined : actions[event.key];
    if (action) event.preventDefault();
    action?.();
  }

  private render() {
    const { x, y, scale, visible } = this.camera;
    this.layer.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.layer.classList.toggle("far", scale < LEGIBLE);
    if (this.rendered && holds(this.rendered, visible) && this.rendered.height < 4 * visible.height) return;
    // Half a frame on each side, so that most moves change only the transform.
    const { width, height } = visible;
    const near = { x: visible.x - width / 2, y: visible.y - height / 2, width: 2 * width, height: 2 * height };
    const kept = new Map<number, SVGGElement>();
    const children = document.createDocumentFragment();
    this.drawing.shapes.forEach((shape, index) => {
      if (overlaps(near, shape.bounds)) kept.set(index, children.appendChild(this.element(index)));
    });
    this.layer.replaceChildren(children);
    [this.elements, this.rendered] = [kept, near];
  }

  private element(index: number) {
    let element = this.elements.get(index);
    if (!element) {
      element = document.createElementNS(SVG, "g");
      element.innerHTML = this.drawing.shapes[index].svg;
      element.dataset.index = String(index);
      element.setAttribute("class", this.lights.classOf(index));
    }
    return element;
  }
}

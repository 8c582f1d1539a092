import { Camera, type Rect } from "./camera";
import { download } from "./files";
import { counterparts, Lights, type OnPoint, type Span } from "./selection";

/** `tirlab::view::Node`. */
type Node = { name: string; title: string; span: Span; fold?: string };
/** `tirlab::view::Shape`. The compiler has escaped the text in `svg`. */
type Shape = { bounds: Rect; svg: string; node?: Node };
/** `tirlab::view::Drawing`. */
type Drawing = { width: number; height: number; head: string; shapes: Shape[] };

const EMPTY: Drawing = { width: 1, height: 1, head: "", shapes: [] };
const SVG = "http://www.w3.org/2000/svg";
/** A drawing opens no smaller than this, so that it can be read. */
const READABLE = 0.8;
/** Below this, text is a smear that only costs time. */
const LEGIBLE = 0.25;

const overlaps = (a: Rect, b: Rect) =>
  a.x <= b.x + b.width && b.x <= a.x + a.width && a.y <= b.y + b.height && b.y <= a.y + a.height;
const holds = (a: Rect, b: Rect) =>
  a.x <= b.x && a.y <= b.y && b.x + b.width <= a.x + a.width && b.y + b.height <= a.y + a.height;

/** Shows a drawing that the compiler has laid out. Only the shapes near the frame are in the document. */
export class Graph {
  private readonly svg = document.createElementNS(SVG, "svg");
  private readonly layer = this.svg.appendChild(document.createElementNS(SVG, "g"));
  private readonly camera: Camera;
  private drawing = EMPTY;
  private origins: number[] = [];
  private elements = new Map<number, SVGGElement>();
  private rendered?: Rect;
  private lights = new Lights();
  private current = -1;

  constructor(
    private readonly frame: HTMLElement,
    onPoint: OnPoint,
    private readonly onChoose: (node?: Node) => void,
    private readonly onFold: (key: string) => void,
  ) {
    this.svg.setAttribute("aria-hidden", "true");
    frame.append(this.svg);
    this.camera = new Camera(
      frame,
      () => this.render(),
      (target) => this.click(target),
    );
    frame.addEventListener("pointerover", (event) => {
      const span = this.drawing.shapes[this.indexOf(event.target as Element)]?.node?.span;
      onPoint(span?.start ?? 0, span?.end ?? 0, false);
    });
    frame.addEventListener("pointerleave", () => onPoint(0, 0, false));
    frame.addEventListener("keydown", (event) => this.press(event));
    new ResizeObserver(() => (this.camera.moved ? this.render() : this.home())).observe(frame);
  }

  /** Keeps the user's pan and zoom if `inPlace`, as after an edit. */
  show(drawing = EMPTY, inPlace = false) {
    this.drawing = drawing;
    this.origins = drawing.shapes.flatMap(({ node }) => [node?.span.start ?? 0, node?.span.end ?? 0]);
    this.elements.clear();
    this.lights = new Lights();
    this.rendered = undefined;
    if (inPlace && this.camera.moved && overlaps(this.camera.visible, this.whole)) this.render();
    else this.home();
  }

  mark(start: number, end: number, chosen: boolean, scroll: boolean) {
    const found = counterparts(this.origins, { start, end });
    this.lights.set(found, chosen);
    for (const [index, element] of this.elements) element.setAttribute("class", this.lights.classOf(index));
    if (scroll && found.length > 0) this.reveal(found[found.length - 1]);
  }

  fit() {
    const { frame, drawing } = this;
    this.camera.place(this.whole, Math.min(1, frame.clientWidth / drawing.width, frame.clientHeight / drawing.height));
  }

  zoom(factor: number) {
    this.camera.zoom(factor);
  }

  /** Chooses the first node that matches, or the next if `again`. Returns how many match. */
  find(query: string, again: boolean): number {
    const matches = this.nodes().filter((index) => {
      const node = this.drawing.shapes[index].node;
      return `${node?.title} ${node?.name}`.toLowerCase().includes(query.toLowerCase());
    });
    if (query && matches.length > 0)
      this.choose(matches[again ? (matches.indexOf(this.current) + 1) % matches.length : 0]);
    return matches.length;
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

  private home() {
    const { frame, drawing } = this;
    const fitting = Math.min(1, frame.clientWidth / drawing.width, frame.clientHeight / drawing.height);
    const scale = Math.max(fitting || 0, READABLE);
    // The top of a wide drawing may be far from its middle.
    const first = drawing.width * scale > 1.1 * frame.clientWidth && drawing.shapes[this.nodes()[0]];
    this.camera.place(first ? { ...first.bounds, y: 0, height: drawing.height } : this.whole, scale);
  }

  private reveal(index: number) {
    const { bounds } = this.drawing.shapes[index];
    if (this.camera.scale >= LEGIBLE && holds(this.camera.visible, bounds)) return;
    this.camera.place(bounds, Math.max(this.camera.scale, READABLE));
    this.camera.moved = true;
  }

  private choose(index: number) {
    this.current = index;
    const node = this.drawing.shapes[index]?.node;
    if (node) this.reveal(index);
    this.onChoose(node);
  }

  private indexOf(target: Element) {
    return Number(target.closest("[data-index]")?.getAttribute("data-index") ?? -1);
  }

  private click(target: Element) {
    const index = this.indexOf(target);
    const fold = this.drawing.shapes[index]?.node?.fold;
    if (fold && target.closest(".fold")) this.onFold(fold);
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
      Enter: () => fold && this.onFold(fold),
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

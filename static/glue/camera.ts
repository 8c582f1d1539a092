export type Rect = { x: number; y: number; width: number; height: number };

const [SMALLEST, LARGEST] = [0.002, 3];
/** How far a pointer may move, in pixels, and still click. */
const CLICK_SLACK = 4;

/** Pan and zoom by mouse, wheel and touch. A point `p` of the drawing is at `p * scale + (x, y)` in the frame. */
export class Camera {
  x = 0;
  y = 0;
  scale = 1;
  /** Whether the user has moved it since it was last placed. */
  moved = false;
  private readonly pointers = new Map<number, { x: number; y: number }>();
  private travelled = 0;

  constructor(
    private readonly frame: HTMLElement,
    private readonly onMove: () => void,
    onClick: (target: Element) => void,
  ) {
    let pressed: Element = frame;
    frame.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      pressed = event.target as Element;
      if (this.pointers.size === 0) this.travelled = 0;
      this.pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
      frame.setPointerCapture(event.pointerId);
    });
    frame.addEventListener("pointermove", (event) => this.drag(event));
    frame.addEventListener("pointercancel", (event) => this.pointers.delete(event.pointerId));
    frame.addEventListener("pointerup", (event) => {
      if (this.pointers.delete(event.pointerId) && this.travelled <= CLICK_SLACK) onClick(pressed);
    });
    frame.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  /** The part of the drawing that is in the frame. */
  get visible(): Rect {
    const { x, y, scale, frame } = this;
    return { x: -x / scale, y: -y / scale, width: frame.clientWidth / scale, height: frame.clientHeight / scale };
  }

  pan(dx: number, dy: number) {
    this.x += dx;
    this.y += dy;
    this.moved = true;
    this.onMove();
  }

  /** Keeps the point (`x`, `y`) of the frame still. */
  zoom(factor: number, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const scale = Math.min(LARGEST, Math.max(SMALLEST, this.scale * factor));
    const growth = scale / this.scale - 1;
    this.scale = scale;
    this.pan((this.x - x) * growth, (this.y - y) * growth);
  }

  /** Centres `rect`, or shows its top if it is higher than the frame. */
  place(rect: Rect, scale: number) {
    this.scale = Math.max(SMALLEST, scale);
    this.x = (this.frame.clientWidth - rect.width * scale) / 2 - rect.x * scale;
    this.y = Math.max(0, (this.frame.clientHeight - rect.height * scale) / 2) - rect.y * scale;
    this.moved = false;
    this.onMove();
  }

  private wheel(event: WheelEvent) {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_LINE ? 16 : 1;
    const { left, top } = this.frame.getBoundingClientRect();
    // A pinch on a touchpad arrives as a wheel with Control held.
    if (event.ctrlKey || event.metaKey) {
      this.zoom(Math.exp(-event.deltaY * unit * 0.004), event.clientX - left, event.clientY - top);
    } else {
      this.pan(-event.deltaX * unit, -event.deltaY * unit);
    }
  }

  private drag(event: PointerEvent) {
    const before = this.pointers.get(event.pointerId);
    if (!before) return;
    const after = { x: event.clientX, y: event.clientY };
    const other = [...this.pointers.values()].find((pointer) => pointer !== before);
    this.pointers.set(event.pointerId, after);
    this.travelled += Math.hypot(after.x - before.x, after.y - before.y);
    if (other) {
      const { left, top } = this.frame.getBoundingClientRect();
      const reach = (from: typeof after) => Math.max(1, Math.hypot(from.x - other.x, from.y - other.y));
      this.zoom(reach(after) / reach(before), other.x - left, other.y - top);
    } else if (this.travelled > CLICK_SLACK) {
      this.pan(after.x - before.x, after.y - before.y);
    }
  }
}

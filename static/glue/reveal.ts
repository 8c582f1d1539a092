/** Scrolls the pass list so that `step` is in view. `scrollIntoView` would also scroll a page that embeds this one. */
export function revealStep(step: HTMLElement | undefined) {
  const list = step?.closest(".steps");
  if (!step || !list) return;
  const [inner, outer] = [step.getBoundingClientRect(), list.getBoundingClientRect()];
  if (inner.left < outer.left || inner.right > outer.right) {
    list.scrollLeft += (inner.left + inner.right - outer.left - outer.right) / 2;
  }
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    list.scrollTop += (inner.top + inner.bottom - outer.top - outer.bottom) / 2;
  }
}

/** Runs a scroll at once or, while `frame` is hidden and so cannot scroll, as soon as it is shown. */
export class Scroller {
  private waiting?: () => void;

  constructor(private readonly frame: HTMLElement) {
    new ResizeObserver(() => this.scroll(this.waiting)).observe(frame);
  }

  scroll(action?: () => void) {
    const isShown = this.frame.clientWidth > 0;
    this.waiting = isShown ? undefined : action;
    if (isShown) action?.();
  }
}

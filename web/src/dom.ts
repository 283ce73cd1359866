// Builds elements. Strings become text nodes, so nothing from a trace is ever read as markup.

export type Child = Node | string | null | undefined | false | Child[];
type Attribute =
  string | number | boolean | undefined | ((event: never) => void) | Record<string, string>;

function nodes(child: Child): (Node | string)[] {
  return Array.isArray(child) ? child.flatMap(nodes) : child ? [child] : [];
}

/** A function is a listener, as in `onclick`; an object is the style. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, Attribute> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function")
      element.addEventListener(name.slice(2), value as EventListener);
    else if (typeof value === "object") Object.assign(element.style, value);
    else if (value !== undefined && value !== false)
      element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

export function fill(element: Element, ...children: Child[]): void {
  element.replaceChildren(...nodes(children));
}

export function notice(kind: "empty" | "busy" | "error", ...children: Child[]): HTMLElement {
  return h("p", { class: `notice ${kind}`, role: kind === "error" ? "alert" : "status" }, children);
}

export function failure(error: unknown): HTMLElement {
  return notice("error", error instanceof Error ? error.message : String(error));
}

export function swatch(colour: string): HTMLElement {
  return h("span", { class: "swatch", style: { background: colour } });
}

/** Shows the latest of the answers that it is asked to wait for. */
export class Slot {
  private running = new AbortController();

  constructor(readonly element: HTMLElement) {}

  show(...children: Child[]): void {
    this.running.abort();
    this.element.removeAttribute("aria-busy");
    fill(this.element, children);
  }

  /** What is there stays for a moment, so that a quick answer does not flicker. */
  async load(waiting: string, make: (signal: AbortSignal) => Promise<Child>): Promise<void> {
    this.running.abort();
    const { signal } = (this.running = new AbortController());
    this.element.setAttribute("aria-busy", "true");
    const timer = setTimeout(
      () => signal.aborted || fill(this.element, notice("busy", waiting)),
      150,
    );
    const result = await make(signal).catch(failure);
    clearTimeout(timer);
    if (!signal.aborted) this.show(result);
  }
}

/** Sizes a canvas for the screen, clears it, and scales it to CSS pixels. */
export function prepare(
  canvas: HTMLCanvasElement,
  width: number,
  height: number,
): CanvasRenderingContext2D {
  const ratio = window.devicePixelRatio;
  const [across, down] = [Math.round(width * ratio), Math.round(height * ratio)];
  if (canvas.width !== across || canvas.height !== down) {
    Object.assign(canvas, { width: across, height: down });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  }
  const context = canvas.getContext("2d");
  if (!context) throw new Error("This browser cannot draw on a canvas.");
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.textBaseline = "middle";
  // Any spacing switches ligatures off, which would turn 0x10 into a product.
  context.letterSpacing = "0.01px";
  return context;
}

const tip = h("div", { class: "tip", role: "tooltip", hidden: true });

export function showTip(event: MouseEvent, ...children: Child[]): void {
  fill(tip, children);
  document.body.append(tip);
  tip.hidden = false;
  const below = event.clientY + 18 + tip.offsetHeight < window.innerHeight;
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 14, window.innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${below ? event.clientY + 18 : event.clientY - tip.offsetHeight - 10}px`;
}

export function hideTip(): void {
  tip.hidden = true;
}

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

/** A number with the word before it and its unit, as in "CPU 0" and "waited 2.43 ms". */
const NUMBERED = /((?:[^\s]{1,16} )?\d[\d.,]{0,16}(?: [nµm]?s\b)?\)?)/;

/** Text whose lines are not broken between a word and its number. */
export function sentence(text: string): Child {
  const parts = text.split(NUMBERED);
  return parts.map((part, index) => (index % 2 ? h("span", { class: "unbroken" }, part) : part));
}

/** A drag changes the selection at every frame; only where it rests is worth a pass over the trace. */
export function rested(signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) =>
    setTimeout(() => (signal.aborted ? reject(new Error()) : resolve()), 80),
  );
}

type Answer = (signal: AbortSignal) => Promise<Child>;

/** Shows the latest of the answers that it is asked to wait for. */
export class Slot {
  private running = new AbortController();

  constructor(readonly element: HTMLElement) {}

  show(...children: Child[]): void {
    this.running.abort();
    this.element.removeAttribute("aria-busy");
    fill(this.element, children);
  }

  /**
   * What is there stays for a moment, so that a quick answer does not flicker. Then come the text
   * for the time of waiting, and whatever `meanwhile` can say sooner. Without such a text, what is
   * there stays until the answer comes.
   */
  async load(waiting: string | null, make: Answer, meanwhile?: Answer): Promise<void> {
    this.running.abort();
    const { signal } = (this.running = new AbortController());
    let isDone = false;
    const wait = async (): Promise<void> => {
      if (waiting === null || isDone || signal.aborted) return;
      fill(this.element, notice("busy", waiting));
      // If this fails, so does the answer itself.
      const early = await meanwhile?.(signal).catch(() => null);
      if (!isDone && !signal.aborted) this.element.append(...nodes(early));
    };
    this.element.setAttribute("aria-busy", "true");
    setTimeout(wait, 150);
    const result = await make(signal).catch(failure);
    isDone = true;
    if (signal.aborted) return;
    this.element.removeAttribute("aria-busy");
    fill(this.element, result);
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

// What every part of the page is given.

import type { Source } from "./source";
import type { Store } from "./state";
import type { Trace } from "./trace";

export interface App {
  source: Source;
  trace: Trace;
  store: Store;
}

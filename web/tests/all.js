// Every test, in one process with one browser.

import { after } from "node:test";
import "./page.test.js";
import "./traces.test.js";
import { closeBrowser } from "./support.js";

after(closeBrowser);

// The tests of every run, in one process with one browser.

import { after } from "node:test";
import "./answers.test.js";
import "./causes.test.js";
import "./following.test.js";
import "./page.test.js";
import "./traces.test.js";
import "./tracks.test.js";
import { closeBrowser } from "./support.js";

after(closeBrowser);

// The main path, in Firefox.

import { after } from "node:test";
import "./following.test.js";
import "./tracks.test.js";
import { closeBrowser, useFirefox } from "./support.js";

useFirefox();
after(closeBrowser);

// The views, in the order of their tabs. A component gets `choices`, from the address, and `set`.
// A view with `start` opens with those choices, and later with the last ones made in it.
// Its tab is shown to keys of at least its `role`, which is "member" unless given.

import * as attention from "./attention.js";
import * as classify from "./classify.js";
import * as data from "./data.js";
import * as jobs from "./jobs.js";
import * as label from "./label.js";
import * as language from "./language.js";
import * as models from "./models.js";
import * as regress from "./regress.js";
import * as train from "./train.js";
import * as watch from "./watch.js";

const modules = { data, regress, train, label, classify, watch, language, attention, models, jobs };

export const VIEWS = new Map(Object.entries(modules).map(([name, { view }]) => [name, view]));

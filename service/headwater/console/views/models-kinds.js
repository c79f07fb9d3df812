// What the console knows of each kind of model. Any other kind is listed with its scores.
//   uses     the views that take such a model, each with its link's text
//   Report   shows a stored version, given {name, version, choices, set, form}
//   Compare  scores two versions on the same rows, given {name, pair, view}

import { titleOf } from "../parts/schema.js";
import { ClassifierReport } from "./models-classifier.js";
import { CompareClassifiers, CompareFits } from "./models-comparison.js";
import { StoredFit } from "./models-fit.js";
import { TrainingReport } from "./models-report.js";

const ATTENTION = { attention: "See its attention" };

const KINDS = {
  classifier: {
    uses: {
      classify: "Try it on your own text",
      label: "Label more texts",
      watch: "Watch its traffic",
    },
    Report: ClassifierReport,
    Compare: CompareClassifiers,
  },
  regression: { Report: StoredFit, Compare: CompareFits },
  causal_lm: { title: "Language model", uses: { language: "Try it on your own text" } },
  masked_lm: { title: "Masked language model", uses: ATTENTION },
  encoder: { uses: ATTENTION },
};

export const kindOf = ({ kind }) => ({
  title: kind ? titleOf(kind) : "Not known yet",
  uses: {},
  Report: TrainingReport,
  ...KINDS[kind],
});

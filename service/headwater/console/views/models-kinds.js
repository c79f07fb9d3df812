// What the console knows of each kind of model. Any other kind is listed with its scores.
//   uses     the views that take such a model, each with its link's text
//   changes  likewise, for a key that may change the model
//   formats  gives the formats in which a version can be exported, from its record
//   Report   shows a stored version, given {name, version, choices, set, form}
//            If it `isReportPrivate`, only to a key that may change the model
//   Compare  scores two versions on the same rows, given {name, pair, view}

import { titleOf } from "../parts/schema.js";
import { ClassifierReport } from "./models-classifier.js";
import { CompareClassifiers, CompareFits } from "./models-comparison.js";
import { StoredFit } from "./models-fit.js";
import { TrainingReport } from "./models-report.js";
import { TaggerReport } from "./models-tagger.js";

const ATTENTION = { attention: "See its attention" };

const KINDS = {
  classifier: {
    uses: { classify: "Try it on your own text" },
    changes: { label: "Label more texts", watch: "Watch its traffic" },
    formats: ({ method }) => ["onnx", method ? "sentence-transformers" : "transformers"],
    Report: ClassifierReport,
    Compare: CompareClassifiers,
  },
  tagger: {
    uses: { tag: "Try it on your own text" },
    formats: () => ["onnx", "transformers"],
    Report: TaggerReport,
  },
  regression: { isReportPrivate: true, Report: StoredFit, Compare: CompareFits },
  causal_lm: { title: "Language model", uses: { language: "Try it on your own text" } },
  masked_lm: { title: "Masked language model", uses: ATTENTION },
  encoder: { uses: ATTENTION },
};

export const kindOf = ({ kind }) => ({
  title: kind ? titleOf(kind) : "Not known yet",
  uses: {},
  formats: () => [],
  Report: TrainingReport,
  ...KINDS[kind],
});

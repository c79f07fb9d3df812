"""Every kind of model, by its stored name. The API and the worker hand this to the engine."""

from headwater.classifiers.kind import CLASSIFIER
from headwater.embeddings.kind import ENCODER
from headwater.engine.kind import Kinds
from headwater.language_models.kind import CAUSAL_LM, MASKED_LM
from headwater.regression.kind import REGRESSION
from headwater.taggers.kind import TAGGER

KINDS: Kinds = {
    kind.name: kind for kind in (CLASSIFIER, TAGGER, CAUSAL_LM, MASKED_LM, ENCODER, REGRESSION)
}

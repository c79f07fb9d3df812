"""Who may call each route. A route that is not listed is for admins, and fails a test.

- `public`: anyone, with no key.
- `inference`: any key.
- `member`: members and admins.
- `owner`: admins, and the member that made each model named in the path, `model` or `models`.
- `admin`: admins.

Whatever the route, storage gives a member only its own data sets and jobs, and lets a key call only
the models that it may. See `storage/callers.py`.
"""

from typing import Literal

Access = Literal["public", "inference", "member", "owner", "admin"]

RULES: dict[str, Access] = {
    # The service
    "GET /": "public",
    "GET /docs": "public",
    "GET /console/{name}": "public",
    "GET /healthz": "public",
    "GET /readyz": "public",
    "GET /metrics": "inference",
    # Keys and history
    "GET /v1/me": "inference",
    "POST /v1/keys": "admin",
    "GET /v1/keys": "admin",
    "GET /v1/keys/{id}": "admin",
    "PATCH /v1/keys/{id}": "admin",
    "DELETE /v1/keys/{id}": "admin",
    "GET /v1/history": "member",
    "POST /v1/erasures": "admin",
    # Calling models
    "POST /v1/classify": "inference",
    "POST /v1/predict": "inference",
    "POST /v1/tag": "inference",
    "POST /v1/rerank": "inference",
    "POST /v2/rerank": "inference",
    "POST /v1/next-token": "inference",
    "POST /v1/score": "inference",
    "POST /v1/rank": "inference",
    "POST /v1/fill-mask": "inference",
    "POST /v1/completions": "inference",
    "POST /v1/tokenize": "inference",
    "POST /v1/attention": "inference",
    "POST /v1/embeddings": "inference",
    "POST /v1/token-embeddings": "inference",
    "POST /v1/neighbors": "inference",
    "POST /hf/text-classification/{model}": "inference",
    "POST /hf/token-classification/{model}": "inference",
    "POST /hf/zero-shot-classification/{model}": "inference",
    "POST /hf/fill-mask/{model}": "inference",
    "POST /hf/feature-extraction/{model}": "inference",
    "POST /hf/{task}/{model}": "inference",
    # Data sets
    "POST /v1/datasets": "member",
    "GET /v1/datasets": "member",
    "GET /v1/datasets/{id}": "member",
    "PATCH /v1/datasets/{id}": "member",
    "DELETE /v1/datasets/{id}": "member",
    "GET /v1/datasets/{id}/rows": "member",
    "GET /v1/datasets/{id}/plot": "member",
    "GET /v1/datasets/{id}/download": "member",
    # Training, fitting and other work on data sets
    "POST /v1/classifiers": "member",
    "POST /v1/taggers": "member",
    "POST /v1/language-models": "member",
    "POST /v1/evaluations": "member",
    "POST /v1/bulk/classify": "member",
    "POST /v1/bulk/tag": "member",
    "POST /v1/bulk/score": "member",
    "POST /v1/bulk/embed": "member",
    "POST /v1/correlations": "member",
    "POST /v1/regressions": "member",
    "POST /v1/regressions/compare": "member",
    "POST /v1/regressions/sweep": "member",
    "POST /v1/regressions/report": "owner",
    "POST /v1/regressions/effects": "owner",
    "GET /v1/regressions/{model}": "owner",
    # Jobs
    "GET /v1/jobs": "member",
    "GET /v1/jobs/{id}": "member",
    "DELETE /v1/jobs/{id}": "member",
    "POST /v1/jobs/{id}/cancel": "member",
    # Models and versions
    "GET /v1/models": "inference",
    "POST /v1/models": "admin",  # an import fills the hub cache, which no quota covers
    "GET /v1/models/{name}": "inference",
    "DELETE /v1/models/{name}": "owner",
    "GET /v1/models/{name}/report": "inference",
    "GET /v1/models/{name}/vocabulary": "inference",
    "GET /v1/models/{name}/splits": "owner",
    "GET /v1/models/{name}/download": "owner",
    "PUT /v1/models/{name}/live": "owner",
    "POST /v1/models/{name}/retrain": "owner",
    "POST /v1/models/{name}/versions": "member",  # the name may be new
    "DELETE /v1/models/{name}/versions/{version}": "owner",
    # Labelling
    "POST /v1/models/{name}/suggestions": "owner",
    "POST /v1/models/{name}/skips": "owner",
    "DELETE /v1/models/{name}/skips": "owner",
    "POST /v1/models/{name}/labels": "owner",
    "GET /v1/models/{name}/labels": "owner",
    "DELETE /v1/models/{name}/labels": "owner",
    "GET /v1/models/{name}/labels/download": "owner",
    "GET /v1/models/{name}/labels/{id}": "owner",
    "DELETE /v1/models/{name}/labels/{id}": "owner",
    "POST /v1/models/{name}/labels/{id}/undo": "owner",
    # Monitoring
    "GET /v1/models/{name}/monitoring": "owner",
    "PUT /v1/models/{name}/monitoring": "owner",
    "GET /v1/models/{name}/traffic": "owner",
    "DELETE /v1/models/{name}/traffic": "owner",
    "GET /v1/models/{name}/traffic/texts": "owner",
    "DELETE /v1/models/{name}/traffic/texts": "owner",
    "DELETE /v1/models/{name}/traffic/texts/{prediction_id}": "owner",
    "GET /v1/models/{name}/traffic/disagreements": "owner",
}

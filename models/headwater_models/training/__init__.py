"""The one training loop, with its checkpoints and its data-parallel and sharded forms."""

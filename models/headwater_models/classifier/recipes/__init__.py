"""The training methods: a frozen encoder's head, fine-tuning and baselines."""

"""Looking inside a transformer: attention maps, hidden states and static tables."""

"""CoCT, Chain of Counterfactual Thought: counterfactual pairs as examples in the prompt."""

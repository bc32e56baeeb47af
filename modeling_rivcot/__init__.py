"""All that a checkpoint needs to reason. These files are copied into every saved model.

Nothing is imported here, so the torch-free modules (boxes, pictures, conversation, answers) stay quick to load.
"""

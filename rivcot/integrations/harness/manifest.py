"""The entry point, which lmms-eval loads on every start, and which therefore imports no model."""

from lmms_eval.models.registry_v2 import ModelManifest

MANIFEST = ModelManifest("rivcot", simple_class_path="rivcot.integrations.harness.model.HarnessModel")

"""The open-set methods: each is a way to treat unlabelled pixels, over the same network."""

# Each is imported when it is first used.
METHODS = {
    "dual-decision": "wildseg.methods.dual_decision.method:DualDecision",
    "eopsn": "wildseg.methods.eopsn.method:Eopsn",
    "supervised": "wildseg.methods.baselines.method:Supervised",
    "void-background": "wildseg.methods.baselines.method:VoidBackground",
    "void-ignorance": "wildseg.methods.baselines.method:VoidIgnorance",
    "void-suppression": "wildseg.methods.baselines.method:VoidSuppression",
    "void-train": "wildseg.methods.baselines.method:VoidTrain",
}

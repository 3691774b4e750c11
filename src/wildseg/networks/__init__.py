"""The networks. A family is one folder behind `Family`, and nothing outside it asks which kind it has."""

# By `network.architecture`. Each is imported when it is first used.
FAMILIES = {
    "quick": "wildseg.networks.quick.family:Quick",
    "resnet": "wildseg.networks.resnet.family:Resnet",
    "beit": "wildseg.networks.mask2former.family:Mask2Former",
    "swin": "wildseg.networks.mask2former.family:Mask2Former",
    "transformers": "wildseg.networks.mask2former.family:Mask2Former",
    "vit-adapter": "wildseg.networks.mask2former.family:Mask2Former",
    "eomt-panoptic": "wildseg.networks.checkpoint.family:EomtPanoptic",
    "eomt-semantic": "wildseg.networks.checkpoint.family:EomtSemantic",
    "mask2former-panoptic": "wildseg.networks.checkpoint.family:Mask2FormerPanoptic",
    "mask2former-semantic": "wildseg.networks.checkpoint.family:Mask2FormerSemantic",
    "segformer-semantic": "wildseg.networks.checkpoint.family:Segformer",
}

"""A backbone's pretrained weights: which file they come from, and reading one that is not in timm's own form."""

import math
import re
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from pad_ensemble.core.weights import PUBLISHED, OnHub, WeightsFile

# From the names of a vision transformer's weights in the transformers library to timm's.
RENAMINGS = {
    r"^(vit|dinov2)\.": "",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.": "",
    r"^layernorm\.": "norm.",
    r"^encoder\.layer\.": "blocks.",
    r"attention\.output\.dense": "attn.proj",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
}
UNUSED = ("mask_token", "classifier.", "pooler.")


def backbone_file(name: str) -> WeightsFile | None:
    """None for a timm model whose weights are not on Hugging Face."""
    import timm

    if name in PUBLISHED:
        return PUBLISHED[name].files[0]
    config = timm.get_pretrained_cfg(name)
    if not (config and config.hf_hub_id and config.hf_hub_id.startswith("timm/")):
        return None
    repository = f"timm/{name.partition('.')[0]}.{config.tag}" if config.hf_hub_id == "timm/" else config.hf_hub_id
    return WeightsFile(f"{name}.safetensors", OnHub(repository), sha256=None)


def source_for_timm(file: Path, size: int) -> dict[str, Any]:
    """What timm is to load, as keys of its `pretrained_cfg`. `size` is that of the images."""
    if file.suffix != ".safetensors":
        return {"file": str(file)}
    weights = safetensors.torch.load_file(file)
    is_of_transformers = any(name.endswith("embeddings.position_embeddings") for name in weights)
    return {"state_dict": _in_timms_form(weights, size) if is_of_transformers else weights}


def _in_timms_form(theirs: dict[str, Tensor], size: int) -> dict[str, Tensor]:
    weights = {}
    for name, tensor in theirs.items():
        for pattern, replacement in RENAMINGS.items():
            name = re.sub(pattern, replacement, name)
        if not name.startswith(UNUSED):
            weights[name] = tensor
    for query in [name for name in weights if ".query." in name]:
        parts = [weights.pop(query.replace("query", part)) for part in ("query", "key", "value")]
        weights[query.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
    patches = size // weights["patch_embed.proj.weight"].shape[-1]
    return weights | {"pos_embed": _resized_positions(weights["pos_embed"], patches)}


def _resized_positions(embeddings: Tensor, side: int) -> Tensor:
    """As the transformers library does it. timm would smooth them, which gives other features."""
    of_class, of_patches = embeddings[:, :1], embeddings[:, 1:]
    grid = of_patches.mT.unflatten(2, (math.isqrt(of_patches.shape[1]), -1))
    return torch.cat([of_class, functional.interpolate(grid, (side, side), mode="bicubic").flatten(2).mT], dim=1)

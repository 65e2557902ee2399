"""A checkpoint's options cannot make fairseq run code."""

from argparse import Namespace

import pytest
import torch

from wmt17_plugin.errors import UserError
from wmt17_plugin.translation.checkpoint import Checkpoint

CODE = "print('run') or [(8, 3)]"


def read(folder, options, layout="dict"):
    options = {"arch": "fconv", **options}
    model = options if layout == "dict" else Namespace(**options)
    state = {"args": model} if layout == "args" else {"cfg": {"model": model, "task": {}}}
    state["model"] = {"encoder.w": torch.ones(1), "decoder.w": torch.ones(1)}
    torch.save(state, folder / "model.pt")
    return Checkpoint.read(folder / "model.pt")


@pytest.mark.parametrize("layout", ["dict", "namespace", "args"])
@pytest.mark.parametrize(
    "options",
    [
        {"encoder_layers": CODE},
        {"left_pad_source": CODE},
        {"decoder": {"xformers_att_config": CODE}},
        {"adam_betas": repr(CODE)},
        {"lr": [CODE]},
        {"pretrained": "True", "pretrained_checkpoint": "unchecked.pt"},
        {"adaptive_softmax_cutoff": "${model.note}", "note": CODE},
        {"adaptive_softmax_cutoff": "['${model.note}']"},
        {"decoder": "${oc.create:${model.note}}"},
    ],
)
def test_an_option_that_could_be_code_is_refused(tmp_path, options, layout):
    with pytest.raises(UserError, match="run as code"):
        read(tmp_path, options, layout)


def test_ordinary_options_pass(tmp_path):
    options = {
        "encoder_layers": "[(512, 3)] * 20 + [(1024, 1)]",
        "decoder_layers": 6,
        "decoder_attention": "True",
        "adaptive_softmax_cutoff": "1000,5000",
        "xformers_att_config": '{"name": "scaled_dot_product"}',
        "lr": "${optimization.lr}",
        "load_from_pretrained": "models/a.pt",
    }
    assert read(tmp_path, options).options.items() >= options.items()

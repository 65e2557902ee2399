"""fairseq passes some options of a checkpoint to eval(), so they may hold only plain values."""

import ast
import re
from argparse import Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError

# By fairseq 0.12.2's models, tasks and optimizers, or by its parser when we repeat them as flags.
_EVALUATED = re.compile(
    r"(en|de)coder_(layers|attention|kernel_size_list)|self_attention|project_input|gated_attention"
    r"|downsample|pretrained|adaptive_(softmax|input)_cutoff|character_filters"
    r"|((en|de)coder_)?xformers_att_config|conv_(feature|aggregator)_layers"
    r"|pipeline_((en|de)coder_)?(balance|devices)|left_pad_(source|target)|wer_args"
    r"|extra_data|extra_lang_pairs|langtoks|sampling_weights"
    r"|(adam|adamax|lamb)_betas|adafactor_eps|lr|update_freq|phase_ratio"
)
_PLAIN = (
    *(ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Load),
    *(ast.BinOp, ast.Add, ast.Mult, ast.UnaryOp, ast.USub),
)
_REFERENCE = re.compile(r"\$\{[\w.]+\}")  # omegaconf's, to another option


def require_plain_options(state: Mapping[str, Any], path: Path) -> None:
    for keys, value in _options({name: state.get(name) for name in ("args", "cfg")}, ()):
        # hydra's `encoder.layers` is also known as `encoder_layers`.
        is_evaluated = any(_EVALUATED.fullmatch("_".join(keys[-n:])) for n in (1, 2))
        # A resolver, as in ${oc.create:…}, could make a whole section of any string.
        has_resolver = isinstance(value, str) and "${" in _REFERENCE.sub("", value)
        if has_resolver or (is_evaluated and not _is_plain(keys[-1], value)):
            raise UserError(
                f"{path} has {value!r:.80} as its option {'.'.join(keys[1:])}, which fairseq could "
                "run as code. If you trust the file, save it with a plain value there."
            )


def _options(value: object, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    if isinstance(value, Namespace):
        value = vars(value)
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _options(each, (*keys, str(key)))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _options(each, keys)
    else:
        yield keys, value


def _is_plain(name: str, value: object) -> bool:
    if not isinstance(value, str):
        return value is None or isinstance(value, int | float)  # eval() also takes bytes
    if name == "pretrained":  # or fconv_self_att would build another checkpoint's model too
        return value in ("", "False", "0")
    if "${" in value:  # an option of the same name is checked in its own place
        return bool(_REFERENCE.fullmatch(value)) and value.endswith(f".{name}}}")
    try:
        expression = ast.parse(value.strip() or "None", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    if isinstance(expression, ast.Constant):  # fairseq unquotes some options before it runs them
        return not isinstance(expression.value, str | bytes)
    return all(isinstance(node, _PLAIN) for node in ast.walk(expression))

"""Refusing the options that our model would otherwise ignore without a word."""

from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.nn.fast.arithmetic import NO_TRAINING_IN_INT8
from wmt17_plugin.nn.options import ModelOptions


def check_new_model(options: ModelOptions) -> None:
    if options.precision == "int8":
        raise UserError(NO_TRAINING_IN_INT8)
    if options.no_case_factor and options.case_embed_dim != ModelOptions.case_embed_dim:
        raise UserError("With --no-case-factor there is no case to embed. Drop --case-embed-dim.")


def check_training(cfg: Any, precision: str) -> None:
    _refuse_tpu(cfg)
    if (cfg.common.fp16 or cfg.common.amp) and precision == "bf16":
        raise UserError("--fp16 and --amp choose the precision themselves. Drop --precision bf16.")
    if cfg.common.quantization_config_path:
        raise UserError(
            "systran_lstm cannot be trained with --quantization-config-path. Drop it, and "
            "generate with --model-overrides \"{'precision': 'int8'}\"."
        )


def check_generation(cfg: Any, precision: str) -> None:
    _refuse_tpu(cfg)
    # A precision that only the checkpoint names was its training's, and gives way to --fp16.
    is_asked_for = "precision" in str(cfg.common_eval.model_overrides)
    if cfg.common.fp16 and is_asked_for and precision in ("bf16", "int8"):
        raise UserError(f"--fp16 and the precision {precision} exclude each other. Drop one.")
    if cfg.generation.retain_dropout:
        raise UserError(
            "systran_lstm decodes without dropout. Drop --retain-dropout, and use --sampling for "
            "varied translations."
        )


def _refuse_tpu(cfg: Any) -> None:
    if cfg.common.tpu or cfg.common.bf16:
        raise UserError(
            "fairseq's --bf16 and --tpu are for TPUs, on which systran_lstm does not run. Train "
            "with --precision bf16, or generate with --model-overrides \"{'precision': 'bf16'}\"."
        )

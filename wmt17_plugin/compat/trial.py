"""For the doctor: tries what breaks in a mismatched fairseq, hydra and the compiled batching."""

import numpy as np
from fairseq import options
from fairseq.data import data_utils
from fairseq.dataclass.utils import convert_namespace_to_omegaconf


def configure_and_batch() -> None:
    arguments = ["data-bin", "--arch", "systran_lstm", "--lr-scheduler", "plateau_decay"]
    parsed = options.parse_args_and_arch(options.get_training_parser(), arguments)
    convert_namespace_to_omegaconf(parsed)
    data_utils.batch_by_size(np.arange(2), lambda _: 1, max_sentences=1)

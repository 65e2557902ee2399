from wmt17_plugin.environment.machine import Gpu, may_have_a_gpu, survey, usable_gpus

__all__ = ["Gpu", "may_have_a_gpu", "survey", "usable_gpus"]

# @package _group_
# The paper's training on parallel text, for fairseq-hydra-train:
#   fairseq-hydra-train --config-dir "$(wmt17 plugin-dir)/config" --config-name systran_lstm task.data=data-bin
# Keys can be set on the command line. One of the model, task, criterion or optimizer that is not
# listed here has its default, and needs a + before it, as in +task.max_source_positions=80.

hydra:
  run:
    dir: . # so that relative paths mean what they do in fairseq-train
  output_subdir: null

common:
  user_dir: wmt17_plugin

task:
  _name: translation
  data: ???
  source_lang: null
  target_lang: null
  upsample_primary: 1 # with fairseq's default, train plus train1 fails

model:
  _name: systran_lstm
  encoder_layers: 4
  decoder_layers: 4
  hidden_size: 1000
  embed_dim: 500
  case_embed_dim: 8
  dropout: 0.3
  embed_dropout: 0.0
  variational_dropout: 0.0
  residual: false
  layer_norm: false
  no_case_factor: false
  share_decoder_input_output_embed: false
  share_all_embeddings: false
  precision: fp32
  implementation: tuned

criterion:
  _name: factored_cross_entropy
  label_smoothing: 0.0

optimizer:
  _name: sgd # it has no config class, so hydra knows none of its defaults
  lr: ${optimization.lr}
  momentum: 0.0
  weight_decay: 0.0

optimization:
  lr: [1.0]
  sentence_avg: true
  clip_norm: 5.0
  max_epoch: 13

lr_scheduler:
  _name: plateau_decay
  lr_shrink: 0.7
  lr_threshold: 0.0
  lr_patience: 0
  force_anneal: null
  linear_decay: null

dataset:
  batch_size: 64

checkpoint:
  best_checkpoint_metric: ppl

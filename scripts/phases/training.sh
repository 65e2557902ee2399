# Sourced by the scripts that train, in place of common.sh or after it.
# shellcheck shell=bash source=scripts/phases/common.sh disable=SC2034,SC2154
[[ -n ${settings_version:-} ]] || source "$(dirname "$0")/common.sh"

# This turns on the divergence monitor: see docs/recipe.md. It names the key that the learning rate
# comes from. If that has to be lowered, later trainings on the same key start as low.
logged export WMT17_WATCH="${lr_key:-training.lr}"

# What every training run needs. The processes share one batch.
ranks=$((nodes * processes))
batch=(--batch-size $((batch_size / ranks)))
if [[ -n $max_tokens ]]; then batch=(--max-tokens $((max_tokens / ranks))); fi
$loss_per_token || batch+=(--sentence-avg)
train_flags=(
  --user-dir wmt17_plugin --source-lang "$src" --target-lang "$tgt" "${no_position_limit[@]}"
  --criterion factored_cross_entropy --optimizer "$optimizer"
  "${batch[@]}" --required-batch-size-multiple 1
  --best-checkpoint-metric ppl --upsample-primary 1
  --save-interval-updates "$save_interval_updates" --keep-interval-updates 1
  --distributed-world-size "$ranks" --num-workers 0 --log-format json --log-interval 50
  "${training_flags[@]}" "${model_flags[@]}"
)

# For a training of a known length. Without a total, fairseq-train counts its batches.
linear_decay=(--lr-scheduler linear_to_zero)
if [[ -n $decay_updates ]]; then linear_decay+=(--total-num-update "$decay_updates"); fi

export_flags=(--languages "$src" "$tgt" --text-model text-model "${seen_flags[@]}")

# prune_unless_scored SAVE_DIR...: no score.sh follows in a direction that only back-translates.
prune_unless_scored() {
  $is_scored || wmt17 step prune "$@" --keep "$keep_checkpoints"
}

# What goes before fairseq-train: nothing, or torchrun.
launcher=()
if ((ranks > 1)); then
  train_flags+=(--ddp-backend legacy_ddp --load-checkpoint-on-all-dp-ranks)
  gpus=$(wmt17 step gpus --at-least "$processes")
  ((gpus)) || train_flags+=(--cpu --distributed-backend gloo)
  logged export OMP_NUM_THREADS=$((workers > processes ? workers / processes : 1))
  launcher=(torchrun --nnodes "$nodes" --nproc-per-node "$processes" --rdzv-backend c10d)
  if ((nodes > 1)); then
    # This script runs on the job's first node.
    meeting_point=$(hostname):$((20000 + SLURM_JOB_ID % 10000))
    launcher=(
      srun --ntasks-per-node 1 --cpus-per-task "$workers" --kill-on-bad-exit --export ALL
      "${launcher[@]}" --rdzv-endpoint "$meeting_point" --rdzv-id "$SLURM_JOB_ID"
    )
  else
    # Port 0 is any free one, so that two directions can train side by side.
    launcher+=(--rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1)
  fi
  launcher+=(--no-python)
fi

# fairseq-train goes on from the last whole checkpoint in $save_dir. A training that has diverged
# exits and leaves the file `restart` there, and is then started again at a lower learning rate.
# Each training is a run of its own in TensorBoard and in Weights & Biases, such as de-en/parallel.
fairseq-train() {
  local name=${save_dir#checkpoints/} flag flags=()
  for flag in "$@"; do
    if [[ $flag == --tensorboard-logdir=* ]]; then flag+=/$name; fi
    if [[ $flag == --wandb-project=* ]]; then
      logged export WANDB_RUN_GROUP="${WANDB_RUN_GROUP:-${PWD##*/}}" WANDB_NAME="$name"
    fi
    flags+=("$flag")
  done
  wmt17 step repair "$save_dir" || return
  until logged "${launcher[@]}" fairseq-train "${flags[@]}"; do
    [[ -e $save_dir/restart ]] || return 1
    rm "$save_dir/restart"
  done
}

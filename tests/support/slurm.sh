#!/usr/bin/env bash
# slurm.sh DIR [NODES]
# Runs a private Slurm on this machine, from DIR, until its stdin closes. Each node has two CPUs,
# and a job in the partition `urgent` pre-empts the others. Prints the SLURM_CONF to use, once ready.
# It needs Debian's slurmctld, slurmd, slurm-client and munge, which slurm-wlm brings, but no root.
set -euo pipefail

dir=$1
nodes=${2:-1}
PATH=$PATH:/usr/sbin
export SLURM_CONF=$dir/slurm.conf
port=$((10000 + $$ % 2000 * 4)) # below those that the system hands out

mkdir -p "$dir/state"
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$port
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$dir/munge.socket,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool.%n
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.%n.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=DEFAULT CPUs=2
$(for ((i = 1; i <= nodes; i++)); do
  echo "NodeName=node$i NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=$((port + i))"
done)
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
CONF

# eventually COMMAND...
eventually() {
  for _ in {1..300}; do
    if "$@"; then return; fi
    sleep 0.1
  done
  echo "Error: gave up waiting for: $*" >&2
  tail "$dir"/*.log >&2
  return 1
}
is_idle() { [[ $(sinfo --noheader --partition main --format %t) == idle ]]; }

stop() {
  if [[ -n ${is_up:-} ]]; then scancel --me && eventually is_idle || true; fi
  # shellcheck disable=SC2046
  kill $(jobs -p)
  wait
}
trap stop EXIT

(umask 077 && head -c 128 /dev/urandom >"$dir/munge.key")
munged --foreground --force --socket "$dir/munge.socket" --key-file "$dir/munge.key" \
  --pid-file "$dir/munge.pid" --seed-file "$dir/munge.seed" >"$dir/munge.log" 2>&1 &
eventually test -S "$dir/munge.socket"
slurmctld -D >"$dir/slurmctld.log" 2>&1 &
for ((i = 1; i <= nodes; i++)); do slurmd -D -N "node$i" >"$dir/slurmd.$i.log" 2>&1 & done
eventually is_idle
is_up=yes
echo "$SLURM_CONF"
cat >/dev/null

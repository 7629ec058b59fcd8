#!/usr/bin/env bash
# Runs a sweep on a real one-node Slurm, requeues each of its three jobs midway in a different
# way, and checks that the results equal those of the same sweep run locally, undisturbed.
#
#   sudo apt-get install slurmctld slurmd slurm-client munge iproute2
#   make setup
#   sudo tests/experiment/sweeps/slurm_on_loopback.sh
#
# Slurm gets a network holding only loopback, its own key and settings, and its own process
# table, so it cannot meet a real cluster, and no daemon outlives this script.
# Its files stay in a new temporary folder. SD_CQL names another `sd-cql` program, and STEPS
# makes the runs longer, for a machine so fast that they end before they are disturbed.
set -euo pipefail

fail() {
  echo "error: $*" >&2
  exit 1
}

SD_CQL="${SD_CQL:-$(cd "$(dirname "$0")/../.." && pwd)/.venv/bin/sd-cql}"
export SD_CQL PATH="$PATH:/usr/sbin:/sbin"

if [[ "${1:-}" != --inside ]]; then
  [[ $# == 0 ]] || fail "this script takes no arguments; its first lines say what it does"
  [[ $EUID == 0 ]] || fail "slurmd needs root; run this with sudo"
  for program in "$SD_CQL" munged slurmctld slurmd sbatch ip unshare; do
    command -v "$program" >/dev/null || fail "$program is missing; see the top of $0"
  done
  exec unshare --net --uts --pid --mount-proc --fork --kill-child bash "$0" --inside
fi
[[ $$ == 1 ]] || fail "--inside is for the script's own use; leave it out"

STEPS="${STEPS:-150}"
PATIENCE_SECONDS=900
unset "${!SLURM_@}" "${!SBATCH_@}" "${!SQUEUE_@}"
work="$(mktemp -d -t sd-cql-slurm.XXXXXX)"
export SLURM_CONF="$work/slurm.conf" SD_CQL_CACHE="$work/cache" OMP_NUM_THREADS=1
trap 'exit 1' INT TERM # when this shell ends, the kernel ends every process in its table
cd "$work"
echo "Working in $work"

# wait_for WHAT COMMAND...
wait_for() {
  local deadline=$((SECONDS + PATIENCE_SECONDS))
  until "${@:2}"; do
    ((SECONDS < deadline)) || fail "gave up waiting for $1; see the logs in $work"
    sleep 0.2
  done
}

node_is_idle() {
  [[ "$(sinfo --noheader --partition=main --format=%T 2>/dev/null)" == idle ]]
}

start_slurm() {
  hostname localhost
  ip link set lo up
  ip address add 127.0.0.2/8 dev lo # without a second address, name look-up fails

  chmod 755 "$work"
  mkdir state spool
  (umask 077 && head -c 128 /dev/urandom >munge.key)
  munged --foreground --key-file="$work/munge.key" --socket="$work/munge.socket" \
    --pid-file="$work/munge.pid" --seed-file="$work/munge.seed" >munged.log 2>&1 &
  wait_for munged test -S munge.socket

  echo CgroupPlugin=cgroup/v1 >cgroup.conf
  cat >slurm.conf <<CONF
ClusterName=loopback
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
# A requeued job waits for its credential to expire: two minutes by default.
AuthInfo=socket=$work/munge.socket,cred_expire=10
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2
SlurmdParameters=config_overrides
KillWait=15
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=localhost NodeAddr=127.0.0.1 CPUs=1
PartitionName=main Nodes=localhost Default=YES PriorityTier=1
PartitionName=urgent Nodes=localhost PriorityTier=2
CONF
  slurmctld -D >slurmctld.log 2>&1 &
  slurmd -D >slurmd.log 2>&1 &
  wait_for "the node" node_is_idle
  sinfo --version
}

sweep() {
  "$SD_CQL" sweep --algorithms sd_cql --task-sets toy --seeds 1-3 "${@:2}" with \
    "local_results_path=$1" offline_data_size=32 batch_size=4 "t_max=$STEPS" log_interval=5 \
    test_interval=50 test_tasks=3m test_nepisode=4 engine=builtin use_cuda=False threads=1
}

# The id of the one running job, once the run in this directory has logged its first line.
job_training() {
  wait_for "run $1" test -s "on slurm/sacred/$1/metrics.jsonl"
  squeue --noheader --states=running --format=%i
}

start_slurm
sweep "on slurm" --slurm --sbatch time=30 --no-wait
sweep "on slurm" --slurm --sbatch time=30 >again.log &
waiting=$!

job="$(job_training 1)"
echo "Requeueing $job, as an administrator does"
scontrol requeue "$job"

job="$(job_training 2)"
echo "Warning $job, as Slurm does before its time limit"
scancel --signal=USR2 "$job"

job="$(job_training 3)"
echo "Pre-empting $job with a job of the urgent partition"
sbatch --quiet --partition=urgent --output=/dev/null --wrap=true

wait "$waiting" || fail "the sweep failed: $(cat again.log)"
cat again.log
if grep -q Queued again.log; then
  fail "the sweep, run again, queued runs that were in the queue already"
fi

sweep undisturbed
for id in 1 2 3; do
  run="on slurm/sacred/$id"
  grep -q "Going on from" "$run/cout.txt" || fail "run $id was not resumed; raise STEPS"
  for file in summary.json metrics.jsonl episodes.csv "models/$STEPS/agent.pt"; do
    cmp "$run/$file" "undisturbed/sacred/$id/$file"
  done
  echo "Run $id: $(grep -o "Stopped at step [0-9]*" "$run/cout.txt"), resumed, and ended the same"
done
[[ ! -e "on slurm/sacred/4" ]] || fail "a requeued job started a second run"
echo "Passed"

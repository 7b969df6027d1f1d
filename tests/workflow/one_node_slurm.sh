#!/usr/bin/env bash
# A real one-node Slurm, with its files in the folder $1. Start it as the first process of its own mount,
# network and PID namespaces: nothing outside sees its configuration or ports, and when standard input
# closes, every daemon and job ends with it.
set -euo pipefail
state=$1
host=$(hostname -s)
mkdir -p "$state"/{etc,saved,spool}

ip link set lo up
ip address add 127.0.0.2/8 dev lo # With one address only, Slurm cannot resolve even 127.0.0.1.
mount --bind "$state/etc" /etc/slurm # Snakemake's inner srun drops SLURM_CONF.

cat >/etc/slurm/slurm.conf <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/saved
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
JobAcctGatherParams=OverMemoryKill
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=2
MinJobAge=900
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
GresTypes=gpu
NodeName=$host NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000 Gres=gpu:1
PartitionName=main Nodes=ALL Default=YES MaxTime=60 State=UP
PartitionName=urgent Nodes=ALL PriorityTier=2 State=UP
CONF
echo "Name=gpu File=/dev/null" >/etc/slurm/gres.conf # Slurm can allot it, and nothing can use it.

mungekey --create --keyfile "$state/munge.key"
# --force, as the test's folder is closed to other users.
munged --force --key-file "$state/munge.key" --socket "$state/munge.socket" --pid-file "$state/munged.pid" \
    --log-file "$state/munged.log" --seed-file "$state/munge.seed"
slurmctld
slurmd
for _ in $(seq 120); do
    [ "$(sinfo --noheader --format=%t)" = idle ] && echo ready && exec cat
    sleep 0.5
done
exit 1

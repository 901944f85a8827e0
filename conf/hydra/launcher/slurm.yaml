# A Slurm job a pack. `workers` is how many are queued or running at once; null is 16.
defaults:
  - packed
  - _self_

executor: slurm
cluster: slurm   # or local, to run the jobs here through submitit without Slurm
gpus: 0          # a job's, 0 or 1
mem_gb: 8
timeout_min: 240
max_timeouts: 20  # how often a job that runs out of time is requeued
partition: null
account: null
setup: []        # shell lines that run before the job, such as "module load cuda"
sbatch: {}       # other options: +hydra.launcher.sbatch.qos=high

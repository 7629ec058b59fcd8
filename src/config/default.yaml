# The bottom layer. Above it: the environment, the algorithm, the task set, the command line.
# The defaults of a learner, agent, mixer or suite are in its Settings class; print_config shows all.

config: sd_cql # without --config
env_config: sc2_offline # without --env-config
online_config: qmix_fine_tune # without --config, to fine-tune an offline run online

# --- Tasks and data ---
task_set: toy
train_tasks: []
train_tasks_data_quality: {}
test_tasks: []
offline_data_quality: null # one quality for every source task, in place of the task set's
offline_data_folder: null # null: dataset/, or generated data if there is no sign of your own
offline_data_name: null # the run folder to read where a quality has several
offline_data_size: 2000 # episodes per source task; 0: all
offline_data_shuffle: False # a random subset, in place of the last episodes
validation_share: 0 # of each source task's episodes, held out of training

# --- Training ---
runner: null # offline or online; null: the learner's own
seed: null # null: draw one and record it
t_max: 35000
pretrain_steps: 0 # the first stage of a learner that has one
step_unit: task_batch # what a step counts: task_batch, or round (a batch from each source task)
update_unit: task_batch # what the optimiser steps on: task_batch, or round (the summed loss)
batch_size: 32 # episodes or windows per source task
sequence_length: 0 # train on windows of this many steps; 0: whole episodes
normalise_rewards: False # scale each source task's rewards by its largest return
scale_observations: null # standardise each column; null: the suite decides
optimizer: adam # or soap, or muon
weight_decay: 0
lr: 0.0005
lr_schedule: constant
grad_norm_clip: 10
return_weighting: 0 # how strongly sampling favours episodes of high return

# --- Evaluation and records ---
test_policy: null # greedy, sample or auto; null: the suite's own
test_nepisode: 32
test_interval: 500
log_interval: 100
save_model: True
save_model_interval: 5000
use_tensorboard: True
local_results_path: results

# --- Checkpoints ---
checkpoint_path: null
init_from: null # a run whose policy weights to start from
load_step: 0 # 0: the latest
evaluate: False

# --- The machine ---
use_cuda: True # if torch can use a GPU
threads: 0 # 0: OMP_NUM_THREADS, or else 1
tuned: True
engine: auto

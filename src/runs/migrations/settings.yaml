# What earlier runs did. These are no defaults: add to them, but never change one.

# The value for a run that lacks a setting, under the runner, suite or component that has it.
lacking:
  run:
    task_set: toy
    train_tasks: []
    test_tasks: []
    earlier_tasks: []
    offline_data_quality: null
    offline_data_folder: null
    offline_data_name: null
    offline_data_size: 2000
    offline_data_shuffle: False
    validation_share: 0.0
    seed: null
    t_max: 35000
    pretrain_steps: 0
    step_unit: task_batch
    update_unit: task_batch
    batch_size: 32
    sequence_length: 0
    normalise_rewards: False
    scale_observations: False
    optimizer: adam
    weight_decay: 0.0
    lr: 0.0005
    lr_schedule: constant
    grad_norm_clip: 10.0
    return_weighting: 0.0
    test_policy: greedy
    test_nepisode: 32
    test_interval: 500
    log_interval: 100
    save_model: True
    save_model_interval: 5000
    use_tensorboard: True
    local_results_path: results
    checkpoint_path: null
    init_from: null
    load_step: 0
    evaluate: False
    use_cuda: True
    threads: 0
    tuned: True
    engine: auto
  runner:
    online:
      batch_size_run: 8
      updates_per_run: 1
      buffer_size: 5000
      epsilon_start: 1.0
      epsilon_finish: 0.05
      epsilon_anneal_time: 100000
      medium_winrate: null
      stop_at_medium: False
  env:
    sc2:
      mirror_share: 0.0
      game_processes: 4
      save_replay: False
      env_args: {difficulty: "7", game_version: null, replay_dir: null, use_unit_ranges: True}
      maps: {}
    four_rooms: {task_file: null, augment: none, turn_share: 0.0}
  learner:
    sd_cql: {reconstruction: observation}
  agent:
    rnn: {use_rnn: True, use_layer_norm: False}
    relational: {place_columns: False}
    grid: {upright_channel: null}
  mixer: {}

# Values that have another name now, by setting.
renamed:
  learner: {bc: bc_t}

# Suites' settings that every run once stored, with the values that it stored.
once_shared:
  task_file: null
  augment: none
  mirror_share: 0.0
  game_processes: 4
  save_replay: False
  env_args: {difficulty: "7", game_version: null, replay_dir: null}

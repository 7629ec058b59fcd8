# The names of ODIS, PyMARL, SMAC and their descendants. docs/interop.md lists them for users.

renamed:
  beta: kl_weight
  coef_conservative: cql_weight
  coef_dist: distribution_weight
  env_args.key: env_args.map_name
  id_length: agent_id_bits
  map_name: env_args.map_name
  optim_type: optimizer
  stop_winrate: medium_winrate

values:
  learner:
    bc: bc_t
    bc_learner: bc_t
    odis_learner: odis
    updet_learner: updet
    stairs_learner: stairs
    hissd_learner: hissd
    q_learner: qmix
    nq_learner: qmix
  agent:
    mt_bc: transformer
    mt_bcr: return_transformer
    mt_odis: odis
    mt_updet: transformer
    mt_stairs: stairs
    mt_hissd: hissd
    n_rnn: rnn
  mixer: {mt_qattn: attention, mt_vdn: sum, vdn: sum}
  runner: {mt_episode: null, episode: null, parallel: null}

# An algorithm's file that names one of these learners extends our algorithm. It may also imply
# settings, and have keys that are renamed, fixed or ignored for it alone.
learners:
  bc_learner: {extends: bc_t}
  odis_learner: {extends: odis}
  updet_learner: {extends: updet}
  q_learner: {extends: qmix, implied: {td_lambda: 0}}
  nq_learner: {extends: qmix}
  stairs_learner:
    extends: stairs
    renamed: {high_step: slow_history_interval}
    fixed: {h_cycles: 2, l_cycles: 1, n_hist_tokens: 2}
  hissd_learner:
    extends: hissd
    renamed: {beta: contrastive_weight, critic_lr: lr, epsilon: expectile, td_weight: advantage_scale}
    fixed:
      {adaptation: False, double_neg: True, mask: False, noise_weight: 0, num_stack_frames: 1,
       optim_type: AdamW, pretrain: False, ssl_type: moco}
    ignored:
      [code_dim, coef_ensemble, coef_ent, coef_kl, coef_sim, debug, random, ssl_time_window, task,
       vq_skill]

# Only this value is implemented.
fixed:
  action_selector: epsilon_greedy
  agent_output_type: q
  c_step: 1
  depth: 1
  double_q: True
  head: 1
  hypernet_layers: 2
  obs_agent_id: True
  obs_last_action: True
  pretrain: True
  q_lambda: False
  test_greedy: True
  type_conservative: norm
  use_per: False
  env_args.continuing_episode: False
  env_args.default_task: True
  env_args.heuristic_ai: False
  env_args.heuristic_rest: False
  env_args.move_amount: 2
  env_args.obs_all_health: True
  env_args.obs_instead_of_state: False
  env_args.obs_last_action: False
  env_args.obs_own_health: True
  env_args.obs_pathing_grid: False
  env_args.obs_terrain_height: False
  env_args.obs_timestep_number: False
  env_args.pretrained_wrapper: null
  env_args.reach_range: 2
  env_args.replay_prefix: null
  env_args.reward_death_value: 10
  env_args.reward_defeat: 0
  env_args.reward_negative_scale: 0.5
  env_args.reward_only_positive: True
  env_args.reward_scale: True
  env_args.reward_scale_rate: 20
  env_args.reward_sparse: False
  env_args.reward_win: 200
  env_args.seed: null
  env_args.state_last_action: True
  env_args.state_timestep_number: False
  env_args.step_mul: 8

# They change no result here, and get a warning.
ignored: [
  buffer_cpu_only, critic_lr, label, learner_log_interval, mac, max_agent,
  optim_alpha, optim_eps, per_alpha, per_beta, remark, repeat_id, return_priority,
  runner_log_interval, env_args.debug, env_args.episode_limit, env_args.field_size,
  env_args.n_agents, env_args.sight, env_args.task_id, env_args.window_size_x,
  env_args.window_size_y]

# --data_collect, by --env-config.
collecting:
  sc2_collect: {map_name: 3m, t_max: 2050000, save_replay_buffer: True}
  cn_collect: {map_name: cn-2, t_max: 2050000, save_replay_buffer: True}

# The settings of a PyMARL checkpoint, of which only the agent is read.
checkpoint: {name: pymarl, runner: online, learner: qmix, agent: rnn, mixer: qmix}

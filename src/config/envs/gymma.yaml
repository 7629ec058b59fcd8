# A Gymnasium environment, as in EPyMARL: env_args.key names it.
env: gymma
env_args:
  map_name: null

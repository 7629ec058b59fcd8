# A task set with a family of its own: firefighters put out fires along a street.
family:
  name: fires
  observation: # one agent's columns, in order
    - own: [position]
    - enemy: [burning, offset] # once for each fire
    - ally: [offset] # once for each other firefighter
  state:
    - ally: [position]
    - enemy: [burning, position]
  actions: [wait, left, right]
  enemy_actions: True # then one action for each fire: put it out
  tasks:
    fires-2: {agents: 2, enemies: 2}
    fires-3: {agents: 3, enemies: 3}
    fires-5: {agents: 5, enemies: 5}

offline_data_folder: fires-data
offline_data_quality: expert
train_tasks: [fires-2, fires-3]
test_tasks: [fires-2, fires-3, fires-5]
t_max: 200
test_interval: 100
batch_size: 16

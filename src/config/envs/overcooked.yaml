# Overcooked, in the overcooked-ai package.
env: overcooked
task_set: overcooked-human

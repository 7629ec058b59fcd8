# Behaviour cloning that is told the return still to be earned.
extends: bc_t

agent: return_transformer
target_return: null # what to ask for in play; null: the best possible

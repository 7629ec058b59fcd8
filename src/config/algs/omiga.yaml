# OMIGA, on entity tokens so that one policy plays any team size.
name: omiga
t_max: 11000
batch_size: 128 # steps, drawn with replacement
grad_norm_clip: 1
normalise_rewards: True # so that one temperature suits every scale of rewards

learner: omiga
agent: pooled

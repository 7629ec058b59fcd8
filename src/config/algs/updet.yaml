# UPDeT-m.
learner: updet
agent: transformer
mixer: attention

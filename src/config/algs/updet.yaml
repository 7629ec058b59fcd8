# UPDeT-m.
name: updet

learner: updet
agent: transformer
mixer: attention
